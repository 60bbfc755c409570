"""`yolo-jax evaluate`."""

from pathlib import Path

from yolo_jax.config import Precision
from yolo_jax.errors import UserError
from yolo_jax.files import local_path, read_json


def evaluate(
    model: Path,
    /,
    *,
    data: Path,
    out: Path,
    split: str = "test",
    limit: int | None = None,
    cfg: Path | None = None,
    best_label: bool = False,
    precision: Precision = "float32",
) -> None:
    """Score a model, or a folder of result files, by the VOC devkit's rules.

    Args:
        model: A run folder, a model file, Darknet's .weights file, or a folder of
            comp4_det_<split>_<class>.txt files.
        data: A folder that `prepare` wrote, or a TFDS data directory.
        out: Where metrics.json, the plot and a model's result files go.
        split: train, validation or test, or several joined by +.
        limit: Score only this many images, the first by id.
        cfg: The Darknet cfg of a .weights file.
        best_label: Report each box under its best class only.
        precision: The network's arithmetic.
    """
    from yolo_jax.data.dataset import Dataset
    from yolo_jax.detector import load
    from yolo_jax.evaluation.evaluate import evaluate_detector, evaluate_results
    from yolo_jax.evaluation.report import METRICS_FILE, table
    from yolo_jax.evaluation.result_files import has_results, is_results_folder

    model, out, dataset = local_path(model), local_path(out), Dataset(data)
    is_model = not is_results_folder(model)
    source = str(model.resolve())
    if (out / METRICS_FILE).exists():
        there = read_json(out / METRICS_FILE)
        scored = there.get("model" if is_model else "results"), there.get("split")
        if scored != (source, split) or there.get("best_label", False) != best_label:
            raise UserError(f"{out} holds another evaluation; use a new --out")
    elif is_model and has_results(out):
        raise UserError(f"{out} holds another detector's result files; use a new --out")
    if not is_model and (cfg or best_label):
        raise UserError(f"--cfg and --best-label are for a model, and {model} holds result files")
    if is_model:
        images = dataset.read(split).first(limit)
        detector = load(model, precision, cfg=cfg, best_label=best_label)
        report = evaluate_detector(detector, images, out, model=source)
    else:
        report = evaluate_results(model, dataset.read(split), out, limit)
    print(table(report.metrics))
