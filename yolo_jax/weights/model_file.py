"""Our model file: one .safetensors whose metadata says how to rebuild the network."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from yolo_jax.config import ModelConfig
from yolo_jax.errors import UserError
from yolo_jax.files import replacing
from yolo_jax.models.yolo import Variables, Yolo, variable_shapes
from yolo_jax.weights.shapes import check_shapes

FORMAT, FORMAT_VERSION = "yolo_jax", "1"


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    architecture: ModelConfig
    classes: tuple[str, ...]
    variables: Variables = dataclasses.field(repr=False)
    training: dict[str, Any]
    """How the weights came about. Every evaluation repeats it."""


def write_model(path: Path, model: TrainedModel) -> None:
    # safetensors writes an array's memory as it lies, whatever its strides.
    flat = flatten_dict(model.variables, sep="/")
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in flat.items()}
    metadata = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "architecture": json.dumps(dataclasses.asdict(model.architecture)),
        "classes": json.dumps(model.classes),
        "training": json.dumps(model.training),
    }
    with replacing(path) as scratch:
        save_file(tensors, scratch, metadata)


def read_model(path: Path) -> TrainedModel:
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise UserError(f"{path} is a safetensors file, but not a yolo_jax model")
            if (version := metadata.get("format_version")) != FORMAT_VERSION:
                raise UserError(f"{path} has format version {version}; upgrade yolo_jax")
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
    except SafetensorError as error:
        raise UserError(f"{path} is damaged, or is not a model file: {error}") from error
    architecture = ModelConfig(**json.loads(metadata["architecture"]))
    classes = tuple(json.loads(metadata["classes"]))
    expected = variable_shapes(Yolo(architecture, len(classes)))
    check_shapes(tensors, flatten_dict(expected, sep="/"), path)
    variables = unflatten_dict(tensors, sep="/")
    return TrainedModel(architecture, classes, variables, json.loads(metadata["training"]))
