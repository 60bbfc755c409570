"""Boxes end up on their pixels."""

import struct
import zlib

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

from tests.exports import HEIGHT, WIDTH, prepared, write_image, xml
from yolo_jax.data.dataset import Dataset
from yolo_jax.errors import UserError

BOX = (10, 6, 60, 44)


@pytest.fixture
def label(tmp_path):
    """Annotates the one image, and prepares it."""
    write_image(tmp_path / "set/train/a.jpg")

    def label(*boxes, size=(WIDTH, HEIGHT), **options):
        (tmp_path / "set/train/a.xml").write_text(xml([("x", box) for box in boxes], size))
        return [box for _, box in prepared(tmp_path / "set", **options)["train"]["a"]]

    return label


@pytest.mark.parametrize("size", [(0, 0), ("", "None"), (640, 480), (HEIGHT, WIDTH), (20, 20)])
def test_a_wrong_size_is_ignored(label, size):
    assert label(BOX, size=size) == [BOX]


def test_an_image_that_was_shrunk_is_refused_until_that_is_confirmed(label):
    large, size = np.multiply(BOX, 4), (4 * WIDTH, 4 * HEIGHT)
    with pytest.raises(UserError, match=r"a\.jpg is 97x53, .* 388x212; give --resized"):
        label(large, size=size)
    assert label(large, size=size, resized=True) == [BOX]


def test_boxes_past_the_edge_are_clipped_or_skipped_and_counted(label, logged):
    found = label((-5, 5, 120, 25), (100, 5, 120, 25), (7, 7, 7, 7))
    assert found == [(0, 5, WIDTH, 25), (7, 7, 7, 7)]
    assert all(f"{what} (1)" in logged.text for what in ("clipped", "skipped", "be learned"))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("upright", [False, True])
def test_boxes_follow_an_exif_turn_whether_or_not_the_tool_did(
    label, tmp_path, orientation, upright
):
    image, exif = PIL.Image.new("L", (WIDTH, HEIGHT)), PIL.Image.Exif()
    image.paste(255, BOX)
    exif[0x0112] = orientation
    image.save(path := tmp_path / "set/train/a.jpg", exif=exif, quality=100)
    shown = PIL.ImageOps.exif_transpose(PIL.Image.open(path)).point(lambda value: value > 128)
    seen = shown if upright else image
    assert label(seen.getbbox(), size=seen.size) == [shown.getbbox()]


@pytest.mark.parametrize(
    ("mode", "format"),
    [("L", "JPEG"), ("CMYK", "JPEG"), ("P", "PNG"), ("RGBA", "PNG"), ("I;16", "PNG")],
)
def test_any_kind_of_image_may_be_named_jpg(label, tmp_path, mode, format):
    grey = PIL.Image.new("RGB", (WIDTH, HEIGHT), (102,) * 3)
    image = PIL.Image.new(mode, grey.size, 102 * 257) if mode == "I;16" else grey.convert(mode)
    image.save(tmp_path / "set/train/a.jpg", format)
    assert label(BOX) == [BOX]
    split = Dataset(tmp_path / "set-data").read("train")
    np.testing.assert_allclose(split.image(split.examples[0]), np.asarray(grey), atol=2)


def test_a_huge_image_is_refused_by_its_header(label, tmp_path):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 0, 0, 0, 0))
    (tmp_path / "set/train/a.jpg").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(UserError, match=r"a\.jpg: .*400000000 pixels.* limit of 178956970 pixels$"):
        label(BOX)
