"""`yolo-jax train`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import tyro

from yolo_jax.config import Config
from yolo_jax.errors import UserError
from yolo_jax.presets import PRESETS

Preset = TypeVar("Preset")


def train(*arguments: str) -> None:
    """Train a preset, or resume its run."""
    preset, parse = choose_preset(train, arguments, PRESETS)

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


def choose_preset(
    command: Callable[..., None], arguments: Sequence[str], choices: Mapping[str, Preset]
) -> tuple[Preset, Callable[..., Any]]:
    """The preset, which comes first because it gives the flags their defaults, and their parser."""
    name, flags = (arguments[0], arguments[1:]) if arguments else ("", ())
    if name in ("-h", "--help"):
        name, flags = "paper", [name]
    presets = ", ".join(choices)
    if name not in choices:
        raise UserError(f"{command.__name__} needs a preset first, one of {presets}; got {name!r}")
    description = f"{command.__doc__} Presets: {presets}. Defaults shown are {name}'s."
    program = f"yolo-jax {command.__name__} {name}"
    return choices[name], partial(tyro.cli, args=flags, prog=program, description=description)
