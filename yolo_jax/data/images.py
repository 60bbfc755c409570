"""Images to and from files. Inside, an image is uint8 RGB."""

from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from yolo_jax.errors import UserError
from yolo_jax.files import replacing

Image = UInt8[np.ndarray, "H W 3"]

# OpenCV cannot read HEIC. It is listed so that a phone's photo is reported, not passed over.
IMAGE_SUFFIXES = (
    ".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".avif", ".heic",
)  # fmt: skip


def decode_image(data: bytes, name: object) -> Image:
    """Any colour mode or depth, turned upright by its EXIF tag. `name` is for the error."""
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB)
    except cv2.error:
        image = None
    if image is None:
        raise UserError(f"{name} is not a readable image")
    return image


def read_image(path: Path) -> Image:
    try:
        return decode_image(path.read_bytes(), path)
    except OSError as error:
        raise UserError(f"cannot read the image {path}: {error.strerror}") from error


def write_jpeg(path: Path, image: Image) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR))[1].data)


def stretch(image: Image, side: int) -> UInt8[np.ndarray, "side side 3"]:
    """Resizes to a square, bilinearly between pixel centres, with no letterbox."""
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_LINEAR)


def stretch_as_darknet(image: Image, side: int) -> Float[np.ndarray, "side side 3"]:
    """As `stretch`, but the corner pixels stay in the corners, and nothing is rounded."""
    stretched: np.ndarray = image
    for _ in range(2):
        places = np.linspace(0, len(stretched) - 1, side)
        share = (places % 1).astype(np.float32)[:, None, None]
        before, after = (stretched[to(places).astype(int)] for to in (np.floor, np.ceil))
        stretched = ((1 - share) * before + share * after).swapaxes(0, 1)
    return stretched
