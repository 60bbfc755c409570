"""Convolution and pooling for the CPU, where XLA's own have slow gradients.

XLA's matrix product runs near the processor's peak, so convolutions are written as products.
They are plain jnp: JAX derives gradients that are products too.
"""

from collections.abc import Sequence
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

# Winograd's F(4x4, 3x3), as in Lavin and Gray, "Fast Algorithms for Convolutional Neural
# Networks" (2016): a 4x4 tile of output is A'[(G k G') * (B' x B)]A for a 6x6 tile x of input.
_BT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_AT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])

# With fewer channels or pixels than these, the transforms cost more than they save.
_WINOGRAD_MIN_CHANNELS = 16
_WINOGRAD_MIN_PIXELS = 400


@partial(jax.jit, static_argnames="stride")
def convolve(
    x: Float[Array, "N H W I"], kernel: Float[Array, "k k I O"], stride: int
) -> Float[Array, "N h w O"]:
    """Cross-correlation with k // 2 zeros on every side, computed in float32."""
    wide, kernel = x.astype(jnp.float32), kernel.astype(jnp.float32)
    large = x.shape[-1] >= _WINOGRAD_MIN_CHANNELS and x[..., 0].size >= _WINOGRAD_MIN_PIXELS
    if len(kernel) == 3 and stride == 1 and large:
        return _winograd(wide, kernel).astype(x.dtype)
    windows = patches(wide, len(kernel), stride)
    y = windows.reshape(-1, windows.shape[-1]) @ kernel.reshape(-1, kernel.shape[-1])
    return y.reshape(*windows.shape[:-1], -1).astype(x.dtype)


@partial(jax.jit, static_argnames="window")
def max_pool(x: Float[Array, "N H W C"], window: int) -> Float[Array, "N h w C"]:
    """As `layers.max_pool`, except that equal maxima share their gradient."""
    n, height, width, channels = x.shape
    rows, columns = -(-height // 2), -(-width // 2)
    before = 2 * (window - 2)  # a window of 3 reaches back into the previous 2x2 block
    padding = ((0, 0), (before, height % 2), (before, width % 2), (0, 0))
    x = jnp.pad(x, padding, constant_values=-np.inf)
    x = x.reshape(n, rows + before // 2, 2, columns + before // 2, 2, channels)
    if window == 2:
        return x.max(axis=(2, 4))
    x = jnp.maximum(x[:, 1:].max(axis=2), x[:, :-1, 1])
    return jnp.maximum(x[:, :, 1:].max(axis=3), x[:, :, :-1, 1])


def patches(x: Array, size: int, stride: int) -> Array:
    """The window around each output position, laid along the channels."""
    n, height, width, channels = x.shape
    margin = (size // 2, size // 2)
    x = jnp.pad(x, ((0, 0), margin, margin, (0, 0)))
    taps = [
        jax.lax.slice(x, (0, i, j, 0), (n, i + height, j + width, channels), (1, stride, stride, 1))
        for i, j in np.ndindex(size, size)
    ]
    return jnp.concatenate(taps, axis=-1)


def _winograd(x: Array, kernel: Array) -> Array:
    n, height, width, channels = x.shape
    rows, columns = -(-height // 4), -(-width // 4)
    padding = ((0, 0), (1, 4 * rows + 3 - height), (1, 4 * columns + 3 - width), (0, 0))
    blocks = jnp.pad(x, padding).reshape(n, rows + 1, 4, columns + 1, 4, channels)

    # A 6x6 tile is one 4x4 block and two lines of the next. Summing slices lets XLA fuse the
    # tiling with the transform, which beats gathering the tiles for a matrix product.
    tiles = jnp.stack(_combine(_BT, [blocks[:, i // 4 : rows + i // 4, i % 4] for i in range(6)]))
    lines = [tiles[:, :, :, j // 4 : columns + j // 4, j % 4] for j in range(6)]
    tiles = jnp.stack(_combine(_BT, lines), axis=1).reshape(36, -1, channels)

    taps = _on_both_axes(_G, kernel).reshape(36, channels, -1)
    y = _on_both_axes(_AT, tiles @ taps).reshape(4, 4, n, rows, columns, -1)
    y = y.transpose(2, 3, 0, 4, 1, 5).reshape(n, 4 * rows, 4 * columns, -1)
    return y[:, :height, :width]


def _combine(matrix: np.ndarray, terms: Sequence[Array]) -> list[Array]:
    """`matrix @ terms`, without the products by zero."""
    return [
        reduce(jnp.add, (float(c) * term for c, term in zip(row, terms, strict=True) if c))
        for row in matrix
    ]


def _on_both_axes(matrix: np.ndarray, tiles: Array) -> Array:
    """`matrix @ tile @ matrix.T` for tiles that lie along the leading axes."""
    both = jnp.asarray(np.kron(matrix, matrix), jnp.float32)
    return both @ tiles.reshape(both.shape[1], -1)
