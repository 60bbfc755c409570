"""Our rows of the VOC2007 table: each preset is trained on trainval, and scored once on test.

    python experiments/voc2007.py --data data --workdir runs/voc2007

`--presets` chooses rows. Each run's config, scores and curves are gathered in `results` in the work
folder. Run it again to resume.
"""

from dataclasses import replace
from pathlib import Path

import tyro

from yolo_jax.cli.main import start
from yolo_jax.config import Precision
from yolo_jax.errors import UserError
from yolo_jax.evaluation.markdown import markdown_table, percent
from yolo_jax.files import as_path, replacing
from yolo_jax.presets import PRESETS
from yolo_jax.run_folder import RunFolder


def main(
    data: Path,
    workdir: Path,
    presets: tuple[str, ...] = ("best", "dinov2", "best-resnet50"),
    precision: Precision = "auto",
) -> None:
    from yolo_jax.training.train import train

    if unknown := set(presets) - set(PRESETS):
        raise UserError(f"no preset {min(unknown)!r}; choose from {', '.join(PRESETS)}")
    workdir, rows = as_path(workdir), []
    for name in presets:
        run = RunFolder(workdir / name)
        config = replace(PRESETS[name], precision=precision, cache_dir=str(workdir / "features"))
        metrics = train(config, data, run.path)
        if metrics is None:
            raise UserError(f"{data} has no annotated test split")
        for file in (run.config, run.loss_plot, run.scores, *run.evaluation.glob("*.png")):
            with replacing(workdir / "results" / name / file.name) as copy:
                copy.write_bytes(file.read_bytes())
        columns = {"mAP": "map", "by area": "map_area", "AP75": "map_75"}
        rows.append({"preset": name} | {c: percent(metrics[key]) for c, key in columns.items()})
    print(markdown_table(rows))


if __name__ == "__main__":
    start(lambda: tyro.cli(main, description=__doc__))
