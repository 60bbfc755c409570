"""`yolo-jax export`."""

from pathlib import Path
from typing import Literal

from yolo_jax.files import as_path


def export(
    model: Path, /, *, format: Literal["darknet", "head"], out: Path, cfg: Path | None = None
) -> None:
    """Write a model in another format.

    Args:
        model: A run folder, a model file, or Darknet's .weights file.
        format: `darknet` writes NAME.weights, and NAME.cfg and NAME.names beside it. `head`
            writes a model file that names its frozen backbone on Hugging Face and leaves it out.
        out: The file to write.
        cfg: The Darknet cfg of a .weights file.
    """
    from yolo_jax.detector import read_detector
    from yolo_jax.weights.darknet import write_darknet
    from yolo_jax.weights.model_file import write_head

    trained, out = read_detector(model, cfg), as_path(out)
    if format == "darknet":
        print("wrote", *write_darknet(out, trained))
    else:
        write_head(out, trained)
        print("wrote", out)
