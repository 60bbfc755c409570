import jax
import numpy as np
import pytest

from tests.samples import corners, darknet, slow_iou
from yolo_jax import Grid, decode, nms, split_output


@pytest.mark.parametrize("slots", [2, 3])
def test_survivors_match_darknet(slots):
    vectors = darknet(f"nms_b{slots}")
    predictions = split_output(vectors["pred"], Grid(boxes=slots))
    boxes, scores = decode(predictions)
    # Only where two negatives make Darknet a positive score do we differ from it.
    negative = np.asarray(predictions.confidence).reshape(len(boxes), -1, 1) < 0
    cases = (vectors[name] for name in ("thresholds", "scores_before", "scores_after"))
    for (least, overlap), before, after in zip(*cases, strict=True):
        ours = np.where(scores > least, scores, 0)
        np.testing.assert_allclose(ours, np.where(negative, 0, before), atol=1e-6)
        np.testing.assert_array_equal(nms(boxes, before, overlap, least), after)


@pytest.mark.parametrize("seed", range(3))
def test_survivors_match_a_plain_loop_with_many_ties(seed):
    rng = np.random.default_rng(seed)
    boxes = corners(rng.uniform(0.2, 0.7, (60, 4))).astype(np.float32)
    scores = rng.integers(0, 8, (60, 3)).astype(np.float32) / 8
    expected = np.zeros_like(scores)
    for label in range(3):
        for i in np.argsort(-scores[:, label], kind="stable"):
            rivals = boxes[expected[:, label] > 0]
            if scores[i, label] > 0.125 and all(slow_iou(boxes[i], b) <= 0.4 for b in rivals):
                expected[i, label] = scores[i, label]
    np.testing.assert_array_equal(nms(boxes, scores, 0.4, 0.125), expected)


def test_a_removed_box_removes_nothing_and_gets_no_gradient():
    boxes = np.float32([[0, 0, 4, 1], [1, 0, 5, 1], [2, 0, 6, 1]])
    gradient = jax.grad(lambda scores: nms(boxes, scores).sum())(np.float32([[0.9], [0.8], [0.7]]))
    np.testing.assert_array_equal(gradient[:, 0], [1, 0, 1])


def test_empty_boxes_and_an_overlap_at_the_threshold_remove_nothing():
    boxes = np.float32([[0, 0, 2, 1], [0, 0, 1, 1], [1, 1, 1, 1], [1, 1, 1, 1]])
    assert nms(boxes, np.ones((4, 1), np.float32)).all()
