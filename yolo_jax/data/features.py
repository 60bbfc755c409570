"""A frozen backbone's features on disk: one file for each view of each image.

A file is named by a hash of everything that determines it, and appears only once it is whole. So
runs can share a folder, an interrupted filling loses nothing, and no file can be stale.
"""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from yolo_jax.config import AugmentConfig
from yolo_jax.data.augment import Window
from yolo_jax.data.dataset import Example
from yolo_jax.errors import UserError
from yolo_jax.files import replacing

# Raise this whenever the layout of a file, or the way its content is computed, changes.
FORMAT_VERSION = 1
PLAIN = 0  # the view that shows an image as `detect` sees it

Features = Float[np.ndarray, "h w C"]


@dataclass(frozen=True)
class FeatureStore:
    root: Path
    origin: dict[str, Any]
    """The backbone, a digest of its weights, its input size and its precision."""
    shape: tuple[int, ...]
    """Of one image's features."""
    augment: AugmentConfig

    @cached_property
    def folder(self) -> Path:
        return self.root / f"{self.origin['backbone']}-{_digest(FORMAT_VERSION, self.origin)}"

    @cached_property
    def record(self) -> np.dtype:
        """A file's content: the image's width and height, the view's window, and its features."""
        fields = [("size", "<i8", 2), ("window", "<f8", (2, 2)), ("features", "<f2", self.shape)]
        return np.dtype(fields)

    def seed(self, example: Example, view: int) -> int:
        """For a view's augmentation. A run's own seed plays no part, so all seeds share views."""
        return int(_digest(example.id, example.checksum, view), 16)

    def path(self, example: Example, view: int) -> Path:
        augment = None if view == PLAIN else self.augment.of_a_view
        return self.folder / f"{_digest(self.seed(example, view), augment)}.features"

    def has(self, example: Example, view: int) -> bool:
        path = self.path(example, view)
        return path.exists() and path.stat().st_size == self.record.itemsize

    def read(self, example: Example, view: int) -> tuple[tuple[int, ...], Window, Features]:
        record = np.frombuffer(self.path(example, view).read_bytes(), self.record)[0]
        return tuple(record["size"].tolist()), record["window"], record["features"]

    def write(
        self, example: Example, view: int, size: tuple[int, ...], window: Window, features: Features
    ) -> None:
        if not np.isfinite(features).all():
            raise UserError(
                f"the features of {example.id} overflow float16; use --cache-views 0, in a new "
                "--workdir"
            )
        with replacing(self.path(example, view)) as scratch:
            scratch.write_bytes(np.array((size, window, features), self.record).tobytes())


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:24]
