"""Image and video files in; a folder of drawn pictures and videos, and their detections, out."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from yolo_jax.data.images import IMAGE_SUFFIXES, Image, read_image, write_jpeg
from yolo_jax.data.video import VIDEO_SUFFIXES
from yolo_jax.detector import Detector, Fitted
from yolo_jax.errors import UserError, listing
from yolo_jax.files import find_files, write_json_list
from yolo_jax.plots.boxes import draw_detections
from yolo_jax.showing.film import DRAWN_VIDEO, write_film

_log = logging.getLogger(__name__)

# The endings keep what is drawn from replacing a user's file, and from being taken for one.
_DRAWN, _EXPLAINED = ".detections.jpg", ".explained.png"


def find_inputs(inputs: Sequence[Path]) -> list[Path]:
    """The given files, and the images and videos anywhere in the given folders, each once."""
    paths, suffixes = [], IMAGE_SUFFIXES + VIDEO_SUFFIXES
    for path in inputs:
        if not path.exists():
            raise UserError(f"{path} does not exist")
        ours = (_DRAWN, _EXPLAINED, DRAWN_VIDEO)
        found = [file for file in find_files(path, suffixes) if not file.name.endswith(ours)]
        if path.is_dir() and not found:
            raise UserError(f"{path} holds no images or videos ({', '.join(suffixes)})")
        paths += found or [path]
    return list(dict.fromkeys(paths))


def write_gallery(
    detector: Detector,
    paths: Sequence[Path],
    out: Path,
    thresholds: tuple[float, float],
    explain: bool = False,
    frames: int | None = None,
    show: bool = False,
) -> None:
    """An unreadable file does not cost the others their results; it is an error at the end."""
    videos = [path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES]
    photos = [path for path in paths if path.suffix.lower() not in VIDEO_SUFFIXES]
    problems = _draw_photos(detector, _free_stems(photos), out, thresholds, explain)
    for path, stem in _free_stems(videos).items():
        try:
            write_film(detector, path, out / (stem + DRAWN_VIDEO), thresholds, frames, show)
        except (UserError, OSError) as error:
            problems.append(str(error))
    if problems:
        raise UserError(f"{len(problems)} of {len(paths)} files were left out:{listing(problems)}")


def _draw_photos(
    detector: Detector,
    stems: Mapping[Path, str],
    out: Path,
    thresholds: tuple[float, float],
    explain: bool,
) -> list[str]:
    """Returns what was wrong with those that could not be read."""
    problems: list[str] = []

    def readable() -> Iterator[tuple[Fitted, tuple[Path, Image]]]:
        for path in tqdm(stems, leave=False, unit="image", disable=None):
            try:
                image = read_image(path)
                yield detector.fit(image), (path, image)
            except UserError as error:
                problems.append(str(error))

    def entries() -> Iterator[dict[str, Any]]:
        count = 0
        for found, (path, image) in detector.stream_fitted(readable(), *thresholds):
            picture, count = stems[path] + _DRAWN, count + len(found.scores)
            write_jpeg(out / picture, draw_detections(image, found, detector.classes))
            if explain:
                from yolo_jax.plots.explanation import plot_explanation  # slow to import

                plot_explanation(detector, image, thresholds, out / (stems[path] + _EXPLAINED))
            yield {"image": str(path), "picture": picture, **found.record(detector.classes)}
        if drawn := len(stems) - len(problems):
            _log.info(f"{count} detections in {drawn} images; see {out}")

    write_json_list(out / "detections.json", entries())
    return problems


def _free_stems(paths: Sequence[Path]) -> dict[Path, str]:
    """Numbers each stem that was seen before."""
    stems, taken, seen = {}, set[str](), Counter[str]()
    for path in paths:
        stem = path.stem
        while stem.casefold() in taken:
            seen[path.stem] += 1
            stem = f"{path.stem}-{seen[path.stem] + 1}"
        stems[path] = stem
        taken.add(stem.casefold())
    return stems
