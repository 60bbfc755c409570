"""`yolo-jax pretrain`."""

from pathlib import Path
from typing import Annotated

import tyro

from yolo_jax.cli.choosing import choose_preset
from yolo_jax.config import PretrainConfig
from yolo_jax.presets import PRETRAIN_PRESETS


def pretrain(*arguments: str) -> None:
    """Train a preset's backbone as a classifier, or resume its run.

    Example: yolo-jax pretrain paper --data imagenet --workdir runs/backbone
    """
    preset, parse = choose_preset(pretrain, arguments, PRETRAIN_PRESETS)

    def command(
        data: Path,
        workdir: Path,
        config: Annotated[PretrainConfig, tyro.conf.arg(name="")] = preset,
    ) -> None:
        """Pretrain.

        Args:
            data: A folder with TFDS imagenet2012 or a set like it, or a folder of class folders.
            workdir: The run folder. Give it to `train` as --pretrained.
        """
        from yolo_jax.training.pretrain import pretrain

        pretrain(config, data, workdir)

    parse(command)
