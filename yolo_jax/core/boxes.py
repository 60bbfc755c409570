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

    # On the CPU, `where` is much faster than `minimum` and `maximum`, which must look for NaNs.
    def area(left: Any, top: Any, right: Any, bottom: Any) -> Any:
        return xp.where((right > left) & (bottom > top), (right - left) * (bottom - top), 0)

    first, second = ([boxes[..., i] for i in range(4)] for boxes in (a, b))
    lows = [xp.where(p > q, p, q) for p, q in zip(first[:2], second[:2], strict=True)]
    highs = [xp.where(p < q, p, q) for p, q in zip(first[2:], second[2:], strict=True)]
    own, other = area(*first), area(*second)  # a box with a NaN has none
    intersection = xp.where((own > 0) & (other > 0), area(*lows, *highs), 0)
    union = own + other - intersection
    return xp.asarray(intersection / xp.where(union > 0, union, 1))
