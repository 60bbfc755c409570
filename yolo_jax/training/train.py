"""Training one detector: from a config and prepared data to a scored model file."""

import logging
from typing import Any

from yolo_jax.config import Config
from yolo_jax.data.dataset import Dataset
from yolo_jax.evaluation.report import table
from yolo_jax.files import PathLike
from yolo_jax.run_folder import RunFolder
from yolo_jax.training.trainer import Trainer

_log = logging.getLogger(__name__)


def train(config: Config, data: PathLike, workdir: PathLike) -> dict[str, Any] | None:
    """Runs or resumes the run in `workdir`. Returns its final metrics, if it is scored.

    On an accelerator, images are read by processes that import the calling script again, so a
    script must call this under `if __name__ == "__main__":`.
    """
    folder = RunFolder(workdir)
    trainer = Trainer(config, Dataset(data), folder.features)
    trainer.check(config, folder)
    if not folder.model.exists():
        trainer.check_space()
    trainer.announce()
    metrics = trainer.run(config, folder)
    _log.info(f"the model is in {folder.model}")
    if metrics is not None:
        _log.info(table(metrics))
    return metrics
