"""The layers that all networks share. Each computes in the dtype of its input."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key

from yolo_jax.models import cpu_kernels, winograd, xla_kernels
from yolo_jax.models.xla_kernels import matmul_precision

HE = nn.initializers.variance_scaling(2.0, "fan_in", "normal")
# An output layer that starts small keeps the first loss and its gradient moderate.
SMALL = nn.initializers.variance_scaling(0.01, "fan_in", "normal")
BATCH_NORM_EPSILON = 1e-5
PREPARED = "prepared"  # the collection of kernels that are transformed for inference on the CPU


class Training(NamedTuple):
    """Puts a network in training mode; without it, a network infers."""

    keys: Key[Array, "N"]
    """A key for each example, so that its dropout does not depend on which device holds it."""
    axis_name: str | None = None
    """The mapped axis over which batch statistics are shared."""


def product(a: Float[Array, "... m k"], b: Float[Array, "... k n"]) -> Float[Array, "... m n"]:
    """Of matrices with one dtype and one batch shape, as float32."""
    return jax.lax.platform_dependent(a, b, cpu=cpu_kernels.product, default=xla_kernels.product)


def convolve(
    x: Float[Array, "N H W I"], kernel: Float[Array, "k k I O"], stride: int
) -> Float[Array, "N h w O"]:
    """Cross-correlation with an odd kernel and k // 2 zeros on every side."""
    return jax.lax.platform_dependent(
        x,
        kernel,
        cpu=partial(cpu_kernels.convolve, stride=stride),
        default=partial(xla_kernels.convolve, stride=stride),
    )


def max_pool(x: Float[Array, "N H W C"], window: int) -> Float[Array, "N h w C"]:
    """Halves the size, rounding up. A window of 2 is Darknet's; one of 3 is ResNet's."""
    return jax.lax.platform_dependent(
        x,
        cpu=partial(cpu_kernels.max_pool, window=window),
        default=partial(xla_kernels.max_pool, window=window),
    )


def dense(x: Array, features: int, init: nn.initializers.Initializer, name: str) -> Array:
    """A fully connected layer in the module that calls this."""

    def multiply(x: Array, kernel: Array, *_: object, **__: object) -> Array:
        return (
            product(x.reshape(-1, len(kernel)), kernel).reshape(*x.shape[:-1], -1).astype(x.dtype)
        )

    return nn.Dense(features, dtype=x.dtype, kernel_init=init, dot_general=multiply, name=name)(x)


def leaky_relu(x: Array) -> Array:
    """Equation 2."""
    return nn.leaky_relu(x, negative_slope=0.1)


def dropout(x: Float[Array, "N ..."], rate: float, training: Training | None) -> Array:
    """Drops whole channels of each example, and scales up the rest."""
    if training is None or rate == 0:
        return x
    shape = (1,) * (x.ndim - 2) + x.shape[-1:]
    kept = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - rate, shape))(training.keys)
    return jnp.where(kept, x / (1 - rate), 0)


class Conv(nn.Module):
    """A convolution, then either a bias or batch normalisation."""

    features: int
    size: int
    stride: int = 1
    batch_norm: bool = False
    kernel_init: nn.initializers.Initializer = HE
    dilation: int = 1
    """The spacing of the taps, at a stride of 1."""

    @nn.compact
    def __call__(
        self, x: Float[Array, "N H W I"], training: Training | None = None
    ) -> Float[Array, "N h w O"]:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape)
        convolution = partial(self._convolve, kernel=kernel)
        x = convolution(x) if self.dilation == 1 else _dilated(convolution, x, self.dilation)
        if not self.batch_norm:
            bias = self.param("bias", nn.initializers.zeros, (self.features,))
            return x + bias.astype(x.dtype)[None, None, None]
        return nn.BatchNorm(
            use_running_average=training is None,
            axis_name=None if training is None else training.axis_name,
            momentum=0.9,
            epsilon=BATCH_NORM_EPSILON,
            dtype=x.dtype,
            name="norm",
        )(x)

    def _convolve(self, x: Array, kernel: Array) -> Array:
        if self.is_mutable_collection(PREPARED) and not self.is_initializing():
            self.put_variable(PREPARED, "taps", cpu_kernels.prepare_kernel(x, kernel, self.stride))
        taps: Array | None = self.get_variable(PREPARED, "taps")
        if taps is None:
            return convolve(x, kernel, self.stride)
        return winograd.convolve(x.astype(jnp.float32), taps).astype(x.dtype)


def _dilated(
    convolution: Callable[[Array], Array], x: Float[Array, "N H W I"], step: int
) -> Float[Array, "N H W O"]:
    """Taps that lie `step` apart see one of step x step interleaved images, as plain taps do."""
    n, height, width, _ = x.shape
    rows, columns = -(-height // step), -(-width // step)
    x = jnp.pad(x, ((0, 0), (0, -height % step), (0, -width % step), (0, 0)))
    x = x.reshape(n, rows, step, columns, step, -1).transpose(0, 2, 4, 1, 3, 5)
    y = convolution(x.reshape(n * step**2, rows, columns, -1))
    y = y.reshape(n, step, step, rows, columns, -1).transpose(0, 3, 1, 4, 2, 5)
    return y.reshape(n, rows * step, columns * step, -1)[:, :height, :width]


class Local(nn.Module):
    """A convolution that shares nothing: each position has a kernel and a bias of its own."""

    features: int
    size: int
    stride: int

    @nn.compact
    def __call__(self, x: Float[Array, "N H W I"]) -> Float[Array, "N h w O"]:
        windows = xla_kernels.patches(x, self.size, self.stride)
        init = nn.initializers.variance_scaling(2.0, "fan_in", "normal", batch_axis=(0, 1))
        kernel = self.param("kernel", init, (*windows.shape[1:], self.features))
        bias = self.param("bias", nn.initializers.zeros, (*windows.shape[1:3], self.features))
        precision = matmul_precision(x)
        y = jnp.einsum("nhwi,hwio->nhwo", windows, kernel.astype(x.dtype), precision=precision)
        return y + bias.astype(x.dtype)[None]
