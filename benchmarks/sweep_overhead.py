"""What each cell of a finished sweep cost, over the time of its training steps and evaluations.

    python benchmarks/sweep_overhead.py runs/lambdas/holdout

A cell costs all the time from the end of the one before it to its own, so use a sweep that ran
without a break. Steps count at the cell's median rate, so a slow start is overhead. An evaluation
includes reading the model and writing the results. The first cell, which compiles, is left out.
"""

from itertools import pairwise
from pathlib import Path
from statistics import median

import tyro

from yolo_jax.files import read_json
from yolo_jax.sweep_folder import CellFolder, SweepFolder


def ended(cell: CellFolder) -> float:
    return cell.outcome.stat().st_mtime


def seconds(before: CellFolder, cell: CellFolder) -> tuple[float, float, float]:
    """Of the cell's steps, of its evaluations, and in all."""
    config, log = read_json(cell.config), cell.read_log()
    rate = median(line["images_per_second"] for line in log if "loss" in line)
    evaluations = sum(line["seconds"] for line in log if "map" in line)
    return config["steps"] * config["batch_size"] / rate, evaluations, ended(cell) - ended(before)


def main(sweep: Path, /) -> None:
    cells = sorted(SweepFolder(sweep).finished_cells(), key=ended)
    times = [seconds(before, cell) for before, cell in pairwise(cells) if cell.model.exists()]
    if not times:
        raise SystemExit(f"{sweep} is not a sweep with two finished cells")
    steps, evaluations, total = map(median, zip(*times, strict=True))
    print(f"median cell: {total:.1f} s, with {steps:.1f} of steps and {evaluations:.1f} of scoring")
    ratios = [total / (steps + evaluations) for steps, evaluations, total in times]
    print(f"ratio over {len(ratios)} cells: median {median(ratios):.3f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
