import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest

from tests.samples import SHORT_RUN, short_run, write_class_folders
from yolo_jax import load
from yolo_jax.config import ClassifierConfig, OptimizerConfig, PretrainConfig
from yolo_jax.errors import UserError
from yolo_jax.run_folder import RunFolder
from yolo_jax.training.objective import top_hits
from yolo_jax.training.pretrain import pretrain
from yolo_jax.training.train import train
from yolo_jax.weights.model_file import read_any_model

CONFIG = PretrainConfig(
    model=ClassifierConfig("tiny", image_size=32, dropout=0.1),
    optimizer=OptimizerConfig(learning_rate=0.01, warmup_steps=2),
    epochs=10,
    batch_size=8,
    checkpoint_every=20,
    eval_every=20,
)


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    return write_class_folders(tmp_path_factory.mktemp("colours"), {"train": 8, "val": 3})


@pytest.fixture(scope="module")
def run(colours, tmp_path_factory):
    folder = RunFolder(tmp_path_factory.mktemp("pretrained"))
    pretrain(CONFIG, colours, folder.path)
    return folder


def test_it_learns_and_scores_the_validation_images(run):
    scores = [line for line in run.read_log() if "split" in line]
    assert [(line["step"], line["images"]) for line in scores] == [(20, 9), (30, 9)]
    assert (scores[-1]["top1"], scores[-1]["top5"]) == (1, 1)


def test_a_resumed_run_ends_as_an_unbroken_one(run, colours, tmp_path, logged):
    folder = RunFolder(shutil.copytree(run.path, tmp_path / "run"))
    folder.model.unlink()
    for finished in (folder.checkpoints / "30", folder.evaluation):
        shutil.rmtree(finished)
    assert pretrain(CONFIG, colours, folder.path)["top1"] == 1
    assert "resuming from step 20" in logged.text
    np.testing.assert_equal(*(read_any_model(f.model).variables for f in (folder, run)))
    with pytest.raises(UserError, match="fingerprint"):
        pretrain(CONFIG, write_class_folders(tmp_path / "other", {"train": 9}), folder.path)


def test_a_detector_starts_from_its_backbone(run, data, tmp_path):
    still = replace(SHORT_RUN.optimizer, learning_rate=0.0)
    config = short_run(pretrained=str(run.path), optimizer=still, steps=1, eval_every=0)
    train(config, data, tmp_path)
    ours, theirs = (read_any_model(RunFolder(p).model) for p in (tmp_path, run.path))
    np.testing.assert_equal(*(model.variables["params"]["backbone"] for model in (ours, theirs)))
    assert ours.training["notes"] == []
    with pytest.raises(UserError, match="is a classifier"):
        load(run.path)


def test_top_1_and_top_5_give_nothing_for_a_tie_or_a_nan():
    logits = np.float32([*[np.arange(7)] * 3, np.zeros(7), np.full(7, np.nan)])
    hits = jax.tree.map(
        np.ndarray.tolist, jax.device_get(top_hits(logits, np.int32([6, 2, 1, 0, 0])))
    )
    assert hits == {"top1": [1, 0, 0, 0, 0], "top5": [1, 1, 0, 0, 0]}
