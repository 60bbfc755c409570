import colorsys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from yolo_jax.config import AugmentConfig
from yolo_jax.core.colour import jitter_colour, scale_hsv, turn_hue


@pytest.mark.parametrize(("saturation", "value"), [(1.0, 1.0), (1.5, 0.7), (0.7, 1.5)])
def test_scaling_equals_a_round_trip_through_hsv(saturation, value):
    image = np.random.default_rng(0).random((1, 50, 3), np.float32)
    hsv = np.array([colorsys.rgb_to_hsv(*pixel) for pixel in image[0]]) * [1, saturation, value]
    expected = np.clip([colorsys.hsv_to_rgb(*pixel) for pixel in hsv], 0, 1)
    np.testing.assert_allclose(
        scale_hsv(jnp.array(image), saturation, value)[0], expected, atol=1e-6
    )


def test_exposure_goes_up_and_down_equally_often_within_its_limit():
    grey, keys = jnp.full((1, 1, 3), 0.5), jax.random.split(jax.random.key(0), 2000)
    factors = (
        jax.vmap(lambda key: jitter_colour(key, grey, AugmentConfig(saturation=1)))(keys)[
            :, 0, 0, 0
        ]
        / 0.5
    )
    np.testing.assert_allclose([factors.min(), factors.max()], [1 / 1.5, 1.5], atol=0.01)
    assert (factors > 1).mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("turn", [0.0, 0.1, -0.45])
def test_turning_the_hue_equals_a_round_trip_through_hsv(turn):
    image = np.random.default_rng(0).integers(0, 4, (1, 200, 3)).astype(np.float32) / 3
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in image[0]]
    expected = [colorsys.hsv_to_rgb((h + turn) % 1, s, v) for h, s, v in hsv]
    np.testing.assert_allclose(turn_hue(jnp.array(image), turn)[0], expected, atol=1e-5)


def test_the_hue_turns_both_ways_within_its_limit():
    green, keys = jnp.array([[[0.0, 1, 0]]]), jax.random.split(jax.random.key(0), 300)
    config = AugmentConfig(saturation=1, exposure=1, hue=0.1)
    pixels = jax.vmap(lambda key: jitter_colour(key, green, config))(keys)[:, 0, 0]
    turns = [colorsys.rgb_to_hsv(*pixel)[0] - 1 / 3 for pixel in pixels.tolist()]
    np.testing.assert_allclose([min(turns), max(turns)], [-0.1, 0.1], atol=0.01)
