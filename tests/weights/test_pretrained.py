from functools import partial
from itertools import pairwise

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.samples import random_backbone_file
from tests.vectors import backbones
from yolo_jax.config import ModelConfig
from yolo_jax.errors import UserError
from yolo_jax.models.yolo import Yolo
from yolo_jax.presets import PRESETS
from yolo_jax.tables import BACKBONES
from yolo_jax.weights.pretrained import read_backbone
from yolo_jax.weights.rows import BACKBONE, to_rows

RECORDED = np.load(backbones.FILE)


def assert_features(name, source, kind):
    model = Yolo(PRESETS[name].model, 20)
    apply = partial(jax.jit(partial(model.apply, method="features")), read_backbone(source, model))
    for key, image in backbones.images(name).items():
        expected = RECORDED[f"{key}_{kind}"]
        features = backbones.corner(apply(image))
        np.testing.assert_allclose(features, expected, atol=2e-5 * expected.max())


@pytest.mark.parametrize("name", backbones.RESNETS)
def test_random_weights_give_timms_features(name, kernels, tmp_path):
    assert_features(name, random_backbone_file(name, tmp_path), "random")


def test_random_weights_give_transformers_features_below_and_above_the_native_size(tmp_path):
    assert_features("dinov2", random_backbone_file("dinov2", tmp_path), "random")


@pytest.mark.hub
@pytest.mark.parametrize("name", [*backbones.RESNETS, "dinov2"])
def test_published_weights_give_the_originals_features(name, kernels):
    assert_features(name, PRESETS[name].pretrained, "published")


def test_another_networks_file_and_a_missing_one_are_refused(tmp_path):
    model = Yolo(ModelConfig("resnet18", "conv"), 20)
    with pytest.raises(UserError, match=r"does not fit the network:\n  layer1\.2"):
        read_backbone(random_backbone_file("resnet34", tmp_path), model)
    with pytest.raises(UserError, match=r"cannot get the pretrained weights .*gone"):
        read_backbone(str(tmp_path / "gone.safetensors"), model)


@pytest.mark.hub
def test_vgg16_takes_all_of_its_published_convolutions():
    layers = read_backbone(PRESETS["vgg16"].pretrained, Yolo(PRESETS["vgg16"].model, 20))
    assert sum(leaf.size for leaf in jax.tree.leaves(layers)) == 14_714_688


def test_vgg16s_layers_are_read_in_torchvisions_order(tmp_path):
    numbers = (0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28)
    widths = (3, 64, 64, 128, 128, 256, 256, 256, *[512] * 6)
    tensors = {"pre_logits.fc1.bias": np.zeros(1, np.float32)}
    for number, (inputs, outputs) in zip(numbers, pairwise(widths), strict=True):
        tensors[f"features.{number}.weight"] = np.zeros((outputs, inputs, 3, 3), np.float32)
        tensors[f"features.{number}.bias"] = np.full(outputs, number, np.float32)
    save_file(tensors, tmp_path / "vgg.safetensors")
    variables = read_backbone(str(tmp_path / "vgg.safetensors"), Yolo(PRESETS["vgg16"].model, 20))
    rows = to_rows(variables, BACKBONES["vgg16"], BACKBONE)
    assert tuple(row["bias"][0] for row in rows if row) == numbers
