"""Augmenting finished views, which may be images or a backbone's features."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from yolo_jax.data.augment import move_boxes

_LEAST_PART = 0.25  # of the side, for each of a mosaic's pieces
_LEAST_VISIBLE = 0.25  # of a box's area, for it to stay an object


class View(NamedTuple):
    square: Shaped[np.ndarray, "side side C"]
    boxes: Float[np.ndarray, "M 4"]
    labels: Int[np.ndarray, "M"]


def mirror(view: View) -> View:
    boxes = move_boxes(view.boxes, (1, 1), np.array([(1, 0), (0, 1)]))
    return View(view.square[:, ::-1], boxes, view.labels)


def mosaic(views: Sequence[View], rng: np.random.Generator) -> View:
    """Cuts a square in four at a random point, and fills each piece from anywhere in one view.

    This is YOLOv4's mosaic (Bochkovskiy et al., 2020), with nothing rescaled.
    """
    square, side = np.empty_like(views[0].square, order="C"), len(views[0].square)
    cuts = np.rint(side * rng.uniform(_LEAST_PART, 1 - _LEAST_PART, 2)).astype(int)
    spans = itertools.product(*([(0, cut), (cut, side)] for cut in cuts))
    boxes, labels = [], []
    for view, ((left, right), (top, bottom)) in zip(views, spans, strict=True):
        width, height = right - left, bottom - top
        x, y = rng.integers((side - width + 1, side - height + 1))
        square[top:bottom, left:right] = view.square[y : y + height, x : x + width]
        moved = view.boxes * side + (left - x, top - y) * 2
        visible = moved.clip((left, top) * 2, (right, bottom) * 2)
        kept = _area(visible) > _LEAST_VISIBLE * _area(moved)
        boxes.append(visible[kept] / side)
        labels.append(view.labels[kept])
    return View(square, np.concatenate(boxes, dtype=np.float32), np.concatenate(labels))


def _area(boxes: Float[np.ndarray, "M 4"]) -> Float[np.ndarray, "M"]:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
