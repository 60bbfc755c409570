"""`yolo-jax sweep`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, get_origin, get_type_hints

import tyro

from yolo_jax.cli.choosing import choose_config
from yolo_jax.config import SWEEP_HOLDOUT, Config
from yolo_jax.errors import UserError
from yolo_jax.training.cells import check_setting


def sweep(*arguments: str) -> None:
    """Train and compare a grid of loss weights and seeds, or finish it.

    Example: yolo-jax sweep dinov2 --data data --workdir runs/grid --coord 1 5 --noobj 0.1 0.5
    """
    preset, parse = choose_config(sweep, arguments)
    defaults = replace(preset, holdout=SWEEP_HOLDOUT)

    def command(
        data: Path,
        workdir: Path,
        coord: tuple[float, ...] = (),
        noobj: tuple[float, ...] = (),
        seeds: tuple[int, ...] = (),
        vary: tyro.conf.UseAppendAction[tuple[tuple[str, ...], ...]] = (),
        config: Annotated[Config, tyro.conf.arg(name="")] = defaults,
    ) -> None:
        """Sweep.

        Args:
            data: A folder that `prepare` wrote, or a TFDS data directory.
            workdir: The sweep's folder. Cells that are finished there are not run again.
            coord: Values of lambda_coord. By default, that of --loss.coord.
            noobj: Values of lambda_noobj. By default, that of --loss.noobj.
            seeds: By default, that of --seed.
            vary: Any other setting and its values, as in `--vary model.boxes 1 2`.
        """
        axes = dict(_axis(*words) for words in vary if words)
        if len(axes) < len(vary):
            raise UserError("each --vary needs a setting of its own, and then its values")
        from yolo_jax.training.sweep import sweep

        grid: dict[str, Any] = {"coord": coord, "noobj": noobj, "seeds": seeds}
        given = {name: values for name, values in grid.items() if values}
        sweep(config, data, workdir, **given, vary=axes, on_test=not config.holdout)

    parse(command)


def _axis(flag: str, *words: str) -> tuple[str, Sequence[Any]]:
    """A setting's name, and its values read as its own flag would read them."""
    name = flag.replace("-", "_")
    check_setting(name)
    kind: Any = Config
    for part in name.split("."):
        kind = get_type_hints(kind)[part]
    program = f"yolo-jax sweep --vary {flag}"
    values = [word.split() if get_origin(kind) is tuple else [word] for word in words]
    return name, [tyro.cli(kind, args=value, prog=program) if value else () for value in values]
