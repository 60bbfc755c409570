"""Running a frozen backbone once over the images, so that its head can train without it."""

import hashlib
import logging
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from tqdm import tqdm

from yolo_jax.batching import ROWS_PER_DEVICE, map_batches, replicate
from yolo_jax.config import AugmentConfig
from yolo_jax.core.colour import jitter_colour
from yolo_jax.data.augment import crop, draw_window, whole_window
from yolo_jax.data.dataset import Example, Split
from yolo_jax.data.features import PLAIN, FeatureStore
from yolo_jax.data.images import stretch
from yolo_jax.data.prefetch import load_ahead
from yolo_jax.errors import UserError
from yolo_jax.models.yolo import Variables, Yolo, feature_shape

_log = logging.getLogger(__name__)

Entry = tuple[Split, Example, int]  # a view of an image
_LOG_EVERY = 1000  # views between lines, where there is no progress bar


class FeatureCache:
    def __init__(
        self, root: Path, model: Yolo, backbone: Variables, augment: AugmentConfig
    ) -> None:
        self._model, self._backbone = model, backbone
        self._filled: set[tuple[str, int]] = set()
        weights = hashlib.sha256()
        for leaf in jax.tree.leaves(backbone):
            weights.update(leaf.tobytes())
        self.weights_digest = weights.hexdigest()[:16]
        origin = {
            "backbone": model.config.backbone,
            "weights": self.weights_digest,
            "image_size": model.config.image_size,
            "precision": np.dtype(model.dtype).name,
        }
        self.store = FeatureStore(root, origin, feature_shape(model), augment)

    def fill(self, wanted: Iterable[tuple[Split, int]]) -> None:
        """Computes whatever is missing of so many views of each split."""
        wanted = [
            (split, views) for split, views in wanted if (split.name, views) not in self._filled
        ]
        entries = [(s, e, view) for s, views in wanted for view in range(views) for e in s.examples]
        missing = [entry for entry in entries if not self.store.has(*entry[1:])]
        if missing:
            self._announce(len(missing), len(entries))
            self._compute(missing)
        self._filled |= {(split.name, views) for split, views in wanted}

    def _compute(self, missing: list[Entry]) -> None:
        compute = partial(_features, self._model, self.store.augment, replicate(self._backbone))
        # Always whole batches, so that where a filling was interrupted changes no rounding.
        rows = ROWS_PER_DEVICE * jax.local_device_count()
        computed = map_batches(compute, load_ahead(self._view, missing), rows)
        bar = tqdm(computed, "features", len(missing), unit="view", disable=None)
        for done, (features, (example, view, size, window)) in enumerate(bar, start=1):
            self.store.write(example, view, size, window, features)
            if bar.disable and done % _LOG_EVERY == 0:
                _log.info(f"features: {done}/{len(missing)}")

    def _announce(self, missing: int, total: int) -> None:
        root = self.store.root
        root.mkdir(parents=True, exist_ok=True)
        needed, free = missing * self.store.record.itemsize, shutil.disk_usage(root).free
        size = tqdm.format_sizeof(needed, "B")
        if needed > free:
            raise UserError(
                f"the feature cache needs {size} of disk, and {root} has "
                f"{tqdm.format_sizeof(free, 'B')} free; give another --cache-dir, or fewer "
                "--cache-views (0 needs none)"
            )
        _log.info(f"feature cache: computing {missing} of {total} views; {size} of disk in {root}")

    def _view(self, entry: Entry) -> tuple[dict[str, Any], tuple[Any, ...]]:
        """The input of `_features`, and the arguments of `FeatureStore.write` that precede them."""
        split, example, view = entry
        image, side = split.image(example), self._model.config.image_size
        size, rng = image.shape[1::-1], np.random.default_rng(self.store.seed(example, view))
        if view == PLAIN:
            window, square = whole_window(size), stretch(image, side)
        else:
            window = draw_window(size, self.store.augment, rng)
            square = crop(image, window, side)
        seed = rng.integers(2**32, dtype=np.uint32)
        inputs = {"image": square, "seed": seed, "plain": np.bool_(view == PLAIN)}
        return inputs, (example, view, size, window)


@partial(jax.jit, static_argnames=("model", "augment"))
def _features(
    model: Yolo, augment: AugmentConfig, backbone: Variables, views: dict[str, Array]
) -> Float[Array, "N h w C"]:
    def colour(image: Array, seed: Array, plain: Array) -> Array:
        jittered = jitter_colour(jax.random.key(seed), image, augment.saturation, augment.exposure)
        return jnp.where(plain, image, jittered)

    images = jax.vmap(colour)(views["image"] / 255, views["seed"], views["plain"])
    return jnp.asarray(model.apply(backbone, images, method="features"), jnp.float16)
