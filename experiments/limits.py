"""Section 2.4: the limits that the paper admits, and for which it gives no figures.

    python experiments/limits.py runs/a --data data

Counts the test objects that lose their cell to another, and finds the recall of a model, or of a
folder of result files, by the size of the object and by whether it has a cell.
"""

from itertools import pairwise
from pathlib import Path

import tyro

from yolo_jax.cli.main import start
from yolo_jax.config import DISPLAY_SCORE_THRESHOLD, EVALUATION_SCORE_THRESHOLD, Grid
from yolo_jax.evaluation.markdown import markdown_table, percent

AREAS = (0, 0.01, 0.04, 0.16, 1)  # each bound has twice the side of the one before


def main(
    detector: Path, /, data: Path, grid_sizes: tuple[int, ...] = (7, 14), cfg: Path | None = None
) -> None:
    from yolo_jax.data.dataset import Dataset
    from yolo_jax.evaluation.gather import gather, ground_truth
    from yolo_jax.evaluation.limits import recalled, sides, without_a_cell

    test = Dataset(data).read("test")
    results, truth, area = gather(detector, test, cfg), ground_truth(test), sides(test).prod(-1)
    counted = ~truth.difficult
    groups = {
        "all": counted,
        **{
            f"{low:.0%} to {high:.0%} of the image": counted & (low < area) & (area <= high)
            for low, high in pairwise(AREAS)
        },
        **{f"without a cell at S={size}": without_a_cell(test, Grid(size)) for size in grid_sizes},
    }
    found = {
        f"recall above {score:g}": recalled(results, truth, len(test.classes), score)
        for score in (EVALUATION_SCORE_THRESHOLD, DISPLAY_SCORE_THRESHOLD)
    }
    rows = [
        {"objects": name, "count": str(group.sum()), "share": percent(group[counted].mean())}
        | {column: percent(hits[group].mean()) for column, hits in found.items() if group.any()}
        for name, group in groups.items()
    ]
    print(markdown_table(rows))


if __name__ == "__main__":
    start(lambda: tyro.cli(main, description=__doc__))
