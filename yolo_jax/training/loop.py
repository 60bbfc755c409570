"""The training loop. It owns the side effects, and knows nothing of detection."""

import logging
import math
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

from yolo_jax.config import RunConfig
from yolo_jax.errors import UserError
from yolo_jax.hardware import environment
from yolo_jax.hosts import on_all, on_lead
from yolo_jax.run_folder import RunFolder
from yolo_jax.stopping import Stopped, raise_if_stopped, stop_requested
from yolo_jax.training.checkpoints import Checkpoint, Checkpoints
from yolo_jax.training.devices import STOP
from yolo_jax.training.engine import Engine
from yolo_jax.training.metrics_log import MetricsLog
from yolo_jax.training.pace import Pace
from yolo_jax.training.step import Batch, Metrics, TrainState

_log = logging.getLogger(__name__)

_WARM_UP, _TRACED = 2, 5  # the steps that `profile` lets pass, and then traces


class DivergedError(UserError):
    """The loss, its gradient or the state stopped being finite."""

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
    batches: Callable[[int], Generator[Batch]]
    """From a step's index to this host's share of the batches from there on."""
    validate: Callable[[TrainState], dict[str, Any]] | None
    """Figures for the log, every `eval_every` steps before the last."""


def fit(task: Task, config: RunConfig, folder: RunFolder) -> TrainState:
    """Trains to `config.steps`, from the folder's newest sound checkpoint if it has one.

    Every host runs this. Only host 0 touches the folder, and the others start from its state.
    """
    checkpoints, log = Checkpoints(folder.checkpoints), MetricsLog(folder)

    def begin() -> Checkpoint:
        found = checkpoints.restore(task.engine.state_shapes)
        step = int(found.state.step) if found else 0
        if found:
            _log.info("resuming from step %d", step)
        if step < config.steps:
            folder.record_environment(step, environment())
        log.open(step)
        return found or Checkpoint(task.initial_state(), [])

    with closing(log), closing(checkpoints):
        try:
            state = _Loop(task, config, checkpoints, log, on_lead(begin)).run(folder)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            raise UserError(
                f"a batch of {config.batch_size} does not fit in the devices' memory. Take it "
                f"in parts with --accumulate {2 * config.accumulate}, in a new --workdir."
            ) from error
        on_lead(checkpoints.wait)
        on_lead(log.plot)
    return state


class _Loop:
    """A step only queues work. The host stays one ahead, reading and copying the next batch."""

    def __init__(
        self,
        task: Task,
        config: RunConfig,
        checkpoints: Checkpoints,
        log: MetricsLog,
        start: Checkpoint,
    ) -> None:
        self._task, self._config, self._checkpoints, self._log = task, config, checkpoints, log
        self._state, self._unlogged = task.engine.step.replicate(start.state), start.unlogged
        self._step = self._saved = int(start.state.step)
        self._queued: list[Metrics] = []
        self._stop_agreed = False

    def run(self, folder: RunFolder) -> TrainState:
        task, config, start = self._task, self._config, self._step
        if self._validation_due() and not on_lead(partial(folder.has_score, start)):
            self._validate()  # a stop cut it short
        quiet = bool(jax.process_index()) or None
        bar = tqdm(total=config.steps, initial=start, unit="step", smoothing=0.05, disable=quiet)
        with bar, closing(task.batches(start)) as batches, ExitStack() as tracing:
            pace = Pace(config.batch_size, start)
            for batch in map(task.engine.step.shard, pace.watch(batches, self._devices_idle)):
                if config.profile and not jax.process_index():
                    self._profile(tracing, first=min(start + _WARM_UP, config.steps - 1))
                self._state, metrics = task.engine.step(
                    self._state, batch, config.seed, task.weights, stop_requested()
                )
                self._queued.append(metrics)
                self._step += 1
                self._after_step(pace, bar)
        return self._state

    def _after_step(self, pace: Pace, bar: tqdm) -> None:
        step, config = self._step, self._config
        saving = step == config.steps or _due(step, config.checkpoint_every)
        reporting = saving or self._validation_due() or _due(step, config.log_every)
        self._collect(leave=0 if reporting else 1)
        if reporting:
            figures = _means(self._unlogged) | pace.figures(step, self._task.engine.step.flops)
            figures["learning_rate"] = float(np.asarray(self._task.engine.schedule(step - 1)))
            self._write(figures)
            self._unlogged = []
            _show_progress(bar, step, config, figures)
            if saving:
                self._save()
            if self._validation_due():
                self._validate()
            pace.restart(step)
        # Several hosts must stop at one step, so they go by what the step tells them all.
        if self._stop_agreed or (jax.process_count() == 1 and stop_requested()):
            self._collect(leave=0)
            with self._saving_on_stop():
                on_all(raise_if_stopped)

    def _collect(self, leave: int) -> None:
        """Waits for all queued steps but the last `leave`. Raises if one has diverged."""
        if not leave:  # on every device, before the hosts exchange anything else
            jax.block_until_ready((self._state, self._queued))
        while len(self._queued) > leave:
            step = self._step - len(self._queued) + 1
            metrics = {name: float(x) for name, x in jax.device_get(self._queued.pop(0)).items()}
            self._stop_agreed |= bool(metrics.pop(STOP))
            if bad := [name for name, value in metrics.items() if not math.isfinite(value)]:
                jax.block_until_ready((self._state, self._queued))  # a sweep goes on
                raise DivergedError(step, bad)
            self._unlogged.append(metrics)

    def _devices_idle(self) -> bool:
        return all(cast(Any, metrics["loss"]).is_ready() for metrics in self._queued)

    def _write(self, figures: dict[str, Any]) -> None:
        def write() -> None:
            self._checkpoints.check()
            self._log.write(self._step, figures)

        on_lead(write)

    def _save(self) -> None:
        def save() -> None:
            self._log.flush()
            self._checkpoints.save(Checkpoint(self._state, list(self._unlogged)))

        if not _is_finite(self._state):  # a finite loss can still lead to such an update
            raise DivergedError(self._step, ["the weights, or their statistics"])
        on_lead(save)
        self._saved = self._step

    def _validation_due(self) -> bool:
        inside = self._task.validate is not None and 0 < self._step < self._config.steps
        return inside and _due(self._step, self._config.eval_every)

    def _validate(self) -> None:
        assert self._task.validate
        with self._saving_on_stop():
            figures = self._task.validate(self._state)
        self._write(figures)

    @contextmanager
    def _saving_on_stop(self) -> Iterator[None]:
        """For a block that raises `Stopped` on all hosts or on none."""
        try:
            yield
        except Stopped:
            if self._saved < self._step:
                self._save()
            on_lead(self._checkpoints.wait)
            _log.info("saved step %d", self._step)
            raise

    def _profile(self, tracing: ExitStack, first: int) -> None:
        if self._step in (first, first + _TRACED):
            jax.block_until_ready(self._state)
            tracing.close()
            if self._step == first:
                tracing.enter_context(jax.profiler.trace(self._log.tensorboard))


@jax.jit
def _is_finite(state: TrainState) -> jax.Array:
    return jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(state)]).all()


def _due(step: int, every: int) -> bool:
    return every > 0 and step % every == 0


def _means(steps: list[dict[str, float]]) -> dict[str, float]:
    names = sorted(steps[0], key=lambda name: name != "loss")
    return {name: fmean(metrics[name] for metrics in steps) for name in names}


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
