"""`yolo-jax detect`."""

from pathlib import Path

from yolo_jax.config import DISPLAY_SCORE_THRESHOLD, NMS_THRESHOLD, Precision
from yolo_jax.files import local_path


def detect(
    model: Path,
    inputs: tuple[Path, ...],
    /,
    *,
    out: Path,
    score_threshold: float = DISPLAY_SCORE_THRESHOLD,
    iou_threshold: float = NMS_THRESHOLD,
    precision: Precision = "float32",
) -> None:
    """Find objects in images, and draw them.

    Args:
        model: A run folder or a model file.
        inputs: Image files, and folders to search for them.
        out: Where detections.json and the drawn pictures go.
        score_threshold: Keep detections that score above this.
        iou_threshold: NMS removes a box that overlaps a better one by more than this.
        precision: The network's arithmetic.
    """
    from yolo_jax.detector import load
    from yolo_jax.plots.gallery import find_images, write_gallery

    paths = find_images([local_path(path) for path in inputs])
    write_gallery(load(model, precision), paths, local_path(out), score_threshold, iou_threshold)
