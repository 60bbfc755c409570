"""The ablation of lambda_coord and lambda_noobj that docs/ablation.md reports.

    python experiments/ablate_lambdas.py --data data --workdir runs/lambdas

Sweeps the grid on withheld images. Then trains the paper's setting and the best of the others on
all images, and scores them on the test split. Run it again to resume, or to widen the grid.
"""

from dataclasses import replace
from pathlib import Path

import tyro

from yolo_jax.cli.main import start
from yolo_jax.config import AugmentConfig, with_settings
from yolo_jax.errors import UserError
from yolo_jax.presets import PRESETS

# The paper's S=7, since the number of empty cells decides what lambda_noobj has to balance. The
# head is plain, and so is the augmentation.
_SHORT = with_settings(
    replace(PRESETS["dinov2"], augment=AugmentConfig(), steps=600),
    {"model.image_size": 294, "model.dilations": (1,), "optimizer.weight_decay": 0.05},
)
CONFIGS = PRESETS | {"dinov2-short": _SHORT}


def main(
    data: Path,
    workdir: Path,
    preset: str = "dinov2-short",
    coord: tuple[float, ...] = (0.5, 1, 5, 10),
    noobj: tuple[float, ...] = (0.02, 0.1, 0.5, 1),
    seeds: tuple[int, ...] = (0, 1, 2),
    steps: int | None = None,
) -> None:
    from yolo_jax.evaluation.ablation import PAPER, best
    from yolo_jax.training.sweep import sweep

    if preset not in CONFIGS:
        raise UserError(f"no preset {preset!r}; choose from {', '.join(CONFIGS)}")
    config = CONFIGS[preset]
    config = replace(config, steps=steps or config.steps, cache_dir=str(workdir / "features"))
    grid = sweep(config, data, workdir / "holdout", coord=coord, noobj=noobj, seeds=seeds)
    rival = best([summary for summary in grid if (summary.coord, summary.noobj) != PAPER] or grid)
    for c, n in (PAPER, (rival.coord, rival.noobj)):
        sweep(config, data, workdir / "test", coord=[c], noobj=[n], seeds=seeds, on_test=True)


if __name__ == "__main__":
    start(lambda: tyro.cli(main, description=__doc__))
