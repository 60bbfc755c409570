"""Our model file: one .safetensors whose metadata says how to rebuild the network."""

import dataclasses
import json
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from yolo_jax.config import STAGES, ClassifierConfig, ModelConfig
from yolo_jax.errors import UserError
from yolo_jax.files import local_copy, make_durable, replacing
from yolo_jax.models.yolo import Classifier, Network, Variables, Yolo, variable_shapes
from yolo_jax.tables import Layer
from yolo_jax.weights.hub import is_published_name, pinned, read_published
from yolo_jax.weights.parts import part, weights_digest
from yolo_jax.weights.shapes import check_shapes

FORMAT, FORMAT_VERSION = "yolo_jax", "1"


class Trained[Architecture: (ModelConfig, ClassifierConfig)](NamedTuple):
    architecture: Architecture
    classes: tuple[str, ...]
    variables: Variables
    training: dict[str, Any]
    """How the weights came about. Every evaluation repeats it."""
    trained_on: frozenset[str] = frozenset()
    """The marks of a detector's training images, where they are known."""


TrainedModel = Trained[ModelConfig]


def write_model(path: Path, model: Trained[Any]) -> None:
    _write(path, model)


def write_head(path: Path, model: TrainedModel) -> None:
    """Leaves out a backbone that is still as it was published, and says where to get it."""
    config, source = model.architecture, model.training.get("pretrained") or ""
    if config.frozen_stages < STAGES:
        raise UserError("a head can be written alone only if the whole backbone was frozen")
    if not is_published_name(source):
        raise UserError(f"a head must name its backbone on Hugging Face, and {source} is not there")
    if path.suffix != ".safetensors":
        raise UserError(f"{path} must be named *.safetensors")
    if path.exists() and "backbone" not in _header(path):
        raise UserError(f"{path} exists, and is not from an earlier export; use a new --out")
    digest = weights_digest(part(model.variables, "backbone"))
    backbone = {"source": pinned(source), "digest": digest}
    _named_backbone(Yolo(config, len(model.classes)), **backbone)
    head = model._replace(variables=part(model.variables, "head"))
    _write(path, head, backbone=json.dumps(backbone))


def _write(path: Path, model: Trained[Any], **more: str) -> None:
    # safetensors writes an array's memory as it lies, whatever its strides.
    flat = flatten_dict(model.variables, sep="/")
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in flat.items()}
    metadata = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "task": "detection" if isinstance(model.architecture, ModelConfig) else "classification",
        "architecture": json.dumps(dataclasses.asdict(model.architecture)),
        "classes": json.dumps(model.classes),
        "training": json.dumps(model.training),
        "trained_on": " ".join(sorted(model.trained_on)),
        **more,
    }
    with replacing(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode  # safetensors would let only the owner read it
        try:
            save_file(tensors, scratch, metadata)
        except SafetensorError as error:
            raise UserError(f"cannot write {path}: {error}") from error
        scratch.chmod(mode)
        make_durable(scratch)


def is_model_file(path: Path) -> bool:
    """As against someone else's safetensors file, or a file of another kind."""
    return path.exists() and path.suffix == ".safetensors" and _header(path).get("format") == FORMAT


def read_model(path: Path) -> TrainedModel:
    """A detector."""
    model = read_any_model(path)
    if not isinstance(model.architecture, ModelConfig):
        raise UserError(f"{path} is a classifier; give it to `train` as --pretrained")
    return model


def read_any_model(path: Path) -> Trained[Any]:
    metadata = _header(path)
    if metadata.get("format") != FORMAT:
        raise UserError(f"{path} is a safetensors file, but not a yolo_jax model")
    if (version := metadata.get("format_version")) != FORMAT_VERSION:
        raise UserError(f"{path} has format version {version}; upgrade yolo_jax")
    with safe_open(local_copy(path), framework="numpy") as file:
        tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
    classes = tuple(json.loads(metadata["classes"]))
    network = _network(metadata.get("task"), json.loads(metadata["architecture"]), len(classes))
    if "backbone" in metadata:
        backbone = _named_backbone(cast(Yolo, network), **json.loads(metadata["backbone"]))
        tensors |= flatten_dict(backbone, sep="/")
    check_shapes(tensors, flatten_dict(variable_shapes(network), sep="/"), path)
    variables, training = unflatten_dict(tensors, sep="/"), json.loads(metadata["training"])
    trained_on = frozenset(metadata.get("trained_on", "").split())
    return Trained[Any](network.config, classes, variables, training, trained_on)


def _named_backbone(network: Yolo, source: str, digest: str) -> Variables:
    backbone = read_published(source, network)
    if weights_digest(backbone) != digest:
        raise UserError(f"{source} does not have the weights that this head was trained on")
    return backbone


def _header(path: Path) -> dict[str, str]:
    try:
        with safe_open(local_copy(path), framework="numpy") as file:
            return file.metadata() or {}
    except SafetensorError as error:
        raise UserError(f"{path} is damaged, or is not a model file: {error}") from error


def _network(task: str | None, settings: dict[str, Any], classes: int) -> Network:
    if task == "classification":
        return Classifier(ClassifierConfig(**settings), classes)
    settings["anchors"] = tuple(map(tuple, settings.get("anchors", ())))
    settings["dilations"] = tuple(settings.get("dilations", (1,)))
    settings["layers"] = tuple(Layer(**layer) for layer in settings.get("layers", ()))
    return Yolo(ModelConfig(**settings), classes)
