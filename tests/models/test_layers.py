import jax
import jax.numpy as jnp
import numpy as np
import pytest

from yolo_jax.models import layers, xla_kernels


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_same_value_and_gradient(ours, reference, *inputs):
    def run(function):
        def both(*inputs):
            y, backward = jax.vjp(function, *inputs)
            return y, *backward(normal(*y.shape))

        return jax.jit(both)(*inputs)

    for got, expected in zip(run(ours), run(reference), strict=True):
        np.testing.assert_allclose(got, expected, atol=3e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("shape", "size", "stride"),
    [
        ((4, 16, 16, 352), 3, 1),  # Winograd, whole tiles
        ((6, 14, 13, 352), 3, 1),  # Winograd, ragged tiles
        ((2, 90, 91, 3), 3, 2),  # the kernel's gradient, image by image
        ((2, 1, 2003, 16), 3, 1),
        ((2, 10, 11, 4), 5, 3),
        ((1, 5, 7, 4), 1, 3),
        ((1, 7, 7, 16), 3, 1),
        ((2, 8, 9, 5), 3, 2),
        ((2, 11, 12, 3), 3, 1),  # four pixels at once
        ((15, 7, 7, 48), 3, 1),  # back through the transformed kernel
        ((2, 12, 11, 3), 7, 2),
        ((2, 6, 5, 8), 1, 1),
        ((2, 6, 5, 8), 1, 2),
        ((2, 6, 5, 40), 1, 1),  # fewer outputs than inputs
    ],
)
def test_convolution_matches_xla(shape, size, stride):
    def reference(x, kernel):
        padding, layout = [(size // 2, size // 2)] * 2, ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, kernel, (stride, stride), padding, dimension_numbers=layout, precision="highest"
        )

    outputs = {3: 16, 48: 192}.get(shape[-1], 24)
    inputs = normal(*shape), normal(size, size, shape[-1], outputs)
    assert_same_value_and_gradient(lambda x, k: layers.convolve(x, k, stride), reference, *inputs)


@pytest.mark.parametrize("window", [2, 3])
@pytest.mark.parametrize("shape", [(2, 8, 6, 3), (2, 7, 5, 3)])
def test_pooling_matches_xla(shape, window):
    assert_same_value_and_gradient(
        lambda x: layers.max_pool(x, window),
        lambda x: xla_kernels.max_pool(x, window),
        normal(*shape).round() - 3,  # with ties
    )


def test_pooling_starts_at_the_corner_and_keeps_an_odd_edge(kernels):
    pooled = layers.max_pool(-jnp.arange(9.0).reshape(1, 3, 3, 1), 2)
    np.testing.assert_array_equal(pooled[0, ..., 0], [[0, -2], [-6, -8]])


def test_dropout_follows_each_example_and_keeps_the_mean():
    x, keys = jnp.ones((4, 2000)), jax.random.split(jax.random.key(0), 4)
    whole = layers.dropout(x, 0.25, layers.Training(keys))
    np.testing.assert_array_equal(layers.dropout(x[2:], 0.25, layers.Training(keys[2:])), whole[2:])
    assert (whole[0] != whole[1]).any()
    assert (whole == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert whole.mean() == pytest.approx(1, abs=0.03)
    assert layers.dropout(x, 0.25, None) is x


@pytest.mark.parametrize(("side", "dilation"), [(14, 2), (14, 4), (3, 5)])
def test_a_dilated_convolution_matches_xla(side, dilation):
    def ours(x, kernel):
        params = {"kernel": kernel, "bias": jnp.zeros(6)}
        return layers.Conv(6, 3, dilation=dilation).apply({"params": params}, x)

    def reference(x, kernel):
        spacing, layout = (dilation, dilation), ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, kernel, (1, 1), "SAME", None, spacing, layout, precision="highest"
        )

    assert_same_value_and_gradient(
        ours, reference, normal(2, side, side + 1, 4), normal(3, 3, 4, 6)
    )


def test_the_product_matches_xla():
    assert_same_value_and_gradient(layers.product, jnp.matmul, normal(2, 3, 5), normal(2, 5, 4))


def test_a_bfloat16_product_keeps_its_sums_in_float32_and_its_gradients_in_bfloat16():
    ones = jnp.ones((1, 257), jnp.bfloat16)  # bfloat16 has no 257
    total, gradient = jax.value_and_grad(lambda a: layers.product(a, ones.T).sum())(ones)
    assert (float(total), gradient.dtype) == (257, jnp.bfloat16)
