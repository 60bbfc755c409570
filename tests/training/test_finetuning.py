import json
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest

from tests.samples import DARKNET, SHORT_RUN, SMALL_MODEL, short_run, weights, write_devkit
from yolo_jax.cli.main import dispatch
from yolo_jax.config import ModelConfig
from yolo_jax.data.prepare import prepare
from yolo_jax.detector import load
from yolo_jax.errors import UserError
from yolo_jax.models.yolo import Yolo, initial_variables
from yolo_jax.training.finetuning import finetuning
from yolo_jax.training.train import train
from yolo_jax.weights.detectors import read_detector
from yolo_jax.weights.model_file import TrainedModel
from yolo_jax.weights.transfer import transfer

ANCHORS = ((0.2, 0.2), (0.5, 0.6))
DENSE = ModelConfig("tiny", "darknet-tiny", image_size=64, head_width=8, head_depth=1)


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pets")
    splits = {"train": list("abcdefgh"), "test": ["y", "z"]}
    prepare([write_devkit(folder / "pets", splits)], folder / "data")
    return folder / "data"


@pytest.mark.parametrize("anchors", [(), ANCHORS])
@pytest.mark.parametrize("config", [SMALL_MODEL, DENSE])
def test_boxes_and_known_classes_are_predicted_as_before(config, anchors):
    config, classes = replace(config, anchors=anchors), ("new", "C", "a", "other")
    old, new = Yolo(config, 3), Yolo(config, 4)
    source = TrainedModel(config, ("a", "b", "c"), initial_variables(old, jax.random.key(0)), {})
    variables = transfer(source, initial_variables(new, jax.random.key(1)), new, classes)

    images = jax.random.uniform(jax.random.key(2), (2, 64, 64, 3))
    before, after = old.apply(source.variables, images), new.apply(variables, images)
    was, now = (p.classes if p.class_logits is None else p.class_logits for p in (before, after))
    np.testing.assert_allclose(after.boxes, before.boxes, atol=1e-6)
    np.testing.assert_allclose(after.confidence, before.confidence, atol=1e-6)
    np.testing.assert_allclose(now[..., 1:3], was[..., np.array([2, 0])], atol=1e-6)
    assert not any(np.allclose(now[..., 0], was[..., label]) for label in range(3))


def test_one_flag_brings_the_network_the_recipe_and_the_weights(finished_run, pets, tmp_path):
    flags = f"--data {pets} --workdir {tmp_path} --optimizer.learning-rate 0"
    dispatch("train", "--finetune", str(finished_run), *flags.split())

    model, source = read_detector(tmp_path), read_detector(finished_run)
    assert model.classes == ("cat", "dog") and model.architecture == source.architecture
    assert (model.training["steps"], model.training["config"]["batch_size"]) == (6, 8)
    assert f"fine-tuned from {finished_run}" in model.training["notes"]
    assert len(model.trained_on - source.trained_on) == 8 and source.trained_on < model.trained_on
    old, new = weights(finished_run), weights(tmp_path)
    kept = [name for name in old if name.startswith("params") and "output" not in name]
    assert kept and all(np.array_equal(old[name], new[name]) for name in kept)


def test_a_darknet_model_gets_new_classes(pets, tmp_path):
    flags = f"--cfg {DARKNET}/net.cfg --data {pets} --workdir {tmp_path} --steps 2 --batch-size 4"
    dispatch("sweep", "--finetune", str(DARKNET / "net.weights"), *flags.split())
    (cell,) = (tmp_path / "cells").iterdir()
    assert load(cell).classes == ("cat", "dog")
    assert json.loads((cell / "evaluation/metrics.json").read_text())["images"] == 2


def test_another_network_is_refused_before_anything_is_written(finished_run, pets, tmp_path):
    config = short_run(model=replace(SMALL_MODEL, head_width=8), finetune=str(finished_run))
    with pytest.raises(UserError, match="does not fit the network"):
        train(config, pets, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_holdout_that_the_source_has_seen_is_refused_at_the_start(finished_run, data, tmp_path):
    config = short_run(finetune=str(finished_run), holdout=0.2, eval_every=4)
    with pytest.raises(UserError, match="6 of the 6 holdout images are among those trained on"):
        train(config, data, tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert train(replace(config, score_trained=True), data, tmp_path / "run")["trained_on"] == 6


def test_the_recipe_leaves_out_what_belonged_to_the_first_run(finished_run):
    config = finetuning(finished_run)
    fresh = {"checkpoint_every": 1000, "eval_every": 1000, "log_every": 20}
    assert config == replace(SHORT_RUN, finetune=str(finished_run), **fresh)


def test_each_object_gets_one_cell_and_the_head_keeps_its_reach(data, tmp_path):
    train(short_run(steps=1, loss=replace(SHORT_RUN.loss, neighbours=1)), data, tmp_path)
    config = finetuning(tmp_path)
    assert (config.loss.neighbours, config.architecture.reach) == (0, 1)


def test_reading_the_recipe_starts_no_backend(finished_run):
    """Several hosts could not join each other afterwards."""
    code = (
        "import sys; from jax._src import xla_bridge; "
        "from yolo_jax.training.finetuning import finetuning; finetuning(sys.argv[1]); "
        "sys.exit(xla_bridge.backends_are_initialized())"
    )
    assert subprocess.run([sys.executable, "-c", code, finished_run]).returncode == 0
