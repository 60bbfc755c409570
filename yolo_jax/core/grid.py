"""What the network predicts on its grid, and how that becomes boxes and scores."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from yolo_jax.config import Grid
from yolo_jax.core.boxes import to_corners


class Predictions(NamedTuple):
    """A head's activated outputs, indexed by row, column and predictor slot."""

    boxes: Float[Array, "*batch S S B 4"]
    """x and y within the cell, then the square roots of width and height in image fractions."""
    confidence: Float[Array, "*batch S S B"]
    classes: Float[Array, "*batch S S #B C"]
    """A slot axis of length 1 means that a cell's predictors share their classes."""

    @property
    def grid(self) -> Grid:
        size, boxes = self.confidence.shape[-2:]
        return Grid(size, boxes, self.classes.shape[-1])


@partial(jax.jit, static_argnames="grid")
def split_output(flat: Float[Array, "*batch outputs"], grid: Grid) -> Predictions:
    """Reads Darknet's flat output: all class values, then all confidences, then all boxes."""
    if flat.shape[-1] != grid.outputs:
        raise ValueError(f"{grid} needs {grid.outputs} outputs an image, not {flat.shape[-1]}")
    cells = (*flat.shape[:-1], grid.size, grid.size)
    ends = [grid.size**2 * grid.classes, grid.size**2 * (grid.classes + grid.boxes)]
    classes, confidence, boxes = jnp.split(flat.astype(jnp.float32), ends, axis=-1)
    return Predictions(
        boxes=boxes.reshape(*cells, grid.boxes, 4),
        confidence=confidence.reshape(*cells, grid.boxes),
        classes=classes.reshape(*cells, 1, grid.classes),
    )


def join_output(predictions: Predictions) -> Float[Array, "*batch outputs"]:
    """The inverse of `split_output`."""
    axis = predictions.confidence.ndim - 3
    blocks = (predictions.classes, predictions.confidence, predictions.boxes)
    return jnp.concatenate([jax.lax.collapse(block, axis) for block in blocks], axis=-1)


def image_boxes(boxes: Float[Array, "*batch S S B 4"]) -> Float[Array, "*batch S S B 4"]:
    """Boxes in the grid's encoding, as corners in image fractions."""
    size = boxes.shape[-3]
    row, column = jnp.indices((size, size, 1), dtype=boxes.dtype)[:2]
    cell = jnp.broadcast_to(jnp.stack([column, row], axis=-1), boxes[..., :2].shape)
    return to_corners((cell + boxes[..., :2]) / size, jnp.square(boxes[..., 2:]))


@jax.jit
def decode(
    predictions: Predictions,
) -> tuple[Float[Array, "*batch K 4"], Float[Array, "*batch K C"]]:
    """Every predictor's unclipped box and class scores (equation 1), by row, column and slot.

    Linear outputs can be negative. Such a factor scores 0, where Darknet would multiply two
    negatives into a detection.
    """
    boxes = image_boxes(predictions.boxes)
    scores = jax.nn.relu(predictions.confidence)[..., None] * jax.nn.relu(predictions.classes)
    return jax.lax.collapse(boxes, -4, -1), jax.lax.collapse(scores, -4, -1)
