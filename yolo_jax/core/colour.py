"""The paper's colour jitter."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key, ScalarLike

from yolo_jax.config import AugmentConfig


def jitter_colour(
    key: Key[Array, ""], image: Float[Array, "H W 3"], config: AugmentConfig
) -> Float[Array, "H W 3"]:
    """Scales saturation and value, each by u or 1/u with u uniform from 1 to its limit."""
    size_key, sign_key, hue_key = jax.random.split(key, 3)
    if config.hue:
        image = turn_hue(image, jax.random.uniform(hue_key, minval=-config.hue, maxval=config.hue))
    limits = jnp.array([config.saturation, config.exposure])
    factors = jax.random.uniform(size_key, (2,), minval=1, maxval=limits)
    factors = jnp.where(jax.random.bernoulli(sign_key, shape=(2,)), factors, 1 / factors)
    return scale_hsv(image, factors[0], factors[1])


def scale_hsv(
    image: Float[Array, "H W 3"], saturation: ScalarLike, value: ScalarLike
) -> Float[Array, "H W 3"]:
    """Multiplies the S and V of an RGB image in [0, 1]. As in Darknet, only RGB is clamped.

    At a fixed hue, a channel lies below V by an amount proportional to S, so the image need not
    be converted.
    """
    brightest = jnp.maximum(jnp.maximum(image[..., :1], image[..., 1:2]), image[..., 2:])
    return jnp.clip(value * (brightest - saturation * (brightest - image)), 0, 1)


def turn_hue(image: Float[Array, "H W 3"], turn: ScalarLike) -> Float[Array, "H W 3"]:
    """Adds to the H of an RGB image, in shares of the colour circle."""
    red, green, blue = jnp.unstack(image, axis=-1)
    value, chroma = image.max(-1), jnp.ptp(image, axis=-1)
    sixths = jnp.select(
        [value == red, value == green],
        [green - blue, 2 * chroma + blue - red],
        4 * chroma + red - green,
    ) / jnp.where(chroma > 0, chroma, 1)
    phases = [(start + sixths + 6 * turn) % 6 for start in (5, 3, 1)]
    return jnp.stack([value - chroma * jnp.minimum(k, 4 - k).clip(0, 1) for k in phases], axis=-1)
