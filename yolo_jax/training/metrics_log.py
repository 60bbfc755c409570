"""A run's figures over time: metrics.jsonl, TensorBoard and the loss plot."""

import json
from contextlib import closing
from typing import Any

from tensorboardX import SummaryWriter

from yolo_jax.files import write_text
from yolo_jax.plots.curves import plot_losses
from yolo_jax.run_folder import RunFolder

_NOT_LOSS_TERMS = (
    "step", "grad_norm", "learning_rate", "images_per_second", "input_wait",
    "model_flops_per_second", "top1", "top5",
)  # fmt: skip


class MetricsLog:
    """Takes up the log after `step`. Later lines are dropped, as their steps will be run again."""

    def __init__(self, folder: RunFolder, step: int) -> None:
        self._folder = folder
        self._lines = [line for line in folder.read_log() if line["step"] <= step]
        write_text(folder.metrics, "".join(json.dumps(line) + "\n" for line in self._lines))
        self._board = SummaryWriter(str(folder.tensorboard), purge_step=step + 1)

    def has_evaluation(self, step: int) -> bool:
        return any(line["step"] == step and "split" in line for line in self._lines)

    def write(self, step: int, values: dict[str, Any]) -> None:
        """A line with a "split" is an evaluation; any other is of training."""
        line = {"step": step, **values}
        self._lines.append(line)
        with self._folder.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
        for name, value in values.items():
            if isinstance(value, float):
                self._board.add_scalar(f"{values.get('split', 'train')}/{name}", value, step)

    def plot(self) -> None:
        if lines := [line for line in self._lines if "loss" in line]:
            steps = [line["step"] for line in lines]
            terms = [name for name in lines[-1] if name not in _NOT_LOSS_TERMS]
            series = {name: (steps, [line[name] for line in lines]) for name in terms}
            plot_losses(series, self._folder.loss_plot)

    def close(self) -> None:
        self._board.close()


def log_final_score(folder: RunFolder, step: int, values: dict[str, Any]) -> None:
    """Adds the line, unless the log has it."""
    with closing(MetricsLog(folder, step)) as log:
        if not log.has_evaluation(step):
            log.write(step, values)
