import io
import itertools
import json
import re
import shutil
import struct
import tarfile

import numpy as np
import pytest
import tensorflow_datasets as tfds
from array_record.python.array_record_data_source import ArrayRecordDataSource

from tests.samples import snapshot, voc_object, write_devkit, write_tar
from yolo_jax.data.annotated import records
from yolo_jax.data.dataset import Dataset
from yolo_jax.data.prepare import prepare
from yolo_jax.errors import UserError

SPLITS = {"train": ["b", "a"], "val": ["c"], "test": ["d", "e"]}


@pytest.fixture
def voc(tmp_path):
    return write_devkit(tmp_path / "VOCdevkit/VOC2007", SPLITS)


def contents(data):
    dataset = Dataset(data)
    return {split: dataset.read(split).describe() for split in dataset.splits}


def prepared(sources, out):
    prepare(sources, out)
    return contents(out)


def test_a_devkit_becomes_tfds_voc(voc, tmp_path):
    write_devkit(voc, {"unlisted": ["z"]})
    prepare([voc.parent], tmp_path / "data")
    builder = tfds.builder_from_directory(tmp_path / "data/voc/2007/5.0.0")
    theirs = tfds.builder("voc/2007", data_dir=tmp_path / "empty").info
    assert builder.info.full_name == theirs.full_name
    assert builder.info.features.to_json() == theirs.features.to_json()
    assert builder.info.features["labels"].names == theirs.features["labels"].names
    sizes = {name: split.num_examples for name, split in builder.info.splits.items()}
    assert sizes == {"train": 2, "validation": 1, "test": 2}

    record = builder.as_data_source("validation", decoders={"image": tfds.decode.SkipDecoding()})[0]
    boxes = record["objects"].pop("bbox")
    np.testing.assert_array_equal(boxes, np.float32([[0.1, 0.1, 0.9, 0.6], [0.2, 0.7, 0.6, 0.9]]))
    assert record == {
        "image": (voc / "JPEGImages/c.jpg").read_bytes(),
        "image/filename": b"c.jpg",
        "labels": [7, 11],
        "labels_no_difficult": [11],
        "objects": {
            "label": [11, 7],
            "pose": [2, 2],
            "is_truncated": [True, True],
            "is_difficult": [False, True],
        },
    }


def test_tars_together_or_in_turn_equal_the_folder(voc, tmp_path):
    first = write_tar(tmp_path / "trainval.tar", "VOC2007", {"train": ["a", "b"], "val": ["c"]})
    second = write_tar(tmp_path / "test.tar", "VOC2007", {"test": ["d", "e"]})
    expected = prepared([voc], tmp_path / "folder")
    assert prepared([first, second], tmp_path / "together") == expected
    prepare([first], tmp_path / "in turn")
    assert prepared([second], tmp_path / "in turn") == expected


def test_a_tar_cannot_write_outside_its_folder_and_a_cut_one_is_refused(tmp_path):
    path = write_tar(tmp_path / "voc.tar", "VOC2007", SPLITS)
    with tarfile.open(path, "a") as tar:
        tar.addfile(tarfile.TarInfo("../../../../escaped"), io.BytesIO())
    prepare([path], tmp_path / "data")
    assert not list(tmp_path.rglob("escaped"))
    with tarfile.open(path) as tar:
        image = tar.getmember("VOCdevkit/VOC2007/JPEGImages/d.jpg")
    for cut in (image.offset_data + 10, image.offset + 10, image.offset):
        path.write_bytes(path.read_bytes()[:cut])
        with pytest.raises(UserError, match=r"voc\.tar is not a whole tar"):
            prepare([path], tmp_path / "other")


def as_tfrecord(data, copy):
    """TFRecord frames each record by its length and two checksums, which Grain does not read."""
    shutil.copytree(data, copy)
    for shard in list(copy.rglob("*.array_record-*")):
        source = ArrayRecordDataSource([str(shard)])
        rows = [source[i] for i in range(len(source))]
        frames = [struct.pack("<QI", len(record), 0) + record + bytes(4) for record in rows]
        shard.with_name(shard.name.replace("array_record", "tfrecord")).write_bytes(
            b"".join(frames)
        )
        shard.unlink()
    (info,) = copy.rglob("dataset_info.json")
    info.write_text(json.dumps(json.loads(info.read_text()) | {"fileFormat": "tfrecord"}))
    return copy


def test_a_tfrecord_copy_is_converted(voc, tmp_path):
    expected = prepared([voc], tmp_path / "data")
    copy = as_tfrecord(tmp_path / "data", tmp_path / "tfrecord")
    with pytest.raises(UserError, match="convert it with `yolo-jax prepare"):
        Dataset(copy)
    with pytest.raises(UserError, match="another file format"):
        prepare([copy], copy)
    assert prepared([copy], tmp_path / "converted") == expected

    (shard,) = copy.rglob("voc-test.tfrecord*")
    shard.write_bytes(shard.read_bytes()[:-100])
    with pytest.raises(UserError, match=r"voc-test\.tfrecord"):
        prepare([copy], tmp_path / "cut")


def test_preparing_again_never_replaces_a_split(voc, tmp_path):
    prepare([voc], tmp_path / "data")
    before = snapshot(tmp_path / "data")
    prepare([voc], tmp_path / "data")
    write_devkit(voc, {"test": ["d"]})
    with pytest.raises(UserError, match="already has a different test split"):
        prepare([voc], tmp_path / "data")
    assert snapshot(tmp_path / "data") == before


def test_nothing_looks_finished_before_the_last_record(voc, tmp_path, monkeypatch):
    write_devkit(voc.with_name("VOC2012"), {"train": ["x", "y"]})
    fields, drawn = records._fields, itertools.count(1)

    def interrupt(item):
        assert not list((tmp_path / "data").rglob("*.json"))  # what a kill would leave
        if next(drawn) == 2 * 7:  # the last object of the last image
            raise KeyboardInterrupt
        return fields(item)

    monkeypatch.setattr(records, "_fields", interrupt)
    with pytest.raises(KeyboardInterrupt):
        prepare([voc.parent], tmp_path / "data")
    assert not list((tmp_path / "data").iterdir())


@pytest.mark.parametrize(("folder", "name"), [("VOC2007", "voc2007"), ("2 细胞", "custom_2")])
def test_another_data_set_brings_its_own_classes(tmp_path, folder, name):
    objects = {
        "a 1.x": voc_object("WBC", (1, 1, 9, 9)),
        "b": voc_object("红 7", (1, 1, 9, 9)),
        "c": "",
    }
    prepare([write_devkit(tmp_path / folder, {"trainval": list(objects)}, objects)], tmp_path / "d")
    dataset = Dataset(tmp_path / "d")
    assert (dataset.names, dataset.classes) == ([name], ("WBC", "红 7"))
    found = {e.id: e.labels.tolist() for e in dataset.read_training().examples}
    assert found == {"a 1.x": [0], "b": [1], "c": []}


def test_files_as_windows_saves_them_give_the_same_records(voc, tmp_path):
    expected = prepared([voc], tmp_path / "clean")
    for path in [*voc.rglob("*.txt"), *voc.rglob("*.xml")]:
        text = path.read_text().replace("><", ">\n<").replace("\n", " \r\n")
        path.write_bytes((text + "\r\n").encode("utf-8-sig"))
    (voc / "JPEGImages/a.jpg").rename(voc / "JPEGImages/a.JPG")
    assert prepared([voc], tmp_path / "windows") == expected


def test_broken_files_of_every_kind_and_split_are_named_together(voc, tmp_path):
    write_devkit(voc, {"val": ["c"]}, {"c": voc_object("dog", (9, 1, 2, 5))})
    (voc / "Annotations/a.xml").write_text("<annotation>")
    (voc / "Annotations/b.xml").unlink()
    (voc / "JPEGImages/d.jpg").unlink()
    (voc / "JPEGImages/e.jpg").write_bytes((voc / "JPEGImages/e.jpg").read_bytes()[:2000])
    causes = (
        r"(?s)a\.xml.*c\.xml.*impossible box.*image d is missing.*b\.jpg is listed.*e\.jpg is not"
    )
    with pytest.raises(UserError, match=causes):
        prepare([voc], tmp_path / "data")
    assert not list((tmp_path / "data").iterdir())


def test_own_classes_in_a_folder_named_voc2012_keep_their_test_objects(tmp_path):
    objects = dict.fromkeys("ab", voc_object("helmet", (1, 1, 9, 9)))
    folder = write_devkit(tmp_path / "VOC2012", {"train": "a", "test": "b"}, objects)
    prepare([folder], tmp_path / "data")
    assert Dataset(tmp_path / "data").read("test").examples[0].labels.tolist() == [0]


def test_tars_that_disagree_are_refused(tmp_path):
    tars = [write_tar(tmp_path / f"{ids}.tar", "cells", {"train": ids}) for ids in ("ab", "c")]
    with pytest.raises(UserError, match=r"c\.tar holds a second, different .*train\.txt"):
        prepare(tars, tmp_path / "data")


def test_an_archives_members_go_by_its_name(tmp_path, logged):
    devkit = write_devkit(tmp_path / "set", {"train": "ab", "test": "b"})
    prepare([shutil.make_archive(tmp_path / "good", "zip", devkit)], tmp_path / "data")
    (summary,) = (tmp_path / "data").rglob("summary-*.txt")
    assert "\n  good/JPEGImages/b.jpg" in summary.read_text()
    assert "\n  good/JPEGImages/b.jpg" in logged.text
    (devkit / "Annotations/a.xml").write_text("<annotation>")
    with pytest.raises(UserError, match=r"\n  bad/Annotations/a\.xml"):
        prepare([shutil.make_archive(tmp_path / "bad", "zip", devkit)], tmp_path / "data")


def test_doubtful_split_lists_are_named(tmp_path, logged):
    lists = {"train": "ab", "valid": "c", "trainval": "abcd", "test": "be"}
    prepare([write_devkit(tmp_path / "set", lists)], tmp_path / "data")
    assert [e.id for e in Dataset(tmp_path / "data").read_training().examples] == ["a", "b", "c"]
    assert re.search(r"only in trainval, skipped \(1\):\n.*d\.jpg", logged.text)
    assert re.search(r"both training and test \(1\):\n.*b\.jpg", logged.text)


def test_a_linked_year_and_a_macs_leftovers_change_nothing(voc, tmp_path):
    expected = prepared([voc], tmp_path / "plain")
    voc.symlink_to(voc.rename(tmp_path / "copy"))
    (voc.parent / "__MACOSX/VOC2007/ImageSets/Main").mkdir(parents=True)
    assert (
        prepared([voc], tmp_path / "link") == prepared([voc.parent], tmp_path / "mac") == expected
    )


def test_damaged_metadata_is_named(voc, tmp_path):
    prepare([voc], tmp_path / "data")
    (tmp_path / "data/voc/2007/5.0.0/dataset_info.json").write_text('{"name": "v')
    with pytest.raises(UserError, match=r"metadata in .*5\.0\.0 is damaged"):
        Dataset(tmp_path / "data")
