"""3x3 convolutions as matrix products with a quarter of the multiplications, for the CPU.

This is F(4x4, 3x3) of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016):
a 4x4 tile of output is A'[(G k G') * (B' x B)]A for a 6x6 tile x of input.
"""

from collections.abc import Sequence
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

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


def transform_kernel(kernel: Float[Array, "3 3 I O"]) -> Float[Array, "36 I O"]:
    return _on_both_axes(_G, kernel).reshape(36, *kernel.shape[2:])


def convolve(x: Float[Array, "N H W I"], taps: Float[Array, "36 I O"]) -> Float[Array, "N H W O"]:
    """With a transformed kernel."""
    n, height, width, _ = x.shape
    rows, columns = -(-height // 4), -(-width // 4)
    y = _on_both_axes(_AT, _transform(_BT, x, margin=1) @ taps).reshape(4, 4, n, rows, columns, -1)
    y = y.transpose(2, 3, 0, 4, 1, 5).reshape(n, 4 * rows, 4 * columns, -1)
    return y[:, :height, :width]


def kernel_gradient(
    x: Float[Array, "N H W I"], dy: Float[Array, "N H W O"]
) -> Float[Array, "3 3 I O"]:
    tiles = _transform(_BT, x, margin=1).mT
    if x.shape[-1] > 256:  # for wide layers, XLA's product is faster on a transposed copy
        tiles = jax.lax.optimization_barrier(tiles)
    taps = tiles @ _transform(_AT.T, dy, margin=0)
    return _on_both_axes(_G.T, taps).reshape(3, 3, *taps.shape[1:])


def _transform(
    matrix: np.ndarray, x: Float[Array, "N H W C"], margin: int
) -> Float[Array, "36 tiles C"]:
    """`matrix @ tile @ matrix.T` for each 4x4 block with a margin around it."""
    n, height, width, channels = x.shape
    rows, columns, side = -(-height // 4), -(-width // 4), range(4 + 2 * margin)
    padding = [(margin, 3 * margin + -size % 4) for size in (height, width)]
    blocks = jnp.pad(x, [(0, 0), *padding, (0, 0)]).reshape(n, rows + margin, 4, -1, 4, channels)

    # A 6x6 tile is one 4x4 block and two lines of the next. Summing slices lets XLA fuse the
    # tiling with the transform, which beats gathering the tiles for a matrix product.
    tiles = jnp.stack(_combine(matrix, [blocks[:, i // 4 : rows + i // 4, i % 4] for i in side]))
    lines = [tiles[:, :, :, j // 4 : columns + j // 4, j % 4] for j in side]
    return jnp.stack(_combine(matrix, lines), axis=1).reshape(36, -1, channels)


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
