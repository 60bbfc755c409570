"""The whole step and the whole detector, lowered for devices that the tests do not have."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from yolo_jax.detector import detect_squares
from yolo_jax.models.yolo import Yolo, variable_shapes
from yolo_jax.presets import PRESETS
from yolo_jax.training.engine import Engine
from yolo_jax.training.objective import detection_objective

CONFIG = PRESETS["paper"]
MODEL = Yolo(CONFIG.model, 20, jnp.bfloat16)
PLATFORMS = ["tpu", "cuda"]


def operations(function, platform, *arguments):
    """The result types of its convolutions, its number of matrix products, and its text."""
    text = jax.export.export(jax.jit(function), platforms=[platform])(*arguments).mlir_module()
    types = re.findall(r"stablehlo\.convolution.*x(\w+)>", text)
    return types, text.count("stablehlo.dot_general"), text


@pytest.fixture(scope="module")
def step():
    """The pmapped step over the four devices, and the shapes of its arguments."""
    objective = detection_objective(MODEL, CONFIG.loss, CONFIG.augment)
    engine = Engine(CONFIG, objective, variable_shapes(MODEL))
    batch = {
        "image": np.zeros((64, 448, 448, 3), np.uint8),
        "boxes": np.zeros((64, 5, 4), np.float32),
        "labels": np.zeros((64, 5), np.int32),
    }
    run = partial(engine.step, seed=0, weights=CONFIG.loss.weights)
    return engine.step, run, (engine.state_shapes, engine.step.shard(batch))


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_step_has_native_bfloat16_convolutions_and_none_of_the_cpu_path(step, platform):
    _, run, arguments = step
    types, products, text = operations(run, platform, *arguments)
    assert types == ["bf16"] * (3 * 24 - 1)  # the image needs no gradient
    assert products == 3 * 2
    assert text.count("stablehlo.select_and_scatter") == 4
    assert "stablehlo.all_reduce" in text


def test_the_counted_flops_are_those_of_figure_3(step):
    parallel, run, arguments = step
    jax.eval_shape(run, *arguments)
    # Multiplications of one forward pass: the side, inputs, outputs and taps of each layer.
    layers = [
        (224, 3, 64, 49), (112, 64, 192, 9), (56, 192, 128, 1), (56, 128, 256, 9),
        (56, 256, 256, 1), (56, 256, 512, 9), *[(28, 512, 256, 1), (28, 256, 512, 9)] * 4,
        (28, 512, 512, 1), (28, 512, 1024, 9), *[(14, 1024, 512, 1), (14, 512, 1024, 9)] * 2,
        (14, 1024, 1024, 9), *[(7, 1024, 1024, 9)] * 3, (1, 50176, 4096, 1), (1, 4096, 1470, 1),
    ]  # fmt: skip
    forward = [2 * side**2 * inputs * outputs * taps for side, inputs, outputs, taps in layers]
    assert parallel.flops == pytest.approx(64 * (3 * sum(forward) - forward[0]), rel=1e-9)


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_detector_has_native_bfloat16_convolutions_and_one_loop(platform):
    images, threshold = np.zeros((8, 448, 448, 3), np.uint8), np.float32(0.5)
    arguments = variable_shapes(MODEL), threshold, threshold, images
    detect = partial(detect_squares, MODEL, False, False)
    types, products, text = operations(detect, platform, *arguments)
    assert (types, products) == (["bf16"] * 24, 2)
    assert (text.count("stablehlo.while"), text.count("stablehlo.sort")) == (1, 0)
