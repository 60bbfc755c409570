"""Plain networks, written as tables of layers."""

from dataclasses import dataclass

import flax.linen as nn
from jaxtyping import Array, Float

from yolo_jax.models.layers import Conv, Training, leaky_relu, max_pool


@dataclass(frozen=True)
class Convolution:
    """A convolution with a leaky ReLU."""

    size: int
    features: int
    stride: int = 1
    batch_norm: bool = False


@dataclass(frozen=True)
class Pool:
    """2x2 max-pooling at stride 2."""


Layer = Convolution | Pool

# Figure 3, as far as the paper pretrains it.
PAPER_BACKBONE: tuple[Layer, ...] = (
    Convolution(7, 64, stride=2),
    Pool(),
    Convolution(3, 192),
    Pool(),
    Convolution(1, 128),
    Convolution(3, 256),
    Convolution(1, 256),
    Convolution(3, 512),
    Pool(),
    *(Convolution(1, 256), Convolution(3, 512)) * 4,
    Convolution(1, 512),
    Convolution(3, 1024),
    Pool(),
    *(Convolution(1, 512), Convolution(3, 1024)) * 2,
)

TINY_BACKBONE: tuple[Layer, ...] = (
    Convolution(3, 16, stride=2, batch_norm=True),
    Convolution(3, 32, stride=2, batch_norm=True),
    Convolution(3, 64, stride=2, batch_norm=True),
    Convolution(3, 64, stride=2, batch_norm=True),
)


class Stack(nn.Module):
    """Applies a table of layers. Parameters are named by their row."""

    layers: tuple[Layer, ...]

    @nn.compact
    def __call__(
        self, x: Float[Array, "N H W I"], training: Training | None = None
    ) -> Float[Array, "N h w O"]:
        for row, layer in enumerate(self.layers):
            match layer:
                case Convolution(size, features, stride, batch_norm):
                    conv = Conv(features, size, stride, batch_norm, name=f"conv{row}")
                    x = leaky_relu(conv(x, training))
                case Pool():
                    x = max_pool(x, 2)
        return x
