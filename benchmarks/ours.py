"""yolo_jax's side of each comparison. Imports wait for `start`, as they do in the command."""

import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import WARM_UP, Timing, repeat, serve, summarise
from yolo_jax.cli.main import start
from yolo_jax.config import Grid
from yolo_jax.presets import PRESETS


def train(preset: str, batch: int, data: str, steps: int) -> Timing:
    """The whole loop: reading, augmentation, targets, the loss and the update."""
    from yolo_jax.run_folder import RunFolder
    from yolo_jax.training.train import train

    steps += WARM_UP
    config = replace(PRESETS[preset], steps=steps, batch_size=batch, log_every=1, eval_every=0)
    with tempfile.TemporaryDirectory() as folder:
        train(config, data, folder)
        lines = RunFolder(folder).read_log()
    return summarise([batch / line["images_per_second"] for line in lines])


def detect(preset: str, batch: int, folder: str) -> Timing:
    import jax

    from yolo_jax.config import VOC_CLASSES
    from yolo_jax.detector import Detector
    from yolo_jax.models.yolo import Yolo, initial_variables
    from yolo_jax.weights.model_file import TrainedModel

    model = Yolo(PRESETS[preset].model, len(VOC_CLASSES))
    variables = initial_variables(model, jax.random.key(0))
    # Scaled down, so that neither side finds anything: `suppress` times NMS on real outputs.
    variables["params"]["head"] = jax.tree.map(lambda x: x / 2, variables["params"]["head"])
    detector = Detector(TrainedModel(model.config, VOC_CLASSES, variables, {}))
    del variables
    paths = sorted(Path(folder).glob("*.jpg"))[:batch]
    timing = repeat(lambda: list(detector.stream(paths)))
    return timing._replace(check=sum(len(found.scores) for found in detector.stream(paths)))


def pipeline(batch: int, data: str) -> Timing:
    from yolo_jax.data.dataset import Dataset
    from yolo_jax.data.pipeline import training_batches

    config = replace(PRESETS["paper"], batch_size=batch // 8)
    batches = training_batches(Dataset(data).read_training(), config, 0, workers=0)
    return repeat(lambda: [next(batches) for _ in range(8)])  # more than are read ahead


def loss(batch: int, folder: str) -> Timing:
    """Targets, the loss and its gradient."""
    import jax
    import numpy as np

    from yolo_jax import encode_targets, split_output, yolo_loss

    def total(flat: jax.Array, boxes: jax.Array, labels: jax.Array) -> jax.Array:
        return yolo_loss(split_output(flat, Grid()), encode_targets(boxes, labels, Grid())).total

    flat = np.random.default_rng(0).random((batch, Grid().outputs), np.float32)
    objects = np.load(Path(folder, "objects.npz"))
    inputs = jax.device_put((flat, objects["boxes"][:batch], objects["labels"][:batch]))
    both = jax.jit(jax.value_and_grad(total))
    return repeat(lambda: jax.block_until_ready(both(*inputs)))


def suppress(outputs: str) -> Timing:
    """Decoding and NMS."""
    import jax
    import numpy as np

    from yolo_jax import decode, nms, split_output

    stored = np.load(outputs)
    flat, grid = jax.device_put(stored["flat"]), Grid(*stored["grid"].tolist())
    kept = jax.jit(lambda flat: nms(*decode(split_output(flat, grid))))
    timing = repeat(lambda: kept(flat).block_until_ready())
    return timing._replace(check=np.flatnonzero(kept(flat)).tolist())


def score(folder: str) -> Timing:
    import numpy as np

    from yolo_jax.evaluation.average_precision import Results, Truth, mean_ap

    truth = Truth(*np.load(Path(folder, "truth.npz")).values())
    results = Results(*np.load(Path(folder, "results.npz")).values())
    timing = repeat(lambda: mean_ap(results, truth, 20))
    return timing._replace(check=round(mean_ap(results, truth, 20), 6))


if __name__ == "__main__":
    start(lambda: serve(train, detect, pipeline, loss, suppress, score))
