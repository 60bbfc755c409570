import io
import tarfile

import cv2
import numpy as np
import pytest
import tensorflow_datasets as tfds

from tests.samples import write_class_folders
from yolo_jax.config import ClassifierConfig, PretrainConfig
from yolo_jax.data.dataset import Dataset
from yolo_jax.data.labelled import read_labelled
from yolo_jax.data.pipeline import pretraining_batches
from yolo_jax.data.prepare import prepare
from yolo_jax.data.store import find_labelled
from yolo_jax.errors import UserError


def test_class_folders_with_and_without_splits(tmp_path):
    write_class_folders(tmp_path, {"train": 4, "val": 1})
    (tmp_path / "train/.ipynb_checkpoints").mkdir()
    (tmp_path / "train/red/._0.JPEG").touch()
    (tmp_path / "train/red").rename(tmp_path / "train/train")  # as one of VOC's classes is named
    assert read_labelled(tmp_path / "train").train.classes == ("blue", "green", "train")
    assert read_labelled(tmp_path / "train").scored is None
    with pytest.raises(UserError, match=r"val/red is of a class that train/ lacks"):
        read_labelled(tmp_path)
    (tmp_path / "train/train").rename(tmp_path / "train/red")
    train, scored = read_labelled(tmp_path)
    assert (len(train), len(scored)) == (12, 3)
    for image, label in [*train, *scored]:
        assert image.mean((0, 1)).argmax() == 2 - label


@pytest.mark.parametrize(
    "names", [("Train", "Val"), ("training", "testing"), ("a_train", "a_test")]
)
def test_split_folders_are_never_taken_for_classes(tmp_path, names):
    train, scored = read_labelled(write_class_folders(tmp_path, dict.fromkeys(names, 1)))
    assert (train.classes, scored.name) == (("blue", "green", "red"), names[1])
    for name, new in zip(("red", "green", "blue"), (*names, ".blue"), strict=True):
        (tmp_path / names[0] / name).rename(tmp_path / names[0] / new)
    with pytest.raises(UserError, match="named after their classes"):
        read_labelled(tmp_path / names[0])


def test_another_image_stands_in_for_an_unreadable_one(tmp_path, logged):
    (write_class_folders(tmp_path, {"": 1}) / "red/bad.jpg").touch()
    config = PretrainConfig(model=ClassifierConfig(image_size=32), steps=1, batch_size=4)
    (batch,) = pretraining_batches(read_labelled(tmp_path).train, config, 0, workers=0)
    assert set(batch["label"]) == {0, 1, 2}
    assert "bad.jpg is not a readable image" in logged.text


def test_a_holdout_is_apart_from_the_rest_and_mixes_the_classes(tmp_path):
    kept, withheld = read_labelled(write_class_folders(tmp_path, {"": 10})).train.withhold(0.3)
    assert sorted([*kept.rows, *withheld.rows]) == list(range(30))
    assert (len(withheld), {label for _, label in withheld}) == (9, {0, 1, 2})


def tar_bytes(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def grey(level, kind=".jpg"):
    return cv2.imencode(kind, np.full((8, 8), level, np.uint8))[1].tobytes()


@pytest.fixture
def tars(tmp_path):
    """Each image is as bright as its class's number. ImageNet, too, has a PNG named .JPEG."""
    train = {
        "n01443537.tar": tar_bytes({"n01443537_1.JPEG": grey(1, ".png"), "b.JPEG": grey(1)}),
        "n01440764.tar": tar_bytes({"n01440764_1.JPEG": grey(0)}),
    }
    val = {"ILSVRC2012_val_00000003.JPEG": grey(230), "ILSVRC2012_val_00000001.JPEG": grey(65)}
    paths = [tmp_path / f"ILSVRC2012_img_{split}.tar" for split in ("train", "val")]
    for path, members in zip(paths, (train, val), strict=True):
        path.write_bytes(tar_bytes(members))
    return paths


def test_imagenets_tars_become_tfds_imagenet2012_beside_detection_data(tars, shapes, tmp_path):
    prepare([*tars, shapes], tmp_path / "data")
    train, scored = read_labelled(tmp_path / "data")
    assert (len(train), len(scored), len(train.classes)) == (3, 2, 1000)
    assert all(image[0, 0, 0] == label for image, label in [*train, *scored])
    assert Dataset(tmp_path / "data").names == ["shapes"]
    theirs = tfds.builder("imagenet2012", data_dir=tmp_path / "data", file_format="array_record")
    assert len(theirs.as_data_source("train")) == 3

    config = PretrainConfig(model=ClassifierConfig(image_size=32), steps=2, batch_size=3)
    for batch in pretraining_batches(train, config, 0, workers=1):
        assert batch["image"].shape == (3, 32, 32, 3)
        np.testing.assert_array_equal(batch["image"].max((1, 2, 3)), batch["label"])


def test_a_cut_tar_and_a_strange_class_prepare_nothing(tars, tmp_path):
    train, val = tars
    val.write_bytes(val.read_bytes()[:2000])
    train.write_bytes(tar_bytes({"dogs.tar": tar_bytes({"a.JPEG": grey(0)})}))
    for tar, cause in [(val, "not a whole tar"), (train, "none of ImageNet's")]:
        with pytest.raises(UserError, match=cause):
            prepare([tar], tmp_path / "data")
    assert find_labelled(tmp_path / "data") == []
