"""A small synthetic data set of coloured shapes, written in the VOC devkit's layout."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from yolo_jax.data.images import Image, write_jpeg
from yolo_jax.files import write_text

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


def write_shapes(folder: Path, sizes: Mapping[str, int]) -> None:
    """`sizes` maps a list's name (train, val or test) to its number of images."""
    rng = np.random.default_rng(0)
    for split, count in sizes.items():
        ids = [f"{split}_{number:04d}" for number in range(count)]
        for image_id in ids:
            image, objects = _draw(rng)
            write_jpeg(folder / "JPEGImages" / f"{image_id}.jpg", image)
            xml = f"<annotation>{''.join(objects)}</annotation>\n"
            write_text(folder / "Annotations" / f"{image_id}.xml", xml)
        write_text(folder / "ImageSets" / "Main" / f"{split}.txt", "\n".join(ids) + "\n")


def _draw(rng: np.random.Generator) -> tuple[Image, list[str]]:
    """One to three bright shapes, each in its own quarter of a dark, blotchy picture."""
    size = rng.integers(160, 240, 2)
    image = cv2.resize(rng.integers(0, 90, (4, 4, 3), np.uint8), size.tolist())
    objects = []
    for quarter in rng.permutation(4)[: rng.integers(1, 4)]:
        name = str(rng.choice(list(_OUTLINES)))
        extent = rng.integers(size // 5, size // 2 - 2)
        low = np.array(divmod(quarter, 2)) * (size // 2) + rng.integers(0, size // 2 - extent)
        outline = np.rint(low + _OUTLINES[name] * extent).astype(np.int32)
        cv2.fillPoly(image, [outline], rng.integers(110, 256, 3).tolist(), cv2.LINE_AA)
        objects.append(_OBJECT.format(name, *(low + 1), *(low + extent + 1)))  # VOC counts from 1
    return image, objects
