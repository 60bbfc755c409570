"""Images with one class each, for pretraining: a TFDS data set, or a folder of class folders."""

import hashlib
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from yolo_jax.data.images import IMAGE_SUFFIXES, Image, decode_image, read_image
from yolo_jax.data.store import Stored, find_labelled
from yolo_jax.errors import UserError
from yolo_jax.files import PathLike, as_path, find_files, local_path
from yolo_jax.run_folder import RunFolder

_log = logging.getLogger(__name__)

_MOST_SKIPPED = 10
_SCORED = ("validation", "val", "valid", "test")  # the first of these that is there


@dataclass(frozen=True, repr=False)
class LabelledImages:
    """A sequence of (image, label). Nothing is read ahead, as ImageNet has 1.3 million."""

    name: str
    classes: tuple[str, ...]
    records: Sequence[dict[str, Any]]
    """Each has a `label`, and an `image` that is its file's path or its bytes."""
    fingerprint: str
    """Changes when the records do."""
    rows: Int[np.ndarray, "N"]
    """The records in use."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Image, int]:
        row = int(self.rows[index])
        record, name = self.records[row], f"record {row} of {self.name}"
        image, label = record["image"], int(record["label"])
        if label < 0:
            raise UserError(f"{name} has no label")
        return read_image(Path(image)) if isinstance(image, str) else decode_image(
            image, name
        ), label

    def readable(self, index: int) -> tuple[Image, int]:
        """That image, or the next that can be read: one bad file must not end a week's run."""
        for skipped in range(_MOST_SKIPPED):
            try:
                return self[(index + skipped) % len(self)]
            except UserError as error:
                _log.warning(f"{error}; another image takes its place")
        raise UserError(f"{_MOST_SKIPPED} images of {self.name} in a row cannot be read")

    def first(self, count: int | None) -> LabelledImages:
        return replace(self, rows=self.rows[:count])

    def withhold(self, share: float) -> tuple[LabelledImages, LabelledImages]:
        """The images to train on, and those withheld."""
        count = round(share * len(self))
        if share and not 0 < count < len(self):
            raise UserError(f"a holdout of {share} of {len(self)} images leaves one side empty")
        kept, withheld = np.split(self.rows, [len(self) - count])
        return replace(self, rows=kept), replace(self, name="holdout", rows=withheld)

    def describe(self) -> dict[str, Any]:
        """What a run records of its data."""
        return {"images": len(self), "classes": list(self.classes), "fingerprint": self.fingerprint}


class LabelledData(NamedTuple):
    train: LabelledImages
    scored: LabelledImages | None


def read_labelled(path: PathLike) -> LabelledData:
    root = as_path(path)
    if not root.is_dir():
        raise UserError(f"{root} is not a folder")
    stored = find_labelled(root)
    if len(stored) > 1:
        choices = " or ".join(str(each.directory) for each in stored)
        raise UserError(f"{root} holds several data sets with class labels; give {choices}")
    return _from_tfds(stored[0], root) if stored else _from_folders(local_path(root))


def _from_tfds(stored: Stored, root: Path) -> LabelledData:
    stored.check_readable(root)
    if "train" not in stored.splits:
        raise UserError(f"{stored.directory} has no train split")

    def read(split: str) -> LabelledImages:
        origin = f"{stored.name} {stored.splits[split].num_bytes}"
        return _in_fixed_order(split, stored.classes, stored.records(split), origin)

    others = (read(split) for split in _SCORED if split in stored.splits)
    labelled = (images for images in others if images.records[0]["label"] >= 0)
    return LabelledData(read("train"), next(labelled, None))


def _from_folders(root: Path) -> LabelledData:
    """The class folders lie in `root`, or in its `train` and `val`."""
    # VOC has a class named train, so a split is known by having folders inside.
    splits = {_split(f.name): f for f in sorted(root.glob("*/")) if any(f.glob("[!.]*/"))}
    train = _class_files(splits.get("train", root))
    classes = tuple(train)
    if len(classes) < 2 or all(map(_split, classes)):
        raise UserError(
            f"{root} holds neither a TFDS data set with class labels, nor two or more folders of "
            "images named after their classes"
        )

    def read(name: str, files: dict[str, list[Path]]) -> LabelledImages:
        if unknown := set(files) - set(classes):
            raise UserError(f"{root / name / min(unknown)} is of a class that train/ lacks")
        pairs = [(path, label) for label, key in enumerate(classes) for path in files.get(key, [])]
        origin = str([(path.name, label, path.stat().st_size) for path, label in pairs])
        records = [{"image": str(path), "label": label} for path, label in pairs]
        return _in_fixed_order(name, classes, records, origin)

    folder = next((splits[name] for name in _SCORED if name in splits and "train" in splits), None)
    scored = read(folder.name, _class_files(folder)) if folder else None
    return LabelledData(read("train", train), scored or None)


def _split(folder: str) -> str:
    """The split that a name such as `Training` or `seg_test` stands for, or else nothing."""
    name = re.split(r"[-_ ]", folder.lower())[-1].removesuffix("ing")
    return name if name in ("train", *_SCORED) else ""


def _class_files(root: Path) -> dict[str, list[Path]]:
    folders = sorted(set(root.glob("[!.]*/")) - {root / "__MACOSX"})
    files = {
        f.name: find_files(f, IMAGE_SUFFIXES) for f in folders if not RunFolder(f).config.exists()
    }
    return {name: paths for name, paths in files.items() if paths}


def _in_fixed_order(
    name: str, classes: tuple[str, ...], records: Sequence[dict[str, Any]], origin: str
) -> LabelledImages:
    """Records often lie class by class. Any stretch of this order is a fair sample of them."""
    rows = np.random.RandomState(0).permutation(len(records))  # a stream that NumPy never changes
    fingerprint = hashlib.sha256(os.fsencode(origin)).hexdigest()[:16]
    return LabelledImages(name, classes, records, fingerprint, rows)
