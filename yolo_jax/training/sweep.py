"""Training a grid of loss weights and seeds, one cell after another, each on all devices."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from yolo_jax.cluster import joined
from yolo_jax.config import SWEEP_HOLDOUT, Config
from yolo_jax.data.dataset import Dataset
from yolo_jax.errors import UserError
from yolo_jax.evaluation.ablation import Summary, read_cells, summarise
from yolo_jax.evaluation.ablation_report import summary_table, write_report, write_results
from yolo_jax.evaluation.report import headline
from yolo_jax.files import PathLike, require_space
from yolo_jax.hosts import check_agreement, on_lead
from yolo_jax.sweep_folder import AXES, CellFolder, SweepFolder
from yolo_jax.training.cells import compiled_part, grid_cells, without_axes
from yolo_jax.training.lock import holding
from yolo_jax.training.loop import DivergedError
from yolo_jax.training.trainer import Trainer

_log = logging.getLogger(__name__)


@joined()
def sweep(
    config: Config,
    data: PathLike,
    workdir: PathLike,
    *,
    coord: Sequence[float] | None = None,
    noobj: Sequence[float] | None = None,
    seeds: Sequence[int] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    on_test: bool = False,
) -> list[Summary]:
    """Trains and scores the cells that `workdir` lacks. Returns a summary of all that it holds.

    An axis that is not given has the config's own value. `vary` adds axes by a setting's dotted
    name. Cells are scored on `config.holdout`, or on a fifth of the images if that is 0, unless
    `on_test` asks for the test split.
    """
    config = replace(
        config,
        holdout=0.0 if on_test else config.holdout or SWEEP_HOLDOUT,
        eval_every=config.eval_every or config.steps,  # a cell is nothing without its final score
    )
    if repeated := set(vary or {}) & set(AXES):
        raise UserError(f"sweep {repeated.pop()} with coord, noobj or seeds, not with vary")
    # Seeds change slowly, so that a sweep that is cut short has covered the whole grid.
    axes = {
        **(vary or {}),
        "seed": [config.seed] if seeds is None else list(map(int, seeds)),
        "loss.coord": [config.loss.coord] if coord is None else list(map(float, coord)),
        "loss.noobj": [config.loss.noobj] if noobj is None else list(map(float, noobj)),
    }
    cells, dataset, folder = grid_cells(config, axes), Dataset(data), SweepFolder(workdir)
    shared = without_axes(config), dataset.read_training().describe()
    check_agreement({"cells": list(cells), "data": shared[1]})
    on_lead(partial(folder.check, *shared))
    done = on_lead(lambda: {cell.path.name for cell in folder.finished_cells()})
    missing = {name: cell for name, cell in cells.items() if name not in done}
    trainers = _trainers(missing, dataset, folder)

    with holding(folder.path):
        on_lead(partial(folder.claim, *shared))
        _log.info(f"{len(cells)} cells, of which {len(cells) - len(missing)} are finished")
        while trainers:  # a trainer is let go, with its compiled step, once its cells are done
            trainer = trainers.pop(0)
            trainer.announce()
            for number, (name, cell) in enumerate(missing.items(), start=1):
                if trainer.can_run(cell):
                    _log.info(f"cell {number}/{len(missing)}: {name}")
                    _run_cell(trainer, cell, folder.cell(name))
                    on_lead(lambda: write_results(read_cells(folder), folder.results))
        summaries = on_lead(partial(_report, folder))
    _log.info(f"{summary_table(summaries)}\nthe report is in {folder.report}")
    return summaries


def _report(folder: SweepFolder) -> list[Summary]:
    finished = read_cells(folder)
    summaries = summarise(finished)
    write_results(finished, folder.results)
    write_report(summaries, folder)
    return summaries


def _trainers(cells: Mapping[str, Config], dataset: Dataset, folder: SweepFolder) -> list[Trainer]:
    """One for each step that must be compiled. Making them all first finds any bad setting."""
    parts = dict.fromkeys(map(compiled_part, cells.values()))
    trainers = {part: Trainer(part, dataset, folder.features) for part in parts}

    def check() -> None:
        for name, cell in cells.items():
            trainer = trainers[compiled_part(cell)]
            if trainer.scored is None:
                raise UserError(
                    f"{dataset.path} leaves no annotated test split to score; use a holdout"
                )
            trainer.check(cell, folder.cell(name))
        for part, name in {compiled_part(cell): name for name, cell in cells.items()}.items():
            folder.check_conditions(name, trainers[part].conditions)

    on_lead(check)
    for trainer in trainers.values():
        trainer.check_space()
    models = sum(trainers[compiled_part(cell)].model_bytes for cell in cells.values())
    advice = "sweep fewer, or in another --workdir"
    on_lead(partial(require_space, folder.path, models, "the cells' models", advice))
    return list(trainers.values())


def _run_cell(trainer: Trainer, config: Config, folder: CellFolder) -> None:
    start = time.perf_counter()
    outcome: dict[str, Any] = {"status": "ok"}
    try:
        metrics = trainer.run(config, folder)
        _log.info(headline(metrics or {}).partition("\n")[0])
    except DivergedError as error:
        outcome = {"status": "diverged", "step": error.step}
        _log.warning(f"diverged at step {error.step}")
    outcome["seconds"] = time.perf_counter() - start
    on_lead(lambda: folder.finish(outcome | {"conditions": trainer.conditions}))
