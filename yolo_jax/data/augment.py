"""The paper's random scaling and translation, with Darknet's flip. Colour is done on the device."""

from collections.abc import Sequence

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from yolo_jax.config import AugmentConfig
from yolo_jax.data.images import Image

# The (x, y) of the image that become a view's top left and bottom right. A mirror swaps the two x.
Window = Float[np.ndarray, "2 2"]

_FILLS = {"black": cv2.BORDER_CONSTANT, "edge": cv2.BORDER_REPLICATE}


def whole_window(size: Sequence[int]) -> Window:
    return np.array([(0, 0), size], float)


def draw_window(size: Sequence[int], config: AugmentConfig, rng: np.random.Generator) -> Window:
    """Moves each edge of an image of this width and height by its own random amount."""
    shifts = np.trunc(rng.uniform(-config.jitter, config.jitter, (2, 2)) * size)
    window = whole_window(size) + shifts
    return mirror_at_random(window, rng) if config.flip else window


def inner_window(
    size: Sequence[int], margin: float, position: Float[np.ndarray, "2"] | float = 0.5
) -> Window:
    """All but a `margin` of each side. Its position runs from 0, at the top left, to 1."""
    return (whole_window(size) * (1 - margin)) + np.multiply(size, margin * position)


def mirror_at_random(window: Window, rng: np.random.Generator) -> Window:
    return np.column_stack([window[::-1, 0], window[:, 1]]) if rng.random() < 0.5 else window


def crop(
    image: Image, window: Window, side: int, fill: str = "black"
) -> UInt8[np.ndarray, "side side 3"]:
    """Stretches the window to a square. `fill` is what lies outside the image."""
    # One warp crops, flips and resizes. OpenCV counts from pixel centres, boxes from their edges.
    start, end = window
    scale = side / (end - start)
    matrix = np.column_stack([np.diag(scale), (0.5 - start) * scale - 0.5])
    return cv2.warpAffine(
        image, matrix, (side, side), flags=cv2.INTER_LINEAR, borderMode=_FILLS[fill]
    )


def move_boxes(
    boxes: Float[np.ndarray, "M 4"], size: Sequence[int], window: Window
) -> Float[np.ndarray, "M 4"]:
    """From fractions of the image to those of the window. A box that is cut off has no area."""
    start, end = window
    corners = (boxes.reshape(-1, 2, 2) * np.asarray(size) - start) / (end - start)
    return np.sort(corners, axis=1).clip(0, 1).reshape(-1, 4).astype(np.float32)
