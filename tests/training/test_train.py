import re
import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.samples import SHORT_RUN, log, short_run, snapshot, write_devkit
from yolo_jax.config import LossConfig
from yolo_jax.data.prepare import prepare
from yolo_jax.errors import UserError
from yolo_jax.evaluation.report import headline
from yolo_jax.files import read_json
from yolo_jax.training.devices import ParallelStep
from yolo_jax.training.loop import DivergedError
from yolo_jax.training.train import train


def scores(folder):
    return [(line["step"], line["split"], line["images"]) for line in log(folder) if "map" in line]


def test_a_finished_run_has_its_files_and_one_test_score(finished_run):
    assert {path.name for path in finished_run.iterdir()} == {
        *("config.json", "metrics.jsonl", "checkpoints", "model.safetensors"),
        *("tensorboard", "loss.png", "evaluation", "environments.json", ".lock"),
    }
    assert sorted(path.name for path in (finished_run / "checkpoints").iterdir()) == ["4", "6"]
    assert any(b"train/noobj" in path.read_bytes() for path in finished_run.glob("tensorboard/*"))
    assert scores(finished_run) == [(6, "test", 37)]
    for step, line in enumerate(log(finished_run)[:6], start=1):
        total = 5 * (line["xy"] + line["wh"]) + line["obj"] + 0.5 * line["noobj"] + line["cls"]
        assert (line["step"], line["loss"]) == (step, pytest.approx(total, rel=1e-5))


def test_a_broken_run_resumes_to_the_same_bits(finished_run, data, tmp_path, monkeypatch):
    call = ParallelStep.__call__

    def interrupt(self, state, *arguments):
        if state.step == 3:  # one step past the checkpoint
            raise KeyboardInterrupt
        return call(self, state, *arguments)

    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ParallelStep, "__call__", interrupt)
        train(SHORT_RUN, data, "run")
    with (tmp_path / "run/metrics.jsonl").open("a") as file:
        file.write('{"step": 4, "lo')
    train(short_run(checkpoint_every=0), data, "run")
    folders = tmp_path / "run", finished_run
    np.testing.assert_equal(*(load_file(folder / "model.safetensors") for folder in folders))
    assert log(folders[0]) == log(folders[1])


def test_running_again_does_only_what_is_missing(finished_run, data, tmp_path):
    folder = shutil.copytree(finished_run, tmp_path / "run")
    written = (folder / "evaluation/metrics.json").stat().st_mtime_ns
    metrics = train(SHORT_RUN, data, folder)
    assert (folder / "evaluation/metrics.json").stat().st_mtime_ns == written
    (folder / "evaluation/metrics.json").unlink()
    (folder / "model.safetensors").unlink()
    assert train(SHORT_RUN, data, folder) == metrics
    assert (folder / "model.safetensors").exists()
    assert log(folder) == log(finished_run)


def test_a_finished_run_without_its_checkpoints_is_not_trained_over(finished_run, data, tmp_path):
    folder = shutil.copytree(finished_run, tmp_path / "run")
    shutil.rmtree(folder / "checkpoints")
    assert train(SHORT_RUN, data, folder)["images"] == 37
    assert not list(folder.glob("checkpoints/*"))
    assert log(folder) == log(finished_run)


def test_a_holdout_replaces_the_test_split(data, tmp_path):
    metrics = train(short_run(holdout=0.2, eval_every=3), data, tmp_path)
    assert scores(tmp_path) == [(3, "holdout", 6), (6, "holdout", 6)]
    assert metrics["training"]["images"] == 24


def test_eval_every_zero_scores_nothing(data, tmp_path):
    assert train(short_run(holdout=0.2, eval_every=0), data, tmp_path) is None
    assert not scores(tmp_path)
    assert (tmp_path / "model.safetensors").exists()


def test_results_say_what_the_training_lacked(tmp_path):
    prepare([write_devkit(tmp_path / "VOC2007", {"train": "ab", "test": "c"})], tmp_path / "data")
    metrics = train(short_run(steps=1), tmp_path / "data", tmp_path / "run")
    year, weights = metrics["training"]["notes"]
    assert "VOC2007 only" in year
    assert "without pretrained weights" in weights
    assert log(tmp_path / "run")[-1]["notes"] == [year, weights]


def test_results_record_their_config_data_versions_and_devices(finished_run):
    metrics, config = (
        read_json(finished_run / n) for n in ("evaluation/metrics.json", "config.json")
    )
    training = metrics["training"]
    assert training["config"].items() < config.items()
    assert training["config"]["loss"]["coord"] == 5
    assert training["fingerprint"] == config["data"]["fingerprint"] != metrics["fingerprint"]
    for record in (metrics, training, *read_json(finished_run / "environments.json")):
        assert record["versions"]["jax"] == jax.__version__
        assert record["devices"] == {"platform": "cpu", "kind": "cpu", "count": 4, "hosts": 1}


def test_images_that_were_trained_on_are_scored_only_on_request(tmp_path):
    prepare([write_devkit(tmp_path / "set", {"train": "ab", "test": "bc"})], tmp_path / "data")
    with pytest.raises(UserError, match=r"1 of the 2 test images.*\n  b"):
        train(short_run(steps=1), tmp_path / "data", tmp_path / "run")
    assert not (tmp_path / "run").exists()
    metrics = train(short_run(steps=1, score_trained=True), tmp_path / "data", tmp_path / "run")
    assert "1 of these images were trained on" in headline(metrics)


def test_another_runs_folder_is_refused_and_left_as_it_is(finished_run, data, tmp_path):
    before = snapshot(finished_run)
    with pytest.raises(UserError, match=r"different config.*\n  loss\.coord: 5\.0 there, 1 now"):
        train(short_run(loss=LossConfig(coord=1)), data, finished_run)
    prepare([write_devkit(tmp_path / "other", {"train": "ab"})], tmp_path / "data")
    with pytest.raises(UserError, match=r"data\.fingerprint"):
        train(SHORT_RUN, tmp_path / "data", finished_run)
    assert snapshot(finished_run) == before
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(UserError, match=r"without a config\.json"):
        train(SHORT_RUN, data, tmp_path)


def test_a_diverged_run_stops_before_it_saves(data, tmp_path):
    config = short_run(loss=replace(SHORT_RUN.loss, coord=3e38))
    with pytest.raises(DivergedError, match="at step 1"):
        train(config, data, tmp_path)
    assert not list(tmp_path.glob("checkpoints/*"))
    assert not (tmp_path / "model.safetensors").exists()


def test_a_whole_run_compiles_its_step_once_and_can_be_profiled(data, tmp_path, logged):
    with jax.log_compiles():
        train(short_run(profile=True, holdout=0.2, eval_every=2), data, tmp_path)
    compiled = re.findall(r"Compiling .*", logged.text)
    assert sum("uint8[4,1,2,64,64,3]" in line for line in compiled) == 1  # the batch
    assert any(tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb"))
