"""`yolo-jax presets`."""

import json
from dataclasses import asdict
from typing import Annotated

import tyro

from yolo_jax.cli.choosing import choose_config
from yolo_jax.config import Config
from yolo_jax.evaluation.markdown import markdown_table
from yolo_jax.presets import PRESETS


def presets(*arguments: str) -> None:
    """List the presets, or print the config that `train` would make of one and its flags.

    Example: yolo-jax presets best --loss.coord 5
    """
    if not arguments:
        print(markdown_table([_row(name, config) for name, config in PRESETS.items()]))
        return
    preset, parse = choose_config(presets, arguments)

    def command(config: Annotated[Config, tyro.conf.arg(name="")] = preset) -> None:
        print(json.dumps(asdict(config), indent=1, ensure_ascii=False))

    parse(command)


def _row(name: str, config: Config) -> dict[str, str]:
    model = config.model
    return {
        "preset": name,
        "backbone": f"frozen {model.backbone}" if config.cache_views else model.backbone,
        "pretrained": "yes" if config.pretrained else "no",
        "head": model.head,
        "input": str(model.image_size),
        "optimiser": config.optimizer.name,
        "steps x batch": f"{config.steps} x {config.batch_size}",
    }
