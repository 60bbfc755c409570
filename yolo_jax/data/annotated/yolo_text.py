"""YOLO's text labels: a file for each image, with a class number and a box in fractions a line."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from yolo_jax.data.annotated.annotation import Annotation, Entry, Object, checked_object, reading
from yolo_jax.data.annotated.folder import Folder, starts_with
from yolo_jax.errors import UserError
from yolo_jax.files import read_lines, read_text

_LABEL = rb"\A(\xef\xbb\xbf)?\s*[\d.]+([ \t]+[-+\d.eE]+){4}"
_NAME_LISTS = ("classes.txt", "labels.txt", "_darknet.labels")
_YAML = (".yaml", ".yml")
_BEYOND = 2  # a fraction may pass the edge, but this is a pixel, or the mark of a visible key point


def find(folder: Folder) -> list[Path]:
    texts = folder.with_suffix(".txt")
    paired = {file for file in texts if folder.has_image(file.stem)}
    if not any(starts_with(file, _LABEL) for file in paired):
        return []
    places = {file.parent for file in paired}
    return [f for f in texts if f in paired or (f.parent in places and starts_with(f, _LABEL))]


def add(folder: Folder, files: list[Path]) -> None:
    if not (names := _class_names(folder)):
        folder.findings.note("no class names were found, so numbers stand for them", folder.root)
    folder.add_each(files, partial(_read, names=names))
    for image in folder.unannotated():
        folder.findings.note("images without a label file, taken to have no objects", image)
        folder.entries[image] = Entry(image, Annotation)


def _class_names(folder: Folder) -> dict[int, str]:
    """From every file that has some. They must agree."""
    names: dict[int, str] = {}
    sources: dict[int, Path] = {}
    for file in folder.files:
        for number, name in _names_in(file).items():
            if names.setdefault(number, name) != name:
                raise UserError(
                    f"class {number} is {names[number]!r} in {sources[number]}, "
                    f"and {name!r} in {file}"
                )
            sources[number] = file
    return names


def _names_in(file: Path) -> dict[int, str]:
    if file.name.lower() in _NAME_LISTS or file.suffix == ".names":
        with reading(file):
            return dict(enumerate(line.strip() for line in read_text(file).rstrip().splitlines()))
    settings = _settings(file)
    with reading(file):
        if "kpt_shape" in settings:
            raise ValueError("its labels have key points, which cannot be read")
        names = settings.get("names", [])
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return {} if isinstance(names, str) else {int(key): str(name) for key, name in pairs}


def split_folders(folder: Folder) -> dict[str, set[Path]]:
    """Those that a data.yaml gives for `train`, `val` and `test`, if all of them lie below it."""
    for file in folder.with_suffix(*_YAML):
        settings, places = _settings(file), {}
        for split in (name for name in ("train", "val", "test") if settings.get(name)):
            paths = settings[split] if isinstance(settings[split], list) else [settings[split]]
            places[split] = {file.parent / str(path) for path in paths}
        named = set().union(*places.values())
        if named and named <= {above for image in folder.images for above in image.parents}:
            return places
    return {}


def _settings(file: Path) -> dict[str, Any]:
    """Empty for anything but a data.yaml."""
    if file.suffix not in _YAML or not starts_with(file, rb"names\W?\s*:", 10**5):
        return {}
    with reading(file):
        try:
            content = yaml.load(read_text(file), yaml.BaseLoader)  # `no` and `007` stay text
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from error
    return content if isinstance(content, dict) else {}


def _read(path: Path, names: Mapping[int, str]) -> Annotation:
    with reading(path):
        return Annotation([_object(line, names) for line in read_lines(path)], in_fractions=True)


def _object(line: str, names: Mapping[int, str]) -> Object:
    """A box is its centre and its size. A polygon's points give the box around them."""
    number, *values = map(float, line.split())
    if not number.is_integer() or number < 0 or (names and number not in names):
        raise ValueError(f"there is no class {number:g}, in {line[:60]!r}")
    if len(values) < 4 or len(values) % 2 or max(map(abs, values)) >= _BEYOND:
        raise ValueError(f"{line[:60]!r} is not a class, then x, y, width and height from 0 to 1")
    points = np.reshape(values, (-1, 2))
    if len(points) == 2:
        corners = *(points[0] - points[1] / 2), *(points[0] + points[1] / 2)
    else:
        corners = *points.min(0), *points.max(0)
    return checked_object(names.get(int(number), str(int(number))), corners)
