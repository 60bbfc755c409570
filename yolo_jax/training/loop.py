"""The training loop. It owns the side effects, and knows nothing of detection."""

import logging
import math
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, cast

import jax
import numpy as np
from tqdm import tqdm

from yolo_jax.config import RunConfig
from yolo_jax.errors import UserError
from yolo_jax.run_folder import RunFolder
from yolo_jax.training.checkpoints import Checkpoints
from yolo_jax.training.engine import Engine
from yolo_jax.training.metrics_log import MetricsLog
from yolo_jax.training.pace import Pace
from yolo_jax.training.step import Batch, Metrics, TrainState

_log = logging.getLogger(__name__)

_WARM_UP, _TRACED = 2, 5  # the steps that `profile` lets pass, and then traces


class DivergedError(UserError):
    """The loss or its gradient stopped being finite."""

    def __init__(self, step: int, names: list[str]) -> None:
        super().__init__(
            f"training diverged at step {step}, where these are not finite: {', '.join(names)}. "
            "Try a lower --optimizer.learning-rate, or --optimizer.clip-norm, in a new --workdir."
        )
        self.step = step


@dataclass(frozen=True)
class Task:
    """What is to be trained."""

    engine: Engine
    weights: Any
    """The objective's traced argument."""
    initial_state: Callable[[], TrainState]
    batches: Callable[[int], Generator[Batch, None, None]]
    """From a step's index to the batches from there on."""
    validate: Callable[[TrainState], dict[str, Any]] | None
    """Figures for the log, every `eval_every` steps before the last."""


def fit(task: Task, config: RunConfig, folder: RunFolder) -> TrainState:
    """Trains to `config.steps`, from the folder's newest checkpoint if it has one."""
    with closing(Checkpoints(folder.checkpoints)) as checkpoints:
        state = checkpoints.restore(task.engine.state_shapes)
        if state is None:
            state = task.initial_state()
        else:
            _log.info("resuming from step %d", state.step)
        state = task.engine.step.replicate(state)
        with closing(MetricsLog(folder, int(state.step))) as log:
            try:
                state = _run_steps(task, config, state, checkpoints, log, folder)
            except jax.errors.JaxRuntimeError as error:
                if "RESOURCE_EXHAUSTED" not in str(error):
                    raise
                raise UserError(
                    f"a batch of {config.batch_size} does not fit in the devices' memory. Take it "
                    f"in parts with --accumulate {2 * config.accumulate}, in a new --workdir."
                ) from error
            log.plot()
    return state


def _run_steps(
    task: Task,
    config: RunConfig,
    state: TrainState,
    checkpoints: Checkpoints,
    log: MetricsLog,
    folder: RunFolder,
) -> TrainState:
    start, run_step = int(state.step), task.engine.step
    bar = tqdm(total=config.steps, initial=start, unit="step", smoothing=0.05, disable=None)
    with bar, closing(task.batches(start)) as batches, ExitStack() as tracing:
        # A step only queues work. The host waits for nothing but the figures of a log line, and
        # meanwhile runs ahead, reading batches and copying them to the devices.
        pending: list[Metrics] = []
        pace, traced = Pace(config.batch_size), min(start + 1 + _WARM_UP, config.steps)
        fed = pace.watch(batches, lambda: not pending or cast(Any, pending[-1]["loss"]).is_ready())
        for step, batch in enumerate(map(run_step.shard, fed), start + 1):
            if config.profile and step in (traced, traced + _TRACED):
                jax.block_until_ready(state)
                tracing.close()
                if step == traced:
                    tracing.enter_context(jax.profiler.trace(folder.tensorboard))
            state, metrics = run_step(state, batch, config.seed, task.weights)
            pending.append(metrics)
            last = step == config.steps
            saving = last or _due(step, config.checkpoint_every)
            validating = task.validate and not last and _due(step, config.eval_every)
            if not (saving or validating or _due(step, config.log_every)):
                continue

            figures = _mean_metrics(pending, step) | pace.figures(len(pending), run_step.flops)
            figures["learning_rate"] = float(np.asarray(task.engine.schedule(step - 1)))
            log.write(step, figures)
            _show_progress(bar, step, config, figures)
            if validating and task.validate:
                log.write(step, task.validate(state))
            pending.clear()
            pace.restart()
            if saving:
                checkpoints.save(step, state)
    return state


def _due(step: int, every: int) -> bool:
    return every > 0 and step % every == 0


def _mean_metrics(pending: list[Metrics], step: int) -> dict[str, float]:
    """The means over the steps up to `step`. Raises before a diverged state can be saved."""
    fetched = jax.device_get(pending)
    for at, metrics in enumerate(fetched, step - len(pending) + 1):
        if bad := [name for name, value in metrics.items() if not math.isfinite(value)]:
            raise DivergedError(at, bad)
    names = sorted(fetched[0], key=lambda name: name != "loss")
    return {name: float(np.mean([metrics[name] for metrics in fetched])) for name in names}


def _show_progress(bar: tqdm, step: int, config: RunConfig, figures: dict[str, float]) -> None:
    """On the bar, or as a plain line where the output is a file."""
    rate, flops = figures["images_per_second"], figures["model_flops_per_second"]
    status = (
        f"loss {figures['loss']:.3f}, {rate:.1f} images/s, {tqdm.format_sizeof(flops, 'FLOP/s')}, "
        f"{figures['input_wait']:.0%} waiting for input"
    )
    if bar.disable:
        left = tqdm.format_interval((config.steps - step) * config.batch_size / rate)
        _log.info("step %d/%d: %s, %s left", step, config.steps, status, left)
    else:
        bar.set_postfix_str(status, refresh=False)
        bar.update(step - bar.n)
