"""Pretraining a backbone as a classifier (section 2.2), through the loop that trains detectors."""

import logging
import time
from functools import partial
from typing import Any, cast

import jax
import numpy as np
from jaxtyping import Array
from tqdm import tqdm

from yolo_jax.batching import map_batches, replicate
from yolo_jax.config import PretrainConfig
from yolo_jax.data.augment import crop, inner_window
from yolo_jax.data.labelled import LabelledImages, read_labelled
from yolo_jax.data.pipeline import choose_workers, pretraining_batches
from yolo_jax.data.prefetch import load_ahead
from yolo_jax.evaluation.report import METRICS_FILE
from yolo_jax.files import PathLike, read_json, write_json
from yolo_jax.models.yolo import (
    Classifier,
    Variables,
    compute_dtype,
    initial_variables,
    variable_shapes,
)
from yolo_jax.run_folder import RunFolder
from yolo_jax.training.engine import Engine, initial_key
from yolo_jax.training.loop import Task, fit
from yolo_jax.training.metrics_log import log_final_score
from yolo_jax.training.objective import classification_objective, top_hits
from yolo_jax.weights.model_file import Trained, read_any_model, write_model

_log = logging.getLogger(__name__)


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
    folder.claim(config, images.describe())
    engine.announce(dtype)
    names = ", ".join(images.classes[:5]) + ", ..." * (len(images.classes) > 5)
    _log.info(f"data: {len(images)} images of {len(images.classes)} classes: {names}")
    if scored is None and config.eval_every:
        _log.warning(f"nothing will be scored: {data} has no validation split; see --holdout")
    score = partial(_score, config, scored) if scored and config.eval_every else None

    if folder.model.exists():
        _log.info(f"resuming from step {config.steps}: the training is complete")
    else:
        task = Task(
            engine=engine,
            weights=None,
            initial_state=lambda: engine.new_state(
                initial_variables(model, initial_key(config.seed))
            ),
            batches=partial(pretraining_batches, images, config, workers=choose_workers(config)),
            validate=(lambda state: score(state.variables)) if score else None,
        )
        variables = fit(task, config, folder).variables
        training = {"images": len(images), "steps": config.steps}
        write_model(folder.model, Trained(config.model, images.classes, variables, training))
    _log.info(f"to start a detector from it, give `train` --pretrained {folder.path}")

    result = folder.evaluation / METRICS_FILE
    if not result.exists():
        if score is None:
            return None
        write_json(result, score(read_any_model(folder.model).variables))
    metrics: dict[str, Any] = read_json(result)
    log_final_score(folder, config.steps, metrics)
    return metrics


def _score(config: PretrainConfig, images: LabelledImages, variables: Variables) -> dict[str, Any]:
    """Top-1 and top-5 accuracy on one central crop of each image, in float32."""

    def load(index: int) -> tuple[tuple[np.ndarray, np.int32], None]:
        image, label = images[index]
        window = inner_window(image.shape[1::-1], config.margin)
        return (crop(image, window, config.model.image_size, "edge"), np.int32(label)), None

    start = time.perf_counter()
    judge = partial(_hits, Classifier(config.model, len(images.classes)), replicate(variables))
    found = map_batches(judge, load_ahead(load, range(len(images))))
    hits = [hit for hit, _ in tqdm(found, images.name, len(images), leave=False, disable=None)]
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
