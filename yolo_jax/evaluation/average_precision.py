"""Average precision, by the rules of the PASCAL VOC devkit's VOCevaldet.m."""

from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from yolo_jax.core.boxes import iou

# py-faster-rcnn's, on which published figures rest. Three lie just above 0.3, 0.6 and 0.7.
_ELEVEN_RECALLS = np.arange(0, 1.1, 0.1)
# The devkit's pixels are inclusive: a box from 1 to 1 is one pixel wide.
_INCLUSIVE = np.array([0, 0, 1, 1])


class Truth(NamedTuple):
    """The objects of all images. `images` holds each one's image index; boxes are in pixels."""

    images: Int[np.ndarray, "T"]
    labels: Int[np.ndarray, "T"]
    boxes: Float[np.ndarray, "T 4"]
    difficult: Bool[np.ndarray, "T"]


class Results(NamedTuple):
    """The detections in all images, indexed like `Truth`."""

    images: Int[np.ndarray, "D"]
    labels: Int[np.ndarray, "D"]
    boxes: Float[np.ndarray, "D 4"]
    scores: Float[np.ndarray, "D"]


def take[Rows: (Truth, Results)](table: Rows, rows: np.ndarray) -> Rows:
    """By a mask, or by indices."""
    return type(table)(*(column[rows] for column in table))


class Curve(NamedTuple):
    """One class's recall and precision after each detection, best first."""

    recall: Float[np.ndarray, "D"]
    precision: Float[np.ndarray, "D"]

    @property
    def eleven_point_ap(self) -> float:
        """VOC2007's AP."""
        return float(self._envelope()[np.searchsorted(self.recall, _ELEVEN_RECALLS)].mean())

    @property
    def area_ap(self) -> float:
        """The AP of VOC2010 and later."""
        return float(np.diff(self.recall, prepend=0) @ self._envelope()[:-1])

    @property
    def best_f1(self) -> float:
        total = self.precision + self.recall
        return float(
            np.max(2 * self.precision * self.recall / np.where(total, total, 1), initial=0)
        )

    def _envelope(self) -> np.ndarray:
        """The best precision from each point on, then 0 for recalls that are never reached."""
        return np.maximum.accumulate(np.append(self.precision, 0)[::-1])[::-1]


def pixel_iou(
    a: Float[np.ndarray, "*#n 4"], b: Float[np.ndarray, "*#n 4"]
) -> Float[np.ndarray, "*n"]:
    return np.asarray(iou(a + _INCLUSIVE, b + _INCLUSIVE))


def precision_recall(
    results: Results, truth: Truth, classes: int, iou_threshold: float = 0.5
) -> list[Curve | None]:
    """Each class's curve, or None if it has no object that counts."""
    order = np.argsort(-results.scores, kind="stable")
    match, labels = best_match(results, truth, classes, iou_threshold)[order], results.labels[order]

    # The best detection of an object is right, and later ones are wrong. Those of a difficult
    # object count for nothing.
    counted = ~np.append(truth.difficult, False)[match]
    ranks, best_ranks = np.arange(len(match)), np.full(len(truth.labels) + 1, len(match))
    np.minimum.at(best_ranks, match, ranks)
    right = (best_ranks[match] == ranks) & (match >= 0)

    curves: list[Curve | None] = []
    for label, objects in enumerate(np.bincount(truth.labels[~truth.difficult], minlength=classes)):
        found = np.cumsum(right[counted & (labels == label)])
        precision = found / np.arange(1, len(found) + 1)
        curves.append(Curve(found / objects, precision) if objects else None)
    return curves


def mean_ap(results: Results, truth: Truth, classes: int) -> float:
    """The 11-point mAP over the classes that have objects."""
    curves = precision_recall(results, truth, classes)
    return fmean(curve.eleven_point_ap for curve in curves if curve is not None)


def best_match(
    results: Results, truth: Truth, classes: int, iou_threshold: float = 0.5
) -> Int[np.ndarray, "D"]:
    """The object of its image and class that each detection overlaps most, or -1 if too little.

    Whether the object is difficult or already claimed plays no part, and the first wins a tie.
    """
    best, match = np.full(len(results.scores), -1.0), np.full(len(results.scores), -1)
    for rows, partners, overlap in overlaps(results, truth, classes):
        better = overlap > best[rows]
        best[rows[better]], match[rows[better]] = overlap[better], partners[better]
    return np.where(best >= iou_threshold, match, -1)


def overlaps(
    results: Results, others: Truth | Results, classes: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The rows of `results`, the rows of `others` and the IoU of all pairs of one image and class.

    They come in rounds: round k pairs each detection that has a k-th partner with that partner.
    """
    other_keys = others.images * classes + others.labels
    by_key = np.argsort(other_keys, kind="stable")
    keys = results.images * classes + results.labels
    sizes = np.bincount(other_keys, minlength=keys.max(initial=0) + 1)
    first, counts = (np.cumsum(sizes) - sizes)[keys], sizes[keys]
    rows = np.arange(len(keys))
    for k in range(counts.max(initial=0)):
        rows = rows[counts[rows] > k]
        partners = by_key[first[rows] + k]
        yield rows, partners, pixel_iou(results.boxes[rows], others.boxes[partners])
