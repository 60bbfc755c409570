"""XLA's own convolution and pooling, which TPUs and GPUs use."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def matmul_precision(x: Array) -> jax.lax.Precision:
    """By default TPUs multiply float32 in bfloat16 and GPUs in TF32."""
    return jax.lax.Precision.HIGHEST if x.dtype == jnp.float32 else jax.lax.Precision.DEFAULT


def convolve(
    x: Float[Array, "N H W I"], kernel: Float[Array, "k k I O"], stride: int
) -> Float[Array, "N h w O"]:
    # Darknet and PyTorch pad both sides alike. At stride 2, XLA's "SAME" does not.
    return jax.lax.conv_general_dilated(
        x,
        kernel.astype(x.dtype),
        window_strides=(stride, stride),
        padding=[(len(kernel) // 2, len(kernel) // 2)] * 2,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        precision=matmul_precision(x),
    )


def max_pool(x: Float[Array, "N H W C"], window: int) -> Float[Array, "N h w C"]:
    padding = [((window - 1) // 2, window // 2)] * 2
    return nn.max_pool(x, (window, window), strides=(2, 2), padding=padding)


def windows(x: Float[Array, "... H W C"], size: int, stride: int, fill: float = 0) -> list[Array]:
    """For each place in a window, what lies there at every output position."""
    *batch, height, width, _ = x.shape
    margin = ((size - 1) // 2, size // 2)
    x = jnp.pad(x, [*[(0, 0)] * len(batch), margin, margin, (0, 0)], constant_values=fill)
    rows = [jax.lax.slice_in_dim(x, i, i + height, stride, axis=-3) for i in range(size)]
    return [
        jax.lax.slice_in_dim(r, j, j + width, stride, axis=-2) for r in rows for j in range(size)
    ]
