from pathlib import Path

import pytest

from tests.samples import SHORT_RUN, write_devkit
from yolo_jax import load
from yolo_jax.buckets import file_system
from yolo_jax.cli.main import dispatch
from yolo_jax.data.dataset import Dataset
from yolo_jax.data.prepare import prepare
from yolo_jax.errors import UserError
from yolo_jax.files import as_path, local_copy, read_json, remove_folder, replacing
from yolo_jax.models.yolo import Yolo
from yolo_jax.weights.parts import weights_digest
from yolo_jax.weights.pretrained import read_backbone


def test_data_prepared_in_a_bucket_equals_that_on_the_disk(shapes, data):
    for _ in range(2):
        prepare([shapes], "gs://bucket/data")
    there, here = (Dataset(path).read("train+test") for path in (Path("gs://bucket/data"), data))
    assert there.describe() == here.describe()


def test_data_that_is_replaced_in_the_bucket_is_fetched_again(tmp_path):
    for ids in ("ab", "cd"):
        remove_folder(as_path("gs://bucket/replaced"))
        prepare([write_devkit(tmp_path / ids / "set", {"train": ids})], "gs://bucket/replaced")
        assert Dataset("gs://bucket/replaced").read("train").ids == list(ids)


def test_a_copy_is_fetched_once_and_a_broken_write_leaves_the_object():
    path = as_path("gs://bucket/file")
    with replacing(path) as scratch:
        scratch.write_text("first")
    with pytest.raises(KeyboardInterrupt), replacing(path) as scratch:
        scratch.write_text("sec")
        raise KeyboardInterrupt
    assert local_copy(path).read_text() == "first"
    assert local_copy(path).stat().st_ino == local_copy(path).stat().st_ino


def test_a_model_in_a_bucket_loads_scores_and_starts_a_run(finished_run, data, tmp_path):
    file_system().put_file(finished_run / "model.safetensors", "gs://bucket/m/model.safetensors")
    assert load("gs://bucket/m").training == load(finished_run).training
    model = Yolo(SHORT_RUN.model, 3)
    there, here = (read_backbone(str(run), model) for run in ("gs://bucket/m", finished_run))
    assert weights_digest(there) == weights_digest(here)
    for source, out in [("m/model.safetensors", "gs://bucket/score"), ("score", tmp_path)]:
        dispatch("evaluate", f"gs://bucket/{source}", "--data", str(data), "--out", str(out))
        maps = [
            read_json(as_path(f) / "metrics.json")["map"]
            for f in (out, finished_run / "evaluation")
        ]
        assert maps[0] == maps[1]
    assert not Path("gs:").exists()


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("gs://other/run", "no bucket gs://other"),
        ("s3://a/b", "s3://a/b is neither"),
        ("gs://", "neither"),
        ("gs://bucket/run[1]", "must not hold"),
    ],
)
def test_a_path_that_leads_nowhere_is_named(path, cause):
    with pytest.raises(UserError, match=cause):
        as_path(path)
