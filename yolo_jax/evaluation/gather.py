"""A split's objects, and a detector's or a folder's detections in it, as tables to compare."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from yolo_jax.config import EVALUATION_SCORE_THRESHOLD, NMS_THRESHOLD
from yolo_jax.data.dataset import Example, Split
from yolo_jax.data.features import PLAIN, FeatureStore
from yolo_jax.data.prefetch import load_ahead
from yolo_jax.detector import Detections, Detector, Fitted, Size, load
from yolo_jax.errors import UserError
from yolo_jax.evaluation.average_precision import Results, Truth, take
from yolo_jax.evaluation.result_files import DECIMALS, is_results_folder, read_results
from yolo_jax.files import as_path
from yolo_jax.hosts import map_shares


def gather(source: Path, split: Split, cfg: Path | None = None) -> Results:
    """What a folder of result files holds, or what a model finds."""
    if cfg is None and is_results_folder(source := as_path(source)):
        return read_results(source, split.name, split.ids, split.classes)
    return detect_in(load(source, cfg=cfg), split)[0]


def detect_in(
    detector: Detector, split: Split, store: FeatureStore | None = None, score_trained: bool = False
) -> tuple[Results, Sequence[Size]]:
    """Detects in every image once, at Darknet's thresholds. Returns the images' sizes too.

    Each host takes its share of the images, and all get the whole result.
    """

    def detect(share: slice) -> list[tuple[Detections, Size]]:
        ours = replace(split, examples=split.examples[share])
        inputs = ((fitted, fitted[1]) for fitted in fitted_images(detector, ours, store))
        return list(detector.stream_fitted(inputs, EVALUATION_SCORE_THRESHOLD, NMS_THRESHOLD))

    if not score_trained:
        split.check_unseen(detector.trained_on)
    found, sizes = zip(*map_shares(detect), strict=True)
    return to_results(found, detector, split), sizes


def fitted_images(
    detector: Detector, split: Split, store: FeatureStore | None = None
) -> Iterable[Fitted]:
    """A `store` that holds the plain views of the split saves running the backbone."""
    if not set(split.classes) <= set(detector.classes):
        raise UserError(
            f"the model's classes ({', '.join(detector.classes)}) are not the data's "
            f"({', '.join(split.classes)})"
        )

    def read(example: Example) -> Fitted:
        if store is None:
            return detector.fit(split.image(example))
        size, _, features = store.read(example, PLAIN)
        return features, size

    loaded = load_ahead(read, split.examples)
    return tqdm(loaded, split.name, len(split), leave=False, unit="image", disable=None)


def to_results(found: Sequence[Detections], detector: Detector, split: Split) -> Results:
    """Classes are matched by name. Those that the split lacks are dropped."""
    numbers = {name: number for number, name in enumerate(split.classes)}
    boxes, scores, labels = map(np.concatenate, zip(*found, strict=True))
    results = Results(
        np.repeat(np.arange(len(found)), [len(image.scores) for image in found]),
        np.array([numbers.get(name, -1) for name in detector.classes])[labels],
        # Rounded as in the result files, so that those give exactly the same figures.
        boxes.astype(np.float64).round(DECIMALS),
        scores.astype(np.float64).round(DECIMALS),
    )
    return take(results, results.labels >= 0)


def image_sizes(split: Split) -> list[Size]:
    return list(load_ahead(lambda example: split.image(example).shape[1::-1], split.examples))


def ground_truth(split: Split, sizes: Sequence[Size] | None = None) -> Truth:
    """Without the images' `sizes`, it reads the images."""
    split.check_objects()
    examples, sizes = split.examples, sizes or image_sizes(split)
    images = np.repeat(np.arange(len(examples)), [len(e.labels) for e in examples])
    fractions = split.column("boxes").astype(np.float64)
    # Rounding undoes float32's error in the fractions, which could tip an IoU of exactly 0.5.
    boxes = (fractions * np.tile(sizes, 2)[images]).round(3)
    return Truth(images, split.column("labels"), boxes, split.column("difficult"))
