"""Table 3: detections in VOC2012's test images, packed for the challenge's evaluation server.

    python experiments/table3_voc2012.py --data data --workdir runs/table3 --pretrained runs/pre

Trains YOLO as the paper does for this table, on VOC2007's test images too, which takes an
accelerator. `--model` takes a finished model instead. Only the server has the annotations, so it
gives our row: upload results.tar.gz there, under competition 4, which allows outside data.
"""

import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

import tyro

from yolo_jax.cli.main import start
from yolo_jax.config import VOC_CLASSES
from yolo_jax.evaluation.markdown import markdown_table
from yolo_jax.files import replacing
from yolo_jax.presets import PRESETS

CONFIG = replace(PRESETS["paper"], train_on_test=True)
PAPER = dict(zip((*VOC_CLASSES, "mAP"), (
    77.0, 67.2, 57.7, 38.3, 22.7, 68.3, 55.9, 81.4, 36.2, 60.8,
    48.5, 77.2, 72.3, 71.3, 63.5, 28.9, 52.2, 54.8, 73.9, 50.8, 57.9,
), strict=True))  # fmt: skip


def main(
    data: Path,
    workdir: Path,
    pretrained: str | None = None,
    model: Path | None = None,
    cfg: Path | None = None,
) -> None:
    from yolo_jax.data.dataset import Dataset
    from yolo_jax.detector import load
    from yolo_jax.evaluation.gather import detect_in
    from yolo_jax.evaluation.result_files import write_results
    from yolo_jax.training.train import train

    test, archive = Dataset(data).read_unlabelled(), workdir / "results.tar.gz"
    if model is None:
        train(replace(CONFIG, pretrained=pretrained, cfg=str(cfg) if cfg else None), data, workdir)
    results, _ = detect_in(load(model, cfg=cfg) if model else load(workdir), test)
    with tempfile.TemporaryDirectory() as folder, replacing(archive) as scratch:
        write_results(Path(folder), test.name, results, test.ids, test.classes)
        with tarfile.open(scratch, "w:gz") as tar:
            for path in sorted(Path(folder).iterdir()):
                tar.add(path, f"results/VOC2012/Main/{path.name}")
    print(markdown_table([{"class": name, "paper's AP": str(ap)} for name, ap in PAPER.items()]))
    print(f"{archive} has our {len(results.scores)} detections in {len(test)} images.")


if __name__ == "__main__":
    start(lambda: tyro.cli(main, description=__doc__))
