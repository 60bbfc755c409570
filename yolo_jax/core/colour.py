"""The paper's colour jitter."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Key, ScalarLike


def jitter_colour(
    key: Key[Array, ""], image: Float[Array, "H W 3"], saturation: float, exposure: float
) -> Float[Array, "H W 3"]:
    """Scales saturation and value, each by u or 1/u with u uniform from 1 to its limit."""
    size_key, sign_key = jax.random.split(key)
    factors = jax.random.uniform(size_key, (2,), minval=1, maxval=jnp.array([saturation, exposure]))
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
