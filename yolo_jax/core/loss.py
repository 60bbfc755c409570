"""The paper's loss (equation 3)."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from yolo_jax.config import BoxPenalty, ConfidenceTarget, LossWeights, Penalty
from yolo_jax.core.boxes import centre_and_size, iou
from yolo_jax.core.grid import Predictions, image_boxes
from yolo_jax.core.targets import Targets

PAPER_WEIGHTS = LossWeights()


class Loss(NamedTuple):
    """The weighted total, and the five lines of equation 3 without their weights."""

    total: Float[Array, ""]
    xy: Float[Array, ""]
    wh: Float[Array, ""]
    obj: Float[Array, ""]
    noobj: Float[Array, ""]
    cls: Float[Array, ""]


@partial(jax.jit, static_argnames=("confidence_target", "confidence", "classes", "box"))
def yolo_loss(
    predictions: Predictions,
    targets: Targets,
    weights: LossWeights = PAPER_WEIGHTS,
    confidence_target: ConfidenceTarget = "iou",
    confidence: Penalty = "squared",
    classes: Penalty = "squared",
    box: BoxPenalty = "squared",
) -> Loss:
    """Equation 3, summed over each image and averaged over the batch, with no factor 1/2.

    As in Darknet, the IoU is a constant to the gradient, and "noobj" means every predictor that
    is not responsible, the losers in an object's cell included.
    """
    if confidence_target not in ("iou", "one"):
        raise ValueError(f'confidence_target must be "iou" or "one", not {confidence_target!r}')
    responsible, overlap = responsible_predictors(predictions, targets)
    wanted = jnp.where(responsible, overlap if confidence_target == "iou" else 1.0, 0)
    labels = targets.labels[..., : predictions.grid.slots]
    one_hot = jax.nn.one_hot(labels, predictions.grid.classes)
    box_errors = jnp.square(predictions.boxes - targets.boxes)
    centre_errors, size_errors = box_errors[..., :2].sum(-1), box_errors[..., 2:].sum(-1)
    confidence_errors = jnp.square(predictions.confidence - wanted)
    class_errors = jnp.square(predictions.classes - one_hot).sum(-1)
    if box != "squared":
        centre_errors, size_errors = _distance_iou(predictions, targets, box)
    if confidence != "squared":
        logits = _logits(predictions.confidence_logits, confidence)
        confidence_errors = optax.sigmoid_binary_cross_entropy(logits, wanted)
    if classes != "squared":
        class_errors = optax.softmax_cross_entropy(
            _logits(predictions.class_logits, classes), one_hot
        )

    def over(slots: Array, errors: Array) -> Array:
        return jnp.where(slots, errors, 0).sum(axis=(-3, -2, -1)).mean()

    xy = over(responsible, centre_errors)
    wh = over(responsible, size_errors)
    obj = over(responsible, confidence_errors)
    noobj = over(~responsible, confidence_errors)
    cls = over(labels >= 0, class_errors)
    total = (
        weights.coord * (xy + wh) + weights.obj * obj + weights.noobj * noobj + weights.cls * cls
    )
    return Loss(total, xy, wh, obj, noobj, cls)


def responsible_predictors(
    predictions: Predictions, targets: Targets
) -> tuple[Bool[Array, "*batch S S B"], Float[Array, "*batch S S B"]]:
    """Which predictor answers for each object, and every predictor's IoU with its object.

    The highest IoU wins. If none overlaps the object, the nearest in centre and size does
    (Darknet's detection_layer.c). The first wins a tie. Anchors leave nothing to choose.
    """
    grid = predictions.grid
    predicted = image_boxes(jax.lax.stop_gradient(predictions.boxes), grid)
    true = image_boxes(targets.boxes, grid)
    overlap = jnp.asarray(iou(predicted, true))
    if grid.anchors:
        return targets.present, overlap
    centre_gap, size_gap = centre_and_size(predicted - true)
    distance = (jnp.square(centre_gap) + jnp.square(size_gap)).sum(-1)
    merit = jnp.where(overlap > 0, overlap, -distance)
    best = jax.nn.one_hot(jnp.argmax(merit, axis=-1), grid.boxes, dtype=bool)
    return best & targets.present, overlap


def _distance_iou(predictions: Predictions, targets: Targets, penalty: str) -> tuple[Array, Array]:
    """The two terms of the DIoU loss (Zheng et al., 2020)."""
    if penalty != "diou":
        raise ValueError(f'box must be "squared" or "diou", not {penalty!r}')
    ours, true = (image_boxes(x.boxes, predictions.grid) for x in (predictions, targets))
    span = jnp.maximum(ours, true)[..., 2:] - jnp.minimum(ours, true)[..., :2]
    gap, _ = centre_and_size(ours - true)
    distance = jnp.square(gap).sum(-1) / (jnp.square(span).sum(-1) + 1e-9)
    return distance, jnp.subtract(1, iou(ours, true))


def _logits(logits: Array | None, penalty: str) -> Array:
    if penalty != "cross_entropy":
        raise ValueError(f'a penalty must be "squared" or "cross_entropy", not {penalty!r}')
    if logits is None:
        raise ValueError("cross-entropy needs logits: pass the predictions through `activate`")
    return logits
