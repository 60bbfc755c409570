import numpy as np
import pytest

from yolo_jax.data.mosaic import View, mirror, mosaic

SIDE = 32


def painted(label, corners):
    """A view of one object, whose pixels hold its label. Its background holds the negative."""
    square = np.full((SIDE, SIDE, 1), -label, np.float16)
    left, top, right, bottom = corners
    square[top:bottom, left:right] = label
    return View(square, np.float32([corners]) / SIDE, np.int32([label]))


def extent(square, label):
    rows, columns = np.nonzero(square[..., 0] == label)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


def test_a_mirrored_box_follows_its_pixels():
    view = mirror(painted(1, (2, 5, 10, 30)))
    assert (view.boxes * SIDE).tolist() == [extent(view.square, 1)] == [[22, 5, 30, 30]]


@pytest.mark.parametrize("seed", range(20))
def test_a_mosaic_keeps_what_shows_over_a_quarter_of_each_object(seed):
    rng = np.random.default_rng(seed)
    starts, sizes = rng.integers(0, 16, (4, 2)), rng.integers(4, 16, (4, 2))
    views = [painted(i + 1, (*starts[i], *(starts[i] + sizes[i]))) for i in range(4)]
    square, boxes, labels = mosaic(views, rng)
    assert square.dtype == np.float16
    assert np.abs(square[[0, -1, 0, -1], [0, 0, -1, -1], 0]).tolist() == [1, 2, 3, 4]
    shown = [(square == i + 1).sum() / sizes[i].prod() for i in range(4)]
    assert labels.tolist() == [i + 1 for i in range(4) if shown[i] > 0.25]
    assert (boxes * SIDE).tolist() == [extent(square, label) for label in labels]


def test_views_without_objects_make_a_mosaic_without_any():
    empty = View(np.zeros((2, 2, 3), np.uint8), np.zeros((0, 4), np.float32), np.zeros(0, np.int32))
    view = mosaic([empty] * 4, np.random.default_rng(0))
    assert (view.square.shape, view.boxes.shape, view.labels.shape) == ((2, 2, 3), (0, 4), (0,))
