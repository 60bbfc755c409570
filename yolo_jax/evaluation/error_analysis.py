"""The error analysis of the paper's Figure 4, after Hoiem et al. (2012)."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Int

from yolo_jax.evaluation.average_precision import Results, Truth, pixel_iou

KINDS = ("correct", "localisation", "similar", "other", "background")

_CORRECT_IOU, _TOUCHING_IOU = 0.5, 0.1
# Hoiem's groups. A class in none of them is similar to no other.
_SIMILAR = (
    {"bird", "cat", "cow", "dog", "horse", "sheep", "person"},
    {"aeroplane", "bicycle", "boat", "bus", "car", "motorbike", "train"},
    {"chair", "diningtable", "sofa"},
    {"aeroplane", "bird"},
)


def error_shares(results: Results, truth: Truth, classes: Sequence[str]) -> dict[str, float]:
    """What each class's N best detections are, N being its number of objects that count.

    The shares are averaged over the classes that have such detections. With none, all are 0.
    """
    order = np.argsort(-results.scores, kind="stable")
    objects = np.bincount(truth.labels[~truth.difficult], minlength=len(classes))
    claimed = np.zeros(len(truth.labels), bool)
    by_image, shares = defaultdict(list), []
    for row, image in enumerate(truth.images.tolist()):
        by_image[image].append(row)
    for label, name in enumerate(classes):
        similar = np.array([any({name, other} <= group for group in _SIMILAR) for other in classes])
        best = order[results.labels[order] == label][: objects[label]]
        kinds = [
            _kind(results, row, truth, np.array(by_image[image], int), similar, claimed)
            for row, image in zip(best, results.images[best].tolist(), strict=True)
        ]
        if kinds:
            shares.append([kinds.count(kind) / len(kinds) for kind in KINDS])
    means = np.mean(shares, axis=0) if shares else np.zeros(len(KINDS))
    return dict(zip(KINDS, means.tolist(), strict=True))


def _kind(
    results: Results,
    row: int,
    truth: Truth,
    near: Int[np.ndarray, "N"],
    similar: Bool[np.ndarray, "C"],
    claimed: Bool[np.ndarray, "T"],
) -> str:
    """One detection's kind, by the objects `near` it in its image. If it is correct, it claims one.

    Unlike in AP, it may take the best object that is still free, and a difficult one is correct.
    """
    overlap = pixel_iou(results.boxes[row], truth.boxes[near])
    own = truth.labels[near] == results.labels[row]
    free = own & ~claimed[near] & (overlap >= _CORRECT_IOU)
    if free.any():
        match = near[np.argmax(overlap * free)]
        claimed[match] = not truth.difficult[match]
        return "correct"
    touching = overlap >= _TOUCHING_IOU
    if (own & touching).any():
        return "localisation"  # duplicates too
    if touching.any():
        return "similar" if similar[truth.labels[near[np.argmax(overlap)]]] else "other"
    return "background"
