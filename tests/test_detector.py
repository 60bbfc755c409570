from dataclasses import replace

import jax
import numpy as np
import pytest

from tests.samples import SMALL_MODEL
from yolo_jax import Grid, decode, load, nms, split_output
from yolo_jax.core.grid import join_output
from yolo_jax.data.images import read_image, stretch
from yolo_jax.detector import Detector
from yolo_jax.errors import UserError
from yolo_jax.models.yolo import Yolo, initial_variables, prepared_kernels
from yolo_jax.weights.model_file import TrainedModel


@pytest.fixture(scope="module")
def detector(finished_run):
    return load(finished_run)


def test_detections_are_the_decoded_raw_output_in_pixels(detector, shapes):
    path = shapes / "JPEGImages/test_0000.jpg"
    image = read_image(path)
    boxes, scores = decode(split_output(detector.raw(stretch(image, 64)[None]), Grid(4, 2, 3)))
    kept = np.asarray(nms(boxes, scores, 0.3, 0.01))[0]
    rows, labels = np.unravel_index(np.argsort(-kept, axis=None)[: (kept > 0).sum()], kept.shape)
    assert len(rows) > 5
    for source in (path, str(path), image):
        found = detector(source, score_threshold=0.01, iou_threshold=0.3)
        np.testing.assert_array_equal(found.labels, labels)
        np.testing.assert_allclose(found.scores, kept[rows, labels], rtol=1e-5)
        pixels = np.asarray(boxes)[0, rows].clip(0, 1) * (image.shape[1::-1] * 2)
        np.testing.assert_allclose(found.boxes, pixels, atol=1e-3)


def test_a_stream_of_mixed_sizes_equals_single_calls(detector, shapes):
    paths = sorted((shapes / "JPEGImages").iterdir())[:35]
    for path, found in zip(paths, detector.stream(paths, 0.01), strict=True):
        np.testing.assert_allclose(found.scores, detector(path, 0.01).scores, rtol=1e-4)


def test_finding_nothing_keeps_the_shapes(detector):
    found = detector(np.zeros((1, 900, 3), np.uint8), score_threshold=0.999)
    assert [array.shape for array in found] == [(0, 4), (0,), (0,)]


@pytest.mark.parametrize("array", [np.zeros((8, 8, 3)), np.zeros((8, 8), np.uint8)])
def test_an_array_that_is_not_uint8_rgb_is_refused(detector, array):
    with pytest.raises(UserError, match="uint8 RGB"):
        detector(array)
    with pytest.raises(UserError, match=r"raw takes uint8 \[N, 64, 64, 3\]"):
        detector.raw(array[None])


def test_an_unfinished_run_says_so(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(UserError, match="has not finished"):
        load(tmp_path)


def test_best_label_gives_a_box_its_best_class_only(detector, finished_run, shapes):
    path = shapes / "JPEGImages/test_0000.jpg"
    every, best = (d(path, 0.0, 1.0) for d in (detector, load(finished_run, best_label=True)))
    first = np.sort(np.unique(every.boxes, axis=0, return_index=True)[1])
    assert 3 * len(best.labels) == len(every.labels)
    np.testing.assert_array_equal(best.labels, every.labels[first])


def test_with_flip_a_mirrored_image_gives_mirrored_detections(detector, finished_run, shapes):
    image, flipping = (
        stretch(read_image(shapes / "JPEGImages/test_0000.jpg"), 64),
        load(finished_run, flip=True),
    )
    found, mirrored = (flipping(x, 0.01) for x in (image, image[:, ::-1]))
    np.testing.assert_allclose(found.scores, mirrored.scores, rtol=1e-5)
    np.testing.assert_allclose(found.boxes[:, [0, 2]], 64 - mirrored.boxes[:, [2, 0]], atol=1e-3)
    np.testing.assert_allclose(found.boxes[:, [1, 3]], mirrored.boxes[:, [1, 3]], atol=1e-3)
    both, grid = np.stack([image, image[:, ::-1]]), Grid(4, 2, 3)
    plain, averaged = (split_output(d.raw(both), grid).confidence for d in (detector, flipping))
    np.testing.assert_allclose(averaged[0], (plain[0] + plain[1, :, ::-1]) / 2, rtol=1e-5)


def test_mixed_sizes_and_a_ragged_end_compile_once(detector, caplog):
    images = [np.zeros((20 + side, 90 - side, 3), np.uint8) for side in range(35)]
    next(stream := detector.stream(images))
    with jax.log_compiles():
        assert len(list(stream)) == 34
    assert "Compiling" not in caplog.text


def test_kernels_that_are_prepared_once_give_the_networks_output():
    model = Yolo(replace(SMALL_MODEL, image_size=208, head_width=96), 3)
    variables = initial_variables(model, jax.random.key(0))
    assert len(jax.tree.leaves(prepared_kernels(model, variables))) == 1
    image = np.random.default_rng(0).integers(0, 256, (1, 208, 208, 3), np.uint8)
    found = Detector(TrainedModel(model.config, tuple("abc"), variables, {})).raw(image)
    expected = join_output(jax.jit(model.apply)(variables, image / 255))
    np.testing.assert_allclose(found, expected, atol=1e-5)
