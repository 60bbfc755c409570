"""The Grain pipeline from a split to training batches."""

from collections.abc import Generator
from functools import partial

import grain
import numpy as np

from yolo_jax.config import AugmentConfig, Config
from yolo_jax.data.augment import crop_and_flip
from yolo_jax.data.dataset import Example, Split


def training_batches(
    split: Split, config: Config, start: int, workers: int
) -> Generator[dict[str, np.ndarray], None, None]:
    """Batches `start` to `config.steps`, of uint8 `image` with padded `boxes` and `labels`.

    Batch k depends on the seed and k alone, so resuming is a slice and saves no iterator state.
    """
    slots = max(1, *(int((~example.difficult).sum()) for example in split.examples))
    load = partial(
        _load, split=split, side=config.model.image_size, augment=config.augment, slots=slots
    )
    # random_map must come before the slice, which would otherwise shift its random numbers.
    examples = grain.MapDataset.source(split.examples).seed(config.seed).shuffle().repeat()
    batches = examples.random_map(load).batch(config.batch_size)[start : config.steps]
    threads = 1 if workers else 2
    stream = batches.to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=2 * threads))
    if workers:
        stream = stream.mp_prefetch(grain.MultiprocessingOptions(num_workers=workers))
    iterator = iter(stream)
    try:
        yield from iterator
    finally:
        iterator.close()


def _load(
    example: Example,
    rng: np.random.Generator,
    *,
    split: Split,
    side: int,
    augment: AugmentConfig,
    slots: int,
) -> dict[str, np.ndarray]:
    # As in Darknet, difficult objects are left out, and a shuffle decides who gets a shared cell.
    chosen = rng.permutation(np.flatnonzero(~example.difficult))
    boxes, labels = np.zeros((slots, 4), np.float32), np.full(slots, -1, np.int32)
    labels[: len(chosen)] = example.labels[chosen]
    image, boxes[: len(chosen)] = crop_and_flip(
        split.image(example), example.boxes[chosen], side, augment, rng
    )
    return {"image": image, "boxes": boxes, "labels": labels}
