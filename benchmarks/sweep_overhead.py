"""What each cell of a finished sweep cost, over the time of its training steps and evaluations.

    python benchmarks/sweep_overhead.py runs/lambdas/holdout

Steps count at the cell's median rate, so a slow start is overhead. The cell that finished first
compiled and filled the cache for the others, and is left out. Use a sweep that ran without a break.
"""

from pathlib import Path
from statistics import median

import tyro

from yolo_jax.files import read_json
from yolo_jax.sweep_folder import CellFolder, SweepFolder


def seconds(cell: CellFolder) -> tuple[float, float, float]:
    """Of its steps, of its evaluations, and in all."""
    config, log = read_json(cell.config), cell.read_log()
    rate = median(line["images_per_second"] for line in log if "loss" in line)
    evaluations = sum(line["seconds"] for line in log if "map" in line)
    total = read_json(cell.outcome)["seconds"]
    return config["steps"] * config["batch_size"] / rate, evaluations, total


def main(sweep: Path, /) -> None:
    cells = sorted(SweepFolder(sweep).finished_cells(), key=lambda c: c.outcome.stat().st_mtime)
    times = [seconds(cell) for cell in cells[1:] if cell.model.exists()]
    steps, evaluations, total = map(median, zip(*times, strict=True))
    print(f"median cell: {total:.1f} s, with {steps:.1f} of steps and {evaluations:.1f} of scoring")
    ratios = [total / (steps + evaluations) for steps, evaluations, total in times]
    print(f"ratio over {len(ratios)} cells: median {median(ratios):.3f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
