import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.samples import DARKNET, SHORT_RUN_FLAGS, snapshot
from yolo_jax import load
from yolo_jax.cli.main import dispatch, run
from yolo_jax.data.images import read_image
from yolo_jax.presets import PRESETS


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, data, finished_run, shapes):
    """Runs a command line in a folder with `data`, `run` and `photos`. Gives status and output."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(data)
    shutil.copytree(finished_run, "run")
    for folder, number in [("photos", 0), ("photos/more", 1)]:
        (tmp_path / folder).mkdir()
        shutil.copy(shapes / f"JPEGImages/test_000{number}.jpg", f"{folder}/a.jpg")

    def command(line):
        try:
            status = run(lambda: dispatch(*line.split()))
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return command


def read_json(path):
    return json.loads(path.read_bytes())


def test_the_demo_learns_to_find_unseen_shapes(tmp_path, monkeypatch):
    monkeypatch.delenv("XLA_FLAGS")
    subprocess.run([sys.executable, "-m", "yolo_jax", "demo", "--out", tmp_path], check=True)
    assert read_json(tmp_path / "run/evaluation/metrics.json")["map"] >= 0.8
    entries = read_json(tmp_path / "detections/detections.json")
    assert len(entries) == 8
    assert any(Path(os.environ["XDG_CACHE_HOME"], "yolo_jax/compiled").glob("*detect*"))
    assert all(entry["labels"] for entry in entries)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "demo",
        "prepare",
        "train",
        "train tiny",
        "inspect",
        "presets",
        "pretrain",
        "sweep",
        "evaluate",
        "detect",
        "export",
    ],
)
def test_help(command, line):
    status, output = command(f"{line} --help")
    assert (status, "usage: yolo-jax" in output) == (0, True)


def test_the_version_is_the_changelogs_newest(command):
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    assert command("--version") == (0, f"yolo-jax {changelog.split('## ')[1].split()[0]}\n")


def test_presets_are_listed_and_resolved(command):
    assert all(f" {name} |" in command("presets")[1] for name in PRESETS)
    config = json.loads(command("presets best --loss.noobj 0.25")[1])
    assert (config["loss"]["noobj"], config["loss"]["box"]) == (0.25, "diou")
    assert json.loads(command("presets --finetune run")[1])["model"]["head_width"] == 16


def test_the_same_flags_resume_a_run(command):
    status, output = command(f"train {SHORT_RUN_FLAGS} --data data --workdir run")
    assert status == 0
    assert "resuming from step 6" in output
    assert "without pretrained weights" in output


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("trian", "no command 'trian'"),
        ("train resnet19 --data data --workdir new", "resnet19"),
        ("train tiny --data nowhere --workdir new", "no prepared data in nowhere"),
        ("train tiny --data data --workdir new --loss.cord 1", "--loss.cord"),
        ("train tiny --data data --workdir new --batch-size 6", "not divisible by 4 device"),
        ("train tiny --data data --workdir new --holdout 1.5", "holdout must be"),
        ("train tiny --data data --workdir new --loss.noobj nan", "noobj must be"),
        ("train tiny --data data --workdir s3://bucket/run", "neither a local path nor gs://"),
        ("detect run photos --out gs://bucket/new", "gs://bucket/new must be local here"),
        ("evaluate run --data data --split train+test --out new", "20 of the 57 train+test"),
        (f"train {SHORT_RUN_FLAGS} --data data --workdir run --seed 1", "seed: 0 there, 1 now"),
        ("train dinov2 --data data --workdir new --model.image-size 400", "not a multiple"),
        ("train dinov2 --data data --workdir new --model.frozen-stages 4", "wholly frozen"),
        ("sweep tiny --data data --workdir new --coord 1 -1", "coord must be at least 0"),
        ("sweep tiny --data data --workdir new --vary model.boxs 1", "no setting 'model.boxs'"),
        ("sweep tiny --data data --workdir new --vary steps ten", "ten"),
        ("sweep tiny --data data --workdir new --vary steps", "at least one value for steps"),
        ("sweep tiny --data data --workdir new --vary seed 1 2", "not with vary"),
        ("sweep tiny --data data --workdir new --vary batch-size 8 6", "not divisible by 4"),
        ("sweep tiny --data data --workdir new --epochs 1 --vary steps 3 9", "epochs overrides"),
        ("sweep tiny --data data --workdir new --vary model.anchors 0.1", "valid"),
        ("prepare nowhere --out new", "nowhere does not exist"),
        ("prepare photos --out new", "found neither annotations"),
        ("evaluate run --data data --split val --out new", "no annotated split 'val'"),
        ("evaluate nowhere --data data --out new", "nowhere is neither"),
        ("detect run nowhere.jpg --out new", "nowhere.jpg does not exist"),
        ("detect run run/config.json --out new", "config.json is not a readable image"),
        ("detect photos/a.jpg photos --out new", "is not a model file"),
        ("detect run --out new", "or --camera"),
        ("detect run photos --cfg x.cfg --out new", "describes itself"),
        ("export run --format darknet --out new.weights", "cannot run"),
        ("train tiny --data data --workdir new --model.anchors .1 .2", "1 anchors need as many"),
        ("train tiny --data data --workdir new --pretrained a.weights", "a.weights is neither"),
        ("train paper --data data --workdir new --pretrained run", "where the backbone has"),
        ("train resnet18 --data data --workdir new --pretrained run", "has a tiny backbone"),
        ("pretrain resnet18 --data data --workdir new", "one of paper, fast"),
        ("pretrain tiny --data photos --workdir new", "two or more folders"),
    ],
)
def test_a_mistake_gets_a_short_message_and_writes_nothing(command, tmp_path, line, cause):
    before = snapshot(tmp_path)
    status, output = command(line)
    assert status != 0
    assert cause in output
    assert len(output.splitlines()) < 15
    assert snapshot(tmp_path) == before


def test_evaluate_takes_a_model_or_its_result_files(command, tmp_path):
    assert command("evaluate run/model.safetensors --data data --limit 5 --out a")[0] == 0
    assert command("evaluate run/evaluation --data data --limit 5 --out b")[0] == 0
    a, b = (read_json(tmp_path / name / "metrics.json") for name in "ab")
    assert (a["images"], b["images"]) == (5, 5)
    assert a["ap"] == pytest.approx(b["ap"], abs=1e-6)


def test_evaluate_replaces_only_its_own_result(command, tmp_path):
    for limit in (3, 5):
        assert command(f"evaluate run --data data --limit {limit} --out a")[0] == 0
    before = snapshot(tmp_path)
    for line in (
        "run --out run/evaluation",
        "run --split train --out a",
        "a --out a",
        "run --best-label --out a",
    ):
        assert "holds another evaluation" in command(f"evaluate {line} --data data")[1]
    assert snapshot(tmp_path) == before
    assert read_json(tmp_path / "a/metrics.json")["images"] == 5


def test_sweep_takes_trains_flags_and_any_other_axis(command, tmp_path):
    grid = "--coord 5 --noobj 0.5 --seeds 3 --vary loss.cls 1 2 --vary augment.flip True"
    status, output = command(f"sweep {SHORT_RUN_FLAGS} --data data --workdir s {grid}")
    assert (status, "on 6 holdout images" in output) == (0, True)
    assert sorted(path.name for path in (tmp_path / "s/cells").iterdir()) == [
        "coord=5,noobj=0.5,seed=3",
        "coord=5,noobj=0.5,seed=3,loss.cls=2",
    ]
    assert command("detect s/cells/coord=5,noobj=0.5,seed=3 photos --out found")[0] == 0


def test_evaluate_keeps_another_detectors_files(command, tmp_path):
    (tmp_path / "photos/comp4_det_test_ellipse.txt").write_text("theirs")
    assert "another detector's" in command("evaluate run --data data --out photos")[1]
    assert (tmp_path / "photos/comp4_det_test_ellipse.txt").read_text() == "theirs"


def test_detect_draws_beside_the_photos_and_names_a_broken_one(command, tmp_path):
    (tmp_path / "photos/broken.png").write_text("no")
    before = snapshot(tmp_path / "photos")
    for _ in range(2):  # the second time, the drawn pictures are in the folder
        status, output = command("detect run photos --out photos --score-threshold 0.01")
        assert status == 1
        assert "broken.png is not a readable image" in output
    assert snapshot(tmp_path / "photos").items() >= before.items()

    entries, detector = read_json(tmp_path / "photos/detections.json"), load("run")
    assert [entry["image"] for entry in entries] == ["photos/a.jpg", "photos/more/a.jpg"]
    for entry in entries:
        found = detector(entry["image"], 0.01)
        np.testing.assert_allclose(entry["boxes"], found.boxes, atol=1e-2)
        assert entry["labels"] == [detector.classes[label] for label in found.labels]
        drawn, photo = map(
            read_image, [tmp_path / "photos" / entry["picture"], tmp_path / entry["image"]]
        )
        assert np.abs(drawn.astype(int) - photo).mean() > 5


def test_a_darknet_model_is_exported_explained_and_run(command, tmp_path):
    shutil.copytree(DARKNET, "in")
    assert (
        command("export in/net.weights --cfg in/net.cfg --format darknet --out a.weights")[0] == 0
    )
    assert "give --cfg" in command("detect a.weights photos --out photos")[1]
    line = "detect a.weights photos/more --cfg a.cfg --out photos/more --explain --best-label"
    assert [command(line)[0] for _ in range(2)] == [0, 0]
    (entry,) = read_json(tmp_path / "photos/more/detections.json")
    found = load("in/net.weights", cfg="in/net.cfg", best_label=True)(entry["image"])
    assert len(entry["scores"]) > 5
    np.testing.assert_allclose(entry["scores"], found.scores, atol=1e-5)
    assert read_image(tmp_path / "photos/more/a.explained.png").shape[1] == 1200
