"""Image files in; a folder of drawn pictures and detections.json out."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from yolo_jax.data.images import IMAGE_SUFFIXES, Image, read_image, write_jpeg
from yolo_jax.detector import Detector
from yolo_jax.errors import UserError, listing
from yolo_jax.files import write_json
from yolo_jax.plots.boxes import draw_detections

_log = logging.getLogger(__name__)

# The ending keeps a picture from replacing a user's photo, and from being taken for one.
_DRAWN = ".detections.jpg"


def find_images(inputs: Sequence[Path]) -> list[Path]:
    """The given files, and the images anywhere in the given folders, each once."""
    if not inputs:
        raise UserError("give at least one image file or folder")
    paths = []
    for path in inputs:
        if not path.exists():
            raise UserError(f"{path} does not exist")
        found = (
            sorted(f for f in path.rglob("*") if _is_photo(f, path)) if path.is_dir() else [path]
        )
        if not found:
            raise UserError(f"{path} holds no images ({', '.join(IMAGE_SUFFIXES)})")
        paths += found
    return list(dict.fromkeys(paths))


def write_gallery(
    detector: Detector,
    paths: Sequence[Path],
    out: Path,
    score_threshold: float,
    iou_threshold: float,
) -> None:
    """An unreadable image does not cost the others their results; it is an error at the end."""
    problems: list[str] = []

    def readable() -> Iterator[tuple[Path, Image]]:
        for path in tqdm(paths, leave=False, unit="image", disable=None):
            try:
                yield path, read_image(path)
            except UserError as error:
                problems.append(str(error))

    for_drawing, for_detecting = itertools.tee(readable())
    stream = detector.stream((image for _, image in for_detecting), score_threshold, iou_threshold)
    entries, taken = [], set[str]()
    for found, (path, image) in zip(stream, for_drawing, strict=True):
        picture = _free_name(path.stem, taken)
        write_jpeg(out / picture, draw_detections(image, found, detector.classes))
        entries.append(
            {
                "image": str(path),
                "picture": picture,
                "boxes": found.boxes.tolist(),
                "scores": found.scores.tolist(),
                "labels": [detector.classes[label] for label in found.labels],
            }
        )
    if entries:
        write_json(out / "detections.json", entries)
        count = sum(len(entry["scores"]) for entry in entries)
        _log.info("%d detections in %d images; see %s", count, len(entries), out)
    if problems:
        raise UserError(f"{len(problems)} of {len(paths)} images were left out:{listing(problems)}")


def _is_photo(path: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    return path.suffix.lower() in IMAGE_SUFFIXES and not hidden and not path.name.endswith(_DRAWN)


def _free_name(stem: str, taken: set[str]) -> str:
    """Numbers a stem that was seen before, and records the name in `taken`."""
    stems = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    stem = next(candidate for candidate in stems if candidate.casefold() not in taken)
    taken.add(stem.casefold())
    return stem + _DRAWN
