"""COCO's JSON: one file for many images, with each box's corner, width and height in pixels."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from yolo_jax.data.annotated.annotation import (
    Annotation,
    Entry,
    Object,
    checked_object,
    claimed_size,
    reading,
)
from yolo_jax.data.annotated.folder import Folder, starts_with
from yolo_jax.files import read_json

MAX_FILE_BYTES = 10**9
_KEY = rb'"(images|annotations)"\s*:\s*\['


def find(folder: Folder) -> list[Path]:
    files = [file for file in folder.with_suffix(".json") if starts_with(file, _KEY, 10**5)]
    # COCO itself has captions and key points for the same images.
    return [file for file in files if file.name.startswith("instances")] or files


def add(folder: Folder, files: list[Path]) -> None:
    for file in files:
        with folder.findings.collecting(), reading(file, MAX_FILE_BYTES):
            content = read_json(file)
            names = {key: c["name"] for key, c in _by_id(content, "categories").items()}
            images = _by_id(content, "images")
            objects: dict[str, list[Object]] = {key: [] for key in images}
            for item in content.get("annotations", []):
                _look_up(objects, item, "image_id").append(_object(item, names))
            for key, image in images.items():
                size = claimed_size(image.get("width"), image.get("height"))
                folder.add(image["file_name"], Entry(file, partial(Annotation, objects[key], size)))


def _by_id(content: Mapping[str, Iterable[Any]], table: str) -> dict[str, Any]:
    rows: dict[str, Any] = {}
    for row in content[table]:
        if rows.setdefault(str(row["id"]), row) != row:
            raise ValueError(f"two {table} have the id {row['id']}")
    return rows


def _look_up(rows: Mapping[str, Any], item: Mapping[str, Any], key: str) -> Any:
    if str(item[key]) not in rows:
        raise ValueError(f"annotation {item.get('id')} has the unknown {key} {item[key]}")
    return rows[str(item[key])]


def _object(item: Mapping[str, Any], names: Mapping[str, object]) -> Object:
    """A crowd is neither learned nor scored, which is what VOC calls difficult."""
    given = _look_up(names, item, "category_id")
    name = "" if given is None else str(given)
    attributes = item.get("attributes")
    rotation = attributes.get("rotation", 0) if isinstance(attributes, dict) else 0
    try:
        x, y, width, height = map(float, item["bbox"])
        found = checked_object(name, (x, y, x + width, y + height), rotation)
    except (TypeError, ValueError) as error:
        raise ValueError(f"annotation {item.get('id')}, bbox {item['bbox']}: {error}") from error
    return found._replace(difficult=item.get("iscrowd") in (1, "1"))
