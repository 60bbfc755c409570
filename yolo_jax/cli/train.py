"""`yolo-jax train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from yolo_jax.config import Config
from yolo_jax.errors import UserError
from yolo_jax.presets import PRESETS


def train(data: Path, workdir: Path, config: Config) -> None:
    """Train a preset, or resume its run."""
    from yolo_jax.training.train import train

    train(config, data, workdir)


def parse_train(arguments: Sequence[str]) -> None:
    """The preset comes first, because it gives the flags their defaults."""
    name, flags = (arguments[0], arguments[1:]) if arguments else ("", ())
    if name in ("-h", "--help"):
        name, flags = "paper", [name]
    if name not in PRESETS:
        raise UserError(f"train needs a preset first, one of {', '.join(PRESETS)}; got {name!r}")

    def command(
        data: Path, workdir: Path, config: Annotated[Config, tyro.conf.arg(name="")] = PRESETS[name]
    ) -> None:
        """Train.

        Args:
            data: A folder that `prepare` wrote, or a TFDS data directory.
            workdir: The run folder. The same command resumes the run in it.
        """
        train(data, workdir, config)

    description = f"{train.__doc__} Presets: {', '.join(PRESETS)}. Defaults shown are {name}'s."
    tyro.cli(command, args=flags, prog=f"yolo-jax train {name}", description=description)
