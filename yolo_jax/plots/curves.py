"""Precision-recall and loss curves. Figures are made without pyplot, so no global state changes."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from yolo_jax.errors import UserError
from yolo_jax.files import replacing

Lines = Mapping[str, tuple[Sequence[float] | np.ndarray, Sequence[float] | np.ndarray]]


def plot_precision_recall(curves: Lines, title: str, path: Path) -> None:
    """A panel for each class, from its (recall, precision)."""
    figure, panels = _draw(curves, title, columns=5)
    for panel in panels:
        panel.set(xlim=(0, 1), ylim=(0, 1.02))
    figure.supxlabel("recall")
    figure.supylabel("precision")
    save_figure(figure, path)


def plot_losses(series: Lines, path: Path) -> None:
    """A panel for each loss term, from its (steps, values)."""
    figure, panels = _draw(series, "The loss, and its terms without their weights", columns=3)
    for panel, (_, values) in zip(panels, series.values(), strict=True):
        panel.set_yscale("log" if min(values) > 0 else "linear")
    figure.supxlabel("step")
    save_figure(figure, path)


def _draw(lines: Lines, title: str, columns: int) -> tuple[Figure, list[Axes]]:
    columns = min(columns, len(lines))
    rows = math.ceil(len(lines) / columns)
    figure = Figure(figsize=(max(3 * columns, 9), 2.4 * rows + 1), layout="constrained")
    figure.suptitle(title, parse_math=False)  # a $ in a class name is just a $
    panels = [figure.add_subplot(rows, columns, i + 1) for i in range(len(lines))]
    for panel, (name, (x, y)) in zip(panels, lines.items(), strict=True):
        panel.plot(x, y, marker="." if len(x) == 1 else "")
        panel.set_title(name, fontsize=10, parse_math=False)
        panel.grid(alpha=0.3)
    return figure, panels


def save_figure(figure: Figure, path: Path) -> None:
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise UserError(f"{path} must be named *.png, *.pdf or *.svg")
    with replacing(path, path.suffix) as scratch:
        figure.savefig(scratch, dpi=100)
