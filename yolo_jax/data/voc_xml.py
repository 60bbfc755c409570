"""One PASCAL VOC annotation file."""

import math
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from yolo_jax.data.schema import POSES
from yolo_jax.errors import UserError


class Object(NamedTuple):
    name: str
    box: tuple[float, ...]
    """xmin, ymin, xmax and ymax in pixels, as the file has them."""
    pose: str
    truncated: bool
    difficult: bool


class Annotation(NamedTuple):
    size: tuple[float, float]
    """The width and height that the file claims, or zeros."""
    objects: list[Object]


def read_annotation(path: Path) -> Annotation:
    try:
        root = ElementTree.parse(path).getroot()
        if root.tag.lower() != "annotation":
            raise ValueError(f"it holds <{root.tag}>, not <annotation>")
        width, height = (float(_text(root, f"size/{tag}") or 0) for tag in ("width", "height"))
        return Annotation((width, height), [_object(node) for node in root.findall("object")])
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path}: {error}") from error


def _object(node: ElementTree.Element) -> Object:
    name = " ".join(_text(node, "name").split())
    if not name:
        raise ValueError("an object has no name")
    corners = [_text(node, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
    if not all(corners):
        raise ValueError(f"a {name} has no complete bndbox")
    box = tuple(map(float, corners))
    if not all(map(math.isfinite, box)) or box[0] > box[2] or box[1] > box[3]:
        raise ValueError(f"a {name} has the impossible box {box}")
    pose = _text(node, "pose").lower()
    truncated, difficult = (
        _text(node, tag).lower() in ("1", "true") for tag in ("truncated", "difficult")
    )
    return Object(name, box, pose if pose in POSES else "unspecified", truncated, difficult)


def _text(node: ElementTree.Element, path: str) -> str:
    return node.findtext(path, "").strip()
