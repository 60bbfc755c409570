from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from tests.samples import darknet
from yolo_jax import Grid, split_output, yolo_loss
from yolo_jax.config import OptimizerConfig
from yolo_jax.core.targets import Targets
from yolo_jax.presets import PRESETS, on_the_papers_schedule
from yolo_jax.training.optimizer import make_optimizer, make_schedule

PAPER = PRESETS["paper"].optimizer


def test_the_paper_preset_takes_darknets_steps():
    vectors = darknet("sgd")
    # The preset's own conversion from yolo.cfg's rate and decay, applied to those of the vectors.
    rate = float(vectors["base_lr"]) * PAPER.learning_rate / 1e-2
    decay = float(vectors["decay"]) * PAPER.weight_decay / 5e-4

    def schedule(count):
        return rate * jnp.where(count + 1 >= vectors["steps"], vectors["scales"], 1).prod()

    def loss(params, x, truth):
        truth = np.repeat(truth[..., None, :], 2, axis=-2)
        labels = jnp.where(truth[..., 0] > 0, truth[..., 1:4].argmax(-1), -1)
        targets = Targets(jnp.concatenate([truth[..., 4:6], np.sqrt(truth[..., 6:])], -1), labels)
        flat = x @ params["kernel"].T + params["bias"][None]
        return yolo_loss(split_output(flat, Grid(2, 2, 3)), targets).total

    optimizer = make_optimizer(replace(PAPER, weight_decay=decay), schedule)
    params = {"kernel": vectors["weight"][0], "bias": vectors["bias"][0]}
    state = optimizer.init(params)
    for step, batch in enumerate(zip(vectors["x"], vectors["truth"], strict=True), start=1):
        updates, state = optimizer.update(jax.grad(loss)(params, *batch), state, params)
        params = optax.apply_updates(params, updates)
        np.testing.assert_allclose(params["kernel"], vectors["weight"][step], atol=1e-5)
        np.testing.assert_allclose(params["bias"], vectors["bias"][step], atol=1e-5)


@pytest.mark.parametrize("steps", [40_000, 4_000])
def test_the_drops_scale_with_the_steps_and_the_warm_up_does_not(steps):
    darknet_rates = {1: 1e-3, 199: 1e-3, 200: 2.5e-3, 400: 5e-3, 599: 5e-3, 600: 1e-2}
    darknet_rates |= {steps // 2 - 1: 1e-2, steps // 2: 1e-3, steps * 3 // 4: 1e-4, steps: 1e-4}
    schedule = make_schedule(PAPER, steps)
    for update, rate in darknet_rates.items():
        assert schedule(update - 1) == pytest.approx(rate / 2, rel=1e-5)


def test_the_cosine_rises_linearly_and_ends_near_zero():
    schedule = make_schedule(OptimizerConfig(learning_rate=1, warmup_steps=10), 1000)
    rates = [schedule(count) for count in (0, 4, 9, 500, 999)]
    np.testing.assert_allclose(rates, [0.1, 0.5, 1, 0.5, 0], atol=1e-3)
    assert make_schedule(OptimizerConfig(learning_rate=1, warmup_steps=0), 10)(0) == 1


@pytest.mark.parametrize(
    ("preset", "rate", "scales"),
    [
        ("fast", 1e-4, {20: 5, 40: 5, 60: 2, 80: 2}),
        ("darknet", 5e-4, {200: 2.5, 400: 2, 600: 2}),
        ("darknet-tiny", 5e-4, {200: 2.5, 400: 2, 600: 2, 800: 2}),
    ],
)
def test_a_preset_has_its_cfgs_rates(preset, rate, scales):
    config = PRESETS[preset]
    schedule = make_schedule(config.optimizer, config.steps)
    for update, scale in (scales | {20_000: 0.1, 30_000: 0.1}).items():
        rates = [schedule(update - 2), schedule(update - 1)]
        np.testing.assert_allclose(rates, [rate / 2, scale * rate / 2], rtol=1e-5)
        rate *= scale


def test_the_papers_schedule_drops_after_75_and_105_of_135_epochs():
    config = on_the_papers_schedule(PRESETS["paper"]).on_images(16_551)
    assert config.steps == 34_913
    schedule = make_schedule(config.optimizer, config.steps)
    rates = {0: 1e-3, 1.16: 5.5e-3, 3: 1e-2, 74.9: 1e-2, 75.1: 1e-3, 104.9: 1e-3, 105.1: 1e-4}
    for epoch, rate in rates.items():
        assert schedule(int(epoch * 16_551 / 64)) == pytest.approx(rate / 2, rel=0.02)
