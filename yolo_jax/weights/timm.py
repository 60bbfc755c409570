"""ImageNet weights for the ResNet backbones, from timm's models on Hugging Face."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.numpy import load_file

from yolo_jax.errors import UserError
from yolo_jax.models.yolo import Variables
from yolo_jax.weights.shapes import check_shapes

_NORM_NAMES = {"scale": "weight", "bias": "bias", "mean": "running_mean", "var": "running_var"}


def read_backbone(source: str, shapes: Variables) -> Variables:
    """The backbone's part of `shapes`, from a model's name or its .safetensors file."""
    flat = flatten_dict(shapes)
    paths = {_timm_name(*path[2:]): path for path in flat if path[1] == "backbone"}
    tensors = {
        name: tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor
        for name, tensor in _read(source).items()
        if not name.startswith("fc.") and not name.endswith("num_batches_tracked")
    }
    check_shapes(tensors, {name: flat[path] for name, path in paths.items()}, source)
    return unflatten_dict({paths[name]: t.astype(np.float32) for name, t in tensors.items()})


def with_backbone(variables: Variables, backbone: Variables) -> Variables:
    return unflatten_dict(flatten_dict(variables) | flatten_dict(backbone))


def _read(source: str) -> Mapping[str, np.ndarray]:
    try:
        if source.endswith(".safetensors"):
            return load_file(Path(source).expanduser())
        return load_file(hf_hub_download(source, "model.safetensors"))
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(
            f"cannot get the pretrained weights {source}: {str(error).strip().splitlines()[0]}\n"
            "--pretrained also takes a downloaded .safetensors file, or None."
        ) from error


def _timm_name(stage: str, *rest: str) -> str:
    """For example, stage2/block0/conv1/norm/mean is layer2.0.bn1.running_mean."""
    prefix = ""
    if rest[0].startswith("block"):
        prefix = f"layer{stage.removeprefix('stage')}.{rest[0].removeprefix('block')}."
        rest = rest[1:]
    layer, leaf = rest[0], rest[-1]
    conv, norm = layer, layer.replace("conv", "bn")
    if layer == "shortcut":
        conv, norm = "downsample.0", "downsample.1"
    return prefix + (f"{conv}.weight" if leaf == "kernel" else f"{norm}.{_NORM_NAMES[leaf]}")
