"""The files that both sides of a comparison read."""

from pathlib import Path

import numpy as np

from yolo_jax import load
from yolo_jax.core.grid import join_output
from yolo_jax.data.dataset import Split
from yolo_jax.evaluation.average_precision import Truth
from yolo_jax.evaluation.gather import ground_truth


def write_photos(split: Split, folder: Path) -> None:
    """The original JPEG files, and their padded boxes and labels in objects.npz."""
    slots = max(len(example.labels) for example in split.examples)
    boxes = np.zeros((len(split), slots, 4), np.float32)
    labels = np.full((len(split), slots), -1, np.int32)
    for row, example in enumerate(split.examples):
        encoded = split.parts[example.part][example.position]["image"]
        (folder / f"{row:06d}.jpg").write_bytes(encoded)
        count = len(example.labels)
        boxes[row, :count], labels[row, :count] = example.boxes, example.labels
    np.savez(folder / "objects.npz", boxes=boxes, labels=labels)


def write_outputs(model: Path, split: Split, folder: Path) -> Path:
    """A trained model's flat outputs."""
    detector = load(model)
    fitted = (detector.fit(split.image(example)) for example in split.examples)
    outputs = [predictions for predictions, _ in detector.predictions(fitted)]
    grid = outputs[0].grid
    path = folder / f"S={grid.size}, {model.name}.npz"
    flat = np.stack(list(map(join_output, outputs)))
    np.savez(path, flat=flat, grid=(grid.size, grid.boxes, grid.classes))
    return path


def write_detections(split: Split, count: int, copies: int, folder: Path) -> Path:
    """Copies of a split's objects, each with `count` detections: shaken, a third mislabelled."""
    one, rng = ground_truth(split), np.random.default_rng(0)
    each = [one._replace(images=one.images + copy * len(split)) for copy in range(copies)]
    truth = Truth(*map(np.concatenate, zip(*each, strict=True)))
    rows = np.sort(rng.integers(len(truth.labels), size=count * copies))  # image by image
    sizes = np.tile(truth.boxes[rows, 2:] - truth.boxes[rows, :2], 2)
    boxes = truth.boxes[rows] + sizes * rng.uniform(-0.3, 0.3, sizes.shape)
    wrong = rng.integers(len(split.classes), size=len(rows))
    labels = np.where(rng.random(len(rows)) < 1 / 3, wrong, truth.labels[rows])
    (folder := folder / f"{copies} copies").mkdir()
    np.savez(folder / "truth.npz", *truth)
    np.savez(folder / "results.npz", truth.images[rows], labels, boxes, rng.random(len(rows)))
    return folder
