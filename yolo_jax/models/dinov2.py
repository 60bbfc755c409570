"""DINOv2 backbones (Oquab et al., 2023): vision transformers on patches of 14 pixels."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from yolo_jax.config import DINOV2_PATCH, STAGES
from yolo_jax.models.layers import Training, dense, product

# Channels and blocks.
DINOV2 = {"dinov2-small": (384, 12), "dinov2-base": (768, 12), "dinov2-large": (1024, 24)}

_HEAD_WIDTH = 64
_POSITIONS = 37  # patches a side, at the 518 pixels of pretraining
_INIT = nn.initializers.normal(0.02)
_dense = partial(dense, init=_INIT)


class Embedding(nn.Module):
    """A class token, then a token for each patch, row by row."""

    width: int

    @nn.compact
    def __call__(self, x: Float[Array, "N H W 3"]) -> Float[Array, "N tokens C"]:
        n, rows, columns = len(x), x.shape[1] // DINOV2_PATCH, x.shape[2] // DINOV2_PATCH
        x = x.reshape(n, rows, DINOV2_PATCH, columns, DINOV2_PATCH, 3).swapaxes(2, 3)
        x = _dense(x.reshape(n, rows * columns, -1), self.width, name="projection")

        token = self.param("cls_token", _INIT, (1, 1, self.width))
        positions = self.param("position_embeddings", _INIT, (1, 1 + _POSITIONS**2, self.width))
        grid = positions[:, 1:].reshape(_POSITIONS, _POSITIONS, -1)
        grid = jax.image.resize(grid, (rows, columns, self.width), "cubic-pytorch", antialias=False)
        first = jnp.repeat(token + positions[:, :1], n, axis=0)
        return jnp.concatenate([first, x + grid.reshape(1, -1, self.width)], 1).astype(x.dtype)


class Block(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "N tokens C"]) -> Float[Array, "N tokens C"]:
        width = x.shape[-1]
        y = _norm(x, "norm1")
        query, key, value = (
            _dense(y, width, name=name).reshape(*x.shape[:2], -1, _HEAD_WIDTH).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        attention = nn.softmax(product(query / _HEAD_WIDTH**0.5, key.mT))
        y = product(attention.astype(x.dtype), value)
        y = _dense(y.swapaxes(1, 2).reshape(x.shape).astype(x.dtype), width, name="output")
        x = x + self._scale(y, "layer_scale1")

        y = nn.gelu(_dense(_norm(x, "norm2"), 4 * width, name="fc1"), approximate=False)
        return x + self._scale(_dense(y, width, name="fc2"), "layer_scale2")

    def _scale(self, x: Array, name: str) -> Array:
        return x * self.param(name, nn.initializers.ones, x.shape[-1:]).astype(x.dtype)[None, None]


class Stage(nn.Module):
    """Stage 0 is the embedding; stages 1 to 4 are a quarter of the blocks each."""

    index: int
    variant: str

    @nn.compact
    def __call__(self, x: Array) -> Array:
        width, depth = DINOV2[self.variant]
        if self.index == 0:
            return Embedding(width, name="embeddings")(x)
        blocks = depth // (STAGES - 1)
        for block in range((self.index - 1) * blocks, self.index * blocks):
            x = Block(name=f"block{block}")(x)
        return _norm(x, "layernorm") if self.index == STAGES - 1 else x


class Dinov2(nn.Module):
    """A feature for each patch. Frozen stages get no gradient."""

    variant: str
    frozen_stages: int = 0

    @nn.compact
    def __call__(
        self, x: Float[Array, "N H W 3"], training: Training | None = None
    ) -> Float[Array, "N h w C"]:
        n, height, width, _ = x.shape
        for index in range(STAGES):
            x = Stage(index, self.variant, name=f"stage{index}")(x)
            x = jax.lax.stop_gradient(x) if index < self.frozen_stages else x
        return x[:, 1:].reshape(n, height // DINOV2_PATCH, width // DINOV2_PATCH, -1)


def _norm(x: Array, name: str) -> Array:
    return nn.LayerNorm(epsilon=1e-6, dtype=x.dtype, use_fast_variance=False, name=name)(x)
