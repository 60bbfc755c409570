"""Detections and objects as COCO's JSON, and COCO's figures for them."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from yolo_jax.data.dataset import Split
from yolo_jax.detector import Size
from yolo_jax.evaluation.average_precision import Results, Truth

FIGURES = ("ap", "ap_50", "ap_75", "ap_small", "ap_medium", "ap_large")


class Coco(NamedTuple):
    truth: dict[str, Any]
    results: list[dict[str, Any]]


def to_coco(results: Results, truth: Truth, split: Split, sizes: Sequence[Size]) -> Coco:
    """Classes count from 1. So do images, unless their own ids are numbers, as COCO's are."""
    ids = [int(name) for name in split.ids if name.isdecimal()]
    ids = ids if len(set(ids)) == len(split) else list(range(1, len(split) + 1))

    def rows(table: Results | Truth, **columns: np.ndarray) -> list[dict[str, Any]]:
        low, high = np.split(table.boxes, 2, axis=1)
        columns = {
            "image_id": np.array(ids, object)[table.images],
            "category_id": table.labels + 1,
            "bbox": np.hstack([low, high - low]).round(3),
            **columns,
        }
        values = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in values]

    areas = (truth.boxes[:, 2:] - truth.boxes[:, :2]).prod(axis=1).round(3)
    numbers, crowds = np.arange(len(areas)) + 1, truth.difficult.astype(int)
    content = {
        "info": {"description": ", ".join(split.parts)},
        "images": [
            {"id": number, "file_name": split.file_name(example), "width": int(w), "height": int(h)}
            for number, example, (w, h) in zip(ids, split.examples, sizes, strict=True)
        ],
        "categories": [{"id": i, "name": name} for i, name in enumerate(split.classes, start=1)],
        "annotations": rows(truth, id=numbers, area=areas, iscrowd=crowds),
    }
    return Coco(content, rows(results, score=results.scores))


def coco_figures(coco: Coco) -> dict[str, float | None]:
    """`ap` is the mean over IoU 0.5 to 0.95. A size that no object has gets None."""
    from faster_coco_eval import COCO, COCOeval_faster

    if not coco.results:
        return dict.fromkeys(FIGURES, 0.0)
    quiet = logging.getLogger(__name__).debug
    truth = COCO(coco.truth, use_deepcopy=True, print_function=quiet)
    results = truth.loadRes([dict(row) for row in coco.results])  # it writes into them
    scorer = COCOeval_faster(truth, results, "bbox", print_function=quiet)
    scorer.run()
    return {
        name: float(x) if x >= 0 else None for name, x in zip(FIGURES, scorer.stats, strict=False)
    }
