"""Small inputs that several test modules share."""

import hashlib
import json
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save_file

from tests.vectors import backbones
from yolo_jax.config import Config, ModelConfig
from yolo_jax.data.images import write_jpeg
from yolo_jax.files import files_in
from yolo_jax.presets import PRESETS
from yolo_jax.run_folder import RunFolder

DARKNET = Path(__file__).parent / "vectors" / "darknet"
SMALL_MODEL = ModelConfig("tiny", "conv", image_size=64, head_width=16, head_depth=1, dropout=0.1)
SHORT_RUN = replace(
    PRESETS["tiny"], model=SMALL_MODEL, steps=6, batch_size=8, checkpoint_every=2, log_every=1
)
SHORT_RUN_FLAGS = (
    "tiny --model.image-size 64 --model.head-width 16 --model.head-depth 1 --model.dropout 0.1 "
    "--steps 6 --batch-size 8 --checkpoint-every 2 --log-every 1"
)


def short_run(**changes) -> Config:
    return replace(SHORT_RUN, **changes)


def darknet(name):
    return dict(np.load(DARKNET / f"{name}.npz"))


def random_backbone_file(name, folder):
    """Seeded weights in the layout of the published file."""
    shapes = json.loads(np.load(backbones.FILE)[f"{name}_shapes"].item())
    save_file(backbones.random_weights(shapes), folder / "weights.safetensors")
    return str(folder / "weights.safetensors")


def corners(centred):
    return np.concatenate([centred[..., :2] + sign * centred[..., 2:] / 2 for sign in (-1, 1)], -1)


def slow_iou(a, b, extra=0):
    """`extra` is 1 for inclusive pixels."""
    width = max(min(a[2], b[2]) - max(a[0], b[0]) + extra, 0)
    height = max(min(a[3], b[3]) - max(a[1], b[1]) + extra, 0)
    areas = sum((box[2] - box[0] + extra) * (box[3] - box[1] + extra) for box in (a, b))
    return width * height / (areas - width * height) if width * height else 0.0


def snapshot(folder):
    """Each file's digest, so that a failed comparison is short enough to read."""
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in files_in(folder)}


def log(run):
    """Its lines, without their timings."""
    lines = RunFolder(run).read_log()
    return [{k: v for k, v in x.items() if "second" not in k and "wait" not in k} for x in lines]


def weights(run):
    return load((run / "model.safetensors").read_bytes())


def voc_object(name, box, difficult=0):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    return (
        f"<object><name>{name}</name><pose>Left</pose><truncated>1</truncated>"
        f"<difficult>{difficult}</difficult>"
        f"<bndbox>{''.join(f'<{tag}>{value}</{tag}>' for tag, value in tags)}</bndbox></object>"
    )


def write_devkit(folder, splits, objects=None):
    """Images of 100x50 pixels. `objects` maps an id to its XML; others get a dog and a hard cat."""
    usual = voc_object("dog", (10, 5, 60, 45)) + voc_object("cat", (70, 10, 90, 30), difficult=1)
    (folder / "ImageSets/Main").mkdir(parents=True, exist_ok=True)
    (folder / "Annotations").mkdir(exist_ok=True)
    for split, ids in splits.items():
        (folder / f"ImageSets/Main/{split}.txt").write_text("\n".join(ids) + "\n", "utf-8")
        for image_id in ids:
            pixels = np.random.default_rng(list(image_id.encode())).integers(0, 256, (50, 100, 3))
            write_jpeg(folder / f"JPEGImages/{image_id}.jpg", pixels.astype(np.uint8))
            size = "<size><width>100</width><height>50</height></size>"
            xml = f"<annotation>{size}{(objects or {}).get(image_id, usual)}</annotation>"
            (folder / f"Annotations/{image_id}.xml").write_text(xml, "utf-8")
    return folder


def write_tar(path, year, splits):
    """A tar laid out like the official ones."""
    devkit = write_devkit(path.with_suffix("") / "VOCdevkit" / year, splits).parent
    with tarfile.open(path, "w") as tar:
        tar.add(devkit, "VOCdevkit")
    return path


def write_class_folders(folder, splits):
    """Noisy red, green and blue images. `splits` maps a subfolder to its number for each class."""
    rng = np.random.default_rng(0)
    for split, count in splits.items():
        for channel, name in enumerate(("red", "green", "blue")):
            for number in range(count):
                pixels = rng.integers(0, 128, (*rng.integers(20, 60, 2), 3), np.uint8)
                pixels[..., channel] += 127
                write_jpeg(folder / split / name / f"{number}.JPEG", pixels)
    return folder
