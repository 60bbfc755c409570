"""The model that comes with the package."""

import json
from pathlib import Path

import matplotlib.cbook
import pytest
from safetensors import safe_open

from yolo_jax import load
from yolo_jax.config import VOC_CLASSES, flatten, recipe
from yolo_jax.presets import PRESETS
from yolo_jax.run_folder import SHIPPED, model_path

RESULTS = Path(__file__).parents[2] / "experiments/results/voc2007/best"


def test_it_is_the_small_head_of_the_published_run_of_best():
    with safe_open(SHIPPED, "numpy") as file:
        metadata, names = file.metadata(), file.keys()
    assert SHIPPED.stat().st_size < 10**7 and all("/head/" in name for name in names)
    assert tuple(json.loads(metadata["classes"])) == VOC_CLASSES
    assert json.loads(metadata["backbone"])["source"] == PRESETS["best"].pretrained
    training = json.loads(metadata["training"])
    assert training == json.loads((RESULTS / "metrics.json").read_bytes())["training"]
    preset = flatten(json.loads(json.dumps(recipe(PRESETS["best"]))))
    assert flatten(training["config"]).items() <= preset.items()


def test_a_users_run_of_that_name_comes_first_and_a_folder_of_data_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert model_path("voc2007") == SHIPPED
    (tmp_path / "voc2007").mkdir()
    assert model_path("voc2007") == SHIPPED
    (tmp_path / "voc2007/model.safetensors").touch()
    assert model_path("voc2007") == Path("voc2007/model.safetensors")


@pytest.mark.hub
def test_it_finds_the_person_in_a_portrait():
    detector = load("voc2007")
    found = detector(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    assert [detector.classes[label] for label in found.labels] == ["person"]
    left, top, right, bottom = found.boxes[0]
    assert left < 100 and top < 60 and right > 450 and bottom > 550  # of 512 x 600 pixels
