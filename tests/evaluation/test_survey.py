import re

import pytest

from tests.samples import snapshot, voc_object, write_devkit
from yolo_jax.cli.main import dispatch
from yolo_jax.data.images import read_image
from yolo_jax.data.prepare import prepare
from yolo_jax.errors import UserError

NAME = "$x^$"  # which Matplotlib would fail to set as a formula


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """In images of 100x50, two objects share the top left quarter, and one has no area."""
    folder = tmp_path_factory.mktemp("crowded")
    objects = {
        "a": voc_object(NAME, (0, 0, 20, 10)) + voc_object(NAME, (20, 10, 40, 20)),
        "b": voc_object("cat", (0, 0, 50, 25)) + voc_object("cat", (70, 40, 70, 45)),
        "c": "",
    }
    splits = {"train": ["a", "b", "c"], "test": ["d"]}
    prepare([write_devkit(folder / "set", splits, objects)], folder / "data")
    return folder / "data"


def look(data, out, flags):
    dispatch("inspect", "tiny", "--data", str(data), "--out", str(out), *flags.split())
    lines = (out / "objects.md").read_text().splitlines()
    return [re.split(r"\s*\|\s*", line)[1:-1] for line in lines]


def test_counts_sizes_and_lost_objects(crowded, tmp_path):
    rows = look(crowded, tmp_path, "--model.image-size 100 --model.grid-size 2")
    assert ["", "test", "train"] in rows and ["images without objects", "0", "1"] in rows
    assert [NAME, "0", "2"] in rows and ["dog", "1", "0"] in rows
    assert [NAME, "2", "20, 20, 20", "0.0", "50.0"] in rows
    assert rows[-1] == ["(all)", "4", "3, 20, 45", "25.0", "25.0"]
    assert read_image(tmp_path / "samples.png").shape == (1200, 1600, 3)
    assert read_image(tmp_path / "sizes.png").shape == (600, 600, 3)

    anchors = "--model.grid-size 2 --model.anchors 0.2 0.2 0.5 0.5"
    assert look(crowded, tmp_path, anchors)[-1][-1] == "0.0"


def test_someone_elses_pictures_are_kept(crowded, tmp_path):
    (tmp_path / "samples.png").write_text("theirs")
    with pytest.raises(UserError, match=r"samples\.png exists"):
        look(crowded, tmp_path, "")
    assert [path.read_text() for path in snapshot(tmp_path)] == ["theirs"]
