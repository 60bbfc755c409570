import csv
import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.samples import SHORT_RUN, short_run, snapshot
from yolo_jax import load
from yolo_jax.config import LossConfig
from yolo_jax.errors import UserError
from yolo_jax.training.devices import ParallelStep
from yolo_jax.training.sweep import sweep
from yolo_jax.training.train import train

GRID = {"coord": [1, 5], "noobj": [0.5], "seeds": [0, 1]}


@pytest.fixture(scope="module")
def finished_sweep(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    sweep(SHORT_RUN, data, folder, **GRID)
    return folder


@pytest.fixture
def folder(finished_sweep, tmp_path):
    return shutil.copytree(finished_sweep, tmp_path / "sweep")


def rows(folder):
    return list(csv.DictReader((folder / "results.csv").read_text().splitlines()))


def test_a_cell_is_a_plain_run_and_later_cells_compile_nothing(data, tmp_path, logged):
    with jax.log_compiles():
        sweep(SHORT_RUN, data, tmp_path / "sweep", coord=[5, 1], noobj=[0.1], seeds=[0, 1])
    first, later = logged.text.split("cell 2/4")
    assert "Compiling" in first
    assert "Compiling" not in later

    config = short_run(loss=LossConfig(coord=1, noobj=0.1), seed=1, holdout=0.2)
    metrics = train(config, data, tmp_path / "run")
    row = rows(tmp_path / "sweep")[1]
    assert (row["coord"], row["seed"], float(row["map"])) == ("1.0", "1", metrics["map"])
    runs = tmp_path / "run", tmp_path / "sweep" / row["run"]
    np.testing.assert_equal(*(load_file(run / "model.safetensors") for run in runs))


def test_the_same_holds_on_one_device():
    test = f"{__file__}::test_a_cell_is_a_plain_run_and_later_cells_compile_nothing"
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", test]
    assert subprocess.run(command, env=os.environ | {"JAX_NUM_CPU_DEVICES": "1"}).returncode == 0


def test_cells_of_one_seed_start_alike(finished_sweep):
    def first_line(row):
        return json.loads((finished_sweep / row["run"] / "metrics.jsonl").open().readline())

    a0, a1, b0, b1 = map(first_line, rows(finished_sweep))
    assert (a0["xy"], a1["xy"]) == (b0["xy"], b1["xy"])
    assert a0["xy"] != a1["xy"]
    assert a0["loss"] < b0["loss"]


def test_a_sweep_leaves_a_report_and_run_folders_without_checkpoints(finished_sweep):
    table = rows(finished_sweep)
    assert list(table[0])[:6] == ["coord", "noobj", "seed", "status", "map", "loss_xy"]
    assert [row["status"] for row in table] == ["ok"] * 4
    assert load(finished_sweep / table[0]["run"]).training["holdout"] == 0.2
    assert not list(finished_sweep.rglob("checkpoints"))
    report = (finished_sweep / "report.md").read_text()
    assert "on 6 holdout images" in report
    assert "without pretrained weights" in report
    for name in ("heatmap.png", "errors.png", "losses.png"):
        assert name in report
        assert (finished_sweep / name).read_bytes().startswith(b"\x89PNG")


def test_a_wider_grid_adds_only_its_new_cells_and_a_narrower_one_loses_none(folder, data):
    def times():
        return {path: path.stat().st_mtime_ns for path in folder.glob("cells/*/*")}

    before = times()
    sweep(SHORT_RUN, data, folder, coord=[1.0], seeds=[0, 2], vary={"steps": [6]})
    assert times().items() >= before.items()
    assert [(row["coord"], row["seed"]) for row in rows(folder)] == [
        *(("1.0", "0"), ("1.0", "1"), ("1.0", "2")),
        *(("5.0", "0"), ("5.0", "1")),
    ]


def test_an_interrupted_cell_resumes_to_the_same_results(folder, data, monkeypatch, logged):
    expected, call = rows(folder), ParallelStep.__call__
    shutil.rmtree(folder / expected[2]["run"])

    def interrupt(self, state, *arguments):
        if state.step == 3:
            raise KeyboardInterrupt
        return call(self, state, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ParallelStep, "__call__", interrupt)
        sweep(SHORT_RUN, data, folder, **GRID)
    sweep(SHORT_RUN, data, folder, **GRID)
    assert "resuming from step 2" in logged.text
    assert rows(folder) == expected


def test_a_diverged_cell_is_recorded_once_and_harms_no_other(folder, data, logged):
    expected = rows(folder)
    shutil.rmtree(folder / expected[0]["run"])
    for _ in range(2):
        *_, summary = sweep(SHORT_RUN, data, folder, coord=[3e38, 1])
    *others, row = rows(folder)
    assert (row["status"], row["map"], others) == ("diverged", "", expected)
    assert row["diverged_at"] == "1"
    assert (len(summary.diverged), summary.mean("map"), summary.difference) == (1, None, None)
    assert logged.text.count("diverged at step 1") == 1
    assert "0, 1 diverged" in (folder / "report.md").read_text()


def test_a_sweep_in_which_everything_diverges_still_reports(data, tmp_path):
    sweep(SHORT_RUN, data, tmp_path, coord=[3e38])
    assert "Every cell diverged" in (tmp_path / "report.md").read_text()


def test_the_test_split_is_scored_only_when_asked_for(data, tmp_path):
    (summary,) = sweep(short_run(eval_every=0), data, tmp_path, on_test=True)
    metrics = summary.scored[0].metrics
    assert (metrics["split"], metrics["training"]["images"]) == ("test", 30)


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"optimizer.name": ["SGD"]}, "name must be one of sgd, adamw, not 'SGD'"),
        ({"holdout": [0, 0.2]}, "holdout cannot be swept"),
    ],
)
def test_a_bad_axis_is_refused_before_anything_is_written(vary, message, data, tmp_path):
    with pytest.raises(UserError, match=message):
        sweep(SHORT_RUN, data, tmp_path, vary=vary)
    assert not list(tmp_path.iterdir())


def test_models_that_would_fill_the_disk_are_refused(data, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(UserError, match="the cells' models will need"):
        sweep(SHORT_RUN, data, tmp_path, **GRID)
    assert not list(tmp_path.iterdir())


def test_another_sweeps_folder_and_a_users_table_are_left_alone(folder, data, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    before = snapshot(tmp_path)
    with pytest.raises(UserError, match=r"sweep with a different config.*\n  steps: 6 there, 7"):
        sweep(short_run(steps=7), data, folder, coord=[2])
    with pytest.raises(UserError, match=r"results\.csv is there without a sweep\.json"):
        sweep(SHORT_RUN, data, tmp_path)
    assert snapshot(tmp_path) == before
