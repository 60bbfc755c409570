"""A look at a data set before training: its classes, its sizes, and what the grid would lose."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np

from yolo_jax.config import Config, Grid
from yolo_jax.core.colour import jitter_colour
from yolo_jax.data.dataset import Dataset, Split
from yolo_jax.data.images import Image
from yolo_jax.data.pipeline import training_batches
from yolo_jax.detector import Detections
from yolo_jax.errors import UserError
from yolo_jax.evaluation.limits import sides, without_a_cell
from yolo_jax.evaluation.markdown import markdown_table, percent
from yolo_jax.files import write_text
from yolo_jax.models.yolo import Yolo, output_grid
from yolo_jax.plots.boxes import draw_detections
from yolo_jax.plots.survey import plot_samples, plot_sizes

SAMPLES = 12
_FIRST_LINE = "# The data"


def write_survey(config: Config, dataset: Dataset, out: Path) -> str:
    """Returns the text of objects.md."""
    report = out / "objects.md"
    if not (report.exists() and report.read_bytes().startswith(_FIRST_LINE.encode())):
        for path in (report, out / "sizes.png", out / "samples.png"):
            if path.exists():
                raise UserError(f"{path} exists, and is not from `inspect`; use a new --out")
    images, _ = dataset.read_for(config)
    grid = output_grid(Yolo(config.architecture, len(dataset.classes)))
    pixels = sides(images)[~images.column("difficult")] * config.model.image_size
    text = f"{_FIRST_LINE}\n\n{_splits(dataset)}\n\n{_classes(images, config, grid)}\n"
    write_text(report, text)
    plot_sizes(pixels, config.model.image_size, grid.size, out / "sizes.png")
    plot_samples(_samples(images, config), grid.size, out / "samples.png")
    return text


def _splits(dataset: Dataset) -> str:
    splits = [dataset.read(name) for name in dataset.splits]
    rows = [
        {"": "images"} | {s.name: str(len(s)) for s in splits},
        {"": "images without objects"}
        | {s.name: str(sum(not len(e.labels) for e in s.examples)) for s in splits},
        {"": "most objects in an image"}
        | {s.name: str(max(len(e.labels) for e in s.examples)) for s in splits},
    ]
    counts = {s.name: np.bincount(s.column("labels"), minlength=len(s.classes)) for s in splits}
    for label, name in enumerate(dataset.classes):
        rows.append({"": name} | {split: str(count[label]) for split, count in counts.items()})
    return markdown_table(rows)


def _classes(images: Split, config: Config, grid: Grid) -> str:
    side, labels = config.model.image_size, images.column("labels")
    sizes, counted = sides(images), ~images.column("difficult")
    tiny = ((sizes < config.loss.min_size) | (sizes == 0)).any(-1)
    lost = without_a_cell(images, grid, config.loss.min_size) & ~tiny
    groups = [*((name, labels == i) for i, name in enumerate(images.classes)), ("(all)", counted)]
    rows = []
    for name, members in groups:
        rows.append({"class": name, "objects": str((chosen := members & counted).sum())})
        if chosen.any():
            roots = np.percentile(side * np.sqrt(sizes[chosen].prod(-1)), (5, 50, 95))
            rows[-1]["size: 5%, median, 95%"] = ", ".join(f"{root:.0f}" for root in roots)
            rows[-1]["too small, %"] = percent(tiny[chosen].mean())
            rows[-1]["lost to a shared cell, %"] = percent(lost[chosen].mean())
    return (
        f"The {len(images)} training images at S={grid.size}, without their {(~counted).sum()} "
        f"difficult objects.\nA size is the root of a box's area, in pixels of the {side} x {side} "
        f"input, where a cell has {side / grid.size:.0f}.\n\n{markdown_table(rows)}"
    )


def _samples(images: Split, config: Config) -> list[Image]:
    with closing(training_batches(images, replace(config, batch_size=SAMPLES), 0, 0)) as batches:
        batch = next(batches)
    keys = jax.random.split(jax.random.key(config.seed), SAMPLES)
    jitter = jax.jit(jax.vmap(partial(jitter_colour, config=config.augment)))
    squares = np.rint(255 * np.asarray(jitter(keys, batch["image"] / 255))).astype(np.uint8)
    pictures = []
    for square, boxes, labels in zip(squares, batch["boxes"], batch["labels"], strict=True):
        shown = (labels >= 0) & (boxes[:, 2:] > boxes[:, :2]).all(-1)
        objects = Detections(boxes[shown] * len(square), np.ones(shown.sum()), labels[shown])
        pictures.append(draw_detections(square, objects, images.classes, scored=False))
    return pictures
