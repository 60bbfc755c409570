"""What each part of the preset `best` is worth: a small `best` is trained without each in turn.

    python experiments/switches.py --data data --workdir runs/switches

Only withheld training images are scored. Run it again to resume.
"""

from pathlib import Path
from typing import Any

import tyro

from yolo_jax.cli.main import start
from yolo_jax.config import Precision, with_settings
from yolo_jax.errors import UserError
from yolo_jax.evaluation.markdown import markdown_table, percent
from yolo_jax.files import as_path, write_text
from yolo_jax.presets import PRESETS

CONFIG = with_settings(
    PRESETS["best"],
    {"model.image_size": 196, "model.head_width": 96, "model.head_depth": 3}
    | {"steps": 1200, "holdout": 0.2, "eval_every": 10_000, "checkpoint_every": 0},
)
_LONG: dict[str, Any] = {"steps": 3600}  # augmentation can pay only once a head learns its images
# Where a term goes back to the paper's, so does its weight.
CHANGES: dict[str, dict[str, Any]] = {
    "all": {},
    "all-seed-1": {"seed": 1},
    "no-diou": {"loss.box": "squared", "loss.coord": 5.0},
    "no-neighbours": {"loss.neighbours": 0},
    "no-cross-entropy": {
        "loss.confidence": "squared",
        "loss.classes": "squared",
        "loss.noobj": 0.5,
    },
    "no-dilation": {"model.dilations": (1,)},
    "no-adamw": {
        "optimizer.name": "sgd",
        "optimizer.schedule": "darknet",
        "optimizer.weight_decay": 1e-3,
    },
    "long": _LONG,
    "long-no-mosaic": _LONG | {"augment.mosaic": 0.0},
    "long-no-mirror": _LONG | {"augment.mirror_features": False},
}


def row(name: str, changed: str, metrics: dict[str, Any]) -> dict[str, str]:
    scores = {"mAP": percent(metrics["map"]), "AP75": percent(metrics["map_75"])}
    return {"run": name, "changed": changed, **scores}


def main(
    data: Path,
    workdir: Path,
    names: tuple[str, ...] = tuple(CHANGES),
    precision: Precision = "auto",
) -> None:
    from yolo_jax.data.dataset import Dataset
    from yolo_jax.detector import load
    from yolo_jax.evaluation.evaluate import evaluate_detector
    from yolo_jax.training.train import train

    if unknown := set(names) - set(CHANGES):
        raise UserError(f"no row {min(unknown)!r}; choose from {', '.join(CHANGES)}")
    workdir, rows = as_path(workdir), []
    shared = {"precision": precision, "cache_dir": str(workdir / "features")}
    for name in names:
        config = with_settings(CONFIG, shared | CHANGES[name])
        changed = ", ".join(f"{setting} = {value}" for setting, value in CHANGES[name].items())
        rows.append(row(name, changed, train(config, data, workdir / name) or {}))
        if name == "all":
            detector = load(workdir / name, precision, flip=True)
            _, withheld = Dataset(data).read_for(config)
            rows.append(row(name, "--flip", evaluate_detector(detector, withheld).metrics))
    write_text(workdir / "switches.md", markdown_table(rows) + "\n")
    print(markdown_table(rows))


if __name__ == "__main__":
    start(lambda: tyro.cli(main, description=__doc__))
