"""Backbone weights from Hugging Face: timm's ResNets and VGG-16, and transformers' DINOv2."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from yolo_jax.errors import UserError
from yolo_jax.models.dinov2 import DINOV2
from yolo_jax.models.yolo import Variables, Yolo, variable_shapes
from yolo_jax.tables import BACKBONES, POOL
from yolo_jax.weights.shapes import check_shapes

_UNUSED = re.compile(r"^(fc|head|pre_logits)\.|num_batches_tracked|mask_token")
_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(@.+)?")
_LEAVES = {
    "kernel": "weight",
    "scale": "weight",
    "bias": "bias",
    "mean": "running_mean",
    "var": "running_var",
}
_DINOV2_LAYERS = {
    "projection": "patch_embeddings.projection",
    "query": "attention.attention.query",
    "key": "attention.attention.key",
    "value": "attention.attention.value",
    "output": "attention.output.dense",
    "fc1": "mlp.fc1",
    "fc2": "mlp.fc2",
    "layer_scale1": "layer_scale1.lambda1",
    "layer_scale2": "layer_scale2.lambda1",
}


class Unavailable(UserError):
    """The weights could not be downloaded or opened."""


def read_published(source: str, model: Yolo) -> Variables:
    """The variables of the model's backbone, from a published `name`, `name@revision` or file."""
    flat = flatten_dict(variable_shapes(model))
    backbone = model.config.backbone
    their_name = (
        _dinov2_name if backbone in DINOV2 else _vgg_name if backbone == "vgg16" else _resnet_name
    )
    paths = {their_name(*path[2:]): path for path in flat if path[1] == "backbone"}
    found = _read(source).items()
    tensors = {name: _from_torch(name, t) for name, t in found if not _UNUSED.search(name)}
    check_shapes(tensors, {name: flat[path] for name, path in paths.items()}, source)
    return unflatten_dict({paths[name]: tensor for name, tensor in tensors.items()})


def is_published_name(source: str) -> bool:
    """As against a file or a folder."""
    return bool(_NAME.fullmatch(source)) and not source.endswith(".safetensors")


def pinned(source: str) -> str:
    """`name@commit`, for the commit that a published name stands for now."""
    with _getting(source):
        return f"{source.partition('@')[0]}@{_download(source).parent.name}"


def _read(source: str) -> Mapping[str, np.ndarray]:
    with _getting(source):
        return load_file(source if source.endswith(".safetensors") else _download(source))


def _download(source: str) -> Path:
    """The file, in a folder that is named after its commit."""
    name, _, revision = source.partition("@")
    return Path(hf_hub_download(name, "model.safetensors", revision=revision or None))


@contextmanager
def _getting(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # those of the HTTP client share no other base with the rest
        cause = str(error).strip().partition("\n")[0]
        raise Unavailable(f"cannot get the pretrained weights {source}: {cause}") from error


def _from_torch(name: str, tensor: np.ndarray) -> np.ndarray:
    """PyTorch's kernels lead with their outputs; ours end with them."""
    if tensor.ndim in (2, 4):
        tensor = tensor.transpose(*range(2, tensor.ndim), 1, 0)
    if name.endswith("projection.weight"):  # our patch embedding is a dense layer
        tensor = tensor.reshape(-1, tensor.shape[-1])
    return np.ascontiguousarray(tensor, np.float32)


def _dinov2_name(stage: str, module: str, *rest: str) -> str:
    """For example, stage2/block3/fc1/kernel is encoder.layer.3.mlp.fc1.weight."""
    parts = [_DINOV2_LAYERS.get(part) or _LEAVES.get(part, part) for part in rest]
    return ".".join([module.replace("block", "encoder.layer."), *parts])


def _resnet_name(stage: str, *rest: str) -> str:
    """For example, stage2/block0/conv1/norm/mean is layer2.0.bn1.running_mean."""
    prefix = ""
    if rest[0].startswith("block"):
        prefix = f"layer{stage.removeprefix('stage')}.{rest[0].removeprefix('block')}."
        rest = rest[1:]
    layer, leaf = rest[0], rest[-1]
    conv, norm = layer, layer.replace("conv", "bn")
    if layer == "shortcut":
        conv, norm = "downsample.0", "downsample.1"
    return prefix + f"{conv if leaf == 'kernel' else norm}.{_LEAVES[leaf]}"


def _vgg_name(layer: str, *rest: str) -> str:
    """For example, conv3/kernel is features.5.weight: there, each ReLU has a number too."""
    row = int(layer.removeprefix("conv"))
    return f"features.{2 * row - BACKBONES['vgg16'][:row].count(POOL)}.{_LEAVES[rest[-1]]}"
