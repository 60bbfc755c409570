"""The one builder of every network that is a table of layers."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from yolo_jax.models.layers import (
    HE,
    SMALL,
    Conv,
    Local,
    Training,
    dense,
    dropout,
    leaky_relu,
    max_pool,
)
from yolo_jax.tables import POOL, Layer, Table

_ACTIVATIONS = {"leaky": leaky_relu, "relu": nn.relu, "linear": lambda x: x}


class Stack(nn.Module):
    """Applies a table of layers."""

    layers: Table
    ends_network: bool = False
    """If so, the last row starts small, computes in float32, and has a flat result."""

    @nn.compact
    def __call__(self, x: Float[Array, "N H W I"], training: Training | None = None) -> Array:
        activation = _ACTIVATIONS["linear"]
        for row, layer in enumerate(self.layers):
            name, init = layer_name(row, layer), HE
            if self.ends_network and row == len(self.layers) - 1:
                x, init = x.astype(jnp.float32), SMALL
            features, size, stride = layer.features, layer.size, layer.stride
            match layer.kind:
                case "crop":
                    x = 2 * x - 1
                case "conv":
                    x = Conv(features, size, stride, layer.batch_norm, init, name=name)(x, training)
                case "local":
                    x = Local(features, size, stride, name=name)(x)
                case "dense":
                    x = dense(_flatten(x), features, init, name)[:, None, None]
                case "pool":
                    x = max_pool(x, size)
                case "average":
                    x = x.mean(axis=(1, 2), keepdims=True)
                case "dropout":  # of single values, as in Darknet
                    x = dropout(x.reshape(len(x), -1), layer.rate, training).reshape(x.shape)
            # An activation keeps the order of values, so it can wait until they have been pooled.
            activation = activation if layer == POOL else _ACTIVATIONS[layer.activation]
            if self.layers[row + 1 : row + 2] != (POOL,):
                x = activation(x)
        return _flatten(x) if self.ends_network else x


def layer_name(row: int, layer: Layer) -> str:
    """Under which its variables are kept."""
    return f"{layer.kind}{row}"


def _flatten(x: Float[Array, "N H W C"]) -> Float[Array, "N _"]:
    """Channels first, as in Darknet."""
    return x.transpose(0, 3, 1, 2).reshape(len(x), -1)
