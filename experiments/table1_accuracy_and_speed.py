"""Table 1: mAP on VOC2007 test, and frames a second without batching.

    python experiments/table1_accuracy_and_speed.py --data data --workdir table1 --imagenet data

Pretrains and trains Fast YOLO, YOLO and YOLO VGG-16, which takes an accelerator and days. Run it
again to resume. `--no-train` times the networks with random weights, and `--models` takes finished
runs, model files, or Darknet's weights with `--cfg`, in their place.
"""

import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Literal

import tyro

from yolo_jax.cli.main import start
from yolo_jax.config import DarknetName, Precision
from yolo_jax.evaluation.markdown import markdown_table, percent
from yolo_jax.presets import PRESETS, PRETRAIN_PRESETS, on_the_papers_schedule

if TYPE_CHECKING:
    from yolo_jax.data.dataset import Split
    from yolo_jax.detector import Detector

# Trained on VOC2007 and VOC2012, and timed on a Titan X.
PAPER = {"fast": ("52.7", "155"), "paper": ("63.4", "45"), "vgg16": ("66.4", "21")}
FRAMES = 30


def main(
    data: Path,
    workdir: Path,
    presets: tuple[Literal[DarknetName, "vgg16"], ...] = (),
    imagenet: Path | None = None,
    schedule: Literal["darknet", "paper"] = "darknet",
    train: bool = True,
    models: tuple[Path, ...] = (),
    cfg: Path | None = None,
    precision: Precision = "float32",
) -> None:
    import jax

    from yolo_jax.data.dataset import Dataset
    from yolo_jax.detector import load
    from yolo_jax.evaluation.evaluate import evaluate_detector

    test, rows, notes = Dataset(data).read("test"), [], list[str]()

    def add(name: str, detector: Detector, metrics: dict | None) -> None:
        their_map, their_speed = PAPER.get(name, ("", ""))
        ours = percent(metrics["map"]) if metrics else "not trained"
        speed = f"{frames_per_second(detector, test):.1f}"
        row = {"model": name, "mAP": ours, "paper's mAP": their_map, "frames/s": speed}
        rows.append(row | {"paper's frames/s": their_speed})
        notes.extend(f"{name}: {note}" for note in detector.training.get("notes", []))

    for path in models:
        detector = load(path, precision, cfg=cfg if path.suffix == ".weights" else None)
        add(str(path), detector, evaluate_detector(detector, test).metrics)
    for name in list[str](presets if presets or models else PAPER):
        if train:
            metrics = train_row(name, data, workdir, imagenet, schedule)
            add(name, load(workdir / name, precision), metrics)
        else:
            add(name, untrained(name, test.classes, precision), None)
    device = f"Timed on {jax.local_devices()[0].device_kind}; the paper's are on a Titan X."
    print(markdown_table(rows), device, *notes, sep="\n")


def train_row(
    name: str, data: Path, workdir: Path, imagenet: Path | None, schedule: str
) -> dict | None:
    from yolo_jax.training.pretrain import pretrain
    from yolo_jax.training.train import train

    config = on_the_papers_schedule(PRESETS[name]) if schedule == "paper" else PRESETS[name]
    if imagenet and name in PRETRAIN_PRESETS:
        pretrain(PRETRAIN_PRESETS[name], imagenet, workdir / f"{name}-imagenet")
        config = replace(config, pretrained=str(workdir / f"{name}-imagenet"))
    return train(config, data, workdir / name)


def untrained(name: str, classes: tuple[str, ...], precision: Precision) -> Detector:
    import jax

    from yolo_jax.detector import Detector
    from yolo_jax.models.yolo import Yolo, initial_variables
    from yolo_jax.weights.model_file import TrainedModel

    model = Yolo(PRESETS[name].model, len(classes))
    variables = initial_variables(model, jax.random.key(0))
    return Detector(TrainedModel(model.config, classes, variables, {}), precision)


def frames_per_second(detector: Detector, split: Split) -> float:
    """From a decoded image to its detections, NMS included. The median leaves out compiling."""
    seconds = []
    for image in map(split.image, split.examples[:FRAMES]):
        begin = time.perf_counter()
        detector(image)
        seconds.append(time.perf_counter() - begin)
    return 1 / median(seconds)


if __name__ == "__main__":
    start(lambda: tyro.cli(main, description=__doc__))
