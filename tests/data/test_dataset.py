import shutil

import pytest

from tests.samples import write_devkit
from yolo_jax.data.dataset import Dataset
from yolo_jax.data.prepare import prepare
from yolo_jax.errors import UserError


def ids(split):
    return [example.id for example in split.examples]


def test_both_years_train_and_only_2007_tests(tmp_path):
    write_devkit(tmp_path / "kit/VOC2007", {"train": "d", "val": "a", "test": "t"})
    later = write_devkit(tmp_path / "kit/VOC2012", {"train": "c", "val": "b", "test": "u"})
    (later / "Annotations/u.xml").unlink()
    prepare([tmp_path / "kit"], tmp_path / "data")
    assert ids(Dataset(tmp_path / "data").read_training()) == list("abcd")
    assert ids(Dataset(tmp_path / "data").read("test")) == ["t"]
    assert ids(Dataset(tmp_path / "data/voc/2012").read_training()) == list("bc")
    with pytest.raises(UserError, match="no annotated split 'test'"):
        Dataset(tmp_path / "data/voc/2012").read("test")


def test_the_holdout_is_a_fixed_share_apart_from_the_rest(data):
    whole = Dataset(data).read_training()
    rest, withheld = whole.withhold(0.2)
    assert len(withheld) == 6
    assert sorted(ids(rest) + ids(withheld)) == ids(whole)
    assert set(ids(withheld)) < set(ids(whole.withhold(0.5)[1]))
    assert rest.describe()["fingerprint"] != whole.describe()["fingerprint"]
    with pytest.raises(UserError, match="leaves one side empty"):
        whole.withhold(0.001)


def test_two_data_sets_in_one_folder_need_a_choice(shapes, tmp_path):
    prepare([shapes, write_devkit(tmp_path / "VOC2007", {"train": "a"})], tmp_path / "data")
    with pytest.raises(UserError, match=r"several data sets; give .*shapes or .*voc"):
        Dataset(tmp_path / "data")
    assert Dataset(tmp_path / "data/voc").names == ["voc/2007"]


def test_a_cut_shard_is_named(data, tmp_path):
    (shard,) = shutil.copytree(data, tmp_path / "data").rglob("*-test.array_record*")
    shard.write_bytes(shard.read_bytes()[:5000])
    with pytest.raises(UserError, match="damaged"):
        Dataset(tmp_path / "data").read("test")
