import numpy as np
import pytest

from yolo_jax.config import AugmentConfig
from yolo_jax.data.augment import crop, draw_window, move_boxes
from yolo_jax.data.images import stretch


def crop_and_flip(image, boxes, side, config, rng):
    size = image.shape[1::-1]
    window = draw_window(size, config, rng)
    return crop(image, window, side), move_boxes(boxes, size, window)


@pytest.mark.parametrize("seed", range(20))
def test_a_box_follows_its_pixels(seed):
    image = np.zeros((120, 200, 3), np.uint8)
    image[10:70, 20:90] = 255
    box = np.array([[20 / 200, 10 / 120, 90 / 200, 70 / 120]])
    warped, moved = crop_and_flip(image, box, 256, AugmentConfig(), np.random.default_rng(seed))
    rows, columns = np.nonzero(warped[..., 0] > 127)
    seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    np.testing.assert_allclose(moved[0] * 256, seen, atol=0.6)


def test_without_jitter_training_sees_what_detection_sees():
    image = np.random.default_rng(0).integers(0, 256, (90, 130, 3), np.uint8)
    still = AugmentConfig(jitter=0, flip=False)
    warped, _ = crop_and_flip(image, np.zeros((0, 4)), 64, still, np.random.default_rng(0))
    assert np.abs(warped.astype(int) - stretch(image, 64)).mean() < 1.5


def test_each_edge_moves_by_up_to_a_fifth_and_half_the_images_flip():
    rng, image = np.random.default_rng(0), np.zeros((500, 500, 3), np.uint8)
    boxes = np.array([[0.4, 0.4, 0.45, 0.6], [0.55, 0.4, 0.6, 0.6]])
    moved = np.array([crop_and_flip(image, boxes, 8, AugmentConfig(), rng)[1] for _ in range(2000)])
    share = 0.2 / (moved[:, 0, 3] - moved[:, 0, 1])
    np.testing.assert_allclose([share.min(), share.max()], [0.6, 1.4], atol=0.03)
    assert (moved[:, 0, 0] > moved[:, 1, 0]).mean() == pytest.approx(0.5, abs=0.05)
