"""Exact greedy non-maximum suppression, for all classes at once."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, ScalarLike

from yolo_jax.config import EVALUATION_SCORE_THRESHOLD, NMS_THRESHOLD
from yolo_jax.core.boxes import iou
from yolo_jax.core.maximum import first_maximum

# A box that has been settled has one of these for a score.
_KEPT, _REMOVED = jnp.inf, -jnp.inf
_GROUP = 16


@jax.jit
def nms(
    boxes: Float[Array, "*batch K 4"],
    scores: Float[Array, "*batch K C"],
    iou_threshold: ScalarLike = NMS_THRESHOLD,
    score_threshold: ScalarLike = EVALUATION_SCORE_THRESHOLD,
) -> Float[Array, "*batch K C"]:
    """`scores`, with 0 for every box that is removed from a class.

    A box stays if it scores above `score_threshold` and no better box that stays overlaps it by
    more than `iou_threshold`. Of equal scores, the earlier box is the better.
    """
    if not scores.size:
        return scores
    count, classes = scores.shape[-2:]
    corners, values = jax.lax.stop_gradient((boxes.astype(jnp.float32), scores.astype(jnp.float32)))
    finite = jnp.minimum(values, jnp.finfo(jnp.float32).max)
    rows = jnp.where(values > score_threshold, finite, _REMOVED).swapaxes(-1, -2)
    kept = jax.lax.platform_dependent(
        corners.reshape(-1, count, 4),
        rows.reshape(-1, classes, count),
        cpu=partial(_in_groups, iou_threshold=iou_threshold),
        default=lambda corners, rows: _greedy(corners[:, None], rows, iou_threshold),
    )
    return jnp.where(kept.reshape(rows.shape).swapaxes(-1, -2), scores, 0)


def _greedy(
    boxes: Float[Array, "*#rows K 4"], scores: Float[Array, "*rows K"], iou_threshold: ScalarLike
) -> Bool[Array, "*rows K"]:
    """A row is one class in one image. Each round settles one survivor of every row."""
    places = jax.lax.broadcasted_iota(jnp.int32, scores.shape, scores.ndim - 1)

    def with_best(scores: Array) -> tuple[Array, Array]:
        top, best = first_maximum(jnp.where(scores == _KEPT, _REMOVED, scores))
        return scores, jnp.where(top > _REMOVED, best, -1)

    def keep_best(state: tuple[Array, Array]) -> tuple[Array, Array]:
        scores, best = state
        overlap = iou(boxes, jnp.take_along_axis(boxes, best[..., None], axis=-2, mode="clip"))
        others = jnp.where(overlap > iou_threshold, _REMOVED, scores)
        return with_best(jnp.where((scores == _KEPT) | (places == best), _KEPT, others))

    scores, _ = jax.lax.while_loop(lambda state: state[1].max() >= 0, keep_best, with_best(scores))
    return scores == _KEPT


def _in_groups(
    boxes: Float[Array, "N K 4"], scores: Float[Array, "N C K"], iou_threshold: ScalarLike
) -> Bool[Array, "N C K"]:
    """`_greedy` for the CPU, on a few rows at a time, so that short rows do not wait for long ones.

    Most rows of a trained model have one candidate or none, and need no round at all.
    """
    rows = jax.lax.collapse(scores, 0, 2)
    counts, size = (rows > _REMOVED).sum(-1), min(_GROUP, len(rows))
    order = jnp.argsort(-counts)

    def settle(group: Array, kept: Array) -> Array:
        chosen = jax.lax.dynamic_slice_in_dim(order, group * size, size)
        images = chosen // scores.shape[1]
        return kept.at[chosen].set(_greedy(boxes[images], rows[chosen], iou_threshold))

    groups = -(-(counts > 1).sum() // size)
    return jnp.reshape(jax.lax.fori_loop(0, groups, settle, rows > _REMOVED), scores.shape)
