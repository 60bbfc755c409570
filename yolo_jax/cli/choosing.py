"""The config that gives a command's flags their defaults."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from inspect import getdoc
from typing import Any

import tyro

from yolo_jax.config import Config
from yolo_jax.errors import UserError
from yolo_jax.presets import PRESETS


def choose_config(
    command: Callable[..., None], arguments: Sequence[str]
) -> tuple[Config, Callable[..., Any]]:
    """As `choose_preset`, but with --finetune and no preset, the model gives the defaults."""
    parser = argparse.ArgumentParser(
        f"yolo-jax {command.__name__}", add_help=False, allow_abbrev=False
    )
    for flag in ("--finetune", "--cfg"):
        parser.add_argument(flag)
    given, _ = parser.parse_known_args(arguments)
    if not (given.finetune and arguments[0].startswith("-")):
        return choose_preset(command, arguments, PRESETS)
    from yolo_jax.training.finetuning import finetuning

    description = f"{getdoc(command)}\n\nDefaults shown are for fine-tuning {given.finetune}."
    parse = partial(tyro.cli, args=arguments, prog=parser.prog, description=description)
    return finetuning(given.finetune, given.cfg), parse


def choose_preset[Preset](
    command: Callable[..., None], arguments: Sequence[str], choices: Mapping[str, Preset]
) -> tuple[Preset, Callable[..., Any]]:
    """The preset, which comes first because it gives the flags their defaults, and their parser."""
    name, flags = (arguments[0], arguments[1:]) if arguments else ("", ())
    if name in ("-h", "--help"):
        name, flags = "paper", [name]
    presets = ", ".join(choices)
    if name not in choices:
        raise UserError(f"{command.__name__} needs a preset first, one of {presets}; got {name!r}")
    description = f"{getdoc(command)}\n\nPresets: {presets}. Defaults shown are {name}'s."
    program = f"yolo-jax {command.__name__} {name}"
    return choices[name], partial(tyro.cli, args=flags, prog=program, description=description)
