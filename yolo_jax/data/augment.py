"""The paper's random scaling and translation, with Darknet's flip. Colour is done on the device."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from yolo_jax.config import AugmentConfig
from yolo_jax.data.images import Image


def crop_and_flip(
    image: Image,
    boxes: Float[np.ndarray, "M 4"],
    side: int,
    config: AugmentConfig,
    rng: np.random.Generator,
) -> tuple[UInt8[np.ndarray, "side side 3"], Float[np.ndarray, "M 4"]]:
    """Moves each edge by its own random amount and stretches the result to a square.

    What lies outside the image is black. Boxes are clipped, so one that is cut off has no area.
    """
    size = np.array(image.shape[1::-1])
    shifts = np.trunc(rng.uniform(-config.jitter, config.jitter, (2, 2)) * size)
    start, end = shifts[0], size + shifts[1]
    if config.flip and rng.random() < 0.5:
        start[0], end[0] = end[0], start[0]

    # One warp crops, flips and resizes. OpenCV counts from pixel centres, boxes from their edges.
    scale = side / (end - start)
    matrix = np.column_stack([np.diag(scale), (0.5 - start) * scale - 0.5])
    warped = cv2.warpAffine(image, matrix, (side, side), flags=cv2.INTER_LINEAR)

    corners = (boxes.reshape(-1, 2, 2) * size - start) / (end - start)
    return warped, np.sort(corners, axis=1).clip(0, 1).reshape(-1, 4).astype(np.float32)
