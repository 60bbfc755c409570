"""Plain networks as tables of layers. A Darknet cfg parses into the same kind of table."""

from dataclasses import dataclass, replace
from typing import Literal

Activation = Literal["leaky", "relu", "linear"]


@dataclass(frozen=True)
class Layer:
    """A row of a table. The functions and constants below say what each kind does."""

    kind: Literal["crop", "conv", "local", "dense", "pool", "average", "dropout"]
    features: int = 0
    size: int = 1
    stride: int = 1
    batch_norm: bool = False
    activation: Activation = "linear"
    rate: float = 0.0

    def __str__(self) -> str:
        window = f"{self.size}x{self.size}/{self.stride} " * (self.kind in ("conv", "local"))
        details = f" ({window}{self.features}, {'batch norm, ' * self.batch_norm}{self.activation})"
        return f"{self.kind} layer{details if self.features else ''}"


Table = tuple[Layer, ...]

CROP = Layer("crop")
"""Darknet's first layer in 2015. It maps the input from [0, 1] to [-1, 1]."""
POOL = Layer("pool", size=2, stride=2)
"""Max-pooling."""
AVERAGE = Layer("average")
"""The mean over all positions."""


def conv(size: int, features: int, stride: int = 1, activation: Activation = "leaky") -> Layer:
    return Layer("conv", features, size, stride, activation=activation)


def local(features: int) -> Layer:
    """A 3x3 convolution with a kernel and a bias of its own at each position."""
    return Layer("local", features, size=3, activation="leaky")


def dense(features: int, activation: Activation = "leaky") -> Layer:
    return Layer("dense", features, activation=activation)


def dropout(rate: float) -> Table:
    """No row at all for a rate of 0."""
    return (Layer("dropout", rate=rate),) if rate else ()


def normalised(table: Table) -> Table:
    """As Darknet has had its networks since 2016: batch norm, and input in [0, 1]."""
    return tuple(replace(row, batch_norm=row.kind == "conv") for row in table if row != CROP)


# Figure 3, as far as the paper pretrains it.
_PAPER = (
    CROP,
    conv(7, 64, stride=2),
    POOL,
    conv(3, 192),
    POOL,
    conv(1, 128),
    conv(3, 256),
    conv(1, 256),
    conv(3, 512),
    POOL,
    *(conv(1, 256), conv(3, 512)) * 4,
    conv(1, 512),
    conv(3, 1024),
    POOL,
    *(conv(1, 512), conv(3, 1024)) * 2,
)
# The paper gives no table for Fast YOLO. This is the start of Darknet's yolo-tiny.cfg of 2015.
_FAST = (
    CROP,
    *(row for width in (16, 32, 64, 128, 256, 512) for row in (conv(3, width), POOL)),
    conv(3, 1024),
)
_VGG16 = tuple(
    row
    for depth, width in [(2, 64), (2, 128), (3, 256), (3, 512), (3, 512)]
    for row in (*[conv(3, width, activation="relu")] * depth, POOL)
)

BACKBONES: dict[str, Table] = {
    "paper": _PAPER,
    "fast": _FAST,
    "darknet": normalised(_PAPER),
    "darknet-tiny": normalised(_FAST),
    "vgg16": _VGG16,
    "tiny": (CROP, *normalised(tuple(conv(3, width, stride=2) for width in (16, 32, 64, 64)))),
}


def hidden_layers(head: str, width: int, depth: int) -> Table:
    """What a head has between the backbone and its dropout."""
    plain = (conv(3, width),) * depth
    halving = tuple(replace(layer, stride=2 if row == 1 else 1) for row, layer in enumerate(plain))
    return {
        "paper": (*halving, dense(4096)),
        "fast": (*plain, dense(256, "linear"), dense(4096)),
        "darknet": (*normalised(halving), local(256)),
        "darknet-tiny": normalised(plain),
    }[head]


def split_table(table: Table) -> tuple[Table, Table]:
    """A whole network's backbone, which ends with its last convolution, and its head."""
    convs = [row for row, layer in enumerate(table[:-1]) if layer.kind == "conv"]
    end = max(convs, default=-1) + 1
    return table[:end], table[end:]
