"""`yolo-jax export`."""

from pathlib import Path
from typing import Literal

from yolo_jax.config import DISPLAY_SCORE_THRESHOLD, NMS_THRESHOLD
from yolo_jax.errors import UserError, require_extra
from yolo_jax.files import as_path


def export(
    model: Path,
    /,
    *,
    format: Literal["onnx", "stablehlo", "darknet", "head"],
    out: Path,
    cfg: Path | None = None,
    batch_size: int = 1,
    score_threshold: float = DISPLAY_SCORE_THRESHOLD,
    iou_threshold: float = NMS_THRESHOLD,
    best_label: bool = False,
) -> None:
    """Write a model in another format.

    Example: yolo-jax export voc2007 --format onnx --out voc2007.onnx

    Args:
        model: voc2007, a run folder, a model file, or Darknet's .weights file.
        format: `onnx` and `stablehlo` go from uint8 images of any size to detections. `darknet`
            writes NAME.weights, and NAME.cfg and NAME.names beside it. `head` writes a model file
            that names its frozen backbone on Hugging Face and leaves it out.
        out: The file to write.
        cfg: The Darknet cfg of a .weights file.
        batch_size: The number of images that an onnx or stablehlo file takes at once.
        score_threshold: Such a file keeps detections that score above this.
        iou_threshold: Its NMS removes a box that overlaps a better one by more than this.
        best_label: It reports each box under its best class only.
    """
    out, options = as_path(out), (batch_size, score_threshold, iou_threshold, best_label)
    if format in ("onnx", "stablehlo"):
        _check_portable(out, format, batch_size)
    elif options != (1, DISPLAY_SCORE_THRESHOLD, NMS_THRESHOLD, False):
        raise UserError(f"{format} holds only weights: no batch size, thresholds or --best-label")
    from yolo_jax.portable.program import Program
    from yolo_jax.portable.stablehlo import write_stablehlo
    from yolo_jax.weights.darknet import write_darknet
    from yolo_jax.weights.detectors import read_detector
    from yolo_jax.weights.model_file import write_head

    trained, written = read_detector(model, cfg), [out]
    match format:
        case "onnx":
            from yolo_jax.portable.onnx_file import write_onnx

            write_onnx(out, Program(trained, *options))
        case "stablehlo":
            written = write_stablehlo(out, Program(trained, *options))
        case "darknet":
            written = write_darknet(out, trained)
        case "head":
            write_head(out, trained)
    print("wrote", *written)


def _check_portable(out: Path, format: str, batch_size: int) -> None:
    if format == "onnx":
        require_extra("onnx", "onnx", "the export to ONNX")
    if batch_size < 1:
        raise UserError(f"batch_size must be at least 1, not {batch_size}")
    if out.suffix != f".{format}":
        raise UserError(f"{out} must be named *.{format}")
    if out.exists():
        raise UserError(f"{out} exists; remove it, or use a new --out")
