import importlib.util

import pytest
import tensorflow_datasets as tfds
from tensorflow_datasets.core.download import checksums, downloader

from tests.samples import write_tar
from yolo_jax.data.dataset import Dataset
from yolo_jax.data.prepare import prepare
from yolo_jax.errors import UserError

needs_tensorflow = pytest.mark.skipif(
    importlib.util.find_spec("tensorflow") is None, reason="needs the download extra"
)


@pytest.fixture(autouse=True)
def dead_mirrors(monkeypatch):
    def refuse(*args, **kwargs):
        raise tfds.download.DownloadError("403")

    monkeypatch.setattr(downloader._Downloader, "download", refuse)


def test_without_tensorflow_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UserError, match=r"pip install 'yolo_jax\[download\]'"):
        prepare([], tmp_path)


@needs_tensorflow
def test_a_dead_mirror_says_where_to_put_the_tars(tmp_path):
    with pytest.raises(UserError, match=r"VOCtest_06-Nov-2007\.tar in .*downloads/manual"):
        prepare([], tmp_path)


@needs_tensorflow
def test_tfds_builds_from_tars_put_there_by_hand_what_we_build(tmp_path, monkeypatch):
    manual = tmp_path / "theirs/downloads/manual"
    tars = [
        write_tar(manual / "VOCtrainval_06-Nov-2007.tar", "VOC2007", {"train": "ab", "val": "c"}),
        write_tar(manual / "VOCtest_06-Nov-2007.tar", "VOC2007", {"test": "de"}),
    ]
    builder = tfds.builder_cls("voc")
    infos = {
        url: checksums.compute_url_info(manual / info.filename)
        for url, info in builder.url_infos.items()
        if (manual / info.filename) in tars
    }
    monkeypatch.setattr(builder, "url_infos", infos)
    prepare([], tmp_path / "theirs", years=[2007])
    prepare(tars, tmp_path / "ours")
    for split in ("train", "validation", "test"):
        theirs, ours = (Dataset(tmp_path / name).read(split) for name in ("theirs", "ours"))
        assert theirs.describe() == ours.describe()
    prepare(tars, tmp_path / "theirs")  # refused unless every record is the same in every field
