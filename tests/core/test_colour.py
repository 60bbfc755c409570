import colorsys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from yolo_jax.core.colour import jitter_colour, scale_hsv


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
    factors = jax.vmap(lambda key: jitter_colour(key, grey, 1.0, 1.5))(keys)[:, 0, 0, 0] / 0.5
    np.testing.assert_allclose([factors.min(), factors.max()], [1 / 1.5, 1.5], atol=0.01)
    assert (factors > 1).mean() == pytest.approx(0.5, abs=0.05)
