import numpy as np
import pytest

from yolo_jax.evaluation.average_precision import Results, Truth
from yolo_jax.evaluation.error_analysis import KINDS, error_shares

CLASSES = ("dog", "cat", "car")
DOG, CAT, CAR = range(3)
NOTHING = dict.fromkeys(KINDS, 0)


def shares(objects, detections):
    """Objects are (class, left, right, difficult), detections (class, left, right), best first."""

    def columns(rows):
        boxes = np.array([(left, 1, right, 10) for _, left, right, *_ in rows], float)
        return np.zeros(len(rows), int), np.array([row[0] for row in rows], int), boxes

    truth = Truth(*columns(objects), np.array([row[3] for row in objects], bool))
    results = Results(*columns(detections), -np.arange(len(detections)))
    return error_shares(results, truth, CLASSES)


@pytest.mark.parametrize(
    ("span", "kind"),
    [
        ((1, 50), "correct"),  # an IoU of exactly 0.5
        ((1, 49), "localisation"),
        ((1, 10), "localisation"),  # exactly 0.1
        ((1, 9), "background"),
        ((81, 200), "localisation"),  # though it lies on the cat
        ((101, 260), "similar"),
        ((141, 300), "other"),  # the car overlaps it more than the cat
        ((301, 400), "correct"),  # a difficult dog
    ],
)
def test_each_kind(span, kind):
    objects = [(DOG, 1, 100, 0), (CAT, 101, 200, 0), (CAR, 201, 300, 0), (DOG, 301, 400, 1)]
    assert shares(objects, [(DOG, *span)]) == NOTHING | {kind: 1}


def test_a_second_detection_takes_a_free_object_and_a_third_is_a_duplicate():
    objects = [(DOG, 1, 100, 0), (DOG, 21, 120, 0), (DOG, 501, 600, 0)]
    found = shares(objects, [(DOG, 1, 100)] * 3)
    assert found == pytest.approx(NOTHING | {"correct": 2 / 3, "localisation": 1 / 3})


def test_each_class_counts_alike_with_as_many_detections_as_it_has_objects():
    objects = [(DOG, 1, 100, 0), (DOG, 101, 200, 0), (CAT, 201, 300, 0)]
    detections = [(DOG, 1, 100), (DOG, 101, 200), (CAT, 801, 900), (CAT, 201, 300), (CAR, 1, 9)]
    assert shares(objects, detections) == NOTHING | {"correct": 0.5, "background": 0.5}
    assert shares(objects, []) == NOTHING
