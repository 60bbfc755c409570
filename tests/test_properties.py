"""What must hold for any boxes. The readers' properties are with the readers' tests."""

import itertools

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import slow_iou
from yolo_jax import Grid, decode, encode_targets, nms
from yolo_jax.config import AugmentConfig
from yolo_jax.core.boxes import centre_and_size, iou, to_corners
from yolo_jax.core.grid import Predictions
from yolo_jax.data.augment import crop, draw_window, move_boxes

SIDE, COUNT = 64, 8


@st.composite
def boxes(draw, least=1):
    """In whole pixels of an image with this `SIDE`, so that ties and touching edges are common."""
    left, top = (draw(st.integers(0, SIDE - least)) for _ in "xy")
    return left, top, *(draw(st.integers(low + least, SIDE)) for low in (left, top))


def several(strategy):
    return st.lists(strategy, min_size=COUNT, max_size=COUNT).map(np.array)


@given(boxes(least=0), boxes(least=0), st.integers(-100, 100), st.integers(1, 50))
def test_iou_counts_shared_pixels_wherever_and_however_large(a, b, shift, scale):
    masks = np.zeros((2, SIDE, SIDE), bool)
    for mask, (left, top, right, bottom) in zip(masks, (a, b), strict=True):
        mask[top:bottom, left:right] = True
    expected = masks.all(0).sum() / max(masks.any(0).sum(), 1)
    a, b = (scale * np.array(box, float) + shift for box in (a, b))
    np.testing.assert_allclose([iou(a, b), iou(b, a)], expected)


@given(boxes(least=0))
def test_centre_and_size_give_the_corners_back(box):
    corners = jax.numpy.array(box, float)
    assert to_corners(*centre_and_size(corners)).tolist() == list(box)


@given(
    boxes(least=4), st.sampled_from([(1, 1), (2, 3), (4, 1)]), st.floats(0, 0.3), st.integers(0, 99)
)
def test_any_box_follows_its_pixels_through_any_window(box, stretch, jitter, seed):
    left, top, right, bottom = np.multiply(box, stretch * 2)
    width, height = size = tuple(SIDE * factor for factor in stretch)
    image = np.zeros((height, width, 3), np.uint8)
    image[top:bottom, left:right] = 255
    window = draw_window(size, AugmentConfig(jitter=jitter), np.random.default_rng(seed))
    moved = move_boxes(np.array([box]) / SIDE, size, window)[0] * 256

    bright = crop(image, window, 256)[..., 0] / 255
    if (moved[2:] - moved[:2]).min() < 12:  # cut off, or so thin that it is blurred throughout
        assert bright.sum() <= 24 * 256
        return
    rows, columns = (np.flatnonzero(bright.max(axis) > 0.5) for axis in (1, 0))
    np.testing.assert_allclose(moved, [columns[0], rows[0], columns[-1] + 1, rows[-1] + 1], atol=1)


@given(
    several(boxes()),
    several(st.integers(-1, 2)),
    st.sampled_from([Grid(4, 2, 3), Grid(8, 1, 3, False)]),
)
def test_perfect_predictions_decode_to_the_first_object_of_each_cell(pixels, labels, grid):
    targets = encode_targets(np.float32(pixels / SIDE), np.int32(labels), grid)
    classes = jax.nn.one_hot(targets.labels[..., :1], grid.classes)
    found, scores = decode(Predictions(targets.boxes, 1.0 * targets.present, classes, grid))
    rows, kinds = np.nonzero(nms(found, scores, 0.9999))

    first = {}
    for box, label in zip(pixels[labels >= 0], labels[labels >= 0], strict=True):
        first.setdefault(tuple((box[:2] + box[2:]) * grid.size // (2 * SIDE)), (*box, label))
    decoded = np.column_stack([np.asarray(found)[rows] * SIDE, kinds]).round(3)
    assert sorted(map(tuple, decoded)) == sorted(first.values())


@given(
    several(boxes()),
    several(st.tuples(*[st.integers(0, 3)] * 2)),
    st.sampled_from([0, 0.25, 0.5, 1]),
)
def test_nms_leaves_no_overlap_and_removes_only_what_a_survivor_covers(pixels, scores, threshold):
    corners, scores = np.float32(pixels), np.float32(scores)
    after = np.asarray(nms(corners, scores, threshold))
    np.testing.assert_array_equal(nms(corners, after, threshold), after)
    for before, kept in zip(scores.T, after.T, strict=True):
        survivors = np.flatnonzero(kept)
        assert (kept[survivors] == before[survivors]).all()
        pairs = itertools.combinations(pixels[survivors], 2)
        assert all(slow_iou(a, b) <= threshold for a, b in pairs)
        for row in np.flatnonzero(before != kept):
            better = pixels[survivors[before[survivors] >= before[row]]]
            assert any(slow_iou(pixels[row], box) > threshold for box in better)
