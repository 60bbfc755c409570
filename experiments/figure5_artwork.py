"""Figure 5: how well a model that learned from photographs finds people in artwork.

    yolo-jax prepare PeopleArt --out art
    python experiments/figure5_artwork.py runs/a --data data art --out figure5.png

Scores the class `person` on the test split of each prepared data set, and draws the curves. Images
that the model was trained on are left out: People-Art has some of VOC2007's photos.
"""

from dataclasses import replace
from pathlib import Path

import tyro

from yolo_jax.cli.main import start
from yolo_jax.errors import UserError
from yolo_jax.evaluation.markdown import markdown_table, percent

PAPER = {
    "voc/2007": {"paper's AP": "59.2"},
    "picasso": {"paper's AP": "53.3", "paper's best F1": "0.590"},
    "people_art": {"paper's AP": "45"},
}


def main(model: Path, /, data: tuple[Path, ...], out: Path, cfg: Path | None = None) -> None:
    from yolo_jax.data.dataset import Dataset
    from yolo_jax.detector import load
    from yolo_jax.evaluation.evaluate import evaluate_detector
    from yolo_jax.plots.curves import plot_precision_recall

    if not data:
        raise UserError("--data needs at least one prepared data set")
    tests = [Dataset(path).read("test").only("person") for path in data]
    detector, rows, curves = load(model, cfg=cfg), [], {}
    seen = detector.trained_on
    for test in tests:
        name = next(iter(test.parts)).removesuffix(" test")
        unseen = replace(test, examples=[e for e in test.examples if e.mark not in seen])
        if not unseen:
            raise UserError(f"{model} was trained on every test image of {name}")
        curves[name] = curve = evaluate_detector(detector, unseen).curves["person"]
        assert curve is not None  # a split without people has been refused
        row = {"data": name, "images": str(len(unseen)), "AP": percent(curve.eleven_point_ap)}
        row |= {"AP by area": percent(curve.area_ap), "best F1": f"{curve.best_f1:.3f}"}
        rows.append(row | {"left out": str(len(test) - len(unseen))} | PAPER.get(name, {}))
    plot_precision_recall({n: curve for n, curve in curves.items() if curve}, "person", out)
    print(markdown_table(rows))


if __name__ == "__main__":
    start(lambda: tyro.cli(main, description=__doc__))
