"""Heads turn a backbone's features into predictions. The last layer is always float32."""

import math
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from yolo_jax import tables
from yolo_jax.config import Grid, ModelConfig
from yolo_jax.core.grid import Predictions, activate, split_output
from yolo_jax.models.layers import SMALL, Conv, Training, dropout, leaky_relu
from yolo_jax.models.stack import Stack, layer_name
from yolo_jax.models.xla_kernels import matmul_precision

# Nearly every predictor sees background, so confidences start at sigmoid(-3) = 0.05.
_CONFIDENCE_OFFSET = -3.0


class TableHead(nn.Module):
    """The end of Figure 3, and its relatives in Darknet: layers that give one flat vector."""

    config: ModelConfig
    classes: int

    @nn.compact
    def __call__(self, x: Float[Array, "N h w C"], training: Training | None) -> Predictions:
        table, grid = head_table(self.config, self.classes, x.shape[1])
        flat = Stack(table, ends_network=True, name="layers")(x, training)
        return activate(split_output(flat, grid), self.config.sigmoid, self.config.softmax)


def head_table(config: ModelConfig, classes: int, side: int) -> tuple[tables.Table, Grid]:
    """The layers of a `TableHead` on features with this side, and the grid of their output."""
    if config.layers:
        (*rows, last), grid = tables.split_table(config.layers)[1], config.grid(side, classes)
        last = replace(last, features=grid.outputs) if last.kind == "dense" else last
        return (*rows, last), grid
    hidden = tables.hidden_layers(config.head, config.head_width, config.head_depth)
    grid = config.grid(math.ceil(side / math.prod(layer.stride for layer in hidden)), classes)
    return (*hidden, *tables.dropout(config.dropout), tables.dense(grid.outputs, "linear")), grid


class ConvHead(nn.Module):
    """A projection and residual 3x3 convolutions; softmax classes, and sigmoids elsewhere."""

    config: ModelConfig
    classes: int

    @nn.compact
    def __call__(self, x: Float[Array, "N h w C"], training: Training | None) -> Predictions:
        config, grid = self.config, self.config.grid(x.shape[1], self.classes)
        x = _fold(x, grid.size)
        x = leaky_relu(Conv(config.head_width, 1, batch_norm=True, name="project")(x, training))
        for row in range(config.head_depth):
            dilation = config.dilations[row % len(config.dilations)]
            conv = Conv(config.head_width, 3, batch_norm=True, dilation=dilation, name=f"conv{row}")
            x = x + leaky_relu(conv(x, training))
        x = dropout(x, config.dropout, training).astype(jnp.float32)
        x = Conv(grid.outputs // grid.size**2, 1, kernel_init=SMALL, name="output")(x)
        classes = x[..., : -5 * grid.boxes].reshape(*x.shape[:3], grid.slots, grid.classes)
        slots = x[..., -5 * grid.boxes :].reshape(*x.shape[:3], grid.boxes, 5)
        boxes, confidence = nn.sigmoid(slots[..., :4]), slots[..., 4] + _CONFIDENCE_OFFSET
        if config.reach:
            centres = boxes[..., :2] * (2 * config.reach + 1) - config.reach
            boxes = boxes.at[..., :2].set(centres)
        return activate(Predictions(boxes, confidence, classes, grid))


def output_layer(config: ModelConfig, classes: int, side: int) -> tuple[str, ...]:
    """Where in a head's variables its last layer is."""
    if config.head == "conv":
        return ("output",)
    table, _ = head_table(config, classes, side)
    return "layers", layer_name(len(table) - 1, table[-1])


def _fold(x: Float[Array, "N h h C"], size: int) -> Float[Array, "N S S _"]:
    """Stacks the features that lie in one cell along the channels.

    A map that does not divide into cells is first enlarged to the next one that does.
    """
    n, side, _, channels = x.shape
    side += -side % size
    x = jax.image.resize(x, (n, side, side, channels), "linear", precision=matmul_precision(x))
    x = x.reshape(n, size, side // size, size, side // size, channels)
    return x.swapaxes(2, 3).reshape(n, size, size, -1)
