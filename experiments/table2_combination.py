"""Table 2: what another detector gains when ours raises the scores of the boxes that both find.

    python experiments/table2_combination.py runs/a other/results --data data

Each of the two is a model or a folder of result files. The boost is fitted on one half of the test
images, and every figure is from the other half. yolo_jax/evaluation/rescoring.py has the formula.
"""

from pathlib import Path

import tyro

from yolo_jax.cli.main import start
from yolo_jax.evaluation.markdown import markdown_table, percent

COLUMNS = ("other detector", "alone", "YOLO alone", "combined", "gain")
PAPER = ("Fast R-CNN, in the paper", "71.8", "63.4", "75.0", "+3.2")


def main(
    ours: Path, other: Path, /, data: Path, name: str | None = None, cfg: Path | None = None
) -> None:
    import numpy as np

    from yolo_jax.data.dataset import Dataset
    from yolo_jax.evaluation.average_precision import Results, Truth, mean_ap, take
    from yolo_jax.evaluation.gather import gather, ground_truth
    from yolo_jax.evaluation.rescoring import fit_boost, rescore

    test = Dataset(data).read("test")
    classes, scored = len(test.classes), np.isin(test.ids, test.withhold(0.5)[1].ids)

    def halves[Rows: (Truth, Results)](table: Rows) -> tuple[Rows, Rows]:
        return take(table, ~scored[table.images]), take(table, scored[table.images])

    theirs_to_fit, theirs = halves(gather(other, test))
    yolo_to_fit, yolo = halves(gather(ours, test, cfg))
    truth_to_fit, truth = halves(ground_truth(test))
    boost = fit_boost(theirs_to_fit, yolo_to_fit, truth_to_fit, classes)
    maps = [
        mean_ap(r, truth, classes) for r in (theirs, yolo, rescore(theirs, yolo, classes, boost))
    ]
    row = (name or str(other), *map(percent, maps), f"{100 * (maps[2] - maps[0]):+z.1f}")
    print(markdown_table([dict(zip(COLUMNS, cells, strict=True)) for cells in (row, PAPER)]))
    print(f"{boost} was fitted on {(~scored).sum()} images, and scored on {scored.sum()} others.")


if __name__ == "__main__":
    start(lambda: tyro.cli(main, description=__doc__))
