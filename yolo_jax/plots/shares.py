"""The paper's Figure 4, as stacked bars, which are easier to compare than its pies."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from yolo_jax.plots.curves import save_figure

Bars = Mapping[str, Mapping[str, float]]  # each bar's shares, by kind


def plot_shares(panels: Mapping[str, Bars], axis_label: str, path: Path) -> None:
    """A stacked bar for each name in each titled panel. One without shares is left blank."""
    rows = max(map(len, panels.values()))
    figure = Figure(figsize=(8 * len(panels), 0.3 * rows + 1.6), layout="constrained")
    kinds = list(dict.fromkeys(k for p in panels.values() for bar in p.values() for k in bar))
    for number, (name, bars) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(1, len(panels), number)
        places, left = np.arange(len(bars)), np.zeros(len(bars))
        for kind in kinds:
            widths = np.array([100 * bar.get(kind, 0) for bar in bars.values()])
            drawn = axes.barh(places, widths, left=left, label=kind if number == 1 else None)
            axes.bar_label(drawn, [f"{w:.0f}" * bool(w > 3) for w in widths], label_type="center")
            left = left + widths
        axes.set(xlim=(0, 100), xlabel="% of the best detections", ylabel=axis_label)
        axes.set_yticks(places, list(bars), parse_math=False)
        axes.set_title(name, fontsize=10, parse_math=False)
        axes.invert_yaxis()
    if kinds:
        figure.legend(loc="outside upper center", ncols=len(kinds), frameon=False)
    save_figure(figure, path)
