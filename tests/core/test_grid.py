import jax
import numpy as np
import pytest

from tests.samples import corners, darknet
from yolo_jax import Grid, decode, split_output
from yolo_jax.core.grid import join_output


@pytest.mark.parametrize("slots", [2, 3])
def test_boxes_match_darknet(slots):
    vectors = darknet(f"nms_b{slots}")
    boxes, _ = decode(split_output(vectors["pred"], Grid(boxes=slots)))
    expected = corners(vectors["boxes"]) / np.tile(vectors["image_wh"], 2)[:, None]
    np.testing.assert_allclose(boxes, expected, atol=1e-5)


def test_a_worked_cell_and_two_negatives():
    flat = np.array([0.5, -0.5, 0.8, -0.8, 0.5, 0.25, 0.5, -0.4, 0, 0, 0, 0], np.float32)
    boxes, scores = decode(split_output(flat, Grid(1, 2, 2)))
    np.testing.assert_allclose(boxes[0], [0.375, 0.17, 0.625, 0.33], atol=1e-6)
    np.testing.assert_allclose(scores, [[0.4, 0], [0, 0]])


def test_join_undoes_split_also_under_vmap():
    grid = Grid(3, 4, 5)
    flat = np.random.default_rng(0).random((2, grid.outputs), np.float32)
    np.testing.assert_array_equal(join_output(split_output(flat, grid)), flat)
    np.testing.assert_array_equal(
        jax.vmap(lambda x: join_output(split_output(x, grid)))(flat), flat
    )


def test_a_wrong_length_is_named():
    with pytest.raises(ValueError, match="1470 outputs an image, not 1715"):
        split_output(np.zeros((1, 1715)), Grid())


def test_a_negative_plain_size_gives_an_empty_box_not_an_inverted_one():
    flat = np.float32([1, 1, 0.5, 0.5, -0.2, 0.4])
    boxes, _ = decode(split_output(flat, Grid(1, 1, 1, sqrt=False)))
    np.testing.assert_allclose(boxes, [[0.5, 0.3, 0.5, 0.7]], atol=1e-6)
