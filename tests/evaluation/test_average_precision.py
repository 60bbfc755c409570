import numpy as np
import pytest

from tests.samples import slow_iou
from yolo_jax.evaluation.average_precision import Curve, Results, Truth, precision_recall


def curve(detections, objects, difficult=None):
    """One image and class, with the detections best first."""
    d, t = len(detections), len(objects)
    results = Results(*np.zeros((2, d), int), np.reshape(detections, (d, 4)) * 1.0, -np.arange(d))
    hard = np.array(difficult or [0] * t, bool)
    return precision_recall(
        results, Truth(*np.zeros((2, t), int), np.array(objects) * 1.0, hard), 1
    )[0]


A, B, FAR = [1, 1, 10, 10], [21, 1, 30, 10], [50, 50, 60, 60]


def test_a_worked_curve_with_a_duplicate_and_a_miss():
    found = curve([A, A, FAR, B], [A, B])
    np.testing.assert_allclose(found, [[0.5, 0.5, 0.5, 1], [1, 1 / 2, 1 / 3, 1 / 2]])
    assert found.eleven_point_ap == pytest.approx((6 * 1 + 5 * 0.5) / 11)
    assert found.area_ap == pytest.approx(0.75)


def test_half_of_the_inclusive_pixels_is_enough():
    assert curve([[1, 1, 5, 10]], [A]).area_ap == 1
    assert curve([[1, 1, 4.99, 10]], [A]).area_ap == 0


def test_difficult_objects_count_for_nothing():
    np.testing.assert_array_equal(curve([B, B, A], [A, B], difficult=[0, 1]), [[1], [1]])
    assert curve([A], [A], difficult=[1]) is None


def test_a_detection_has_no_second_choice():
    assert curve([A, A], [A, [1, 1, 10, 9]]).recall[-1] == 0.5


def test_no_detections_score_zero():
    assert (curve([], [A]).eleven_point_ap, curve([], [A]).area_ap) == (0, 0)


def test_the_recall_thresholds_are_py_faster_rcnns():
    assert Curve(np.array([0.3]), np.array([1.0])).eleven_point_ap == pytest.approx(3 / 11)
    assert Curve(np.array([0.4]), np.array([1.0])).eleven_point_ap == pytest.approx(5 / 11)


@pytest.mark.parametrize("seed", range(3))
def test_curves_match_a_loop_over_detections(seed):
    rng = np.random.default_rng(seed)

    def columns(count):
        low = rng.integers(1, 6, (count, 2))
        boxes = np.hstack([low, low + rng.integers(3, 8, (count, 2))]) * 1.0
        return rng.integers(0, 8, count), rng.integers(0, 3, count), boxes

    truth = Truth(*columns(70), rng.random(70) < 0.2)
    results = Results(*columns(400), rng.integers(1, 30, 400) / 30)
    for label, found in enumerate(precision_recall(results, truth, 3)):
        claimed, hits = set(), []
        for d in sorted(np.flatnonzero(results.labels == label), key=lambda d: -results.scores[d]):
            rivals = np.flatnonzero((truth.labels == label) & (truth.images == results.images[d]))
            overlaps = {t: slow_iou(results.boxes[d], truth.boxes[t], extra=1) for t in rivals}
            best = max(overlaps, key=overlaps.get, default=None)
            if overlaps.get(best, 0) < 0.5:
                hits.append(False)
            elif not truth.difficult[best]:
                hits.append(best not in claimed)
                claimed.add(best)
        objects = np.sum((truth.labels == label) & ~truth.difficult)
        np.testing.assert_allclose(found.recall, np.cumsum(hits) / objects)
        np.testing.assert_allclose(found.precision, np.cumsum(hits) / (np.arange(len(hits)) + 1))
