import json
from functools import cache, partial

import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.vectors import resnet
from yolo_jax.errors import UserError
from yolo_jax.models.yolo import Yolo, variable_shapes
from yolo_jax.presets import PRESETS
from yolo_jax.weights.timm import read_backbone

RECORDED = np.load(resnet.FILE)


@cache
def network(name):
    model = Yolo(PRESETS[name].model, 20)
    return model, variable_shapes(model)


def random_file(name, folder):
    path = folder / "weights.safetensors"
    save_file(resnet.random_weights(json.loads(RECORDED[f"{name}_shapes"].item())), path)
    return str(path)


def assert_features(name, source, expected):
    model, shapes = network(name)
    apply = jax.jit(partial(model.apply, method="features"))
    features = apply(read_backbone(source, shapes), resnet.image())
    np.testing.assert_allclose(features, expected, atol=2e-5 * expected.max())


@pytest.mark.parametrize("name", resnet.NAMES)
def test_random_weights_give_timms_features(name, kernels, tmp_path):
    assert_features(name, random_file(name, tmp_path), RECORDED[f"{name}_random"])


@pytest.mark.hub
@pytest.mark.parametrize("name", resnet.NAMES)
def test_published_weights_give_timms_features(name, kernels):
    assert_features(name, PRESETS[name].pretrained, RECORDED[f"{name}_published"])


def test_another_networks_file_and_a_missing_one_are_refused(tmp_path):
    _, shapes = network("resnet18")
    with pytest.raises(UserError, match=r"does not fit the network:\n  layer1\.2"):
        read_backbone(random_file("resnet34", tmp_path), shapes)
    with pytest.raises(UserError, match=r"cannot get the pretrained weights .*gone"):
        read_backbone(str(tmp_path / "gone.safetensors"), shapes)
