"""Heads turn a backbone's features into predictions. The last layer is always float32."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from yolo_jax.config import Grid, ModelConfig
from yolo_jax.core.grid import Predictions, split_output
from yolo_jax.errors import UserError
from yolo_jax.models.layers import HE, Conv, Training, dense, dropout, leaky_relu
from yolo_jax.models.stack import Convolution, Stack

# An output layer that starts small keeps the first loss and its gradient moderate.
_SMALL = nn.initializers.variance_scaling(0.01, "fan_in", "normal")
# Nearly every predictor sees background, so confidences start at sigmoid(-3) = 0.05.
_CONFIDENCE_OFFSET = -3.0


class PaperHead(nn.Module):
    """The end of Figure 3: convolutions, the second at stride 2, and two dense layers."""

    config: ModelConfig
    classes: int

    @nn.compact
    def __call__(self, x: Float[Array, "N h w C"], training: Training | None) -> Predictions:
        config = self.config
        layers = tuple(
            Convolution(3, config.head_width, stride=2 if row == 1 else 1)
            for row in range(config.head_depth)
        )
        x = Stack(layers, name="convs")(x, training)
        grid = Grid(config.grid_size or x.shape[1], config.boxes, self.classes)
        x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)  # Darknet flattens channels first
        x = leaky_relu(dense(x, 4096, HE, "hidden"))
        x = dropout(x, config.dropout, training).astype(jnp.float32)
        return split_output(dense(x, grid.outputs, _SMALL, "output"), grid)


class ConvHead(nn.Module):
    """A projection and residual 3x3 convolutions; softmax classes, and sigmoids elsewhere."""

    config: ModelConfig
    classes: int

    @nn.compact
    def __call__(self, x: Float[Array, "N h w C"], training: Training | None) -> Predictions:
        config = self.config
        x = _fold(x, config.grid_size or x.shape[1])
        x = leaky_relu(Conv(config.head_width, 1, batch_norm=True, name="project")(x, training))
        for row in range(config.head_depth):
            conv = Conv(config.head_width, 3, batch_norm=True, name=f"conv{row}")
            x = x + leaky_relu(conv(x, training))
        x = dropout(x, config.dropout, training).astype(jnp.float32)
        x = Conv(self.classes + 5 * config.boxes, 1, kernel_init=_SMALL, name="output")(x)
        slots = x[..., self.classes :].reshape(*x.shape[:3], config.boxes, 5)
        return Predictions(
            boxes=nn.sigmoid(slots[..., :4]),
            confidence=nn.sigmoid(slots[..., 4] + _CONFIDENCE_OFFSET),
            classes=nn.softmax(x[..., None, : self.classes]),
        )


def _fold(x: Float[Array, "N h h C"], size: int) -> Float[Array, "N S S _"]:
    """Stacks the features that lie in one cell along the channels."""
    n, side, _, channels = x.shape
    if side % size:
        raise UserError(
            f"grid_size {size} does not divide the backbone's {side}x{side} feature map; "
            "change it or image_size"
        )
    x = x.reshape(n, size, side // size, size, side // size, channels)
    return x.swapaxes(2, 3).reshape(n, size, size, -1)
