"""The Grain pipeline from a split to training batches."""

import multiprocessing
import os
import shutil
import signal
import threading
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, cast

import grain
import jax
import numpy as np

from yolo_jax.config import Config, PretrainConfig, RunConfig
from yolo_jax.data.augment import crop, draw_window, inner_window, mirror_at_random, move_boxes
from yolo_jax.data.dataset import Example, Split
from yolo_jax.data.features import FeatureStore
from yolo_jax.data.labelled import LabelledImages
from yolo_jax.data.mosaic import View, mirror, mosaic
from yolo_jax.hosts import host_share
from yolo_jax.stopping import STOP_SIGNALS, raise_if_stopped

Batches = Generator[dict[str, np.ndarray]]


def training_batches(
    split: Split, config: Config, start: int, workers: int, store: FeatureStore | None = None
) -> Batches:
    """This host's share of batches `start` to `config.steps`: uint8 `image`, `boxes` and `labels`.

    Boxes are padded. With a `store`, the `features` of a random view take the place of the `image`.
    Batch k depends on the seed and k alone, so resuming is a slice and saves no iterator state.
    """
    slots = max(1, *(int((~example.difficult).sum()) for example in split.examples))
    slots *= 4 if config.augment.mosaic else 1
    load = partial(_load, split=split, config=config, store=store, slots=slots)
    return _batches(split.examples, load, config, start, workers)


def pretraining_batches(
    images: LabelledImages, config: PretrainConfig, start: int, workers: int
) -> Batches:
    """As `training_batches`, of uint8 `image` and its `label`."""
    load = partial(_load_labelled, images=images, config=config)
    return _batches(range(len(images)), load, config, start, workers)


def _batches(
    source: Any, load: Callable[..., Any], config: RunConfig, start: int, workers: int
) -> Batches:
    # random_map must come before the slices, which would otherwise shift its random numbers.
    examples = grain.MapDataset.source(source).seed(config.seed).shuffle().repeat()
    ours = examples.random_map(load)[host_share()]
    batches = ours.batch(config.batch_size // jax.process_count())[start : config.steps]
    threads = 1 if workers else 2
    stream = batches.to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=2 * threads))
    if workers:
        options = grain.MultiprocessingOptions(num_workers=workers)
        stream = stream.mp_prefetch(options, worker_init_fn=_follow_parent)
    iterator = iter(stream)
    try:
        yield from iterator
    except RuntimeError:
        raise_if_stopped()  # a signal to the whole group ends a worker that is still starting
        raise
    finally:
        iterator.close()


def _follow_parent(worker: int, workers: int) -> None:
    """A worker must last while its parent saves a checkpoint, and no longer than its parent."""

    def leave() -> None:
        cast(Any, multiprocessing.parent_process()).join()
        os._exit(1)

    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=leave, daemon=True).start()


def choose_workers(config: Config | PretrainConfig, decoding: bool = True) -> int:
    """Half of the cores that we may use, as far as their batches fit in shared memory.

    Workers pass batches through /dev/shm, which has only 64 MB in a default container.
    """
    if config.workers is not None:
        return config.workers
    if not decoding or jax.default_backend() == "cpu":  # where the network needs every core
        return 0
    batch_bytes = config.batch_size * config.model.image_size**2 * 3 // jax.process_count()
    room = shutil.disk_usage("/dev/shm").free // (4 * batch_bytes)
    return min(len(os.sched_getaffinity(0)) // 2, room, 16)


def _load(
    example: Example,
    rng: np.random.Generator,
    *,
    split: Split,
    config: Config,
    store: FeatureStore | None,
    slots: int,
) -> dict[str, np.ndarray]:
    draw = partial(_view, rng=rng, split=split, config=config, store=store)
    view = draw(example)
    if config.augment.mosaic and rng.random() < config.augment.mosaic:
        others = [draw(split.examples[i]) for i in rng.integers(len(split), size=3).tolist()]
        view = mosaic([view, *others], rng)
    boxes, labels = np.zeros((slots, 4), np.float32), np.full(slots, -1, np.int32)
    boxes[: len(view.boxes)], labels[: len(view.labels)] = view.boxes, view.labels
    return {"image" if store is None else "features": view.square, "boxes": boxes, "labels": labels}


def _view(
    example: Example,
    rng: np.random.Generator,
    split: Split,
    config: Config,
    store: FeatureStore | None,
) -> View:
    # As in Darknet, difficult objects are left out, and a shuffle decides who gets a shared cell.
    chosen = rng.permutation(np.flatnonzero(~example.difficult))
    if store is None:
        image = split.image(example)
        size = image.shape[1::-1]
        window = draw_window(size, config.augment, rng)
        square = crop(image, window, config.model.image_size, config.augment.fill)
    else:
        size, window, square = store.read(example, int(rng.integers(config.cache_views)))
    view = View(square, move_boxes(example.boxes[chosen], size, window), example.labels[chosen])
    mirrored = store is not None and config.augment.mirror_features and rng.random() < 0.5
    return mirror(view) if mirrored else view


def _load_labelled(
    index: int, rng: np.random.Generator, *, images: LabelledImages, config: PretrainConfig
) -> dict[str, Any]:
    image, label = images.readable(index)
    window = inner_window(image.shape[1::-1], config.margin, rng.random(2))
    window = mirror_at_random(window, rng) if config.flip else window
    return {"image": crop(image, window, config.model.image_size, "edge"), "label": np.int32(label)}
