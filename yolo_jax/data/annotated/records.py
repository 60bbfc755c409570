"""From annotated images to TFDS records, once every file has been checked."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

import tensorflow_datasets as tfds
from PIL.Image import DecompressionBombWarning
from tqdm import tqdm

from yolo_jax.data.annotated.annotation import NOT_TEXT, Annotation, Object
from yolo_jax.data.annotated.findings import Findings
from yolo_jax.data.annotated.placing import place
from yolo_jax.data.prefetch import load_ahead
from yolo_jax.data.schema import voc_features
from yolo_jax.data.store import Source

Placed = Mapping[Path, Sequence[Object]]


def check_images(
    images: Collection[Path],
    annotation: Callable[[Path], Annotation],
    findings: Findings,
    resized: bool = False,
) -> Placed:
    """Each one's objects. Raises with every problem found so far, if there is any."""

    def check(image: Path) -> list[Object]:
        with findings.collecting():
            return place(annotation(image), image, findings, resized)
        return []

    paths = sorted(images)
    with warnings.catch_warnings(action="ignore", category=DecompressionBombWarning):
        checked = load_ahead(check, paths) if paths else []
        bar = tqdm(checked, "checking", len(paths), leave=False, unit="image", disable=None)
        placed = dict(zip(paths, bar, strict=True))
    _file_names(paths, findings)
    findings.refuse_problems()
    return placed


def to_source(
    name: str,
    classes: Sequence[str],
    splits: Mapping[str, Collection[Path]],
    placed: Placed,
    findings: Findings,
) -> Source:
    """The images are read again when the records are drawn."""
    features, file_names = voc_features(classes), _file_names(placed, findings)

    def records(images: Collection[Path]) -> Iterator[bytes]:
        for image in sorted(images):
            objects = placed[image]
            yield features.serialize_example(
                {
                    "image": image.read_bytes(),
                    "image/filename": file_names[image],
                    "objects": list(map(_fields, objects)),
                    "labels": sorted({o.name for o in objects}),
                    "labels_no_difficult": sorted({o.name for o in objects if not o.difficult}),
                }
            )

    drawn = {split: records(images) for split, images in splits.items()}
    return Source(name, features, drawn, summary=findings.summary(), brief=findings.summary(most=5))


def _fields(item: Object) -> dict[str, object]:
    xmin, ymin, xmax, ymax = item.box
    return {
        "label": item.name,
        "bbox": tfds.features.BBox(ymin, xmin, ymax, xmax),
        "pose": item.pose,
        "is_truncated": item.truncated,
        "is_difficult": item.difficult,
    }


def _file_names(images: Collection[Path], findings: Findings) -> dict[Path, str]:
    """Without its suffix, a file name is an id. Namesakes keep the folders that tell them apart."""
    names: dict[Path, str] = {}
    namesakes = defaultdict(list)
    for image in images:
        namesakes[image.stem].append(image)
    for group in namesakes.values():
        above = os.path.commonpath([image.parent for image in group])
        names |= {image: image.relative_to(above).as_posix() for image in group}
        if len({image.parent for image in group}) < len(group):
            findings.problems.add(f"{' and '.join(map(str, group))} would have the same id")
    for image in (image for image, name in names.items() if NOT_TEXT.search(name)):
        findings.problems.add(f"{str(image)!r} has a name that is not a line of UTF-8")
    return names
