"""Putting a detection run together: its model, compiled step, images and scoring."""

import logging
import time
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from yolo_jax.buckets import in_bucket
from yolo_jax.config import Config, recipe
from yolo_jax.data.dataset import Dataset, Split
from yolo_jax.data.features import FeatureStore
from yolo_jax.data.pipeline import choose_workers, training_batches
from yolo_jax.data.schema import VOC_YEARS
from yolo_jax.detector import Detector
from yolo_jax.evaluation.evaluate import evaluate_detector
from yolo_jax.evaluation.report import headline
from yolo_jax.files import as_path, cache_folder, read_json
from yolo_jax.hardware import environment
from yolo_jax.hosts import check_agreement, on_all, on_lead
from yolo_jax.models.yolo import Yolo, compute_dtype, is_frozen, variable_shapes
from yolo_jax.run_folder import RunFolder
from yolo_jax.training.cells import compiled_part
from yolo_jax.training.engine import Engine, initial_key
from yolo_jax.training.feature_cache import FeatureCache, Wanted
from yolo_jax.training.loop import Task, fit
from yolo_jax.training.metrics_log import log_final_score
from yolo_jax.training.objective import detection_objective
from yolo_jax.training.start import Start
from yolo_jax.training.step import TrainState
from yolo_jax.weights.detectors import read_detector
from yolo_jax.weights.model_file import TrainedModel, write_model
from yolo_jax.weights.parts import with_backbone

_log = logging.getLogger(__name__)


class Trainer:
    """Runs a config at any seed and loss weights, with one compilation and one feature cache.

    Making it checks every setting, and writes nothing. With a feature cache, the training state
    holds the head alone, and the backbone rejoins it in the model file.
    On several hosts, all must call `check_space` and `run`; `check` is for host 0.
    """

    def __init__(self, config: Config, dataset: Dataset, default_cache_dir: Path) -> None:
        self._compiled, self._dataset = compiled_part(config), dataset
        self._images, self._holdout = dataset.read_for(config)
        self._data = self._images.describe()
        self._config = config = self._compiled.on_images(len(self._images))

        dtype = compute_dtype(config.precision, jax.local_devices()[0])
        self._model = Yolo(config.architecture, len(dataset.classes), dtype)
        self._start = Start(config, self._model, dataset.classes)
        self._data |= self._start.describe()
        self._trained_on = self._start.trained_on | {e.mark for e in self._images.examples}
        objective = detection_objective(self._model, config.loss, config.augment)
        shapes = variable_shapes(self._model, head_only=bool(config.cache_views))
        self._engine = Engine(config, objective, shapes, partial(is_frozen, config.model))
        self._cache = None
        if config.cache_views:
            root = as_path(config.cache_dir or default_cache_dir)
            root = cache_folder() / "features" if in_bucket(root) else root  # read at every step
            backbone, digest = self._start.backbone, self._start.digest
            self._cache = FeatureCache(root, self._model, backbone, digest, config.augment)

    @cached_property
    def scored(self) -> Split | None:
        """The images of the final evaluation."""
        config, dataset = self._config, self._dataset
        if not config.eval_every:
            return None
        if config.holdout:
            images = self._holdout
        elif config.train_on_test:
            _log.warning("nothing will be scored: the test split is trained on")
            return None
        elif dataset.scored:
            images = dataset.read(dataset.scored)
        else:
            _log.warning(f"nothing will be scored: {dataset.path} has no annotated test split")
            return None
        images.check_objects()
        if not config.score_trained:
            images.check_unseen(self._trained_on)
        return images

    @cached_property
    def conditions(self) -> dict[str, str | None]:
        """What decides a score, though equal configs may differ in it."""
        return {
            "backbone": self._start.digest if self._start.backbone else None,
            "precision": np.dtype(self._model.dtype).name,
            "scored": self.scored.fingerprint if self.scored else None,
        } | self._start.describe()

    @cached_property
    def model_bytes(self) -> int:
        return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(variable_shapes(self._model)))

    def can_run(self, config: Config) -> bool:
        return compiled_part(config) == self._compiled

    def check(self, config: Config, folder: RunFolder) -> None:
        """Raises whatever would keep the run from starting, before anything is written."""
        folder.check(config.on_images(len(self._images)), self._data)
        _ = self.scored
        if not folder.has_weights():
            _ = self._start.backbone  # a run that has its own weights needs no download

    def check_space(self) -> None:
        """Raises if the feature cache does not fit. A folder is claimed only after this."""
        if self._cache:
            on_all(partial(self._cache.check_space, self._views(training=True)))

    def announce(self) -> None:
        config = self._config
        self._engine.announce(self._model.dtype)
        withheld = f"; {len(self._holdout)} more are withheld" if config.holdout else ""
        _log.info(f"data: {len(self._images)} images of {', '.join(self._images.parts)}{withheld}")
        for note in self._notes():
            _log.warning(f"note: {note}")

    def run(self, config: Config, folder: RunFolder) -> dict[str, Any] | None:
        """Does whatever the folder lacks of the run. Returns its final metrics, if it is scored."""
        assert self.can_run(config)
        config = config.on_images(len(self._images))
        check_agreement({**asdict(config), "data": self._data})
        on_lead(partial(folder.claim, config, self._data))
        model = None
        if on_lead(folder.model.exists):
            _log.info(f"resuming from step {config.steps}: the training is complete")
        else:
            model = self._trained_model(config, fit(self._task(config), config, folder))
            on_lead(partial(write_model, folder.model, model))
        return self._score(folder, model)

    def _task(self, config: Config) -> Task:
        store = self._features(training=True)
        workers = choose_workers(config, decoding=store is None)
        return Task(
            engine=self._engine,
            weights=config.loss.weights,
            initial_state=partial(self._initial_state, config.seed),
            batches=partial(training_batches, self._images, config, workers=workers, store=store),
            validate=partial(self._validate, config) if config.holdout else None,
        )

    def _features(self, training: bool = False) -> FeatureStore | None:
        """The cache, if there is one, filled for scoring and perhaps for training."""
        if self._cache is None:
            return None
        self._cache.fill(self._views(training))
        return self._cache.store

    def _views(self, training: bool) -> Wanted:
        wanted = [(self._images, self._config.cache_views)] if training else []
        return wanted + ([(self.scored, 1)] if self.scored else [])

    def _initial_state(self, seed: int) -> TrainState:
        return self._engine.new_state(self._start.variables(initial_key(seed)))

    def _notes(self) -> list[str]:
        """Where a run falls short of the paper's recipe. Every result repeats these."""
        config, notes = self._config, []
        years = sorted({part.split()[0] for part in self._images.parts} & set(VOC_YEARS))
        if len(years) == 1:
            year = VOC_YEARS[years[0]]
            notes.append(f"trained on {year} only; the paper trains on VOC2007 and VOC2012")
        if config.train_on_test:
            notes.append("trained on the test split too, so a score on that split means nothing")
        if config.limit:
            notes.append(f"trained on the first {len(self._images)} images only")
        if config.finetune:
            notes.append(f"fine-tuned from {config.finetune}")
        elif not config.pretrained:
            notes.append("started without pretrained weights; the paper pretrains on ImageNet")
        if config.cache_views:
            notes.append(f"the head alone was trained, on {config.cache_views} view(s) an image")
        return notes

    def _trained_model(self, config: Config, state: TrainState) -> TrainedModel:
        training = {
            "data": self._data["splits"],
            "images": len(self._images),
            "holdout": self._config.holdout,
            "pretrained": self._start.pretrained,
            "steps": int(state.step),
            "notes": self._notes(),
            "fingerprint": self._data["fingerprint"],
            "config": recipe(config),
            **environment(),
        }
        variables = with_backbone(state.variables, self._start.backbone if self._cache else {})
        classes = self._dataset.classes
        return TrainedModel(self._model.config, classes, variables, training, self._trained_on)

    def _validate(self, config: Config, state: TrainState) -> dict[str, Any]:
        start, detector = time.perf_counter(), Detector(self._trained_model(config, state))
        metrics = evaluate_detector(
            detector, self._holdout, store=self._features(), score_trained=config.score_trained
        ).metrics
        _log.info(f"step {state.step}: {headline(metrics)}")
        return _log_line(metrics, start)

    def _score(self, folder: RunFolder, model: TrainedModel | None) -> dict[str, Any] | None:
        """The final evaluation, which is made once."""
        start, result = time.perf_counter(), folder.scores
        if not on_lead(result.exists):
            if self.scored is None:
                return None
            detector = Detector(model or on_lead(partial(read_detector, folder.model)))
            out, store, allowed = folder.evaluation, self._features(), self._config.score_trained
            evaluate_detector(detector, self.scored, out, store, score_trained=allowed)
        metrics = on_lead(partial(read_json, result))
        on_lead(partial(log_final_score, folder, self._config.steps, _log_line(metrics, start)))
        return metrics


def _log_line(metrics: dict[str, Any], start: float) -> dict[str, Any]:
    figures = {name: metrics[name] for name in ("split", "images", "map", "map_area")}
    return figures | {"seconds": time.perf_counter() - start, "notes": metrics["training"]["notes"]}
