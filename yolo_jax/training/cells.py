"""The cells of a sweep: from a grid of settings to named configs."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from yolo_jax.config import BOOKKEEPING_FIELDS, Config, LossWeights, settings, with_settings
from yolo_jax.errors import UserError
from yolo_jax.sweep_folder import AXES


def grid_cells(config: Config, axes: Mapping[str, Sequence[Any]]) -> dict[str, Config]:
    """Every combination of values, under its folder's name. The last axis changes fastest.

    A name shows another setting only where it differs from `config`, so a cell keeps its name
    when the grid gains an axis.
    """
    for name, values in axes.items():
        check_setting(name)
        if not len(values):
            raise UserError(f"give at least one value for {name}")
    if "steps" in axes and (config.epochs or "epochs" in axes):
        raise UserError("steps cannot be swept while epochs overrides it")
    base, cells = settings(config), {}
    for values in itertools.product(*axes.values()):
        cell = with_settings(config, dict(zip(axes, values, strict=True)))
        chosen = settings(cell)
        others = [name for name in chosen if name not in AXES and chosen[name] != base[name]]
        parts = (f"{AXES.get(name, name)}={_spell(chosen[name])}" for name in [*AXES, *others])
        cells[",".join(parts)] = cell
    return cells


def check_setting(name: str) -> None:
    if name in BOOKKEEPING_FIELDS:
        raise UserError(f"{name} does not change the model, so it cannot be swept")
    if name in ("holdout", "train_on_test"):
        raise UserError(f"{name} cannot be swept, since cells must be scored on the same images")
    if name not in settings(Config()):
        raise UserError(f"there is no setting {name!r} to sweep; `train --help` lists them")


def without_axes(config: Config) -> Config:
    """What all cells of a grid have in common."""
    return with_settings(config, {name: settings(Config())[name] for name in AXES})


def compiled_part(config: Config) -> Config:
    """Equal for configs that can share a compiled step: the seed and loss weights are traced."""
    return replace(config, seed=0, loss=replace(config.loss, **LossWeights()._asdict()))


def _spell(value: Any) -> str:
    return quote(str(value).removesuffix(".0") if isinstance(value, float) else str(value), safe="")
