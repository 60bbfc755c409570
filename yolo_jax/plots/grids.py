"""Pictures of a grid of loss weights: heat maps and curves."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from yolo_jax.plots.curves import Lines, save_figure

Weights = tuple[float, float]  # coord, noobj
type Panels[Value] = Mapping[str, Mapping[Weights, Value]]  # by title

_COORD, _NOOBJ = r"$\lambda_\mathrm{coord}$", r"$\lambda_\mathrm{noobj}$"
WEIGHT_NAMES = f"{_COORD}, {_NOOBJ}"


class Square(NamedTuple):
    value: float | None
    text: str


def plot_heatmaps(panels: Panels[Square], paper: Weights, title: str, path: Path) -> None:
    """The panels share one colour scale, and the paper's weights get a frame."""
    coords, noobjs = _levels(panels)
    values = [s.value for panel in panels.values() for s in panel.values() if s.value is not None]
    low, high = min(values, default=0), max(values, default=0) + 1e-9
    size = (max(1.2 * len(noobjs) + 1, 4.5) * len(panels), 0.9 * len(coords) + 1.4)
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title)
    for number, (name, squares) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(1, len(panels), number)
        for (coord, noobj), (value, text) in squares.items():
            x, y = noobjs.index(noobj), coords.index(coord)
            level = 1.0 if value is None else (value - low) / (high - low)
            colour = "lightgrey" if value is None else colormaps["viridis"](level)
            axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colour))
            if (coord, noobj) == paper:
                frame = Rectangle((x - 0.47, y - 0.47), 0.94, 0.94, fill=False, color="red", lw=2.5)
                axes.add_patch(frame)
                text = f"paper\n{text}"
            axes.text(x, y, text, ha="center", va="center", color="k" if level > 0.55 else "w")
        axes.set_xticks(range(len(noobjs)), [f"{value:g}" for value in noobjs])
        axes.set_yticks(range(len(coords)), [f"{value:g}" for value in coords])
        axes.set(xlim=(-0.5, len(noobjs) - 0.5), ylim=(-0.5, len(coords) - 0.5))
        axes.set(xlabel=_NOOBJ, ylabel=_COORD)
        axes.set_title(name, fontsize=10, parse_math=False)
    save_figure(figure, path)


def plot_curves(panels: Panels[Lines], path: Path) -> None:
    """A column for each named curve. Colour shows coord, and the dashes show noobj."""
    coords, noobjs = _levels(panels)
    colours = {coord: f"C{i}" for i, coord in enumerate(coords)}
    dashes = {noobj: _dashes(i) for i, noobj in enumerate(noobjs)}
    terms = list(dict.fromkeys(t for p in panels.values() for lines in p.values() for t in lines))
    figure = Figure(figsize=(3 * len(terms), 3.2 * len(panels) + 0.7), layout="constrained")
    rows = figure.subplots(len(panels), len(terms), squeeze=False)
    for row, (name, settings) in zip(rows, panels.items(), strict=True):
        row[0].set_ylabel(name, parse_math=False)
        for axes, term in zip(row, terms, strict=True):
            for (coord, noobj), lines in settings.items():
                style = {"color": colours[coord], "linestyle": dashes[noobj], "linewidth": 1}
                axes.plot(*lines[term], marker="." if len(lines[term][0]) == 1 else "", **style)
            axes.set(title=term, xlabel="step")
            axes.set_yscale("log" if 0 < axes.dataLim.ymin < np.inf else "linear")
            axes.grid(alpha=0.3)
    keys = [Line2D([], [], color=c, label=f"{_COORD} {v:g}") for v, c in colours.items()]
    keys += [Line2D([], [], color="k", ls=d, label=f"{_NOOBJ} {v:g}") for v, d in dashes.items()]
    figure.legend(handles=keys, loc="outside upper center", ncols=8, frameon=False, handlelength=3)
    save_figure(figure, path)


def _dashes(index: int) -> Any:
    """Solid, dotted, and then a dash followed by ever more dots."""
    return ("-", ":")[index] if index < 2 else (0, (5, 1.5) + (1, 1.5) * (index - 2))


def _levels(panels: Mapping[str, Collection[Weights]]) -> tuple[list[float], list[float]]:
    coords, noobjs = zip(*(weights for panel in panels.values() for weights in panel), strict=True)
    return sorted(set(coords)), sorted(set(noobjs))
