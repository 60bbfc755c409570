"""Box geometry. Boxes are (xmin, ymin, xmax, ymax) unless a name says otherwise."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


def to_corners(centre: Float[Array, "*n 2"], size: Float[Array, "*n 2"]) -> Float[Array, "*n 4"]:
    return jnp.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def centre_and_size(
    boxes: Float[Array, "*n 4"],
) -> tuple[Float[Array, "*n 2"], Float[Array, "*n 2"]]:
    low, high = boxes[..., :2], boxes[..., 2:]
    return (low + high) / 2, high - low


def iou(
    a: Float[Array | np.ndarray, "*#n 4"], b: Float[Array | np.ndarray, "*#n 4"]
) -> Float[Array | np.ndarray, "*n"]:
    """Intersection over union, broadcast. It is 0 where a box is empty or inverted.

    Two NumPy arrays are compared in NumPy, which lets evaluation keep float64.
    """
    xp: Any = np if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) else jnp

    def overlap(p: Any, q: Any) -> Any:
        width = xp.minimum(p[..., 2], q[..., 2]) - xp.maximum(p[..., 0], q[..., 0])
        height = xp.minimum(p[..., 3], q[..., 3]) - xp.maximum(p[..., 1], q[..., 1])
        return xp.maximum(width, 0) * xp.maximum(height, 0)

    intersection = overlap(a, b)
    union = overlap(a, a) + overlap(b, b) - intersection
    return xp.asarray(intersection / xp.where(union > 0, union, 1))
