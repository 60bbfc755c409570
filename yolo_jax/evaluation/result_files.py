"""The VOC challenge's result files: one a class, with lines of id, score and box."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from yolo_jax.errors import UserError
from yolo_jax.evaluation.average_precision import Results
from yolo_jax.files import read_text, write_text
from yolo_jax.run_folder import RunFolder

DECIMALS = 6


def result_file(folder: Path, split: str, class_name: str) -> Path:
    """Characters that a file name cannot hold are percent-encoded."""
    name = re.sub(r'[%/\\:*?"<>|]', lambda found: f"%{ord(found[0]):02X}", class_name)
    return folder / f"comp4_det_{split}_{name}.txt"


def has_results(folder: Path) -> bool:
    return any(folder.glob("comp4_det_*.txt"))


def is_results_folder(path: Path) -> bool:
    """As against a model file, or the folder of a run."""
    return has_results(path) and not RunFolder(path).model.exists()


def write_results(
    folder: Path, split: str, results: Results, ids: Sequence[str], classes: Sequence[str]
) -> None:
    line = "%s" + f" %.{DECIMALS}f" * 5 + "\n"
    for label, name in enumerate(classes):
        rows = results.labels == label
        values = np.column_stack([results.scores[rows], results.boxes[rows]]).tolist()
        lines = (line % (ids[i], *row) for i, row in zip(results.images[rows], values, strict=True))
        write_text(result_file(folder, split, name), "".join(lines))


def read_results(folder: Path, split: str, ids: Sequence[str], classes: Sequence[str]) -> Results:
    index = {image_id: i for i, image_id in enumerate(ids)}
    tables = [_read_file(result_file(folder, split, name), index) for name in classes]
    labels = np.repeat(np.arange(len(classes)), [len(table) for table in tables])
    table = np.concatenate(tables)
    return Results(table[:, 0].astype(int), labels, table[:, 2:], table[:, 1])


def _read_file(path: Path, index: Mapping[str, int]) -> np.ndarray:
    """Rows of image index, score and box."""
    try:
        lines = read_text(path).splitlines()
    except FileNotFoundError:
        raise UserError(
            f"{path} is missing; a class without detections has an empty file"
        ) from None
    rows = []
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        image_id, *fields = line.strip().rsplit(maxsplit=5)  # an id may hold spaces
        try:
            values = list(map(float, fields))
        except ValueError:
            values = []
        if len(values) != 5 or not math.isfinite(sum(values)):
            raise UserError(f"{path}, line {number}: expected id, score, xmin, ymin, xmax, ymax")
        if image_id not in index:
            raise UserError(f"{path}, line {number}: the split has no image {image_id!r}")
        rows.append((index[image_id], *values))
    return np.reshape(rows, (-1, 6))
