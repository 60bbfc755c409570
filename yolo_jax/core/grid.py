"""What the network predicts on its grid, and how that becomes boxes and scores."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from yolo_jax.config import Grid
from yolo_jax.core.boxes import to_corners

jax.tree_util.register_static(Grid)  # so that predictions can carry theirs through `jit`


class Predictions(NamedTuple):
    """A head's activated outputs, indexed by row, column and predictor slot."""

    boxes: Float[Array, "*batch S S B 4"]
    """x and y within the cell, then width and height in image fractions, or their square roots."""
    confidence: Float[Array, "*batch S S B"]
    classes: Float[Array, "*batch S S #B C"]
    """A slot axis of length 1 means that a cell's predictors share their classes."""
    grid: Grid
    confidence_logits: Float[Array, "*batch S S B"] | None = None
    class_logits: Float[Array, "*batch S S #B C"] | None = None
    """What went into the activation, if there is one. Cross-entropy starts from these."""


@partial(jax.jit, static_argnames="grid")
def split_output(flat: Float[Array, "*batch outputs"], grid: Grid) -> Predictions:
    """Reads Darknet's flat output: all class values, then all confidences, then all boxes."""
    if flat.shape[-1] != grid.outputs:
        raise ValueError(f"{grid} needs {grid.outputs} outputs an image, not {flat.shape[-1]}")
    cells = (*flat.shape[:-1], grid.size, grid.size)
    ends = [grid.outputs - values * grid.size**2 * grid.boxes for values in (5, 4)]
    classes, confidence, boxes = jnp.split(flat.astype(jnp.float32), ends, axis=-1)
    return Predictions(
        boxes=boxes.reshape(*cells, grid.boxes, 4),
        confidence=confidence.reshape(*cells, grid.boxes),
        classes=classes.reshape(*cells, grid.slots, grid.classes),
        grid=grid,
    )


def activate(linear: Predictions, sigmoid: bool = True, softmax: bool = True) -> Predictions:
    """Takes the confidences, the class values or both as logits."""
    return linear._replace(
        confidence=jax.nn.sigmoid(linear.confidence) if sigmoid else linear.confidence,
        classes=jax.nn.softmax(linear.classes) if softmax else linear.classes,
        confidence_logits=linear.confidence if sigmoid else None,
        class_logits=linear.classes if softmax else None,
    )


def join_output(predictions: Predictions) -> Float[Array, "*batch outputs"]:
    """The inverse of `split_output`."""
    axis = predictions.confidence.ndim - 3
    blocks = (predictions.classes, predictions.confidence, predictions.boxes)
    return jnp.concatenate([jax.lax.collapse(block, axis) for block in blocks], axis=-1)


def with_mirrored(predictions: Predictions, of_mirror: Predictions) -> Predictions:
    """The mean of what was predicted for an image and, turned back, for its mirror image."""
    boxes = jnp.flip(of_mirror.boxes, -3)
    return Predictions(
        boxes=(predictions.boxes + boxes.at[..., 0].set(1 - boxes[..., 0])) / 2,
        confidence=(predictions.confidence + jnp.flip(of_mirror.confidence, -2)) / 2,
        classes=(predictions.classes + jnp.flip(of_mirror.classes, -3)) / 2,
        grid=predictions.grid,
    )


def image_boxes(
    boxes: Float[Array, "*batch S S B 4"], grid: Grid
) -> Float[Array, "*batch S S B 4"]:
    """Boxes in the grid's encoding, as corners in image fractions."""
    row, column = jnp.indices((grid.size, grid.size, 1), dtype=boxes.dtype)[:2]
    cell = jnp.broadcast_to(jnp.stack([column, row], axis=-1), boxes[..., :2].shape)
    size = jnp.square(boxes[..., 2:]) if grid.sqrt else jax.nn.relu(boxes[..., 2:])
    return to_corners((cell + boxes[..., :2]) / grid.size, size)


@jax.jit
def decode(
    predictions: Predictions,
) -> tuple[Float[Array, "*batch K 4"], Float[Array, "*batch K C"]]:
    """Every predictor's unclipped box and class scores (equation 1), by row, column and slot.

    Linear outputs can be negative. Such a factor scores 0, where Darknet would multiply two
    negatives into a detection.
    """
    boxes = image_boxes(predictions.boxes, predictions.grid)
    scores = jax.nn.relu(predictions.confidence)[..., None] * jax.nn.relu(predictions.classes)
    return jax.lax.collapse(boxes, -4, -1), jax.lax.collapse(scores, -4, -1)


def best_label_only(scores: Float[Array, "*n C"]) -> Float[Array, "*n C"]:
    """`scores`, with 0 for all but each box's best class."""
    return scores * jax.nn.one_hot(jnp.argmax(scores, axis=-1), scores.shape[-1])
