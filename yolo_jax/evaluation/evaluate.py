"""Scoring a detector, or a folder of result files, on a split."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from yolo_jax.config import EVALUATION_SCORE_THRESHOLD, NMS_THRESHOLD
from yolo_jax.data.dataset import Split
from yolo_jax.data.features import FeatureStore
from yolo_jax.detector import Detector, Size
from yolo_jax.evaluation.average_precision import Results, precision_recall, take
from yolo_jax.evaluation.coco import to_coco
from yolo_jax.evaluation.error_analysis import error_shares
from yolo_jax.evaluation.gather import detect_in, ground_truth, image_sizes
from yolo_jax.evaluation.report import Report
from yolo_jax.evaluation.result_files import read_results, write_results
from yolo_jax.files import resolved, staging
from yolo_jax.hardware import environment
from yolo_jax.hosts import check_agreement, on_lead
from yolo_jax.run_folder import METRICS_FILE


def evaluate_detector(
    detector: Detector,
    split: Split,
    out: Path | None = None,
    store: FeatureStore | None = None,
    *,
    score_trained: bool = False,
    coco: bool = False,
    **context: str,
) -> Report:
    """Writes the files to `out`, if given. The `context` is added to the metrics.

    Images that the detector was trained on are refused, unless `score_trained` asks for them.
    On several hosts, all must call it.
    """

    def write(folder: Path) -> None:
        with staging(folder, last=METRICS_FILE) as scratch:
            write_results(scratch, split.name, results, split.ids, split.classes)
            report.write(scratch)

    check_agreement(split.describe())
    results, sizes = detect_in(detector, split, store, score_trained)
    origin = {
        "score_threshold": EVALUATION_SCORE_THRESHOLD,
        "nms_threshold": NMS_THRESHOLD,
        "best_label": detector.best_label,
        "flip": detector.flip,
        "trained_on": sum(example.mark in detector.trained_on for example in split.examples),
        "training": detector.training,
        **environment(),
        **context,
    }
    report = _score(results, split, sizes, origin, coco)
    if out is not None:
        on_lead(partial(write, out))
    return report


def evaluate_results(
    folder: Path,
    split: Split,
    out: Path | None = None,
    limit: int | None = None,
    coco: bool = False,
) -> Report:
    """Scores any detector's result files, on the whole split or on its first `limit` images."""
    results = read_results(folder, split.name, split.ids, split.classes)
    split = split.first(limit)
    results = take(results, results.images < len(split))
    report = _score(results, split, image_sizes(split), {"results": str(resolved(folder))}, coco)
    if out is not None:
        report.write(out)
    return report


def _score(
    results: Results, split: Split, sizes: Sequence[Size], origin: dict[str, object], coco: bool
) -> Report:
    truth = ground_truth(split, sizes)
    curves = precision_recall(results, truth, len(split.classes))
    context = {"split": split.name, "data": list(split.parts), "images": len(split)}
    context |= {"fingerprint": split.fingerprint, **origin}
    return Report(
        curves=dict(zip(split.classes, curves, strict=True)),
        strict_curves=precision_recall(results, truth, len(split.classes), iou_threshold=0.75),
        errors=error_shares(results, truth, split.classes),
        context=context,
        coco=to_coco(results, truth, split, sizes) if coco else None,
    )
