"""ResNet backbones (He et al., 2016), with the stride on each block's 3x3 convolution."""

from functools import partial

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from yolo_jax.models.layers import Conv, Training, max_pool

# Blocks in each stage, and whether they are bottlenecks.
RESNETS = {
    "resnet18": ((2, 2, 2, 2), False),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet50": ((3, 4, 6, 3), True),
}

_Conv = partial(Conv, batch_norm=True)


class Block(nn.Module):
    width: int
    stride: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Array, training: Training | None) -> Array:
        if self.bottleneck:
            convs = [(self.width, 1, 1), (self.width, 3, self.stride), (4 * self.width, 1, 1)]
        else:
            convs = [(self.width, 3, self.stride), (self.width, 3, 1)]
        y = x
        for number, (features, size, stride) in enumerate(convs, start=1):
            y = _Conv(features, size, stride, name=f"conv{number}")(y, training)
            y = nn.relu(y) if number < len(convs) else y
        if x.shape[-1] != y.shape[-1]:
            x = _Conv(y.shape[-1], 1, self.stride, name="shortcut")(x, training)
        return nn.relu(x + y)


class Stage(nn.Module):
    """Stage 0 is the stem; stages 1 to 4 are runs of blocks."""

    index: int
    blocks: int
    bottleneck: bool

    @nn.compact
    def __call__(self, x: Array, training: Training | None) -> Array:
        if self.index == 0:
            return nn.relu(max_pool(_Conv(64, 7, 2, name="conv1")(x, training), 3))
        for block in range(self.blocks):
            stride = 2 if block == 0 and self.index > 1 else 1
            x = Block(32 << self.index, stride, self.bottleneck, name=f"block{block}")(x, training)
        return x


class ResNet(nn.Module):
    """Features at stride 32. Frozen stages keep their batch statistics and get no gradient."""

    variant: str
    frozen_stages: int = 0

    @nn.compact
    def __call__(
        self, x: Float[Array, "N H W 3"], training: Training | None = None
    ) -> Float[Array, "N h w C"]:
        depths, bottleneck = RESNETS[self.variant]
        for index, blocks in enumerate((0, *depths)):
            stage = Stage(index, blocks, bottleneck, name=f"stage{index}")
            frozen = index < self.frozen_stages
            x = jax.lax.stop_gradient(stage(x, None)) if frozen else stage(x, training)
        return x
