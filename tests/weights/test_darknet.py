import shutil
import struct
from dataclasses import replace

import jax
import numpy as np
import pytest

from tests.samples import DARKNET, darknet, snapshot
from yolo_jax import load
from yolo_jax.config import VOC_CLASSES, ModelConfig
from yolo_jax.core.grid import join_output
from yolo_jax.data.images import stretch_as_darknet
from yolo_jax.detector import Detector
from yolo_jax.errors import UserError
from yolo_jax.models.stack import Stack
from yolo_jax.models.yolo import Yolo, variable_shapes
from yolo_jax.tables import BACKBONES, CROP, POOL, conv, normalised
from yolo_jax.weights.darknet import read_darknet, read_darknet_backbone, write_darknet
from yolo_jax.weights.darknet_weights import WeightsFile
from yolo_jax.weights.model_file import TrainedModel, write_model

# The shared network's first rows. Only its second convolution has no batch norm.
NET_START = (*normalised((conv(7, 8, stride=2), POOL, conv(3, 12))), conv(1, 6))


@pytest.fixture
def net(tmp_path):
    """The weights and the cfg, as copies."""
    for suffix in ("weights", "cfg"):
        shutil.copyfile(DARKNET / f"net.{suffix}", tmp_path / f"net.{suffix}")
    return tmp_path / "net.weights", tmp_path / "net.cfg"


def assert_darknets_output(detector, name="net"):
    vectors = darknet(name)
    np.testing.assert_allclose(detector.raw(vectors["image_u8"]), vectors["output"], atol=2e-5)


def cut(weights, size):
    weights.write_bytes(weights.read_bytes()[:size])


@pytest.mark.parametrize("name", ["net", "legacy"])
def test_both_kinds_of_kernels_give_darknets_output(name, kernels):
    model, vectors = (
        read_darknet(DARKNET / f"{name}.weights", DARKNET / f"{name}.cfg"),
        darknet(name),
    )
    found = jax.jit(Yolo(model.architecture, 20).apply)(model.variables, vectors["image_u8"] / 255)
    np.testing.assert_allclose(join_output(found), vectors["output"], atol=2e-5)


@pytest.mark.parametrize("name", ["net", "legacy"])
def test_a_loaded_detector_gives_darknets_output(name):
    detector = load(DARKNET / f"{name}.weights", cfg=DARKNET / f"{name}.cfg")
    assert_darknets_output(detector, name)
    assert detector.classes == VOC_CLASSES


def test_the_header_with_a_32_bit_count(net):
    weights, cfg = net
    weights.write_bytes(struct.pack("<4i", 0, 1, 0, 640) + weights.read_bytes()[20:])
    assert_darknets_output(load(weights, cfg=cfg))


def test_a_cfg_as_people_edit_it(net):
    weights, cfg = net
    text = cfg.read_text().replace("=", " = ").replace("[maxpool]", "; größer\n [max] # note")
    cfg.write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    assert_darknets_output(load(weights, cfg=cfg))


def test_images_are_resized_as_darknet_does(net):
    image = np.random.default_rng(0).integers(0, 256, (50, 170, 3), np.uint8)
    fitted, size = load(net[0], cfg=net[1]).fit(image)
    np.testing.assert_array_equal(fitted, stretch_as_darknet(image, 112))
    assert size == (170, 50)


def test_batch_norm_divides_as_darknet_does_where_the_variance_is_tiny(tmp_path):
    variances, path = np.float32([0, 1e-10, 1e-5, 1]), tmp_path / "x.weights"
    values = [np.zeros(4), np.ones(4), np.zeros(4), variances, np.ones(12)]
    path.write_bytes(
        struct.pack("<3iq", 0, 2, 0, 0) + np.concatenate(values).astype("<f4").tobytes()
    )
    table = normalised((conv(1, 4),))
    output = features(table, read_darknet_backbone(path, None, table), np.ones((1, 1, 1, 3)))
    np.testing.assert_allclose(output.ravel(), 3 / (np.sqrt(variances) + 1e-6), rtol=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[maxpool]", "[route]", r"line 16: the layer \[route\] is not supported"),
        ("[detection]", "[region]", r"\[region\] is not supported"),
        ("[detection]", "[softmax]", "not a YOLOv1 detector"),
        ("activation=leaky", "activation=mish", "activation=mish is not supported"),
        ("pad=1", "pad=0", "pad=0"),
        ("pad=1", "pad=1\ngroups=2", "groups=2"),
        ("size=2", "size=3", r"\[maxpool\] with size=3"),
        ("size=7", "size=seven", "size=seven"),
        ("height=112", "height=96", "height=96"),
        ("output=40", "output=40\nbatch_normalize=1", r"\[connected\] with batch_normalize=1"),
        ("[net]", "[net]\nwidth 112", "line 2: a Darknet cfg has only"),
        ("num=2", "num=3", "with 1715 outputs"),
        ("output=40", "output=39", r"net\.weights is too long: it has 355,076 bytes"),
        ("output=40", "output=41", "too short: .* inside layer 9, a dense layer"),
    ],
)
def test_a_cfg_that_is_unsupported_or_another_networks_is_refused(net, old, new, cause):
    weights, cfg = net
    cfg.write_text(cfg.read_text().replace(old, new, 1))
    with pytest.raises(UserError, match=cause):
        load(weights, cfg=cfg)


@pytest.mark.parametrize(
    ("size", "cause"),
    [(0, "too short to be"), (-1, "inside layer 9"), (20 + 4 * 8 * (4 + 147), "before layer 2")],
)
def test_a_short_file_is_refused(net, size, cause):
    cut(net[0], size)
    with pytest.raises(UserError, match=cause):
        load(net[0], cfg=net[1])


def test_a_damaged_file_is_refused(net):
    net[0].write_bytes(net[0].read_bytes()[:-4] + np.float32(np.nan).tobytes())
    with pytest.raises(UserError, match=r"damaged.*layer 9"):
        load(net[0], cfg=net[1])


def features(table, variables, images):
    inner = {kind: tree["backbone"] for kind, tree in variables.items()}
    return Stack(table).apply(inner, np.float32(images))


@pytest.mark.parametrize("whole", [True, False])
def test_a_backbone_comes_from_a_whole_file_or_from_its_start(net, whole):
    weights, cfg = net
    if not whole:
        cut(weights, WeightsFile(weights).ends(NET_START, 112)[-1])
    vectors = darknet("net")
    for given in [cfg] if whole else [cfg, None]:
        variables = read_darknet_backbone(weights, given, NET_START)
        found = features(NET_START, variables, vectors["image_u8"] / 255)
        np.testing.assert_allclose(found, vectors["layer_03"], atol=1e-4)


def test_a_normalised_backbone_starts_one_of_2015_and_agrees_inside_the_border(net):
    weights, vectors, table = (
        net[0],
        darknet("net"),
        (CROP, conv(7, 8, stride=2), POOL, conv(3, 12)),
    )
    cut(weights, WeightsFile(weights).ends(normalised(table), 112)[-1])
    found = features(table, read_darknet_backbone(weights, None, table), vectors["image_u8"] / 255)
    inside = np.s_[:, 2:-2, 2:-2]
    np.testing.assert_allclose(found[inside], vectors["layer_02"][inside], atol=1e-4)


def test_another_backbones_file_is_refused(net):
    weights, cfg = net
    with pytest.raises(UserError, match=r"\(7x7/2 8, batch norm, leaky\) where .* \(7x7/2 64"):
        read_darknet_backbone(weights, cfg, BACKBONES["paper"])
    with pytest.raises(UserError, match=r"too long.*needs its --cfg"):
        read_darknet_backbone(weights, None, NET_START)
    cut(weights, WeightsFile(weights).ends(NET_START, 112)[0])
    with pytest.raises(UserError, match="only 2 of the backbone's 4 layers"):
        read_darknet_backbone(weights, cfg, NET_START)


def test_an_export_has_the_values_of_the_file_that_darknet_read(net, tmp_path):
    weights, _, _ = write_darknet(tmp_path / "out.weights", read_darknet(*net))
    ours, theirs = (np.fromfile(path, "<f4", offset=20) for path in (weights, net[0]))
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def test_a_model_of_2015_survives_both_formats(tmp_path):
    model = read_darknet(DARKNET / "legacy.weights", DARKNET / "legacy.cfg")
    weights, cfg, _ = write_darknet(tmp_path / "out.weights", model)
    write_model(tmp_path / "model.safetensors", model)
    assert_darknets_output(load(weights, cfg=cfg), "legacy")
    assert_darknets_output(load(tmp_path / "model.safetensors"), "legacy")


@pytest.mark.parametrize(
    "changes", [{"head": "darknet", "softmax": True, "sqrt": False}, {"backbone": "vgg16"}]
)
def test_our_own_network_comes_back_from_darknets_files(tmp_path, changes):
    config = replace(ModelConfig("tiny", "darknet-tiny", 32, head_width=8, head_depth=2), **changes)
    rng = np.random.default_rng(0)

    def draw(x):
        spread = np.sqrt(2 / np.prod(x.shape[:-1]))
        return np.float32(rng.normal(0, spread, x.shape) if x.ndim > 1 else rng.random(x.shape))

    variables = jax.tree.map(draw, variable_shapes(Yolo(config, 2)))
    model = TrainedModel(config, ("größe", "b c"), variables, {})
    weights, cfg, _ = write_darknet(tmp_path / "out.weights", model)
    back, image = load(weights, cfg=cfg), rng.integers(0, 256, (1, 32, 32, 3), np.uint8)
    np.testing.assert_allclose(back.raw(image), Detector(model).raw(image), rtol=1e-3, atol=1e-3)
    assert back.classes == model.classes
    assert read_darknet(weights, cfg).architecture.sqrt == config.sqrt


def test_an_export_replaces_only_an_earlier_one(net, tmp_path):
    model, before = read_darknet(*net), snapshot(tmp_path)
    with pytest.raises(UserError, match="not from an earlier export"):
        write_darknet(net[0], model)
    assert snapshot(tmp_path) == before
    assert write_darknet(tmp_path / "a.weights", model) == write_darknet(
        tmp_path / "a.weights", model
    )
