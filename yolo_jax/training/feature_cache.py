"""Running a frozen backbone once over the images, so that its head can train without it."""

import logging
from collections.abc import Sequence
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
from yolo_jax.files import require_space, size_text
from yolo_jax.hosts import host_share, on_all
from yolo_jax.models.yolo import Variables, Yolo, feature_shape, infer

_log = logging.getLogger(__name__)

Entry = tuple[Split, Example, int]  # a view of an image
Wanted = Sequence[tuple[Split, int]]  # so many views of each split
_ALL = slice(None)
_LOG_EVERY = 1000  # views between lines, where there is no progress bar


class FeatureCache:
    def __init__(
        self, root: Path, model: Yolo, backbone: Variables, digest: str, augment: AugmentConfig
    ) -> None:
        self._model, self._backbone = model, backbone
        self._filled: set[tuple[str, int]] = set()
        origin = {
            "backbone": model.config.backbone,
            "weights": digest,
            "image_size": model.config.image_size,
            "precision": np.dtype(model.dtype).name,
        }
        self.store = FeatureStore(root, origin, feature_shape(model), augment)

    def check_space(self, wanted: Wanted) -> None:
        self._require_space(len(self._missing(wanted)))

    def fill(self, wanted: Wanted) -> None:
        """Computes whatever is missing. Hosts that share the folder divide the work."""
        if jax.process_count() > 1:
            on_all(partial(self._fill, wanted, host_share()))
        on_all(partial(self._fill, wanted, _ALL))
        self._filled |= {(split.name, views) for split, views in wanted}

    def _fill(self, wanted: Wanted, share: slice) -> None:
        if missing := self._missing(wanted, share):
            size = self._require_space(len(missing))
            total = sum(len(split) * views for split, views in wanted)
            _log.info(
                f"feature cache: computing {len(missing)} of {total} views; "
                f"{size_text(size)} of disk in {self.store.root}"
            )
            self._compute(missing)

    def _missing(self, wanted: Wanted, share: slice = _ALL) -> list[Entry]:
        return [
            (split, example, view)
            for split, views in wanted
            if (split.name, views) not in self._filled
            for view in range(views)
            for example in split.examples[share]
            if not self.store.has(example, view)
        ]

    def _require_space(self, views: int) -> int:
        size = views * self.store.record.itemsize
        advice = "give another --cache-dir, or fewer --cache-views (0 needs none)"
        require_space(self.store.root, size, "the feature cache", advice)
        return size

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

    def _view(self, entry: Entry) -> tuple[dict[str, Any], tuple[Any, ...]]:
        """The input of `_features`, and the arguments of `FeatureStore.write` that precede them."""
        split, example, view = entry
        image, side = split.image(example), self._model.config.image_size
        size, rng = image.shape[1::-1], np.random.default_rng(self.store.seed(example, view))
        if view == PLAIN:
            window, square = whole_window(size), stretch(image, side)
        else:
            window = draw_window(size, self.store.augment, rng)
            square = crop(image, window, side, self.store.augment.fill)
        seed = rng.integers(2**32, dtype=np.uint32)
        inputs = {"image": square, "seed": seed, "plain": np.bool_(view == PLAIN)}
        return inputs, (example, view, size, window)


@partial(jax.jit, static_argnames=("model", "augment"))
def _features(
    model: Yolo, augment: AugmentConfig, backbone: Variables, views: dict[str, Array]
) -> Float[Array, "N h w C"]:
    def colour(image: Array, seed: Array, plain: Array) -> Array:
        jittered = jitter_colour(jax.random.key(seed), image, augment)
        return jnp.where(plain, image, jittered)

    images = jax.vmap(colour)(views["image"] / 255, views["seed"], views["plain"])
    return jnp.asarray(infer(model, backbone, images, "features"), jnp.float16)
