"""`yolo-jax prepare`."""

from pathlib import Path
from typing import Literal

from yolo_jax.config import AnnotationFormat


def prepare(
    sources: tuple[Path, ...] = (),
    /,
    *,
    out: Path,
    years: tuple[Literal[2007, 2012], ...] = (2007, 2012),
    format: AnnotationFormat | None = None,
    seed: int = 0,
    resized: bool = False,
) -> None:
    """Store a data set in TFDS form, ready for training.

    Example: yolo-jax prepare VOCdevkit --out data

    Args:
        sources: Folders, tars or zips of images with VOC XML, COCO JSON or YOLO text labels;
            ImageNet's tars; or a TFRecord copy of a TFDS data set. With none, TFDS downloads VOC,
            and uses any tars that it finds in OUT/downloads/manual.
        out: The data directory. Splits that are already there stay as they are.
        years: What to download when there is no source.
        format: The annotations to read, if a source has more than one kind.
        seed: Chooses the test images of a source that has no splits.
        resized: The images were resized after labelling; scale the boxes from the size that
            their annotations state.
    """
    from yolo_jax.data.prepare import prepare

    prepare(sources, out, years, format=format, seed=seed, resized=resized)
