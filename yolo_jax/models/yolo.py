"""The whole network: a backbone and a head."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Key

from yolo_jax.config import ModelConfig, Precision
from yolo_jax.core.grid import Predictions
from yolo_jax.models.heads import ConvHead, PaperHead
from yolo_jax.models.layers import Training
from yolo_jax.models.resnet import RESNETS, ResNet
from yolo_jax.models.stack import PAPER_BACKBONE, TINY_BACKBONE, Stack

Variables = dict[str, Any]

_TABLES = {"paper": PAPER_BACKBONE, "tiny": TINY_BACKBONE}
_HEADS = {"paper": PaperHead, "conv": ConvHead}
# The mean and spread that a backbone expects to be removed from RGB in [0, 1].
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_DARKNET_2015 = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)


class Yolo(nn.Module):
    """RGB images in [0, 1] to predictions. Parameters stay float32, whatever `dtype` is."""

    config: ModelConfig
    classes: int
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        name = self.config.backbone
        self.backbone = (
            ResNet(name, self.config.frozen_stages) if name in RESNETS else Stack(_TABLES[name])
        )
        self.head = _HEADS[self.config.head](self.config, self.classes)

    def __call__(
        self, images: Float[Array, "N H W 3"], training: Training | None = None
    ) -> Predictions:
        return self.head(self.features(images, training), training)

    def features(
        self, images: Float[Array, "N H W 3"], training: Training | None = None
    ) -> Float[Array, "N h w C"]:
        statistics = _IMAGENET if self.config.backbone in RESNETS else _DARKNET_2015
        mean, spread = jnp.array(statistics).reshape(2, 1, 1, 1, 3)
        return self.backbone(((images - mean) / spread).astype(self.dtype), training)


def initial_variables(model: Yolo, key: Key[Array, ""]) -> Variables:
    """Random `params`, and `batch_stats` if the model has any."""
    side = model.config.image_size
    return dict(jax.jit(model.init)(key, jnp.zeros((1, side, side, 3))))


def variable_shapes(model: Yolo) -> Variables:
    return jax.eval_shape(lambda: initial_variables(model, jax.random.key(0)))


def is_frozen(config: ModelConfig, path: Sequence[str]) -> bool:
    """Whether the parameter at `path` keeps its pretrained value."""
    return tuple(path[:2]) in [("backbone", f"stage{i}") for i in range(config.frozen_stages)]


def compute_dtype(precision: Precision, device: Any) -> DTypeLike:
    if precision != "auto":
        return jnp.dtype(precision)
    # NVIDIA's cards have bfloat16 units from compute capability 8 on.
    major = str(getattr(device, "compute_capability", "")).partition(".")[0]
    native = device.platform == "tpu" or (major.isdigit() and int(major) >= 8)
    return jnp.dtype("bfloat16" if native else "float32")
