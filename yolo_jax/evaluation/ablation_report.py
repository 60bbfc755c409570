"""A sweep's results as files: results.csv, and report.md with its three pictures."""

import csv
import io
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from yolo_jax.evaluation.ablation import CONFIDENCE, PAPER, TERMS, Cell, Summary
from yolo_jax.evaluation.error_analysis import KINDS
from yolo_jax.evaluation.markdown import markdown_table, percent
from yolo_jax.files import write_text
from yolo_jax.plots.grids import WEIGHT_NAMES, Panels, Square, plot_curves, plot_heatmaps
from yolo_jax.plots.shares import plot_shares
from yolo_jax.sweep_folder import SweepFolder

_REPORT = """# lambda_coord and lambda_noobj

{scope}

![mAP of each setting]({folder.heatmap.name})

{table}

Figures are percentages, and means over the seeds that did not diverge. `sd` is the standard
deviation of mAP over seeds. `vs paper` is the mean difference from the paper's weights, seed by
seed, with its {confidence:.0%} confidence interval (Student's t). It covers the seeds, not the
choice of images, and is not corrected for the number of settings. The last five columns are the
shares of the paper's Figure 4.

![What the best detections are]({folder.error_plot.name})

![The loss terms without their weights]({folder.loss_plot.name})
"""


def write_results(cells: Sequence[Cell], path: Path) -> None:
    """A row for each cell. Its loss terms are those of the last line of its log."""
    rows = [
        {
            **{name: getattr(cell, name) for name in ("coord", "noobj", "seed", "status")},
            "map": cell.metrics.get("map"),
            **{f"loss_{t}": cell.log[-1][t] if cell.metrics else None for t in TERMS},
            **{name: cell.metrics.get(name) for name in ("map_75", "map_area")},
            **{kind: cell.metrics.get("errors", {}).get(kind) for kind in KINDS},
            "diverged_at": cell.diverged_at,
            **{name: _as_text(value) for name, value in cell.variant.items()},
            "run": f"cells/{cell.folder.path.name}",
        }
        for cell in cells
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(path, text.getvalue())


def write_report(summaries: Sequence[Summary], folder: SweepFolder) -> None:
    scope = _scope(summaries)
    plot_heatmaps(_panels(summaries, _square), PAPER, scope[0], folder.heatmap)
    bars = {
        title: {f"{coord:g}, {noobj:g}": shares for (coord, noobj), shares in panel.items()}
        for title, panel in _panels(summaries, lambda summary: summary.errors).items()
    }
    plot_shares(bars, WEIGHT_NAMES, folder.error_plot)
    curves = _panels(summaries, lambda summary: {term: summary.losses(term) for term in TERMS})
    plot_curves(curves, folder.loss_plot)
    text = _REPORT.format(
        scope="\n\n".join(scope),
        table=summary_table(summaries),
        folder=folder,
        confidence=CONFIDENCE,
    )
    write_text(folder.report, text)


def summary_table(summaries: Sequence[Summary]) -> str:
    return markdown_table([_row(summary) for summary in summaries])


def _row(summary: Summary) -> dict[str, str]:
    difference = "paper" if (summary.coord, summary.noobj) == PAPER else ""
    if summary.difference is not None:
        mean, margin, pairs = summary.difference
        difference = f"{100 * mean:+z.1f}" + ("" if margin is None else f" ± {percent(margin)}")
        difference += f" (n={pairs})" if pairs < len(summary.scored) else ""
    return {
        **{name: f"`{value}`" for name, value in summary.variant.items()},
        "coord": f"{summary.coord:g}",
        "noobj": f"{summary.noobj:g}",
        "seeds": ", ".join(filter(None, [str(len(summary.scored)), _diverged(summary)])),
        "mAP": percent(summary.mean("map")),
        "sd": percent(summary.spread),
        "vs paper": difference,
        "AP75": percent(summary.mean("map_75")),
        **{kind: percent(summary.errors.get(kind)) for kind in KINDS},
    }


def _square(summary: Summary) -> Square:
    spread = "" if summary.spread is None else f"sd {percent(summary.spread)}"
    lines = [percent(summary.mean("map")), spread, _diverged(summary)]
    return Square(summary.mean("map"), "\n".join(filter(None, lines)))


def _panels[Value](
    summaries: Sequence[Summary], value: Callable[[Summary], Value]
) -> Panels[Value]:
    return {
        ", ".join(f"{name}={setting}" for name, setting in variant.items()): {
            (summary.coord, summary.noobj): value(summary) for summary in group
        }
        for variant, group in itertools.groupby(summaries, lambda summary: summary.variant)
    }


def _scope(summaries: Sequence[Summary]) -> list[str]:
    """What was scored, and then whatever a reader must know about the training."""
    metrics = [cell.metrics for summary in summaries for cell in summary.scored]
    scored = dict.fromkeys(f"{m['images']} {m['split']} images" for m in metrics)
    notes = dict.fromkeys(f"Note: {note}." for m in metrics for note in m["training"]["notes"])
    return [f"11-point mAP on {' or '.join(scored)}" if scored else "Every cell diverged", *notes]


def _diverged(summary: Summary) -> str:
    return f"{len(summary.diverged)} diverged" if summary.diverged else ""


def _as_text(value: Any) -> Any:
    """Keeps a spreadsheet from taking a user's text for a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
