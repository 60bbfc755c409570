import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import corners, darknet
from yolo_jax import Grid, encode_targets
from yolo_jax.core.grid import image_boxes


def encode(boxes, labels, size=2, **options):
    boxes, labels = np.float32(boxes).reshape(-1, 4), np.int32(labels)
    return encode_targets(boxes, labels, Grid(size, 1, 9), **options)


@pytest.mark.parametrize("slots", [2, 3])
def test_targets_match_darknet(slots):
    vectors = darknet(f"loss_b{slots}")
    targets = encode_targets(corners(vectors["boxes"]), vectors["labels"], Grid(boxes=slots))
    for slot in range(slots):
        boxes, labels = targets.boxes[..., slot, :], targets.labels[..., slot]
        parts = [labels[..., None] >= 0, jax.nn.one_hot(labels, 20), boxes[..., :2]]
        ours = np.concatenate([*parts, boxes[..., 2:] ** 2], axis=-1)
        np.testing.assert_allclose(ours, vectors["truth"], atol=1e-5)


def test_a_thin_box_claims_its_cell_only_below_min_size():
    boxes = [[0.2, 0.2, 0.204, 0.3], [0.1, 0.1, 0.3, 0.3]]
    assert encode(boxes, [1, 2]).labels[0, 0, 0] == 2
    assert encode(boxes, [1, 2], min_size=0).labels[0, 0, 0] == 1


def test_padding_and_boxes_without_area_claim_nothing():
    boxes = [[np.nan] * 4, [0.1, 0.1, 0.3, 0.3], [0, 0.1, 0, 0.3], [0.3, 0.3, 0.1, 0.1]]
    targets = encode(boxes, [-1, -1, 1, 2], min_size=0)
    assert not targets.present.any()
    assert not targets.boxes.any()
    assert not encode([], []).present.any()


def test_centres_on_the_border_stay_on_the_grid():
    targets = encode([[-0.125, -0.125, 0.125, 0.125], [0.875, 0.875, 1.125, 1.125]], [3, 4])
    np.testing.assert_array_equal(targets.labels[..., 0], [[3, -1], [-1, 4]])
    np.testing.assert_array_equal(targets.boxes[0, 0, 0], [0, 0, 0.5, 0.5])
    np.testing.assert_array_equal(targets.boxes[1, 1, 0], [1, 1, 0.5, 0.5])


@given(
    st.tuples(*[st.floats(0, 1)] * 2, *[st.floats(0.01, 1)] * 2),
    st.sampled_from([Grid(1, 1), Grid(7, 1), Grid(14, 1, sqrt=False)]),
)
def test_decoding_a_target_gives_its_box_back(centred, grid):
    box = corners(np.array([centred]))
    targets = encode_targets(np.float32(box), np.int32([0]), grid)
    np.testing.assert_allclose(image_boxes(targets.boxes, grid)[targets.present], box, atol=1e-6)


@pytest.mark.parametrize(
    ("shapes", "slots"),
    [
        ([], [-1, -1]),
        ([(0.5, 0.1)], [-1, 0]),
        ([(0.5, 0.1), (0.1, 0.5)], [1, 0]),
        ([(0.2, 0.5), (0.1, 0.5)], [1, 0]),  # both are tall, and the worse fit takes what is left
        ([(0.3, 0.3), (0.5, 0.1), (0.1, 0.5)], [2, 1]),
    ],
)
def test_anchors_share_a_cell_out_by_shape(shapes, slots):
    boxes = corners(np.float32([(0.7, 0.3, *shape) for shape in shapes]).reshape(-1, 4))
    grid = Grid(2, 2, 3, anchors=((0.1, 0.5), (0.5, 0.1)))
    targets = encode_targets(boxes, np.arange(len(boxes)), grid)
    np.testing.assert_array_equal(targets.labels[0, 1], slots)
    decoded = image_boxes(targets.boxes, grid)[targets.present]
    np.testing.assert_allclose(decoded, boxes[[slot for slot in slots if slot >= 0]], atol=1e-6)


@pytest.mark.parametrize("anchors", [((0.1, 0.1),), ((30, 60), (60, 30))])
def test_too_few_anchors_and_those_in_pixels_are_refused(anchors):
    with pytest.raises(ValueError, match="anchors"):
        Grid(anchors=anchors)


def test_neighbours_take_the_smallest_object_that_covers_them_unless_they_have_their_own():
    # In cells of a tenth: a wide box around (4.5, 4.5), a tall one around (5.5, 5.5), and a dot.
    boxes = np.float32([[0, 3, 9, 6], [5.2, 3, 5.8, 8], [3.1, 3.1, 3.3, 3.3]]) / 10
    targets = encode(boxes, [1, 2, 3], size=10, neighbours=1)
    expected = np.full((10, 10), -1)
    expected[3:6, 3:6], expected[4:7, 5], expected[3, 3] = 1, 2, 3
    np.testing.assert_array_equal(targets.labels[..., 0], expected)
    decoded = np.asarray(image_boxes(targets.boxes, Grid(10, 1, 9)))[expected > 0][:, 0]
    np.testing.assert_allclose(decoded, boxes[expected[expected > 0] - 1], atol=1e-6)
