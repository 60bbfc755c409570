import inspect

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


def test_a_removed_box_removes_nothing_and_gets_no_gradient():
    boxes = np.float32([[0, 0, 4, 1], [1, 0, 5, 1], [2, 0, 6, 1]])
    gradient = jax.grad(lambda scores: nms(boxes, scores).sum())(np.float32([[0.9], [0.8], [0.7]]))
    np.testing.assert_array_equal(gradient[:, 0], [1, 0, 1])


def test_empty_boxes_and_an_overlap_at_the_threshold_remove_nothing():
    boxes = np.float32([[0, 0, 2, 1], [0, 0, 1, 1], [1, 1, 1, 1], [1, 1, 1, 1]])
    assert nms(boxes, np.ones((4, 1), np.float32)).all()


@pytest.mark.parametrize("path", ["cpu", "accelerator"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 40, 7), (5, 9, 20)])
def test_sparse_scores_with_ties_match_a_loop_on_both_paths(path, shape, monkeypatch):
    if path == "accelerator":
        monkeypatch.setattr(jax.lax, "platform_dependent", lambda *a, default, cpu: default(*a))
    rng = np.random.default_rng(shape)
    boxes = corners(rng.uniform(0.2, 0.5, (*shape[:2], 4))).astype(np.float32)
    density = rng.random((shape[0], 1, shape[2])) ** 3
    scores = np.float32(rng.integers(1, 5, shape) * (rng.random(shape) < density))
    expected = np.zeros(shape)
    for image, label in np.ndindex(shape[0], shape[2]):
        kept = expected[image, :, label]
        for row in np.argsort(-scores[image, :, label], kind="stable"):
            if all(slow_iou(boxes[image, row], box) <= 0.3 for box in boxes[image, kept > 0]):
                kept[row] = scores[image, row, label]
    found = jax.jit(lambda *inputs: inspect.unwrap(nms)(*inputs, 0.3))(boxes, scores)
    np.testing.assert_array_equal(found, expected)
