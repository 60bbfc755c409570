from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from tests.samples import SHORT_RUN, SMALL_MODEL
from yolo_jax import LossWeights
from yolo_jax.config import OptimizerConfig
from yolo_jax.data.dataset import Dataset
from yolo_jax.data.pipeline import training_batches
from yolo_jax.errors import UserError
from yolo_jax.models.yolo import Yolo, initial_variables, is_frozen
from yolo_jax.training.devices import ParallelStep
from yolo_jax.training.objective import detection_objective
from yolo_jax.training.optimizer import make_optimizer
from yolo_jax.training.step import initial_state

# Adam would blow rounding errors up to whole steps.
SGD = OptimizerConfig("sgd", clip_norm=None)


@pytest.fixture(scope="module")
def batch(data):
    return next(training_batches(Dataset(data).read_training(), SHORT_RUN, 0, 0))


def some_devices(count):
    if jax.device_count() < count:
        pytest.skip(f"needs {count} devices")
    return jax.devices()[:count]


def build(devices, accumulate=1, config=SMALL_MODEL):
    model = Yolo(config, 3)
    optimizer = make_optimizer(SGD, lambda count: 0.01, partial(is_frozen, config))
    objective = detection_objective(model, SHORT_RUN.loss, SHORT_RUN.augment)
    step = ParallelStep(objective, optimizer, 8, accumulate, some_devices(devices))
    state = initial_state(initial_variables(model, jax.random.key(0)), optimizer)
    return step, step.replicate(state)


def assert_close(a, b):
    close = partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4)
    jax.tree.map(close, *jax.device_get((a, b)))


@pytest.mark.parametrize("accumulate", [1, 2])
def test_four_devices_equal_one_with_batch_norm_dropout_and_jitter(batch, accumulate, kernels):
    results = []
    for devices in (1, 4):
        step, state = build(devices, accumulate)
        results.append(step(state, step.shard(batch), 0, LossWeights()))
    assert_close(*results)
    for leaf in jax.tree.leaves(results[1]):  # pmap does not check that the replicas agree
        copies = [np.asarray(shard.data) for shard in leaf.addressable_shards]
        assert len(copies) == 4
        np.testing.assert_array_equal(copies[1:], copies[:-1])


def test_accumulated_parts_give_the_whole_batchs_gradient_and_keys():
    def objective(variables, batch, training, weights):
        noise = jax.vmap(jax.random.uniform)(training.keys)
        return {"loss": ((variables["params"]["kernel"] * batch["x"] - noise) ** 2).mean()}, {}

    results = []
    for devices, accumulate in [(1, 1), (2, 4)]:
        optimizer = make_optimizer(SGD, lambda count: 0.01)
        step = ParallelStep(objective, optimizer, 8, accumulate, some_devices(devices))
        state = step.replicate(initial_state({"params": {"kernel": np.float32(1)}}, optimizer))
        results.append(step(state, step.shard({"x": np.arange(8, dtype=np.float32)}), 0, ()))
    assert_close(*results)
    assert results[0][0].params["kernel"] < 0.8


def test_the_state_is_donated_and_new_seeds_and_weights_compile_nothing(batch, caplog):
    step, first = build(jax.device_count())
    with jax.log_compiles():
        state, before = step(first, step.shard(batch), 0, LossWeights())
        assert "Compiling" in caplog.text
        caplog.clear()
        state, _ = step(state, step.shard(batch), 1, LossWeights(1, 0.1))
        restored = step.replicate(jax.device_get(state))
        _, after = step(restored, step.shard(batch), 2, LossWeights(0, 0, 0, 1))
    assert "Compiling" not in caplog.text
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(first))
    assert after["loss"] == pytest.approx(after["cls"])
    assert before["loss"] > before["cls"]


def test_frozen_stages_stay_exactly_as_they_were(batch):
    step, state = build(1, config=replace(SMALL_MODEL, backbone="resnet18", frozen_stages=4))
    before = flatten_dict(jax.tree.map(np.array, state.variables))
    state, _ = step(state, step.shard(batch), 0, LossWeights())
    for path, value in flatten_dict(state.variables).items():
        frozen = path[2] in ("stage0", "stage1", "stage2", "stage3")
        assert np.array_equal(value, before[path]) == frozen, path


def test_a_batch_that_does_not_divide_is_refused():
    with pytest.raises(UserError, match=r"batch size 8 is not divisible by 3 device"):
        build(3)
    with pytest.raises(UserError, match=r"times 4 accumulated parts; use a multiple of 16"):
        build(4, accumulate=4)
