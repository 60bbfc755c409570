from functools import partial

import jax
import numpy as np
import pytest

from tests.samples import random_backbone_file
from tests.vectors import backbones
from yolo_jax.config import ModelConfig
from yolo_jax.errors import UserError
from yolo_jax.models.yolo import Yolo
from yolo_jax.presets import PRESETS
from yolo_jax.weights.pretrained import read_backbone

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
