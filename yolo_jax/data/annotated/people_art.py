"""People-Art (Cai et al., 2015), the artwork of the paper's Figure 5, as a source of records.

It departs from VOC's layout: the lists lie among the annotations, images lie in a folder for each
style, and an image without people has no XML file.
"""

from pathlib import Path

from yolo_jax.data.annotated.annotation import Annotation
from yolo_jax.data.annotated.findings import Findings
from yolo_jax.data.annotated.records import check_images, to_source
from yolo_jax.data.annotated.voc_xml import read_xml
from yolo_jax.data.store import Source
from yolo_jax.files import read_lines

_LISTS = {"train": "train", "validation": "val", "test": "test"}


def is_people_art(folder: Path) -> bool:
    return (folder / "Annotations" / "person_test.txt").is_file()


def read_people_art(folder: Path) -> Source:
    """A line of a list has an image's path, then 1 if it shows people and -1 if not."""
    images, splits, empty = folder / "JPEGImages", {}, set()
    for split, name in _LISTS.items():
        if (path := folder / "Annotations" / f"person_{name}.txt").exists():
            flags = {images / x.rsplit(maxsplit=1)[0]: x.split()[-1] for x in read_lines(path)}
            splits[split] = set(flags)
            empty |= {image for image, flag in flags.items() if flag == "-1"}

    def annotation(image: Path) -> Annotation:
        xml = folder / "Annotations" / f"{image.relative_to(images)}.xml"
        return Annotation() if image in empty else read_xml(xml)

    findings = Findings()
    placed = check_images(set().union(*splits.values()), annotation, findings, resized=True)
    return to_source("people_art", ["person"], splits, placed, findings)
