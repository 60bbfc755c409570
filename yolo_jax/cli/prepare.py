"""`yolo-jax prepare`."""

from pathlib import Path
from typing import Literal


def prepare(
    sources: tuple[Path, ...] = (),
    /,
    *,
    out: Path,
    years: tuple[Literal[2007, 2012], ...] = (2007, 2012),
) -> None:
    """Store a data set in TFDS form, ready for training.

    Args:
        sources: VOCdevkit folders, VOC's or ImageNet's tars, People-Art, or a TFRecord copy
            of a TFDS data set. With none, TFDS downloads VOC, and uses any tars that it finds in
            OUT/downloads/manual.
        out: The data directory. Splits that are already there stay as they are.
        years: What to download when there is no source.
    """
    from yolo_jax.data.prepare import prepare

    prepare(sources, out, years)
