"""Products, convolution and pooling for the CPU, where XLA's own are slow, above all going back.

Convolutions compute in float32, because Winograd's transforms magnify rounding errors.
"""

from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int8

from yolo_jax.models import winograd, xla_kernels

# Winograd's transforms pay only for this many inputs times outputs, and pixels in the batch. They
# pay sooner if the kernel's is made once, and for the kernel's gradient, which has no fast rival.
_MIN_WEIGHTS, _MIN_PIXELS = 64 * 128, 700
_PREPARED_MIN_PIXELS = 150
_GRADIENT_MIN_INPUTS = 16
_THIN = 16  # outputs
_SMALL = 100  # pixels, up to which a plain product beats XLA's convolution
_LARGE = 2000  # pixels, from which images go one at a time so as to stay in the cache


@jax.custom_vjp
def product(a: Float[Array, "... m k"], b: Float[Array, "... k n"]) -> Float[Array, "... m n"]:
    """For any result but float32, XLA widens bfloat16 first, and leaves the bfloat16 units idle."""
    return jnp.matmul(a, b, preferred_element_type=jnp.float32)


def _product_backward(inputs: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    a, b = inputs
    dy = dy.astype(a.dtype)
    return product(dy, b.mT).astype(a.dtype), product(a.mT, dy).astype(a.dtype)


product.defvjp(lambda a, b: (product(a, b), (a, b)), _product_backward)


@partial(jax.jit, static_argnames="stride")
def convolve(
    x: Float[Array, "N H W I"], kernel: Float[Array, "k k I O"], stride: int
) -> Float[Array, "N h w O"]:
    """Cross-correlation with k // 2 zeros on every side."""
    return _convolve(x.astype(jnp.float32), kernel.astype(jnp.float32), stride).astype(x.dtype)


def prepare_kernel(x: Array, kernel: Array, stride: int) -> Array | None:
    """The kernel for `winograd.convolve`, if inference on images like `x` gains by that."""
    suits = _uses_winograd(x, kernel, stride, len(x) * _PREPARED_MIN_PIXELS)
    return winograd.transform_kernel(kernel) if suits else None


def _uses_winograd(x: Array, kernel: Array, stride: int, pixels: int = _MIN_PIXELS) -> bool:
    wide = kernel.size >= 9 * _MIN_WEIGHTS
    return len(kernel) == 3 and stride == 1 and wide and _pixels(x) >= pixels


def _pixels(x: Array) -> int:
    return x.size // x.shape[-1]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _convolve(x: Array, kernel: Array, stride: int) -> Array:
    if _uses_winograd(x, kernel, stride):
        return winograd.convolve(x, winograd.transform_kernel(kernel))
    if len(kernel) == 1 or _pixels(x) // len(x) <= _SMALL * stride**2:
        return xla_kernels.patches(x, len(kernel), stride) @ kernel.reshape(-1, kernel.shape[-1])
    if stride == 1 and kernel.shape[-1] <= _THIN and x.shape[-1] <= 3 and x.shape[2] % 4 == 0:
        return _four_pixels_at_once(x, kernel)
    return xla_kernels.convolve(x, kernel, stride)


def _four_pixels_at_once(x: Array, kernel: Array) -> Array:
    """A first layer with few outputs leaves the vector units idle, unless it is made wider."""
    shifted = [jnp.pad(kernel, ((0, 0), (i, 3 - i), (0, 0), (0, 0))) for i in range(4)]
    padding = [(len(kernel) // 2, len(kernel) // 2)] * 2
    y = xla_kernels.correlate(x, jnp.concatenate(shifted, axis=-1), (1, 4), padding)
    return y.reshape(*x.shape[:3], -1)


def _convolve_backward(stride: int, inputs: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    x, kernel = inputs
    gradient: Callable[[Array, Array], Array] = partial(_kernel_gradient, len(kernel), stride)
    wide = x.shape[-1] >= _GRADIENT_MIN_INPUTS
    if len(kernel) == 3 and stride == 1 and wide and _pixels(x) >= _MIN_PIXELS:
        gradient = winograd.kernel_gradient
    if _pixels(dy) // len(dy) >= _LARGE:

        def add_image(i: Array, dk: Array) -> Array:
            return dk + gradient(*(jax.lax.dynamic_slice_in_dim(a, i, 1) for a in (x, dy)))

        # Unrolled, two images run side by side, as one's products are too small to share out.
        dk = jax.lax.fori_loop(0, len(x), add_image, jnp.zeros_like(kernel), unroll=2)
    else:
        dk = gradient(x, dy)
    if _uses_winograd(x, kernel, stride) and _pixels(x) <= 4 * kernel.shape[-1]:
        # With so few pixels, going back through the transformed kernel beats making another.
        forward = partial(winograd.convolve, taps=winograd.transform_kernel(kernel))
        return jax.linear_transpose(forward, x)(dy)[0], dk
    return _input_gradient(dy, kernel, stride)[:, : x.shape[1], : x.shape[2]], dk


def _kernel_gradient(size: int, stride: int, x: Array, dy: Array) -> Array:
    """The windows, transposed, times `dy`."""
    if size == stride == 1 and dy.shape[-1] < x.shape[-1]:  # the smaller is cheaper to transpose
        return jax.lax.optimization_barrier(_kernel_gradient(1, 1, dy, x)).mT
    if x.shape[-1] < _GRADIENT_MIN_INPUTS:  # rows of pixels copy faster than so few channels
        planes = jnp.moveaxis(x, -1, 0)[..., None]
        taps = jnp.stack(xla_kernels.windows(planes, size, stride)).reshape(-1, _pixels(dy))
    else:
        taps = xla_kernels.patches(x, size, stride).reshape(_pixels(dy), -1).T
    # Without the barrier, XLA would undo the transposition and take a slower product.
    product = jax.lax.optimization_barrier(taps) @ dy.reshape(_pixels(dy), -1)
    return product.reshape(size, size, x.shape[-1], -1)


def _input_gradient(dy: Array, kernel: Array, stride: int) -> Array:
    """Under a stride, each place in a block of stride x stride inputs meets only some taps."""
    flipped, margin = kernel[::-1, ::-1].mT, len(kernel) // 2
    if stride == 1:
        return _convolve(dy, flipped, 1)
    n, rows, columns, _ = dy.shape

    def place(*offsets: int) -> Array:
        (before_row, row), (before_column, column) = (divmod(margin - o, stride) for o in offsets)
        taps = flipped[row::stride, column::stride]
        if not taps.size:
            return jnp.zeros((n, rows, columns, kernel.shape[2]), dy.dtype)
        befores = before_row, before_column
        padding = [(b, size - 1 - b) for b, size in zip(befores, taps.shape[:2], strict=True)]
        return xla_kernels.correlate(dy, taps, (1, 1), padding)

    lines = [jnp.stack([place(i, j) for j in range(stride)], axis=3) for i in range(stride)]
    return jnp.stack(lines, axis=2).reshape(n, stride * rows, stride * columns, -1)


_convolve.defvjp(lambda x, k, stride: (_convolve(x, k, stride), (x, k)), _convolve_backward)


@partial(jax.jit, static_argnames="window")
def max_pool(x: Float[Array, "N H W C"], window: int) -> Float[Array, "N h w C"]:
    """At stride 2. As in XLA's, the first of equal maxima gets the gradient."""
    return _max_pool(x, window, x.shape)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _max_pool(x: Array, window: int, shape: tuple[int, ...]) -> Array:
    return _max_pool_forward(x, window, shape)[0]


def _max_pool_forward(x: Array, window: int, _: object) -> tuple[Array, Int8[Array, "N h w C"]]:
    """The maxima, and their places in their windows."""
    taps = xla_kernels.windows(x, window, stride=2, fill=-np.inf)
    y = reduce(jnp.maximum, taps)
    places = [jnp.where(tap == y, np.int8(place), len(taps)) for place, tap in enumerate(taps)]
    return y, reduce(jnp.minimum, places)


def _max_pool_backward(
    window: int, shape: tuple[int, ...], places: Array, dy: Array
) -> tuple[Array]:
    """A 2x2 block of input lies in its own window, and a window of 3 reaches it from the next."""
    n, rows, columns, channels = dy.shape
    places, dy = (jnp.pad(a, ((0, 0), (0, 1), (0, 1), (0, 0))) for a in (places, dy))
    dx = jnp.zeros((n, rows, 2, columns, 2, channels), dy.dtype)
    for down, right in np.ndindex(window - 1, window - 1):
        row, column = np.indices((2, 2)) + window - 2 - 2 * np.reshape([down, right], (2, 1, 1))
        own = np.where((row >= 0) & (column >= 0), row * window + column, -1).astype(np.int8)
        part = np.s_[:, down : down + rows, None, right : right + columns, None]
        dx += jnp.where(places[part] == own.reshape(1, 1, 2, 1, 2, 1), dy[part], 0)
    return (dx.reshape(n, 2 * rows, 2 * columns, channels)[:, : shape[1], : shape[2]],)


_max_pool.defvjp(_max_pool_forward, _max_pool_backward)
