"""The whole networks: a backbone with a head that detects, or with one that classifies."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Key

from yolo_jax import tables
from yolo_jax.config import ClassifierConfig, Grid, ModelConfig, Precision
from yolo_jax.core.grid import Predictions
from yolo_jax.models.dinov2 import DINOV2, Dinov2
from yolo_jax.models.heads import ConvHead, TableHead
from yolo_jax.models.layers import PREPARED, Training
from yolo_jax.models.resnet import RESNETS, ResNet
from yolo_jax.models.stack import Stack

Variables = dict[str, Any]

_STAGED = dict.fromkeys(RESNETS, ResNet) | dict.fromkeys(DINOV2, Dinov2)
# The mean and spread that published backbones expect to be removed from RGB in [0, 1].
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Yolo(nn.Module):
    """RGB images in [0, 1] to predictions. Parameters stay float32, whatever `dtype` is."""

    config: ModelConfig
    classes: int
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        name, frozen = self.config.backbone, self.config.frozen_stages
        table = self.config.backbone_table
        self.backbone = _STAGED[name](name, frozen) if table is None else Stack(table)
        head = ConvHead if self.config.head == "conv" else TableHead
        self.head = head(self.config, self.classes)

    def __call__(
        self, images: Float[Array, "N H W 3"], training: Training | None = None
    ) -> Predictions:
        return self.head(self.features(images, training), training)

    def features(
        self, images: Float[Array, "N H W 3"], training: Training | None = None
    ) -> Float[Array, "N h w C"]:
        if self.config.is_published:
            mean, spread = jnp.array(IMAGENET).reshape(2, 1, 1, 1, 3)
            images = (images - mean) / spread
        return self.backbone(images.astype(self.dtype), training)

    def from_features(
        self, features: Float[Array, "N h w C"], training: Training | None = None
    ) -> Predictions:
        """The head alone. It needs none of the backbone's variables."""
        return self.head(features.astype(self.dtype), training)


class Classifier(nn.Module):
    """RGB images in [0, 1] to logits. Its backbone's variables fit the same backbone in `Yolo`."""

    config: ClassifierConfig
    classes: int
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, images: Float[Array, "N H W 3"], training: Training | None = None
    ) -> Float[Array, "N classes"]:
        x = Stack(self.config.backbone_table, name="backbone")(images.astype(self.dtype), training)
        output = tables.dense(self.classes, "linear")
        head = (tables.AVERAGE, *tables.dropout(self.config.dropout), output)
        return Stack(head, ends_network=True, name="head")(x, training)


Network = Yolo | Classifier


@partial(jax.jit, static_argnames=("model", "head_only"))
def initial_variables(model: Network, key: Key[Array, ""], head_only: bool = False) -> Variables:
    """Random `params`, and `batch_stats` if the model has any."""
    if head_only:
        return dict(model.init(key, jnp.zeros((1, *feature_shape(model))), method="from_features"))
    return dict(model.init(key, _blank_image(model)))


@partial(jax.jit, static_argnames="model")
def prepared_kernels(model: Yolo, variables: Variables) -> Variables:
    """Variables to add for inference on the CPU, which would otherwise make them at every call."""
    return dict(model.apply(variables, _blank_image(model), mutable=PREPARED)[1])


def infer(model: Yolo, variables: Variables, images: Array, method: str | None = None) -> Any:
    """`model.apply`. One image's attention maps stay in a CPU's cache, and a batch's do not."""
    run = partial(model.apply, variables, method=method)
    if model.config.backbone not in DINOV2 or len(images) == 1:
        return run(images)

    def one_by_one(images: Array) -> Any:
        return jax.tree.map(lambda x: x[:, 0], jax.lax.map(run, images[:, None]))

    return jax.lax.platform_dependent(images, cpu=one_by_one, default=run)


def variable_shapes(model: Network, head_only: bool = False) -> Variables:
    return jax.eval_shape(lambda: initial_variables(model, jax.random.key(0), head_only))


@cache
def feature_shape(model: Yolo) -> tuple[int, ...]:
    """What the backbone makes of one image."""
    run = partial(model.init_with_output, method="features")
    features, _ = jax.eval_shape(lambda: run(jax.random.key(0), _blank_image(model)))
    return features.shape[1:]


def output_grid(model: Yolo) -> Grid:
    predictions, _ = jax.eval_shape(model.init_with_output, jax.random.key(0), _blank_image(model))
    return cast(Predictions, predictions).grid


def _blank_image(model: Network) -> Float[Array, "1 H W 3"]:
    return jnp.zeros((1, model.config.image_size, model.config.image_size, 3))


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
