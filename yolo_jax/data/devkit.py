"""Folders laid out like the PASCAL VOC devkit, as sources of TFDS records."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds
from tqdm import tqdm

from yolo_jax.config import VOC_CLASSES
from yolo_jax.data.images import IMAGE_SUFFIXES, decode_image
from yolo_jax.data.schema import UNLABELLED, VOC_YEARS, voc_features
from yolo_jax.data.store import Source
from yolo_jax.data.voc_xml import Annotation, read_annotation
from yolo_jax.errors import UserError, listing
from yolo_jax.files import read_lines

_log = logging.getLogger(__name__)

_LISTS = "ImageSets/Main"
_VOC_NAMES = {folder: name for name, folder in VOC_YEARS.items()}


def find_devkits(root: Path) -> list[Path]:
    """The folders in or at `root` that have split lists, such as VOCdevkit/VOC2007."""
    root = Path(os.path.normpath(root.absolute()))  # a link named VOC2007 keeps that name
    found = (lists.parents[1] for depth in range(4) for lists in root.glob("*/" * depth + _LISTS))
    return sorted(folder for folder in found if "__MACOSX" not in folder.relative_to(root).parts)


def read_devkit(folder: Path) -> Source:
    """Reads the annotations now, and the images when the records are drawn."""
    splits = _read_splits(folder)
    name = _VOC_NAMES.get(folder.name)
    images = {
        path.stem: path
        for path in sorted(folder.glob("JPEGImages/*"), key=lambda path: path.suffix == ".jpg")
        if path.suffix.lower() in IMAGE_SUFFIXES
    }
    missing = sorted({i for ids in splits.values() for i in ids} - set(images))
    problems = [f"{folder}/JPEGImages/{image_id}.jpg: listed, but missing" for image_id in missing]
    annotations: dict[str, Annotation] = {}
    for split, ids in splits.items():
        # The test split comes last, by when it is clear whether this is the real VOC2012.
        blank = (name, split) == UNLABELLED and _is_voc(_classes(annotations.values()))
        for image_id in ids:
            path = folder / "Annotations" / f"{image_id}.xml"
            try:
                annotations[image_id] = Annotation((0, 0), []) if blank else read_annotation(path)
            except UserError as error:
                problems.append(str(error))
    refuse(sorted(problems))

    classes = _classes(annotations.values())
    if name and _is_voc(classes):
        classes = list(VOC_CLASSES)
    elif classes:
        # TFDS wants a name that could be a Python identifier.
        name = re.sub(r"[^a-z0-9]+", "_", folder.name.lower()).strip("_")
        name = name if name[:1].isalpha() and name != "voc" else f"custom_{name}".rstrip("_")
    else:
        raise UserError(f"the annotations in {folder} hold no objects")
    records = {
        split: voc_records(f"{name} {split}", {images[i]: annotations[i] for i in ids}, classes)
        for split, ids in splits.items()
    }
    return Source(name, voc_features(classes), records)


def _classes(annotations: Iterable[Annotation]) -> list[str]:
    return sorted({o.name for annotation in annotations for o in annotation.objects})


def _is_voc(classes: Iterable[str]) -> bool:
    return set(classes) <= set(VOC_CLASSES)


def _read_splits(folder: Path) -> dict[str, list[str]]:
    """The ids of each split, under TFDS's names. trainval.txt stands in for a missing train.txt."""

    def read(*names: str) -> set[str]:
        return next(filter(None, (_read_ids(folder / _LISTS / f"{n}.txt") for n in names)), set())

    val, test, trainval = read("val", "valid", "validation"), read("test"), read("trainval")
    train = read("train") or trainval - val
    if not (train or val or test):
        raise UserError(f"{folder / _LISTS} has no ids in train.txt, val.txt or test.txt")
    for ids, trouble in [
        (trainval - train - val, "are only in trainval.txt, and so are not trained on"),
        ((train | val) & test, "are listed for both training and test"),
    ]:
        if ids:
            _log.warning(f"{folder}: {len(ids)} images {trouble}:{listing(sorted(ids), most=3)}")
    splits = {"train": train, "validation": val, "test": test}
    return {split: sorted(ids) for split, ids in splits.items() if ids}


def _read_ids(path: Path) -> set[str]:
    return set(read_lines(path)) if path.exists() else set()


def voc_records(
    title: str, annotations: Mapping[Path, Annotation], classes: Sequence[str]
) -> Iterator[bytes]:
    features = voc_features(classes)
    problems, clipped, resized = [], [], []
    for path, annotation in tqdm(annotations.items(), title, leave=False, disable=None):
        encoded = path.read_bytes()
        try:
            size = decode_image(encoded, path).shape[1::-1]
            boxes = _fractions(annotation, size, path)
        except UserError as error:
            problems.append(str(error))
            continue
        if all(annotation.size) and annotation.size != size:
            resized.append(path.name)
        if (boxes < 0).any() or (boxes > 1).any():
            clipped.append(path.name)
        objects = annotation.objects
        yield features.serialize_example(
            {
                "image": encoded,
                "image/filename": path.name,
                "objects": [
                    {
                        "label": o.name,
                        "bbox": tfds.features.BBox(ymin, xmin, ymax, xmax),
                        "pose": o.pose,
                        "is_truncated": o.truncated,
                        "is_difficult": o.difficult,
                    }
                    for o, (xmin, ymin, xmax, ymax) in zip(
                        objects, boxes.clip(0, 1).tolist(), strict=True
                    )
                ],
                "labels": sorted({o.name for o in objects}),
                "labels_no_difficult": sorted({o.name for o in objects if not o.difficult}),
            }
        )
    refuse(problems)
    if clipped:
        _log.warning("%s: boxes were clipped to the image in:%s", title, listing(clipped))
    if resized:
        _log.warning("%s: boxes were scaled from the XML's size for:%s", title, listing(resized))


def _fractions(annotation: Annotation, size: tuple[int, ...], path: Path) -> np.ndarray:
    """The boxes as TFDS has them: the file's own numbers over its own size, with no -1."""
    width, height = size
    if width != height and annotation.size == (height, width):
        raise UserError(
            f"{path} is {width}x{height} when upright, but was annotated as {height}x{width}"
        )
    frame = annotation.size if all(annotation.size) else size
    return np.reshape([o.box for o in annotation.objects], (-1, 4)) / np.tile(frame, 2)


def refuse(problems: Sequence[str]) -> None:
    if problems:
        raise UserError(f"nothing was prepared, because of:{listing(problems)}")
