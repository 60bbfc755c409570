"""The limits that the paper admits (section 2.4): small objects, and objects that share a cell."""

import jax
import numpy as np
from jaxtyping import Bool, Float

from yolo_jax.config import Grid
from yolo_jax.core.targets import encode_targets
from yolo_jax.data.dataset import Split
from yolo_jax.evaluation.average_precision import Results, Truth, best_match

# Each function gives a value for every object of a split, in the order of its `Truth`.


def sides(split: Split) -> Float[np.ndarray, "T 2"]:
    """Widths and heights, as shares of the image's."""
    boxes = split.column("boxes")
    return np.asarray(boxes[:, 2:] - boxes[:, :2])


def without_a_cell(split: Split, grid: Grid, min_size: float = 0) -> Bool[np.ndarray, "T"]:
    """Those that training cannot see, as an earlier object has their cell. None is difficult."""
    counts = np.array([len(example.labels) for example in split.examples])
    present = np.arange(counts.max()) < counts[:, None]
    counted = ~split.column("difficult")
    boxes, numbers = np.zeros((*present.shape, 4), np.float32), np.full(present.shape, -1, np.int32)
    boxes[present] = split.column("boxes")
    numbers[present] = np.where(counted, np.arange(len(counted)), -1)
    placed = jax.lax.map(
        lambda image: encode_targets(*image, grid, min_size).labels, (boxes, numbers), batch_size=64
    )
    return counted & ~np.isin(np.arange(len(counted)), placed)


def recalled(results: Results, truth: Truth, classes: int, score: float) -> Bool[np.ndarray, "T"]:
    """Those that a detection above `score` finds, by the rules of AP."""
    match = best_match(results, truth, classes)[results.scores > score]
    return np.isin(np.arange(len(truth.labels)), match)
