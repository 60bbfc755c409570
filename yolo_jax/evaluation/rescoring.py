"""Raising another detector's scores where ours agrees (section 4.3).

The paper says that the boost depends on YOLO's probability and on the overlap, and gives no
formula. Ours is: score + weight * max(p * IoU), over our boxes of the same class and image whose
IoU with the other's box is at least `min_iou`.
"""

import itertools
from typing import NamedTuple

import numpy as np

from yolo_jax.evaluation.average_precision import Results, Truth, mean_ap, overlaps


class Boost(NamedTuple):
    weight: float
    min_iou: float


# The first changes nothing, and so wins if nothing helps.
_CANDIDATES = list(
    itertools.starmap(Boost, itertools.product((0, 0.1, 0.25, 0.5, 1, 2, 4, 8), (0.3, 0.5, 0.7)))
)


def rescore(other: Results, ours: Results, classes: int, boost: Boost) -> Results:
    """The other detector's boxes, and no new ones, with their new scores."""
    support = np.zeros(len(other.scores))
    for rows, partners, overlap in overlaps(other, ours, classes):
        agreement = np.where(overlap >= boost.min_iou, ours.scores[partners] * overlap, 0)
        support[rows] = np.maximum(support[rows], agreement)
    return other._replace(scores=other.scores + boost.weight * support)


def fit_boost(other: Results, ours: Results, truth: Truth, classes: int) -> Boost:
    """The candidate with the highest mAP."""
    return max(_CANDIDATES, key=lambda b: mean_ap(rescore(other, ours, classes, b), truth, classes))
