"""The variants that courses teach, each trained on the demo's shapes and scored on unseen ones.

    python experiments/variants.py --workdir runs/variants

Each takes under a minute on two cores. Run it again to resume.
"""

from pathlib import Path
from typing import Any

import tyro

from yolo_jax.cli.main import start
from yolo_jax.config import with_settings
from yolo_jax.errors import UserError
from yolo_jax.evaluation.markdown import markdown_table, percent
from yolo_jax.files import local_path
from yolo_jax.presets import PRESETS

CONFIG = PRESETS["tiny"]
IMAGES = {"train": 1000, "test": 200}
# The layout of the shapes, and the settings that differ from CONFIG.
VARIANTS: dict[str, tuple[Any, dict[str, Any]]] = {
    "plain": ("apart", {}),
    "confidence-one": ("apart", {"loss.confidence_target": "one"}),
    "class-cross-entropy": ("apart", {"loss.classes": "cross_entropy"}),
    "confidence-cross-entropy": ("apart", {"loss.confidence": "cross_entropy"}),
    "one-box": ("apart", {"model.boxes": 1}),
    "three-cells": ("apart", {"model.grid_size": 3}),
    "one-cell": ("single", {"model.grid_size": 1, "model.boxes": 1}),
    "plain-sizes": ("apart", {"model.sqrt": False}),
    "anchors": ("apart", {"model.anchors": ((0.25, 0.4), (0.4, 0.25))}),
    "crossed": ("crossed", {}),
    "crossed-anchors": ("crossed", {"model.anchors": ((0.2, 0.6), (0.6, 0.2))}),
}


def main(workdir: Path, names: tuple[str, ...] = tuple(VARIANTS)) -> None:
    from yolo_jax.data.dataset import Dataset
    from yolo_jax.data.prepare import prepare
    from yolo_jax.data.shapes import write_shapes
    from yolo_jax.detector import load
    from yolo_jax.evaluation.evaluate import evaluate_detector
    from yolo_jax.training.train import train

    if unknown := set(names) - set(VARIANTS):
        raise UserError(f"no variant {min(unknown)!r}; choose from {', '.join(VARIANTS)}")
    workdir = local_path(workdir)
    for layout in {VARIANTS[name][0] for name in names}:
        write_shapes(workdir / "shapes" / layout, IMAGES, layout)
        prepare([workdir / "shapes" / layout], workdir / "data")
    rows = []
    for name in names:
        layout, settings = VARIANTS[name]
        data = workdir / "data" / layout
        metrics = train(with_settings(CONFIG, settings), data, workdir / name) or {}
        single = evaluate_detector(
            load(workdir / name, best_label=True), Dataset(data).read("test")
        )
        scores = {"mAP": metrics["map"], "with --best-label": single.metrics["map"]}
        rows.append(
            {"variant": name, "shapes": layout} | {k: percent(v) for k, v in scores.items()}
        )
    print(markdown_table(rows))


if __name__ == "__main__":
    start(lambda: tyro.cli(main, description=__doc__))
