"""`yolo-jax detect`."""

import time
from pathlib import Path

from yolo_jax.config import DISPLAY_SCORE_THRESHOLD, NMS_THRESHOLD, Precision
from yolo_jax.errors import UserError
from yolo_jax.files import local_path


def detect(
    model: Path,
    inputs: tuple[Path, ...] = (),
    /,
    *,
    out: Path,
    cfg: Path | None = None,
    score_threshold: float = DISPLAY_SCORE_THRESHOLD,
    iou_threshold: float = NMS_THRESHOLD,
    best_label: bool = False,
    flip: bool = False,
    explain: bool = False,
    camera: int | None = None,
    frames: int | None = None,
    show: bool = False,
    precision: Precision = "float32",
) -> None:
    """Find objects in images, in videos or through a camera, and draw them.

    Example: yolo-jax detect voc2007 photo.jpg clip.mp4 --out found

    Args:
        model: voc2007, which comes with the package, a run folder, a model file, or Darknet's
            .weights file.
        inputs: Image and video files, and folders to search for them.
        out: Where the detections and the drawn pictures and videos go.
        cfg: The Darknet cfg of a .weights file.
        score_threshold: Keep detections that score above this.
        iou_threshold: NMS removes a box that overlaps a better one by more than this.
        best_label: Report each box under its best class only.
        flip: Average with the predictions for the mirrored image, at twice the time.
        explain: For each image, also draw the grid, the class map and all boxes before NMS.
        camera: Record from the camera with this number, usually 0, until Ctrl-C.
        frames: Stop a video or the camera after this many frames.
        show: Play a video or the camera in a window. Closing it stops there.
        precision: The network's arithmetic.
    """
    if bool(inputs) == (camera is not None):
        raise UserError("give either image files, video files and folders, or --camera")
    if frames is not None and frames < 1:
        raise UserError(f"frames must be at least 1, not {frames}")
    from yolo_jax.detector import load
    from yolo_jax.showing.film import DRAWN_VIDEO, write_film
    from yolo_jax.showing.gallery import find_inputs, write_gallery

    paths, out = find_inputs([local_path(path) for path in inputs]), local_path(out)
    detector = load(model, precision, cfg=cfg, best_label=best_label, flip=flip)
    thresholds = score_threshold, iou_threshold
    if camera is None:
        write_gallery(detector, paths, out, thresholds, explain, frames, show)
    else:  # a recording cannot be made again, so none may replace another
        name = f"camera{camera}-{time.strftime('%Y%m%d-%H%M%S')}{DRAWN_VIDEO}"
        write_film(detector, camera, out / name, thresholds, frames, show)
