"""`yolo-jax evaluate`."""

import logging
from functools import partial
from pathlib import Path

from yolo_jax.config import Precision
from yolo_jax.errors import UserError, require_extra
from yolo_jax.files import as_path, read_json, resolved
from yolo_jax.run_folder import METRICS_FILE, is_shipped

_log = logging.getLogger(__name__)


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
    flip: bool = False,
    coco: bool = False,
    score_trained: bool = False,
    precision: Precision = "float32",
) -> None:
    """Score a model, or a folder of result files, by the VOC devkit's rules.

    Example: yolo-jax evaluate runs/a --data data --out runs/a-test

    Args:
        model: voc2007, a run folder, a model file, Darknet's .weights file, or a folder of
            comp4_det_<split>_<class>.txt files.
        data: A folder that `prepare` wrote, or a TFDS data directory.
        out: Where metrics.json, the plot and a model's result files go.
        split: train, validation or test, or several joined by +.
        limit: Score only this many images, the first by id.
        cfg: The Darknet cfg of a .weights file.
        best_label: Report each box under its best class only.
        flip: Average with the predictions for the mirrored image, at twice the time.
        coco: Also give COCO's AP at IoU 0.5:0.95, and write the detections as COCO's JSON.
        score_trained: Score images that the model was trained on, which is otherwise refused.
        precision: The network's arithmetic.
    """
    if coco:
        require_extra("faster_coco_eval", "coco", "--coco")
    from yolo_jax.cluster import joined
    from yolo_jax.data.dataset import Dataset
    from yolo_jax.detector import Detector
    from yolo_jax.evaluation.evaluate import evaluate_detector, evaluate_results
    from yolo_jax.evaluation.report import table
    from yolo_jax.evaluation.result_files import is_results_folder
    from yolo_jax.hosts import on_lead
    from yolo_jax.weights.detectors import read_detector

    model, out, dataset = as_path(model), as_path(out), Dataset(data)
    source = str(model if is_shipped(model) else resolved(model))
    images = dataset.read(split)
    scored = {"split": split, "data": list(images.parts)}
    if is_results_folder(model):
        if cfg or best_label or flip:
            raise UserError(
                f"--cfg, --best-label and --flip are for a model, and {model} holds result files"
            )
        _check_out(out, {"results": source, **scored}, coco)
        report = evaluate_results(model, images, out, limit, coco)
    else:
        with joined():
            wanted = {"model": source, **scored, "best_label": best_label, "flip": flip}
            on_lead(partial(_check_out, out, wanted, coco))
            trained = on_lead(partial(read_detector, model, cfg))
            detector = Detector(trained, precision, best_label, flip)
            report = evaluate_detector(
                detector,
                images.first(limit),
                out,
                score_trained=score_trained,
                coco=coco,
                model=source,
            )
    _log.info(table(report.metrics))


def _check_out(out: Path, wanted: dict[str, object], coco: bool) -> None:
    """Only the same evaluation may be replaced."""
    from yolo_jax.evaluation.result_files import has_results

    if (out / METRICS_FILE).exists():
        there = read_json(out / METRICS_FILE)
        if there | wanted != there or ("coco" in there and not coco):
            raise UserError(f"{out} holds another evaluation; use a new --out")
    elif "model" in wanted and has_results(out):
        raise UserError(f"{out} holds another detector's result files; use a new --out")
