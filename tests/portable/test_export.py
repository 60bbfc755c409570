import json
import sys
from dataclasses import replace

import cv2
import jax
import numpy as np
import onnx
import onnxruntime
import pytest

from tests.samples import DARKNET, SMALL_MODEL
from yolo_jax.cli.main import dispatch
from yolo_jax.config import ModelConfig
from yolo_jax.detector import load
from yolo_jax.errors import UserError
from yolo_jax.models import dinov2
from yolo_jax.models.yolo import Yolo, variable_shapes
from yolo_jax.portable.program import OUTPUTS
from yolo_jax.weights.model_file import TrainedModel, write_model

CLASSES = ("a", "$b$", "猫")
NETWORKS = {
    "resnet": replace(
        SMALL_MODEL, backbone="resnet18", anchors=((0.2, 0.2), (0.6, 0.5)), sqrt=False
    ),
    "dinov2": ModelConfig(
        "dinov2-small", "conv", 70, 3, head_width=8, head_depth=2, dilations=(1, 2), reach=1
    ),
}


def write_random_model(path, config):
    rng = np.random.default_rng(0)

    def draw(path, shape):
        if path[-1].key in ("var", "scale"):
            return rng.uniform(0.5, 1.5, shape.shape).astype(np.float32)
        spread = np.prod(shape.shape[:-1]) ** -0.5 if path[-1].key == "kernel" else 0.3
        return rng.normal(0, spread, shape.shape).astype(np.float32)

    variables = jax.tree.map_with_path(draw, variable_shapes(Yolo(config, len(CLASSES))))
    write_model(path, TrainedModel(config, CLASSES, variables, {}))
    return path


def opened(path):
    """A function from images to `OUTPUTS`, and the class names."""
    if path.suffix == ".onnx":
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        names = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
        return lambda images: session.run(OUTPUTS, {"images": images}), names
    exported = jax.export.deserialize(bytearray(path.read_bytes()))
    names = path.with_suffix(".stablehlo.names").read_text("utf-8").splitlines()
    return lambda images: list(map(exported.call(images).get, OUTPUTS)), names


def pictures(height, width):
    coarse = np.random.default_rng(0).integers(0, 256, (2, 9, 9, 3), np.uint8)
    return np.stack([cv2.resize(image, (width, height)) for image in coarse])


def assert_agree(outputs, detector, images, thresholds, tolerance):
    for boxes, scores, labels, image in zip(*map(np.asarray, outputs), images, strict=True):
        expected = detector(image, *thresholds)
        count = len(expected.scores)
        assert count > 1 and (scores > 0).sum() == count
        assert (labels[count:] == -1).all() and not boxes[count:].any()
        np.testing.assert_allclose(scores[:count], expected.scores, atol=tolerance)
        for box, label in zip(expected.boxes, expected.labels, strict=True):  # ties may swap
            assert np.abs(boxes[labels == label] - box).max(-1).min() < 100 * tolerance


@pytest.mark.parametrize("format", ["onnx", "stablehlo"])
@pytest.mark.parametrize("network", NETWORKS)
def test_an_export_finds_what_load_finds(network, format, tmp_path, monkeypatch):
    monkeypatch.setitem(dinov2.DINOV2, "dinov2-small", (128, 4))
    model = write_random_model(tmp_path / "model.safetensors", NETWORKS[network])
    out, best_label = tmp_path / f"model.{format}", network == "resnet"
    flags = "--batch-size 2 --score-threshold 0 --iou-threshold 0.2" + " --best-label" * best_label
    dispatch("export", str(model), "--format", format, "--out", str(out), *flags.split())

    (run, names), detector = opened(out), load(model, best_label=best_label)
    assert tuple(names) == CLASSES
    # Shrinking these rounds nothing. OpenCV rounds other sizes its own way, which can tip NMS.
    images = pictures(detector.image_size, detector.image_size).repeat(2, 1).repeat(3, 2)
    assert_agree(run(images), detector, images, (0, 0.2), 1e-5)
    images = pictures(45, 111)
    best = [detector(image, 0).scores[0] for image in images]
    np.testing.assert_allclose(run(images)[1][:, 0], best, rtol=0.02)


@pytest.mark.parametrize("format", ["onnx", "stablehlo"])
def test_a_darknet_model_is_resized_for_as_in_darknet(format, tmp_path):
    weights, cfg, out = DARKNET / "net.weights", DARKNET / "net.cfg", tmp_path / f"net.{format}"
    flags = f"--cfg {cfg} --format {format} --out {out} --score-threshold 0.001"
    dispatch("export", str(weights), *flags.split())
    images = np.random.default_rng(0).integers(0, 256, (1, 45, 111, 3), np.uint8)
    assert_agree(opened(out)[0](images), load(weights, cfg=cfg), images, (0.001, 0.5), 1e-4)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--format onnx --out there.onnx", "there.onnx exists"),
        ("--format stablehlo --out model.onnx", r"must be named \*.stablehlo"),
        ("--format onnx --out new.onnx --batch-size 0", "batch_size must be at least 1"),
        ("--format darknet --out new.weights --best-label", "holds only weights"),
    ],
)
def test_mistakes_are_named(flags, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "there.onnx").write_text("theirs")
    with pytest.raises(UserError, match=message):
        dispatch("export", "model.safetensors", *flags.split())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_a_missing_extra_names_its_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(UserError, match=r"pip install 'yolo_jax\[onnx\]'"):
        dispatch("export", "voc2007", "--format", "onnx", "--out", "model.onnx")
