import math

import numpy as np
import PIL.Image
import pytest

from tests.samples import darknet
from yolo_jax.data.images import read_image, stretch_as_darknet
from yolo_jax.errors import UserError


@pytest.mark.parametrize(
    ("mode", "suffix"), [("RGB", "jpg"), ("CMYK", "jpg"), ("RGBA", "png"), ("P", "png")]
)
def test_every_colour_mode_reads_as_rgb(tmp_path, mode, suffix):
    path = tmp_path / f"фото 1.{suffix}"
    PIL.Image.new("RGB", (16, 8), (255, 51, 0)).convert(mode).save(path)
    np.testing.assert_allclose(read_image(path), np.tile([255, 51, 0], (8, 16, 1)), atol=3)


def test_a_photo_is_turned_upright(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.new("L", (16, 8)).save(tmp_path / "a.jpg", exif=exif)
    assert read_image(tmp_path / "a.jpg").shape == (16, 8, 3)


@pytest.mark.parametrize("content", [b"", b"text"])
def test_an_unreadable_file_is_named(tmp_path, content):
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(UserError, match=r"a\.jpg is not a readable image"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize("case", [0, 1])
def test_darknets_resize(case):
    image, expected = (darknet("resize")[f"{kind}_{case}"] for kind in ("in", "out"))
    # Ours makes squares. This one has all of Darknet's points among its own.
    side = math.lcm(len(expected) - 1, expected.shape[1] - 1)
    square = stretch_as_darknet(image, side + 1)
    grid = square[:: side // (len(expected) - 1), :: side // (expected.shape[1] - 1)]
    np.testing.assert_allclose(grid, expected, atol=1e-5)
