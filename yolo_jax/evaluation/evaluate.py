"""Scoring a detector, or a folder of result files, on a split."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from yolo_jax.config import EVALUATION_SCORE_THRESHOLD, NMS_THRESHOLD
from yolo_jax.data.dataset import Example, Split
from yolo_jax.data.features import PLAIN, FeatureStore
from yolo_jax.data.prefetch import load_ahead
from yolo_jax.detector import Detector, Size
from yolo_jax.errors import UserError
from yolo_jax.evaluation.average_precision import Results, Truth, precision_recall
from yolo_jax.evaluation.error_analysis import error_shares
from yolo_jax.evaluation.report import METRICS_FILE, Report
from yolo_jax.evaluation.result_files import DECIMALS, read_results, write_results
from yolo_jax.files import staging


def evaluate_detector(
    detector: Detector,
    split: Split,
    out: Path | None = None,
    store: FeatureStore | None = None,
    **context: str,
) -> Report:
    """Detects in every image once, at Darknet's thresholds. Writes the files to `out`, if given.

    A `store` that holds the plain views of the split saves running the backbone. The
    `context` is added to the metrics.
    """
    if detector.classes != split.classes:
        raise UserError(
            f"the model's classes ({', '.join(detector.classes)}) are not the data's "
            f"({', '.join(split.classes)})"
        )

    def load(example: Example) -> tuple[np.ndarray, Size]:
        if store is None:
            return detector.fit(split.image(example))
        size, _, features = store.read(example, PLAIN)
        return features, size

    sizes = []

    def measure(loaded: tuple[np.ndarray, Size]) -> tuple[np.ndarray, Size]:
        sizes.append(loaded[1])
        return loaded

    inputs = map(measure, load_ahead(load, split.examples))
    stream = detector.stream_fitted(inputs, EVALUATION_SCORE_THRESHOLD, NMS_THRESHOLD)
    found = list(tqdm(stream, split.name, len(split), leave=False, unit="image", disable=None))
    boxes, scores, labels = map(np.concatenate, zip(*found, strict=True))
    results = Results(
        np.repeat(np.arange(len(split)), [len(image.scores) for image in found]),
        labels,
        # Rounded as in the result files, so that those give exactly the same figures.
        boxes.astype(np.float64).round(DECIMALS),
        scores.astype(np.float64).round(DECIMALS),
    )
    origin = {
        "score_threshold": EVALUATION_SCORE_THRESHOLD,
        "nms_threshold": NMS_THRESHOLD,
        "training": detector.training,
        **context,
    }
    report = _score(results, split, sizes, origin)
    if out is not None:
        with staging(out, last=METRICS_FILE) as scratch:
            ids = [example.id for example in split.examples]
            write_results(scratch, split.name, results, ids, split.classes)
            report.write(scratch)
    return report


def evaluate_results(
    folder: Path, split: Split, out: Path | None = None, limit: int | None = None
) -> Report:
    """Scores any detector's result files, on the whole split or on its first `limit` images."""
    results = read_results(folder, split.name, [e.id for e in split.examples], split.classes)
    split = split.first(limit)
    inside = results.images < len(split)
    sizes = list(load_ahead(lambda example: split.image(example).shape[1::-1], split.examples))
    results = Results(*(column[inside] for column in results))
    report = _score(results, split, sizes, {"results": str(folder.resolve())})
    if out is not None:
        report.write(out)
    return report


def _score(
    results: Results, split: Split, sizes: Sequence[Size], origin: dict[str, object]
) -> Report:
    truth = _truth(split.examples, sizes)
    curves = precision_recall(results, truth, len(split.classes))
    if all(curve is None for curve in curves):
        raise UserError(f"the {len(split)} images of {split.name} hold no objects to score")
    context = {"split": split.name, "data": list(split.parts), "images": len(split), **origin}
    return Report(
        curves=dict(zip(split.classes, curves, strict=True)),
        strict_curves=precision_recall(results, truth, len(split.classes), iou_threshold=0.75),
        errors=error_shares(results, truth, split.classes),
        context=context,
    )


def _truth(examples: Sequence[Example], sizes: Sequence[Size]) -> Truth:
    images = np.repeat(np.arange(len(examples)), [len(e.labels) for e in examples])
    fractions = np.concatenate([e.boxes for e in examples]).astype(np.float64)
    # Rounding undoes float32's error in the fractions, which could tip an IoU of exactly 0.5.
    boxes = (fractions * np.tile(sizes, 2)[images]).round(3)
    labels = np.concatenate([e.labels for e in examples])
    return Truth(images, labels, boxes, np.concatenate([e.difficult for e in examples]))
