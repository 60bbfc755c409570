"""People-Art (Cai et al., 2015), the artwork of the paper's Figure 5, as a source of records.

It departs from VOC's layout: the lists lie among the annotations, images lie in a folder for each
style, and an image without people has no XML file.
"""

from pathlib import Path

from yolo_jax.data.devkit import refuse, voc_records
from yolo_jax.data.schema import voc_features
from yolo_jax.data.store import Source
from yolo_jax.data.voc_xml import Annotation, read_annotation
from yolo_jax.errors import UserError
from yolo_jax.files import read_lines

_CLASSES = ("person",)
_LISTS = {"train": "train", "validation": "val", "test": "test"}


def is_people_art(folder: Path) -> bool:
    return (folder / "Annotations" / "person_test.txt").is_file()


def read_people_art(folder: Path) -> Source:
    splits = {}
    for split, name in _LISTS.items():
        if (path := folder / "Annotations" / f"person_{name}.txt").exists():
            annotations = _annotations(folder, path)
            splits[split] = voc_records(f"people_art {split}", annotations, _CLASSES)
    return Source("people_art", voc_features(_CLASSES), splits)


def _annotations(folder: Path, listed: Path) -> dict[Path, Annotation]:
    """A line has an image's path, then 1 if it shows people and -1 if not."""
    annotations, problems = {}, []
    for line in read_lines(listed):
        name, flag = line.rsplit(maxsplit=1)[0], line.split()[-1]
        image, xml = folder / "JPEGImages" / name, folder / "Annotations" / f"{name}.xml"
        try:
            if not image.is_file():
                raise UserError(f"{image}: listed, but missing")
            annotations[image] = Annotation((0, 0), []) if flag == "-1" else read_annotation(xml)
        except UserError as error:
            problems.append(str(error))
    refuse(problems)
    return annotations
