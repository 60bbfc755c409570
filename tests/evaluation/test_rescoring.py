import numpy as np

from yolo_jax.evaluation.average_precision import Results
from yolo_jax.evaluation.rescoring import Boost, rescore


def results(*rows):
    """From rows of image, label, the right edge of a box of 10 pixels' height, and score."""
    images, labels, edges, scores = map(np.array, zip(*rows, strict=True))
    return Results(images, labels, np.array([[1.0, 1, edge, 10] for edge in edges]), scores)


def test_the_best_agreeing_box_of_the_same_image_and_class_raises_a_score():
    other = results((0, 0, 10, 0.1), (0, 1, 10, 0.1), (1, 0, 10, 0.1))
    ours = results((0, 0, 10, 0.3), (0, 0, 8, 0.5), (0, 0, 4, 2.0), (2, 1, 10, 1.0))
    scores = rescore(other, ours, 2, Boost(weight=2, min_iou=0.5)).scores
    np.testing.assert_allclose(scores, [0.1 + 2 * 0.5 * 0.8, 0.1, 0.1])
