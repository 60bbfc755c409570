"""Where TFDS data sets lie in a data directory, and how new ones get there whole."""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow_datasets as tfds
from array_record.python.array_record_data_source import ArrayRecordDataSource
from array_record.python.array_record_module import ArrayRecordWriter
from tensorflow_datasets.proto import tf_example_pb2

from yolo_jax.buckets import in_bucket
from yolo_jax.data.schema import VERSION
from yolo_jax.errors import UserError
from yolo_jax.files import cached_place, local_copy, move_files, write_text

INFO = "dataset_info.json"  # a folder without this file is not a data set


class Source(NamedTuple):
    """A data set to be stored: its name (`voc/2007`, `bccd`) and each split's records."""

    name: str
    features: tfds.features.FeaturesDict
    splits: Mapping[str, Iterable[bytes]]
    version: str = VERSION
    summary: str = ""
    """Whatever was changed or left out."""
    brief: str = ""
    """The same for the screen, with a few names of each kind."""


class Stored:
    """One version folder of a TFDS data set. One in a bucket is read from a local copy."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        for file in directory.iterdir() if in_bucket(directory) else ():
            if file.suffix in (".json", ".txt"):
                local_copy(file)
        try:
            self.builder = tfds.builder_from_directory(cached_place(directory))
        except Exception as error:  # TFDS passes on those of protobuf, json and the file system
            raise UserError(f"the metadata in {directory} is damaged: {error}") from error
        info = self.builder.info
        self.name = "/".join(filter(None, [info.name, info.config_name]))
        self.splits = {name: split for name, split in info.splits.items() if split.num_examples}
        self.is_array_record = info.file_format == tfds.core.FileFormat.ARRAY_RECORD

    @property
    def classes(self) -> tuple[str, ...]:
        return _classes(self.builder.info.features)

    def check_readable(self, root: Path) -> None:
        if not self.is_array_record:
            raise UserError(
                f"{self.directory} is TFRecord, which has no random access; convert it "
                f"with `yolo-jax prepare {root} --out NEW_FOLDER`"
            )

    def shards(self, split: str) -> list[Path]:
        """A split's files, on the disk."""
        return [local_copy(self.directory / name) for name in self.splits[split].filenames]

    def records(self, split: str) -> Sequence[dict[str, Any]]:
        """A split's records, with each image still encoded."""
        self.shards(split)
        return self.builder.as_data_source(split, decoders={"image": tfds.decode.SkipDecoding()})


def _classes(features: tfds.features.FeaturesDict) -> tuple[str, ...]:
    return tuple(dict(features.items()).get("objects", features)["label"].names)


def find_stored(root: Path) -> list[Stored]:
    """The newest version of each data set with `voc`'s features, in or at `root`."""
    return _find(root, lambda features: b'"labels_no_difficult"' in features)


def find_labelled(root: Path) -> list[Stored]:
    """As `find_stored`, for data sets with one class label an image."""
    found = _find(root, lambda features: b'"label"' in features and b'"objects"' not in features)
    return [s for s in found if {"image", "label"} <= set(s.builder.info.features.keys())]


def _find(root: Path, wanted: Callable[[bytes], bool]) -> list[Stored]:
    versions: dict[Path, list[Path]] = {}
    root = root if in_bucket(root) else root.absolute()
    for depth in range(4):  # DATA/name/config/version is the deepest
        for info in root.glob("*/" * depth + "features.json"):
            folder = info.parent
            finished = re.fullmatch(r"\d+\.\d+\.\d+", folder.name) and (folder / INFO).exists()
            if finished and wanted(info.read_bytes()):
                versions.setdefault(folder.parent, []).append(folder)
    newest = [max(found, key=lambda f: tfds.core.Version(f.name)) for found in versions.values()]
    return [Stored(folder) for folder in sorted(newest)]


def store(sources: Sequence[Source], root: Path, scratch: Path) -> None:
    """Adds the sources' splits to `root`, by way of a `scratch_folder` near it.

    Every record is written before any metadata is, so an interruption leaves no data set that
    looks finished. A split that is already there is never replaced.
    """
    staged = [_stage(source, root, scratch / source.name) for source in sources]
    for source, info in zip(sources, staged, strict=True):
        folder, target = scratch / source.name, root / source.name / source.version
        if not any(folder.iterdir()):
            continue  # every split was there already
        info.write_to_directory(folder)
        if source.summary:
            write_text(folder / f"summary-{'+'.join(source.splits)}.txt", source.summary + "\n")
        move_files(folder, target, last=INFO)


def _stage(source: Source, root: Path, folder: Path) -> tfds.core.DatasetInfo:
    """Writes the new splits in `folder`, and describes the data set as it will be."""
    target = root / source.name / source.version
    name, _, config = source.name.partition("/")
    version, place = tfds.core.Version(source.version), str(cached_place(target))
    identity = tfds.core.DatasetIdentity(name, version, place, __name__, config_name=config or None)
    info = tfds.core.DatasetInfo(builder=identity, features=source.features)
    info.set_file_format("array_record")
    splits = {}
    if (target / INFO).exists():
        present = Stored(target)
        if not present.is_array_record or present.classes != _classes(source.features):
            raise UserError(f"{target} has another file format or other classes; use a new --out")
        info, splits = present.builder.info, present.splits

    folder.mkdir(parents=True)
    for split, records in source.splits.items():
        shard = folder / f"{name}-{split}.array_record-00000-of-00001"
        count = _write_shard(shard, records)
        if split not in splits:
            splits[split] = tfds.core.SplitInfo(split, [count], shard.stat().st_size)
        elif _digests(Stored(target).shards(split)) == _digests([shard]):
            shard.unlink()
        else:
            raise UserError(f"{target} already has a different {split} split; use a new --out")
    info.set_splits(tfds.core.SplitDict(splits.values()))
    return info


def _write_shard(path: Path, records: Iterable[bytes]) -> int:
    writer = ArrayRecordWriter(str(path), "group_size:1,uncompressed")  # images do not compress
    count = 0
    try:
        for record in records:
            writer.write(record)
            count += 1
    finally:
        writer.close()
    return count


def _digests(shards: Iterable[Path]) -> list[bytes]:
    """Equal for the same records, whatever their order and the order of their fields."""
    records = ArrayRecordDataSource([str(shard) for shard in shards])
    examples = (tf_example_pb2.Example.FromString(records[i]) for i in range(len(records)))
    canonical = (example.SerializeToString(deterministic=True) for example in examples)
    return sorted(hashlib.sha256(data).digest() for data in canonical)
