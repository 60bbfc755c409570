"""Exact greedy non-maximum suppression, for all classes at once."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, ScalarLike

from yolo_jax.config import EVALUATION_SCORE_THRESHOLD, NMS_THRESHOLD
from yolo_jax.core.boxes import iou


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
    select = partial(_survivors, iou_threshold=iou_threshold, score_threshold=score_threshold)
    inputs = jax.lax.stop_gradient((boxes.astype(jnp.float32), scores.astype(jnp.float32)))
    return jnp.where(jnp.vectorize(select, signature="(k,4),(k,c)->(k,c)")(*inputs), scores, 0)


def _survivors(
    boxes: Float[Array, "K 4"],
    scores: Float[Array, "K C"],
    iou_threshold: ScalarLike,
    score_threshold: ScalarLike,
) -> Bool[Array, "K C"]:
    overlaps = jnp.asarray(iou(boxes[:, None], boxes[None])) > iou_threshold
    scores = scores.T

    # Each round settles one survivor of every class, so there are far fewer rounds than boxes.
    def keep_best(state: tuple[Array, Array]) -> tuple[Array, Array]:
        undecided, kept = state
        best = jnp.argmax(jnp.where(undecided, scores, -jnp.inf), axis=-1)
        chosen = undecided & jax.nn.one_hot(best, len(boxes), dtype=bool)
        return undecided & ~chosen & ~overlaps[best], kept | chosen

    start = (scores > score_threshold, jnp.zeros(scores.shape, bool))
    _, kept = jax.lax.while_loop(lambda state: state[0].any(), keep_best, start)
    return kept.T
