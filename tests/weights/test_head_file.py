"""Model files that name their backbone."""

import shutil
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from huggingface_hub import constants
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from tests.samples import SMALL_MODEL, random_backbone_file
from yolo_jax.cli.main import dispatch
from yolo_jax.errors import UserError
from yolo_jax.models.yolo import Yolo, initial_variables
from yolo_jax.weights.model_file import TrainedModel, read_model, write_head, write_model
from yolo_jax.weights.parts import with_backbone
from yolo_jax.weights.pretrained import read_backbone

NAME, COMMIT = "someone/resnet", "a" * 40
FROZEN = replace(SMALL_MODEL, backbone="resnet18", frozen_stages=5, dilations=(2, 1))


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    return random_backbone_file("resnet18", tmp_path_factory.mktemp("weights"))


@pytest.fixture
def published(weights, tmp_path, monkeypatch):
    """The file of NAME in Hugging Face's cache, with the network off."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    folder = tmp_path / "hub/models--someone--resnet"
    (folder / "snapshots" / COMMIT).mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "refs/main").write_text(COMMIT)
    return Path(shutil.copy(weights, folder / "snapshots" / COMMIT / "model.safetensors"))


@pytest.fixture
def model(published):
    network = Yolo(FROZEN, 2)
    head = initial_variables(network, jax.random.key(0), head_only=True)
    variables = with_backbone(jax.device_get(head), read_backbone(NAME, network))
    return TrainedModel(FROZEN, ("a", "b"), variables, {"pretrained": NAME}, frozenset({"mark"}))


def test_an_exported_head_opens_as_the_whole_model_after_the_name_has_moved_on(
    model, published, tmp_path
):
    whole, head = tmp_path / "whole.safetensors", tmp_path / "head.safetensors"
    write_model(whole, model)
    for _ in range(2):
        dispatch("export", str(whole), "--format", "head", "--out", str(head))
    assert all("/head/" in name for name in load_file(head))
    with safe_open(head, "numpy") as file:
        assert f"{NAME}@{COMMIT}" in file.metadata()["backbone"]
    (published.parents[2] / "refs/main").write_text("b" * 40)
    again = read_model(head)
    jax.tree.map(np.testing.assert_array_equal, again.variables, model.variables)
    assert again._replace(variables={}) == model._replace(variables={})


def test_a_head_takes_no_other_backbone_and_names_a_missing_one(model, published, tmp_path):
    write_head(path := tmp_path / "head.safetensors", model)
    tensors = load_file(published)
    save_file(tensors | {"bn1.bias": tensors["bn1.bias"] + 1}, published)
    for use in (lambda: read_model(path), lambda: write_head(path, model)):
        with pytest.raises(UserError, match="does not have the weights that this head"):
            use()
    published.unlink()
    with pytest.raises(UserError, match=f"cannot get the pretrained weights {NAME}@{COMMIT}"):
        read_model(path)


def test_a_head_is_not_written_where_something_would_be_lost(model, weights, tmp_path):
    path = tmp_path / "head.safetensors"
    with pytest.raises(UserError, match="whole backbone was frozen"):
        write_head(path, model._replace(architecture=replace(FROZEN, frozen_stages=4)))
    for source in (weights, "here/model.safetensors", str(tmp_path)):
        with pytest.raises(UserError, match="on Hugging Face"):
            write_head(path, model._replace(training={"pretrained": source}))
    write_model(path, model)
    with pytest.raises(UserError, match="not from an earlier export"):
        write_head(path, model)
    assert any("/backbone/" in name for name in load_file(path))
