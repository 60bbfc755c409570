"""Pretraining a backbone as a classifier (section 2.2), through the loop that trains detectors."""

import logging
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any, cast

import jax
import numpy as np
from jaxtyping import Array
from tqdm import tqdm

from yolo_jax.batching import map_batches, replicate
from yolo_jax.cluster import joined
from yolo_jax.config import PretrainConfig, recipe
from yolo_jax.data.augment import crop, inner_window
from yolo_jax.data.labelled import LabelledImages, read_labelled
from yolo_jax.data.pipeline import choose_workers, pretraining_batches
from yolo_jax.data.prefetch import load_ahead
from yolo_jax.files import PathLike, read_json, write_json
from yolo_jax.hardware import environment
from yolo_jax.hosts import check_agreement, map_shares, on_lead
from yolo_jax.models.yolo import (
    Classifier,
    Variables,
    compute_dtype,
    initial_variables,
    variable_shapes,
)
from yolo_jax.run_folder import RunFolder
from yolo_jax.training.engine import Engine, initial_key
from yolo_jax.training.lock import holding
from yolo_jax.training.loop import Task, fit
from yolo_jax.training.metrics_log import log_final_score
from yolo_jax.training.objective import classification_objective, top_hits
from yolo_jax.weights.model_file import Trained, read_any_model, write_model

_log = logging.getLogger(__name__)

_LOGGED = ("split", "images", "top1", "top5", "seconds")


@joined()
def pretrain(config: PretrainConfig, data: PathLike, workdir: PathLike) -> dict[str, Any] | None:
    """Runs or resumes the run in `workdir`. Returns its `top1` and `top5`, if it is scored.

    As with `train`, a script must call this under `if __name__ == "__main__":`.
    """
    folder, (images, scored) = RunFolder(workdir), read_labelled(data)
    images, withheld = images.withhold(config.holdout)
    images, scored = images.first(config.limit), withheld if config.holdout else scored
    config = config.on_images(len(images))
    dtype = compute_dtype(config.precision, jax.local_devices()[0])
    model = Classifier(config.model, len(images.classes), dtype)
    engine = Engine(config, classification_objective(model), variable_shapes(model))
    check_agreement({**asdict(config), "data": images.describe()})
    on_lead(partial(folder.check, config, images.describe()))
    engine.announce(dtype)
    names = ", ".join(images.classes[:5]) + ", ..." * (len(images.classes) > 5)
    _log.info(f"data: {len(images)} images of {len(images.classes)} classes: {names}")
    if scored is None and config.eval_every:
        _log.warning(f"nothing will be scored: {data} has no validation split; see --holdout")
    score = partial(_score, config, scored) if scored and config.eval_every else None

    task = Task(
        engine=engine,
        weights=None,
        initial_state=lambda: engine.new_state(initial_variables(model, initial_key(config.seed))),
        batches=partial(pretraining_batches, images, config, workers=choose_workers(config)),
        validate=(lambda state: score(state.variables)) if score else None,
    )
    training: dict[str, Any] = {"images": len(images), "steps": config.steps}
    training |= {"fingerprint": images.fingerprint, "config": recipe(config)}
    with holding(folder.path):
        on_lead(partial(folder.claim, config, images.describe()))
        if on_lead(folder.model.exists):
            _log.info(f"resuming from step {config.steps}: the training is complete")
        else:
            variables = fit(task, config, folder).variables
            trained = Trained(config.model, images.classes, variables, training | environment())
            on_lead(partial(write_model, folder.model, trained))
        _log.info(f"to start a detector from it, give `train` --pretrained {folder.path}")
        return _final_score(folder, config.steps, score)


def _final_score(
    folder: RunFolder, step: int, score: Callable[[Variables], dict[str, Any]] | None
) -> dict[str, Any] | None:
    """It is made once."""
    result = folder.scores
    if not on_lead(result.exists):
        if score is None:
            return None
        model = on_lead(partial(read_any_model, folder.model))
        record = score(model.variables) | {"training": model.training, **environment()}
        on_lead(partial(write_json, result, record))
    metrics: dict[str, Any] = on_lead(partial(read_json, result))
    on_lead(partial(log_final_score, folder, step, {name: metrics[name] for name in _LOGGED}))
    return metrics


def _score(config: PretrainConfig, images: LabelledImages, variables: Variables) -> dict[str, Any]:
    """Top-1 and top-5 accuracy on one central crop of each image, in float32."""

    def load(index: int) -> tuple[tuple[np.ndarray, np.int32], None]:
        image, label = images[index]
        window = inner_window(image.shape[1::-1], config.margin)
        return (crop(image, window, config.model.image_size, "edge"), np.int32(label)), None

    def judge_share(share: slice) -> list[dict[str, Any]]:
        indices = range(len(images))[share]
        found = map_batches(judge, load_ahead(load, indices))
        return [hit for hit, _ in tqdm(found, images.name, len(indices), leave=False, disable=None)]

    start = time.perf_counter()
    judge = partial(_hits, Classifier(config.model, len(images.classes)), replicate(variables))
    hits = map_shares(judge_share)
    top = {name: float(np.mean([hit[name] for hit in hits])) for name in hits[0]}
    _log.info(
        f"top-1 {top['top1']:.1%}, top-5 {top['top5']:.1%} on {len(images)} {images.name} images"
    )
    seconds = time.perf_counter() - start
    return {"split": images.name, "images": len(images), **top, "seconds": seconds}


@partial(jax.jit, static_argnames="model")
def _hits(model: Classifier, variables: Variables, batch: tuple[Array, Array]) -> dict[str, Array]:
    images, labels = batch
    return top_hits(cast(Array, model.apply(variables, images / 255)), labels)
