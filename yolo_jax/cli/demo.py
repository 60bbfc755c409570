"""`yolo-jax demo`."""

from pathlib import Path

from yolo_jax.cli.detect import detect
from yolo_jax.files import local_path
from yolo_jax.presets import PRESETS


def demo(*, out: Path = Path("runs/demo")) -> None:
    """Train, score and try a small detector on generated shapes, with no download.

    Example: yolo-jax demo --out runs/demo

    Args:
        out: Where the data, the run and the drawn detections go.
    """
    from yolo_jax.data.prepare import prepare
    from yolo_jax.data.shapes import write_shapes
    from yolo_jax.training.train import train

    out = local_path(out)
    write_shapes(out / "shapes", {"train": 1000, "test": 200})
    prepare([out / "shapes"], out / "data")
    train(PRESETS["tiny"], out / "data" / "shapes", out / "run")
    unseen = sorted((out / "shapes" / "JPEGImages").glob("test_*.jpg"))
    detect(out / "run", tuple(unseen[:8]), out=out / "detections")
