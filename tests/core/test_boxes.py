import jax
import jax.numpy as jnp
import numpy as np
import pytest

from yolo_jax.core.boxes import iou


@pytest.mark.parametrize("array", [np.array, jnp.array])
@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([0, 0, 2, 2], 1),
        ([1, 1, 3, 3], 1 / 7),
        ([0, 0, 1, 1], 1 / 4),
        ([2, 0, 4, 2], 0),
        ([3, 3, 4, 4], 0),
        ([1, 1, 1, 1], 0),
        ([2, 2, 0, 0], 0),
    ],
)
def test_iou_of_worked_examples(array, other, expected):
    assert iou(array([0.0, 0, 2, 2]), array(other, float)) == pytest.approx(expected)


def test_two_empty_boxes_have_no_overlap_and_a_finite_gradient():
    value, gradient = jax.value_and_grad(iou)(jnp.ones(4), jnp.ones(4))
    assert value == 0
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("broken", [[np.nan] * 4, [np.nan, 0, 9, 9]])
def test_a_box_with_a_nan_overlaps_nothing(broken):
    whole, broken = np.array([0.0, 0, 9, 9]), np.array(broken)
    assert iou(whole, broken) == iou(broken, whole) == 0
