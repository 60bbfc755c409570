"""Detections drawn on their image."""

import colorsys
from collections.abc import Sequence
from importlib.resources import files

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from yolo_jax.data.images import Image
from yolo_jax.detector import Detections

_FONT = files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"
_GOLDEN_RATIO = 0.618  # steps of hue that keep neighbouring classes apart


def class_colour(label: int) -> str:
    channels = colorsys.hsv_to_rgb(label * _GOLDEN_RATIO % 1, 0.6, 1)
    return "#" + bytes(int(255 * channel) for channel in channels).hex()


def draw_detections(
    image: Image,
    detections: Detections,
    classes: Sequence[str],
    caption: str = "",
    scored: bool = True,
) -> Image:
    """A copy of `image` with a box, a name and a score for each detection."""
    picture = PIL.Image.fromarray(image)
    pen = ImageDraw.Draw(picture)
    unit = max(1, round(max(picture.size) / 300))
    font = ImageFont.truetype(str(_FONT), 5 + 5 * unit)
    for box, score, label in reversed(list(zip(*detections, strict=True))):  # the best on top
        colour, text = class_colour(label), classes[label] + f" {score:.2f}" * scored
        width, height = font.getlength(text) + 2 * unit, sum(font.getmetrics())
        x, y = max(0, min(box[0], picture.width - width)), max(0, box[1] - height)
        pen.rectangle(box.tolist(), outline=colour, width=unit)
        pen.rectangle((x, y, x + width, y + height), fill=colour)
        pen.text((x + unit, y), text, fill="black", font=font)
    corner = (2 * unit, picture.height - unit)
    pen.text(corner, caption, "white", font, anchor="ld", stroke_width=unit, stroke_fill="black")
    return np.asarray(picture)
