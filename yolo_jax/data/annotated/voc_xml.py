"""PASCAL VOC's XML: a file for each image, in pixels."""

from pathlib import Path
from xml.etree import ElementTree

from yolo_jax.data.annotated.annotation import (
    Annotation,
    Object,
    checked_object,
    claimed_size,
    reading,
)
from yolo_jax.data.annotated.folder import Folder, starts_with
from yolo_jax.data.schema import POSES


def find(folder: Folder) -> list[Path]:
    files = folder.with_suffix(".xml")
    return [f for f in files if folder.has_image(f.stem) or starts_with(f, rb"<annotation[\s>]")]


def add(folder: Folder, files: list[Path]) -> None:
    """A file's own name says which image it is for. Its <filename> is often out of date."""
    folder.add_each(files, read_xml)


def read_xml(path: Path) -> Annotation:
    with reading(path):
        root = ElementTree.parse(path).getroot()
        if root.tag.lower() != "annotation":
            raise ValueError(f"it holds <{root.tag}>, not <annotation>")
        size = claimed_size(_text(root, "size/width"), _text(root, "size/height"))
        return Annotation([_object(node) for node in root.findall("object")], size)


def _object(node: ElementTree.Element) -> Object:
    name, pose = _text(node, "name"), _text(node, "pose").lower()
    corners = [_text(node, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")]
    if not all(corners):
        raise ValueError(f"a {name} has no complete bndbox")
    truncated, difficult = (
        _text(node, tag).lower() in ("1", "true") for tag in ("truncated", "difficult")
    )
    rotation = _text(node, "attributes/attribute[name='rotation']/value") or 0
    return checked_object(name, corners, rotation)._replace(
        pose=pose if pose in POSES else "unspecified", truncated=truncated, difficult=difficult
    )


def _text(node: ElementTree.Element, path: str) -> str:
    return node.findtext(path, "").strip()
