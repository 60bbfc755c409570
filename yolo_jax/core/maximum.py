"""An argmax that is fast on the CPU, where XLA does not vectorise its own."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def first_maximum(x: Float[Array, "*n K"]) -> tuple[Float[Array, "*n 1"], Int[Array, "*n 1"]]:
    """The largest value along the last axis, and the first index that has it."""
    top = x.max(-1, keepdims=True)
    places = jax.lax.broadcasted_iota(jnp.float32, x.shape, x.ndim - 1)  # faster than integers
    return top, jnp.where(x == top, places, x.shape[-1]).min(-1, keepdims=True).astype(jnp.int32)
