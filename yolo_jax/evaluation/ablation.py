"""What a sweep's cells say: means over seeds, and paired differences from the paper's weights."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, NamedTuple

from scipy.stats import t as student_t

from yolo_jax.config import BOOKKEEPING_FIELDS, LossWeights, flatten
from yolo_jax.errors import UserError
from yolo_jax.evaluation.error_analysis import KINDS
from yolo_jax.files import read_json
from yolo_jax.sweep_folder import AXES, CellFolder, SweepFolder

PAPER = (LossWeights().coord, LossWeights().noobj)
TERMS = ("xy", "wh", "obj", "noobj", "cls")
CONFIDENCE = 0.95

_NOT_VARIANTS = (*AXES, "format_version", *BOOKKEEPING_FIELDS)


class Cell(NamedTuple):
    """One finished run."""

    variant: dict[str, Any]
    """Its values of the other settings in which the sweep's cells differ."""
    coord: float
    noobj: float
    seed: int
    status: str
    metrics: dict[str, Any]
    """Empty if it diverged."""
    log: list[dict[str, Any]]
    """The training lines of metrics.jsonl."""
    folder: CellFolder
    diverged_at: int | None = None


class Difference(NamedTuple):
    """A mean difference in mAP, and half the width of its confidence interval."""

    mean: float
    margin: float | None
    pairs: int


@dataclass(frozen=True)
class Summary:
    """One setting over its seeds. Means leave out the seeds that diverged; None means no seed."""

    variant: dict[str, Any]
    coord: float
    noobj: float
    scored: Sequence[Cell]
    diverged: Sequence[Cell]
    difference: Difference | None
    """From the paper's weights in the same variant, over the seeds that both have."""

    def mean(self, metric: str) -> float | None:
        return fmean(cell.metrics[metric] for cell in self.scored) if self.scored else None

    @property
    def spread(self) -> float | None:
        """The standard deviation of mAP."""
        return stdev(c.metrics["map"] for c in self.scored) if len(self.scored) > 1 else None

    @property
    def errors(self) -> dict[str, float]:
        shares = [cell.metrics["errors"] for cell in self.scored]
        return {kind: fmean(share[kind] for share in shares) for kind in KINDS} if shares else {}

    def losses(self, term: str) -> tuple[list[int], list[float]]:
        """Steps, and the term's mean at each."""
        lines = sorted((line["step"], line[term]) for cell in self.scored for line in cell.log)
        steps = itertools.groupby(lines, key=lambda line: line[0])
        means = {step: fmean(value for _, value in values) for step, values in steps}
        return list(means), list(means.values())


def read_cells(sweep: SweepFolder) -> list[Cell]:
    """In order of variant, coord, noobj and seed."""
    folders = sweep.finished_cells()
    configs = [flatten(read_json(folder.config) | {"data": {}}) for folder in folders]
    configs = [{name: _hashable(value) for name, value in config.items()} for config in configs]
    names = [name for config in configs[:1] for name in config if name not in _NOT_VARIANTS]
    varied = [name for name in names if len({config[name] for config in configs}) > 1]
    cells = []
    for folder, config in zip(folders, configs, strict=True):
        outcome = read_json(folder.outcome)
        status = outcome["status"]
        cells.append(
            Cell(
                variant={name: config[name] for name in varied},
                coord=float(config["loss.coord"]),
                noobj=float(config["loss.noobj"]),
                seed=config["seed"],
                status=status,
                metrics=read_json(folder.scores) if status == "ok" else {},
                log=[line for line in folder.read_log() if "loss" in line],
                folder=folder,
                diverged_at=outcome.get("step"),
            )
        )
    return sorted(cells, key=lambda cell: (_setting(cell), cell.seed))


def _hashable(value: Any) -> Any:
    value = list(value.values()) if isinstance(value, dict) else value  # a row of `layers`
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def summarise(cells: Sequence[Cell]) -> list[Summary]:
    groups = {setting: list(group) for setting, group in itertools.groupby(cells, _setting)}
    summaries = []
    for (variant, coord, noobj), group in groups.items():
        paper = [] if (coord, noobj) == PAPER else groups.get((variant, *PAPER), [])
        scored = [cell for cell in group if cell.metrics]
        diverged = [cell for cell in group if not cell.metrics]
        difference = paired_difference(_maps(group), _maps(paper))
        summaries.append(Summary(group[0].variant, coord, noobj, scored, diverged, difference))
    return summaries


def paired_difference(ours: dict[int, float], theirs: dict[int, float]) -> Difference | None:
    """Student's interval for the mean of the differences, seed by seed."""
    gaps = [value - theirs[seed] for seed, value in ours.items() if seed in theirs]
    if len(gaps) < 2:
        return Difference(gaps[0], None, 1) if gaps else None
    quantile = float(student_t.ppf((1 + CONFIDENCE) / 2, len(gaps) - 1))
    return Difference(fmean(gaps), quantile * stdev(gaps) / math.sqrt(len(gaps)), len(gaps))


def best(summaries: Sequence[Summary]) -> Summary:
    """The setting with the highest mean mAP, where a seed that diverged counts as 0."""

    def expected(summary: Summary) -> float:
        return fmean([*_maps(summary.scored).values(), *(0 for _ in summary.diverged)])

    scored = [summary for summary in summaries if summary.scored]
    if not scored:
        raise UserError("every cell diverged, so none is the best")
    return max(scored, key=expected)


def _maps(cells: Sequence[Cell]) -> dict[int, float]:
    return {cell.seed: cell.metrics["map"] for cell in cells if cell.metrics}


def _setting(cell: Cell) -> tuple[tuple[Any, ...], float, float]:
    """Sortable, though a setting's value may be None."""
    return tuple((v is not None, v) for v in cell.variant.values()), cell.coord, cell.noobj
