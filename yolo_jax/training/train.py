"""Training a detector: from a config and prepared data to a scored model file."""

import json
import logging
import os
from contextlib import closing
from functools import partial
from typing import Any

import jax
import numpy as np

from yolo_jax.config import Config
from yolo_jax.data.dataset import Dataset, Split
from yolo_jax.data.pipeline import training_batches
from yolo_jax.data.schema import VOC_YEARS
from yolo_jax.detector import Detector, load
from yolo_jax.evaluation.evaluate import evaluate_detector
from yolo_jax.evaluation.report import METRICS_FILE, headline, table
from yolo_jax.files import PathLike
from yolo_jax.models.yolo import Yolo, compute_dtype, initial_variables, is_frozen, variable_shapes
from yolo_jax.run_folder import RunFolder
from yolo_jax.training.devices import ParallelStep
from yolo_jax.training.loop import Task, fit
from yolo_jax.training.metrics_log import MetricsLog
from yolo_jax.training.objective import detection_objective
from yolo_jax.training.optimizer import make_optimizer, make_schedule
from yolo_jax.training.step import TrainState, initial_state
from yolo_jax.weights.model_file import TrainedModel, write_model
from yolo_jax.weights.timm import read_backbone, with_backbone

_log = logging.getLogger(__name__)


def train(config: Config, data: PathLike, workdir: PathLike) -> dict[str, Any] | None:
    """Runs or resumes the run in `workdir`. Returns its final metrics, if it is scored.

    On an accelerator, images are read by processes that import the calling script again, so a
    script must call this under `if __name__ == "__main__":`.
    """
    run = _Run(config, Dataset(data), RunFolder(workdir))
    run.announce()
    run.folder.claim(config, run.data)
    if run.folder.model.exists():
        _log.info(f"resuming from step {config.steps}: the training is complete")
    else:
        write_model(run.folder.model, run.trained_model(fit(run.task, config, run.folder)))
    _log.info(f"the model is in {run.folder.model}")
    return run.score()


class _Run:
    """The parts of one run. Making them checks every setting, and writes nothing."""

    def __init__(self, config: Config, dataset: Dataset, folder: RunFolder) -> None:
        self.config, self.dataset, self.folder = config, dataset, folder
        dtype = compute_dtype(config.precision, jax.local_devices()[0])
        self.model = Yolo(config.model, len(dataset.classes), dtype)
        schedule = make_schedule(config.optimizer, config.steps)
        optimizer = make_optimizer(config.optimizer, schedule, partial(is_frozen, config.model))
        objective = detection_objective(self.model, config.loss, config.augment)
        step = ParallelStep(objective, optimizer, config.batch_size, config.accumulate)

        images, self.holdout = dataset.read_training().withhold(config.holdout)
        self.images = images.first(config.limit)
        self.data = self.images.describe()
        folder.check(config, self.data)
        shapes = variable_shapes(self.model)
        # Fetched before the folder is claimed, and not at all by a run that has its own weights.
        source = None if folder.has_weights() else config.pretrained
        backbone = read_backbone(source, shapes) if source else {}

        def start() -> TrainState:
            # The step's keys fold its index into the seed, and no step has the index -1.
            key = jax.random.fold_in(jax.random.key(np.uint32(config.seed)), np.uint32(2**32 - 1))
            variables = with_backbone(initial_variables(self.model, key), backbone)
            return jax.jit(partial(initial_state, optimizer=optimizer), donate_argnums=0)(variables)

        self.task = Task(
            step=step,
            weights=config.loss.weights,
            schedule=schedule,
            state_shapes=jax.eval_shape(partial(initial_state, optimizer=optimizer), shapes),
            initial_state=start,
            batches=partial(training_batches, self.images, config, workers=_workers(config)),
            validate=self.validate if config.holdout else None,
        )

    def notes(self) -> list[str]:
        """Where this run falls short of the paper's recipe. Every result repeats these."""
        notes = []
        years = sorted({part.split()[0] for part in self.images.parts} & set(VOC_YEARS))
        if len(years) == 1:
            year = VOC_YEARS[years[0]]
            notes.append(f"trained on {year} only; the paper trains on VOC2007 and VOC2012")
        if self.config.limit:
            notes.append(f"trained on the first {len(self.images)} images only")
        if not self.config.pretrained:
            notes.append("started without pretrained weights; the paper pretrains on ImageNet")
        return notes

    def announce(self) -> None:
        devices = self.task.step.devices
        count = sum(x.size for x in jax.tree.leaves(self.task.state_shapes.params))
        _log.info(
            f"training {count:,} parameters on {len(devices)} x {devices[0].device_kind} "
            f"in {np.dtype(self.model.dtype).name}"
        )
        withheld = f"; {len(self.holdout)} more are withheld" if self.config.holdout else ""
        _log.info(f"data: {len(self.images)} images of {', '.join(self.images.parts)}{withheld}")
        for note in self.notes():
            _log.warning(f"note: {note}")

    def trained_model(self, state: TrainState) -> TrainedModel:
        training = {
            "data": self.data["splits"],
            "images": len(self.images),
            "holdout": self.config.holdout,
            "pretrained": self.config.pretrained,
            "steps": int(state.step),
            "notes": self.notes(),
        }
        return TrainedModel(self.config.model, self.dataset.classes, state.variables, training)

    def validate(self, state: TrainState) -> dict[str, Any]:
        metrics = evaluate_detector(Detector(self.trained_model(state)), self.holdout).metrics
        _log.info(f"step {state.step}: {headline(metrics)}")
        return _log_line(metrics)

    def score(self) -> dict[str, Any] | None:
        """The final evaluation, which is made once."""
        result = self.folder.evaluation / METRICS_FILE
        if not result.exists():
            split = self.final_split()
            if split is None:
                return None
            evaluate_detector(load(self.folder.model), split, self.folder.evaluation)
        metrics = json.loads(result.read_bytes())
        with closing(MetricsLog(self.folder, self.config.steps)) as log:
            if not log.has_evaluation(self.config.steps):
                log.write(self.config.steps, _log_line(metrics))
        _log.info(table(metrics))
        return metrics

    def final_split(self) -> Split | None:
        if not self.config.eval_every:
            return None
        if self.config.holdout:
            return self.holdout
        if "test" in self.dataset.splits:
            return self.dataset.read("test")
        _log.warning(f"the model is not scored: {self.dataset.path} has no annotated test split")
        return None


def _log_line(metrics: dict[str, Any]) -> dict[str, Any]:
    figures = {name: metrics[name] for name in ("split", "images", "map", "map_area")}
    return figures | {"notes": metrics["training"]["notes"]}


def _workers(config: Config) -> int:
    """On the CPU the network needs every core. An accelerator needs more than threads can read."""
    if config.workers is not None:
        return config.workers
    return 0 if jax.default_backend() == "cpu" else min((os.cpu_count() or 1) // 2, 16)
