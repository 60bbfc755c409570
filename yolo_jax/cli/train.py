"""`yolo-jax train`."""

from pathlib import Path
from typing import Annotated

import tyro

from yolo_jax.cli.choosing import choose_config
from yolo_jax.config import Config


def train(*arguments: str) -> None:
    """Train a preset, fine-tune a model, or resume the run.

    Example: yolo-jax train best --data data --workdir runs/a --loss.coord 5

    Example: yolo-jax train --finetune voc2007 --data data --workdir runs/b
    """
    preset, parse = choose_config(train, arguments)

    def command(
        data: Path, workdir: Path, config: Annotated[Config, tyro.conf.arg(name="")] = preset
    ) -> None:
        """Train.

        Args:
            data: A folder that `prepare` wrote, or a TFDS data directory.
            workdir: The run folder. The same command resumes the run in it.
        """
        from yolo_jax.training.train import train

        train(config, data, workdir)

    parse(command)
