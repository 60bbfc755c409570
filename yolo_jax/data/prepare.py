"""Turning whatever the user has into TFDS data sets."""

import logging
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from yolo_jax.buckets import in_bucket
from yolo_jax.config import AnnotationFormat
from yolo_jax.data.annotated.people_art import is_people_art, read_people_art
from yolo_jax.data.annotated.reader import Options, read_annotated
from yolo_jax.data.archives import read_archive
from yolo_jax.data.download import download_voc, download_voc_to_bucket
from yolo_jax.data.imagenet import TARS, read_imagenet
from yolo_jax.data.store import Source, find_labelled, find_stored, store
from yolo_jax.data.tfrecord import read_tfrecord
from yolo_jax.errors import UserError
from yolo_jax.files import PathLike, as_path, local_copy, local_path, resolved, scratch_folder

_log = logging.getLogger(__name__)

_UNUSED_FOLDERS = ("Action", "Layout", "Segmentation")  # the lists of VOC's other challenges


def prepare(
    sources: Sequence[PathLike],
    out: PathLike,
    years: Sequence[int] = (2007, 2012),
    *,
    format: AnnotationFormat | None = None,
    seed: int = 0,
    resized: bool = False,
) -> None:
    """Stores annotated folders, archives or TFRecord copies. With none, downloads VOC's `years`."""
    options = Options(format, seed, resized)
    root, paths = resolved(as_path(out)), list(map(as_path, sources))
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist")
    if paths:
        with scratch_folder(root) as scratch:
            _convert(paths, root, scratch, options)
    elif in_bucket(root):
        download_voc_to_bucket(root, years)
    else:
        download_voc(root, years)
    for stored in find_stored(root) + find_labelled(root):
        sizes = ", ".join(f"{name} {split.num_examples}" for name, split in stored.splits.items())
        _log.info("%s: %s; %d classes", stored.name, sizes, len(stored.classes))


def _convert(paths: Sequence[Path], root: Path, scratch: Path, options: Options) -> None:
    unpacked = scratch / "unpacked"

    def plain(text: str) -> str:
        """An archive's members go by its name, since the scratch folder will be gone."""
        return text.replace(f"{unpacked}/", "")

    try:
        sources = _read_sources(paths, unpacked, options)
    except UserError as error:
        error.args = (plain(str(error)),)
        raise
    for source in sources:
        if source.brief:
            _log.warning(plain(source.brief))
    store([s._replace(summary=plain(s.summary)) for s in sources], root, scratch / "staged")


def _read_sources(paths: Sequence[Path], unpacked: Path, options: Options) -> list[Source]:
    files = [local_copy(path) for path in paths if not path.is_dir()]
    imagenet = [path for path in files if path.name in TARS]
    archives = [path for path in files if path not in imagenet]
    sources = [s for path in paths if path.is_dir() for s in _read_folder(path, path, options)]
    if imagenet:
        sources.append(read_imagenet(imagenet))
    if archives:
        # A year's trainval and test tars unpack into one tree, as the devkit intends.
        folder = unpacked / (archives[0].name.partition(".")[0] or "data")
        folder.mkdir(parents=True)
        for archive in archives:
            _unpack(archive, folder)
        tops = list(set(folder.glob("[!.]*")) - {folder / "__MACOSX"})
        folder = (
            tops[0] if len(tops) == 1 and tops[0].is_dir() else folder
        )  # the one that was packed
        sources += _read_folder(folder, " and ".join(map(str, archives)), options)
    names = [source.name for source in sources]
    for name in names:
        if names.count(name) > 1:
            raise UserError(f"two sources are both {name}; prepare them one after the other")
    return sources


def _read_folder(folder: Path, shown: object, options: Options) -> list[Source]:
    # ImageNet is large, so beside a copy of voc it is converted only if it is named.
    stored = find_stored(folder) or find_labelled(folder)
    # What an earlier `prepare` wrote may lie among the images, and is not the source.
    if all(each.is_array_record for each in stored) and not (stored and in_bucket(folder)):
        if is_people_art(local_path(folder)):
            return [read_people_art(folder)]
        if sources := read_annotated(folder, options):
            return sources
    if not stored:
        wanted = options.format or "VOC XML, COCO JSON or YOLO text"
        raise UserError(f"found neither annotations ({wanted}) nor a TFDS data set in {shown}")
    return list(map(read_tfrecord, stored))


def _unpack(path: Path, folder: Path) -> None:
    """Plain files only, and only inside `folder`."""
    for name, content in read_archive(path):
        if ".." not in name.parts:
            _write_member(folder, name, content, path)


def _write_member(folder: Path, name: PurePosixPath, content: bytes, archive: Path) -> None:
    target = folder / name
    unused = name.name.startswith((".", "README")) or name.parent.name in _UNUSED_FOLDERS
    if not unused and target.exists() and target.read_bytes() != content:
        raise UserError(f"{archive} holds a second, different {name}; unpack it and keep one")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)
