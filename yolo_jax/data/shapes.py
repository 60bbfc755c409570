"""A small synthetic data set of coloured shapes, written in the VOC devkit's layout."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from yolo_jax.data.images import Image, write_jpeg
from yolo_jax.files import write_text

Layout = Literal["apart", "single", "crossed"]

_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)
# Each class's outline in the unit square.
_OUTLINES = {
    "ellipse": (np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) + 1) / 2,
    "rectangle": np.array([[0, 0], [1, 0], [1, 1], [0, 1]]),
    "triangle": np.array([[0.5, 0], [1, 1], [0, 1]]),
}
_OBJECT = (
    "<object><name>{}</name><bndbox>"
    "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
)


def write_shapes(folder: Path, sizes: Mapping[str, int], layout: Layout = "apart") -> None:
    """`sizes` maps a list's name (train, val or test) to its number of images.

    An image has one to three shapes `apart`, each in its own quarter; a `single` one of those; or
    a tall and a wide one that are `crossed`, with one centre.
    """
    rng = np.random.default_rng(0)
    for split, count in sizes.items():
        ids = [f"{split}_{number:04d}" for number in range(count)]
        for image_id in ids:
            image, objects = _draw(rng, layout)
            write_jpeg(folder / "JPEGImages" / f"{image_id}.jpg", image)
            xml = f"<annotation>{''.join(objects)}</annotation>\n"
            write_text(folder / "Annotations" / f"{image_id}.xml", xml)
        write_text(folder / "ImageSets" / "Main" / f"{split}.txt", "\n".join(ids) + "\n")


def _draw(rng: np.random.Generator, layout: Layout) -> tuple[Image, list[str]]:
    """Bright shapes on a dark, blotchy picture."""
    size = rng.integers(160, 240, 2)
    image = cv2.resize(rng.integers(0, 90, (4, 4, 3), np.uint8), size.tolist())
    objects = []
    for name, low, extent in _shapes(rng, size, layout):
        outline = np.rint(low + _OUTLINES[name] * extent).astype(np.int32)
        cv2.fillPoly(image, [outline], rng.integers(110, 256, 3).tolist(), cv2.LINE_AA)
        objects.append(_OBJECT.format(name, *(low + 1), *(low + extent + 1)))  # VOC counts from 1
    return image, objects


def _shapes(
    rng: np.random.Generator, size: np.ndarray, layout: Layout
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each one's class, top left corner, and width and height."""
    if layout == "crossed":
        centre = rng.integers(size // 3, 2 * size // 3)
        for shares in rng.permutation([(0.1, 0.3), (0.3, 0.1)]):
            half = np.rint(shares * size * rng.uniform(0.8, 1.05, 2)).astype(int)
            yield str(rng.choice(list(_OUTLINES))), centre - half, 2 * half
        return
    for quarter in rng.permutation(4)[: rng.integers(1, 4) if layout == "apart" else 1]:
        name = str(rng.choice(list(_OUTLINES)))
        extent = rng.integers(size // 5, size // 2 - 2)
        low = np.array(divmod(quarter, 2)) * (size // 2) + rng.integers(0, size // 2 - extent)
        yield name, low, extent
