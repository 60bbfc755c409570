"""Reading prepared data. Training and evaluation both go through here."""

import hashlib
import os
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from yolo_jax.config import Config
from yolo_jax.data.images import Image, decode_image
from yolo_jax.data.schema import UNLABELLED, VOC_YEARS
from yolo_jax.data.store import Stored, find_stored
from yolo_jax.errors import UserError, listing
from yolo_jax.files import PathLike, as_path


class Example(NamedTuple):
    """An image's annotation, and where to find its pixels."""

    id: str
    boxes: Float[np.ndarray, "M 4"]
    """Corners in image fractions."""
    labels: Int[np.ndarray, "M"]
    difficult: Bool[np.ndarray, "M"]
    checksum: int
    part: str
    position: int

    @property
    def mark(self) -> str:
        """Tells this image from all others, by its id and its bytes."""
        return hashlib.sha256(f"{self.id} {self.checksum}".encode()).hexdigest()[:12]


@dataclass(frozen=True, repr=False)
class Split:
    """Examples in order of id, so that a run does not depend on how its data was prepared."""

    name: str
    classes: tuple[str, ...]
    examples: Sequence[Example]
    parts: Mapping[str, Sequence[dict[str, Any]]]
    """The records of each TFDS split, under names such as "voc/2007 train"."""

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def ids(self) -> list[str]:
        return [example.id for example in self.examples]

    def column(self, name: Literal["boxes", "labels", "difficult"]) -> np.ndarray:
        """A row for each object of each image."""
        return np.concatenate([getattr(example, name) for example in self.examples])

    def image(self, example: Example) -> Image:
        record = self.parts[example.part][example.position]
        return decode_image(record["image"], f"{example.id} in {example.part}")

    def file_name(self, example: Example) -> str:
        return str(self.parts[example.part][example.position]["image/filename"].decode())

    def first(self, count: int | None) -> Split:
        if count is not None and count < 1:
            raise UserError(f"limit must be at least 1, not {count}")
        return replace(self, examples=self.examples[:count])

    def only(self, name: str) -> Split:
        """All images, with the objects of one class."""
        if name not in self.classes:
            raise UserError(f"{', '.join(self.parts)} has no class {name!r}")

        def narrow(e: Example) -> Example:
            rows = e.labels == self.classes.index(name)
            return e._replace(
                boxes=e.boxes[rows], labels=0 * e.labels[rows], difficult=e.difficult[rows]
            )

        return replace(self, classes=(name,), examples=list(map(narrow, self.examples)))

    def withhold(self, share: float) -> tuple[Split, Split]:
        """The images to train on, and those withheld. A hash of the id decides, not a seed."""
        ids = set(self.ids)
        withheld = hashed_share(ids, share)
        if share and not 0 < len(withheld) < len(ids):
            raise UserError(f"a holdout of {share} of {len(ids)} images leaves one side empty")
        return (
            replace(self, examples=[e for e in self.examples if e.id not in withheld]),
            replace(self, name="holdout", examples=[e for e in self.examples if e.id in withheld]),
        )

    def check_objects(self) -> None:
        if self.column("difficult").all():
            raise UserError(f"the {len(self)} images of {self.name} hold no objects to score")

    def check_unseen(self, trained_on: Collection[str]) -> None:
        """Refuses to be scored if it has images with these marks."""
        if seen := [example.id for example in self.examples if example.mark in trained_on]:
            raise UserError(
                f"{len(seen)} of the {len(self)} {self.name} images are among those trained on, so "
                f"their score would mislead; --score-trained allows it:{listing(seen, most=3)}"
            )

    @cached_property
    def fingerprint(self) -> str:
        """It covers images and annotations."""
        digest = hashlib.sha256()
        for example in self.examples:
            digest.update(f"{example.id} {example.checksum}".encode())
            for array in (example.boxes, example.labels, example.difficult):
                digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    def describe(self) -> dict[str, Any]:
        """What a run records of its data."""
        return {
            "splits": list(self.parts),
            "images": len(self),
            "classes": list(self.classes),
            "fingerprint": self.fingerprint,
        }


class Dataset:
    """A folder that `prepare` wrote, or a TFDS data directory. VOC's years count as one set."""

    def __init__(self, path: PathLike) -> None:
        self.path = as_path(path)
        self._stored = find_stored(self.path)
        if not self._stored:
            raise UserError(
                f"no prepared data in {self.path}; make it with "
                f"`yolo-jax prepare [SOURCE] --out DATA`"
            )
        sets = sorted({stored.name.partition("/")[0] for stored in self._stored})
        if len(sets) > 1:
            choices = " or ".join(str(self.path / name) for name in sets)
            raise UserError(f"{self.path} holds several data sets; give {choices}")
        self.names = [stored.name for stored in self._stored]
        if len(set(self.names)) < len(self.names):
            raise UserError(f"{self.path} holds several copies of {sets[0]}; give one of them")
        for stored in self._stored:
            stored.check_readable(self.path)
        self.classes = self._stored[0].classes
        self._parts = [
            (stored, split)
            for stored in self._stored
            for split in sorted(stored.splits)
            if (stored.name, split) != UNLABELLED
        ]
        self.splits = sorted({split for _, split in self._parts})
        self.scored = "test" if "test" in self.splits else None
        """What a run is scored on. Outside VOC, validation stands in for a missing test."""
        if self.splits == ["train", "validation"] and self.names[0] not in VOC_YEARS:
            self.scored = "validation"

    def read(self, name: str) -> Split:
        """A split, or several joined by "+", from every year that has it."""
        for split in name.split("+"):
            if split not in self.splits:
                raise UserError(
                    f"{self.path} has no annotated split {split!r}; it has {self.splits}"
                )
        return self._read(name, [part for part in self._parts if part[1] in name.split("+")])

    def read_unlabelled(self) -> Split:
        """The images of VOC2012's test split, which only the challenge's server can score."""
        name, split = UNLABELLED
        found = [(s, split) for s in self._stored if s.name == name and split in s.splits]
        if not found:
            raise UserError(f"{self.path} lacks {name} {split}; prepare it from VOC2012test.tar")
        return self._read(split, found)

    def _read(self, name: str, wanted: Iterable[tuple[Stored, str]]) -> Split:
        parts = {}
        examples: list[Example] = []
        for stored, split in wanted:
            part = f"{stored.name} {split}"
            stored.shards(split)  # a failure to fetch them is not damage
            try:
                parts[part] = stored.records(split)
                examples += _index(part, parts[part])
            except (OSError, RuntimeError) as error:
                raise UserError(f"{stored.directory} is damaged: {error}") from error
        # An image that is listed in two splits still counts once.
        unique = {(example.id, example.checksum): example for example in examples}
        return Split(name, self.classes, [unique[key] for key in sorted(unique)], parts)

    def read_training(self, with_test: bool = False) -> Split:
        """Every split but the scored one: train and validation, as in the paper."""
        names = [name for name in ("validation", "test") if name in self.splits]
        return self.read("+".join(["train", *(n for n in names if with_test or n != self.scored)]))

    def read_for(self, config: Config) -> tuple[Split, Split]:
        """The images that a run trains on, and those that it withholds."""
        images, withheld = self.read_training(config.train_on_test).withhold(config.holdout)
        return images.first(config.limit), withheld


def hashed_share(ids: Collection[str], share: float, salt: str = "") -> set[str]:
    """A share of the ids that does not depend on their order, and contains any smaller share."""
    ordered = sorted(ids, key=lambda i: hashlib.sha1(os.fsencode(salt + i)).digest())
    return set(ordered[: round(share * len(ids))])


def _index(part: str, records: Iterable[dict[str, Any]]) -> Iterable[Example]:
    for position, record in enumerate(records):
        objects = record["objects"]
        yield Example(
            id=record["image/filename"].decode().rpartition(".")[0],
            boxes=np.asarray(objects["bbox"], np.float32).reshape(-1, 4)[:, [1, 0, 3, 2]],
            labels=np.asarray(objects["label"], np.int32),
            difficult=np.asarray(objects["is_difficult"], bool),
            checksum=zlib.crc32(record["image"]),
            part=part,
            position=position,
        )
