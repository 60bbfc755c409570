import re
from dataclasses import replace
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from tests.samples import SMALL_MODEL
from yolo_jax import Grid
from yolo_jax.config import AugmentConfig, Config, LossConfig, LossWeights, ModelConfig
from yolo_jax.core.grid import join_output
from yolo_jax.models.layers import Training
from yolo_jax.models.yolo import Yolo, compute_dtype, initial_variables, variable_shapes
from yolo_jax.presets import PRESETS
from yolo_jax.training.objective import detection_objective


def images(count, side):
    return np.random.default_rng(0).random((count, side, side, 3), np.float32)


def count(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


def output_grid(config):
    model = Yolo(config, 20)
    return jax.eval_shape(model.apply, variable_shapes(model), images(1, config.image_size)).grid


def test_the_paper_network_has_the_papers_layers_and_parameters():
    (params,) = variable_shapes(Yolo(PRESETS["paper"].model, 20)).values()
    ranks = [x.ndim for path, x in flatten_dict(params).items() if path[-1] == "kernel"]
    assert (ranks.count(4), ranks.count(2)) == (24, 2)
    assert count(params) == 271_703_550
    assert count(params["backbone"]) == 22_403_136


@pytest.mark.parametrize(
    ("preset", "values"),
    [("fast", 45_089_374), ("darknet", 197_328_243), ("darknet-tiny", 27_099_950)],
)
def test_a_preset_has_as_many_values_as_darknets_file(preset, values):
    assert count(variable_shapes(Yolo(PRESETS[preset].model, 20))) == values


@pytest.mark.parametrize(
    ("preset", "size", "boxes"),
    [
        ("vgg16", 7, 2),
        ("paper", 7, 2),
        ("resnet18", 14, 2),
        ("dinov2", 7, 2),
        ("best", 14, 1),
        ("tiny", 7, 2),
    ],
)
def test_a_preset_predicts_on_its_grid(preset, size, boxes):
    assert output_grid(PRESETS[preset].model) == Grid(size, boxes, 20)


@pytest.mark.parametrize(
    ("preset", "published"),
    [("dinov2", 22_056_576), ("dinov2-base", 86_580_480), ("dinov2-large", 304_368_640)],
)
def test_dinov2_has_the_published_parameters_less_the_mask_token(preset, published):
    backbone = variable_shapes(Yolo(PRESETS[preset].model, 20))["params"]["backbone"]
    assert count(backbone) == published - backbone["stage0"]["embeddings"]["cls_token"].size


@pytest.mark.parametrize("head", ["conv", "paper", "darknet"])
@pytest.mark.parametrize("size", [1, 3, 5])
def test_a_head_takes_any_grid_and_anchors(head, size):
    anchors = ((0.1, 0.2),) * 3
    config = replace(SMALL_MODEL, head=head, grid_size=size, boxes=3, anchors=anchors)
    model = Yolo(config, 20)
    found = jax.eval_shape(model.apply, variable_shapes(model), images(1, 64))
    assert found.classes.shape == (1, size, size, 3, 20)
    assert found.grid == Grid(size, 3, 20, anchors=anchors)


def test_cross_entropy_turns_on_a_linear_heads_activation():
    linear = replace(SMALL_MODEL, head="darknet-tiny")
    model = Yolo(Config(model=linear, loss=LossConfig(classes="cross_entropy")).architecture, 3)
    found = model.apply(initial_variables(model, jax.random.key(0)), images(1, 64))
    np.testing.assert_allclose(found.classes.sum(-1), 1, rtol=1e-5)
    assert found.confidence.min() < 0


@pytest.fixture(scope="module")
def narrow_paper():
    model = Yolo(ModelConfig(image_size=64, head_width=64, grid_size=2), 3)
    return model, initial_variables(model, jax.random.key(0))


def test_signal_and_gradient_cross_the_unpretrained_paper_network(narrow_paper, kernels):
    model, variables = narrow_paper

    def energy(variables):
        features = model.apply(variables, images(2, 64), method="features")
        return jnp.square(join_output(model.apply(variables, images(2, 64)))).sum(), features

    gradients, features = jax.jit(jax.grad(energy, has_aux=True))(variables)
    assert 0.2 < features.std() < 5
    assert np.abs(features[0] - features[1]).mean() > 0.02
    assert all(1e-4 < np.linalg.norm(leaf) < np.inf for leaf in jax.tree.leaves(gradients))


def test_bfloat16_gives_nearly_the_same_float32_predictions(kernels):
    variables = initial_variables(Yolo(SMALL_MODEL, 3), jax.random.key(0))
    exact, rough = (
        join_output(jax.jit(Yolo(SMALL_MODEL, 3, dtype).apply)(variables, images(2, 64)))
        for dtype in (jnp.float32, jnp.bfloat16)
    )
    assert rough.dtype == jnp.float32
    assert 0 < np.abs(rough - exact).max() < 0.02


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_accelerators_get_native_convolutions_in_real_float32(platform):
    model = Yolo(PRESETS["paper"].model, 20)
    export = jax.export.export(jax.jit(model.apply), platforms=[platform])
    text = export(variable_shapes(model), images(1, 448)).mlir_module()
    products = re.findall(r"stablehlo\.(convolution|dot_general)(.*)", text)
    assert [kind for kind, _ in products] == ["convolution"] * 24 + ["dot_general"] * 2
    assert all("HIGHEST" in line for _, line in products)


@pytest.mark.parametrize("backbone", ["resnet18", "dinov2-small"])
def test_the_bfloat16_gradient_lowers_for_accelerators(backbone):
    model = Yolo(ModelConfig(backbone, "conv", 56, head_width=16, head_depth=1), 20, jnp.bfloat16)
    objective = detection_objective(model, LossConfig(), AugmentConfig())
    batch = {
        "image": np.zeros((2, 56, 56, 3), np.uint8),
        "boxes": np.zeros((2, 1, 4), np.float32),
        "labels": np.zeros((2, 1), np.int32),
    }

    def loss(variables):
        training = Training(jax.random.split(jax.random.key(0), 2))
        return objective(variables, batch, training, LossWeights())[0]["loss"]

    for platform in ("tpu", "cuda"):
        export = jax.export.export(jax.jit(jax.grad(loss)), platforms=[platform])
        text = export(variable_shapes(model)).mlir_module()
        types = re.findall(r"stablehlo\.convolution.*x(\w+)>", text)
        assert types.count("bf16") >= 6
        assert types.count("f32") == 3  # the last layer, and its two gradients


@pytest.mark.parametrize(
    ("precision", "device", "expected"),
    [
        ("auto", {"platform": "cpu"}, "float32"),
        ("auto", {"platform": "tpu"}, "bfloat16"),
        ("auto", {"platform": "gpu", "compute_capability": "7.5"}, "float32"),
        ("auto", {"platform": "gpu", "compute_capability": "10.0"}, "bfloat16"),
        ("float32", {"platform": "tpu"}, "float32"),
    ],
)
def test_bfloat16_is_chosen_where_the_hardware_has_it(precision, device, expected):
    assert compute_dtype(precision, SimpleNamespace(**device)) == expected


@pytest.mark.parametrize("neighbours", [0, 2])
def test_the_conv_head_reaches_every_centre_that_its_cells_answer_for(neighbours):
    config = Config(model=SMALL_MODEL, loss=LossConfig(neighbours=neighbours))
    model, images = Yolo(config.architecture, 3), np.zeros((1, 64, 64, 3), np.float32)
    variables = model.init(jax.random.key(0), images)
    output = variables["params"]["head"]["output"]
    for bias, farthest in [(-30.0, -neighbours), (30.0, 1 + neighbours)]:
        output["bias"] = np.full_like(output["bias"], bias)
        np.testing.assert_allclose(
            model.apply(variables, images).boxes[..., :2], farthest, atol=1e-5
        )
