"""A folder of annotated images as a source of TFDS records, whatever its format and layout."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from yolo_jax.config import VOC_CLASSES, AnnotationFormat
from yolo_jax.data.annotated import coco, voc_xml, yolo_text
from yolo_jax.data.annotated.annotation import Annotation
from yolo_jax.data.annotated.folder import Folder
from yolo_jax.data.annotated.records import Placed, check_images, to_source
from yolo_jax.data.annotated.splits import LISTS, choose_splits
from yolo_jax.data.schema import UNLABELLED, VOC_YEARS
from yolo_jax.data.store import Source
from yolo_jax.errors import UserError

_FORMATS = {"voc": voc_xml, "coco": coco, "yolo": yolo_text}
_VOC_NAMES = {folder: name for name, folder in VOC_YEARS.items()}


class Options(NamedTuple):
    format: AnnotationFormat | None
    """Needed only where a folder has annotations in several."""
    seed: int
    """Chooses the test images, if the folder has no splits."""
    resized: bool
    """Whether the images were resized after they were labelled in pixels."""


def read_annotated(root: Path, options: Options) -> list[Source]:
    """One for each devkit in or at `root`, such as VOCdevkit/VOC2007, or else for the whole."""
    root = Path(os.path.normpath(root.absolute()))  # a link named VOC2007 keeps that name
    devkits: dict[Path, Path] = {}  # each once, however many links lead to it
    for lists in (path for depth in range(4) for path in root.glob("*/" * depth + LISTS)):
        if "__MACOSX" not in lists.relative_to(root).parts:
            devkits.setdefault(lists.resolve(), lists.parents[1])
    if devkits and root not in devkits.values():
        rest = Folder(root, without=devkits.values())
        for file in (file for form in _FORMATS.values() if rest.images for file in form.find(rest)):
            raise UserError(
                f"{file} lies outside the data set {min(devkits.values())}; prepare each by itself"
            )
    folders = map(Folder, sorted(devkits.values()) or [root])
    return [_read(folder, options) for folder in folders if _add_entries(folder, options.format)]


def _add_entries(folder: Folder, wanted: AnnotationFormat | None) -> bool:
    """Returns whether there are any annotations."""
    found = {name: _FORMATS[name].find(folder) for name in ([wanted] if wanted else _FORMATS)}
    found = {name: files for name, files in found.items() if files}
    if len(found) > 1 and not ("voc" in found and (folder.root / LISTS).is_dir()):
        examples = " and ".join(f"{name} ({files[0]})" for name, files in found.items())
        raise UserError(f"there are annotations as {examples}; choose with --format")
    for name, files in found.items():  # a devkit's XML comes first: the others were made from it
        _FORMATS[name].add(folder, files)
        return True
    return folder.root.name in _VOC_NAMES  # VOC2012's test images may come alone


def _read(folder: Folder, options: Options) -> Source:
    def annotation(image: Path) -> Annotation:
        if image not in folder.entries:
            raise UserError(f"{image} is listed, and has no annotation")
        return folder.entries[image].read()

    splits, findings = choose_splits(folder, options.seed), folder.findings
    name = _VOC_NAMES.get(folder.root.name)
    last = splits.get(UNLABELLED[1], set()) if name == UNLABELLED[0] else set()
    others = set().union(*splits.values()) - last
    placed = dict(check_images(others, annotation, findings, options.resized))
    # By now it is clear whether this is the real VOC2012, whose test annotations are not public.
    real = bool(name) and _is_voc(placed) and not (last and last <= set(folder.entries))
    read_last = (lambda _: Annotation()) if real else annotation
    placed |= check_images(last, read_last, findings, options.resized)
    if name and real and placed:
        return to_source(name, VOC_CLASSES, splits, placed, findings)
    if not (classes := _classes(placed)):
        raise UserError(f"the annotations in {folder.root} hold no objects")
    return to_source(_tfds_name(folder.root.name), classes, splits, placed, findings)


def _classes(placed: Placed) -> list[str]:
    return sorted({item.name for objects in placed.values() for item in objects})


def _is_voc(placed: Placed) -> bool:
    return set(_classes(placed)) <= set(VOC_CLASSES)


def _tfds_name(folder: str) -> str:
    """TFDS wants one that could be a Python identifier."""
    name = re.sub(r"[^a-z0-9]+", "_", folder.lower()).strip("_")
    return name if name[:1].isalpha() and name != "voc" else f"custom_{name}".rstrip("_")
