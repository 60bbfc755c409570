"""Figure 4: what each class's best detections are, for any detectors.

    python experiments/figure4_errors.py runs/a other/results --data data --out figure4.png

Each is a model or a folder of result files. `--names` labels them.
"""

from pathlib import Path

import tyro

from yolo_jax.cli.main import start
from yolo_jax.errors import UserError
from yolo_jax.evaluation.markdown import markdown_table

PAPER = {
    "YOLO, in the paper": (0.655, 0.19, 0.0675, 0.04, 0.0475),
    "Fast R-CNN, in the paper": (0.716, 0.086, 0.043, 0.019, 0.136),
}


def main(
    detectors: tuple[Path, ...],
    /,
    data: Path,
    out: Path,
    names: tuple[str, ...] = (),
    cfg: Path | None = None,
) -> None:
    from yolo_jax.data.dataset import Dataset
    from yolo_jax.evaluation.error_analysis import KINDS, error_shares
    from yolo_jax.evaluation.gather import gather, ground_truth
    from yolo_jax.plots.shares import plot_shares

    names = names or tuple(map(str, detectors))
    if len(set(names)) != len(detectors):
        raise UserError("give each detector one name of its own")
    test = Dataset(data).read("test")
    truth, bars = ground_truth(test), {}
    for name, path in zip(names, detectors, strict=True):
        results = gather(path, test, cfg if path.suffix == ".weights" else None)
        bars[name] = error_shares(results, truth, test.classes)
    bars |= {name: dict(zip(KINDS, shares, strict=True)) for name, shares in PAPER.items()}
    plot_shares({"": bars}, "", out)
    rows = [
        {"%": name} | {k: f"{100 * s:.2f}" for k, s in bar.items()} for name, bar in bars.items()
    ]
    print(markdown_table(rows))


if __name__ == "__main__":
    start(lambda: tyro.cli(main, description=__doc__))
