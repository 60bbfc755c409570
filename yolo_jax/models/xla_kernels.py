"""XLA's own products, convolution and pooling, which TPUs and GPUs use."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def matmul_precision(x: Array) -> jax.lax.Precision:
    """By default TPUs multiply float32 in bfloat16 and GPUs in TF32."""
    return jax.lax.Precision.HIGHEST if x.dtype == jnp.float32 else jax.lax.Precision.DEFAULT


def product(a: Float[Array, "... m k"], b: Float[Array, "... k n"]) -> Float[Array, "... m n"]:
    return jnp.matmul(a, b, precision=matmul_precision(a)).astype(jnp.float32)


def convolve(
    x: Float[Array, "N H W I"], kernel: Float[Array, "k k I O"], stride: int
) -> Float[Array, "N h w O"]:
    # Darknet and PyTorch pad both sides alike. At stride 2, XLA's "SAME" does not.
    margin = len(kernel) // 2
    return correlate(x, kernel.astype(x.dtype), (stride, stride), [(margin, margin)] * 2)


def correlate(
    x: Array, kernel: Array, strides: tuple[int, int], padding: Sequence[tuple[int, int]]
) -> Array:
    layout, precision = ("NHWC", "HWIO", "NHWC"), matmul_precision(x)
    return jax.lax.conv_general_dilated(
        x, kernel, strides, padding, dimension_numbers=layout, precision=precision
    )


def max_pool(x: Float[Array, "N H W C"], window: int) -> Float[Array, "N h w C"]:
    padding = [((window - 1) // 2, window // 2)] * 2
    return nn.max_pool(x, (window, window), strides=(2, 2), padding=padding)


def windows(x: Float[Array, "... H W C"], size: int, stride: int, fill: float = 0) -> list[Array]:
    """For each place in a window, what lies there at every output position."""
    before = (size - 1) // 2
    height, width = spans = [n - (n - 1) % stride for n in x.shape[-3:-1]]  # first to last window
    margins = [
        (before, max(span + size // 2 - n, 0))
        for span, n in zip(spans, x.shape[-3:-1], strict=True)
    ]
    x = jnp.pad(x, [*[(0, 0)] * (x.ndim - 3), *margins, (0, 0)], constant_values=fill)
    rows = [jax.lax.slice_in_dim(x, i, i + height, stride, axis=-3) for i in range(size)]
    return [
        jax.lax.slice_in_dim(r, j, j + width, stride, axis=-2) for r in rows for j in range(size)
    ]


def patches(x: Float[Array, "N H W C"], size: int, stride: int) -> Float[Array, "N h w _"]:
    """The window around each output position, laid along the channels."""
    return jnp.concatenate(windows(x, size, stride), axis=-1)
