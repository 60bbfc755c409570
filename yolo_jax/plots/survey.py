"""The pictures of a look at the data."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from yolo_jax.data.images import Image
from yolo_jax.plots.curves import save_figure

_COLUMNS = 4


def plot_sizes(sizes: Float[np.ndarray, "T 2"], side: int, cells: int, path: Path) -> None:
    """Each box's width and height, in pixels of an input with this side."""
    figure = Figure(figsize=(6, 6), layout="constrained")
    axes, cell = figure.add_subplot(), side / cells
    widths, heights = sizes.clip(1).T
    axes.scatter(widths, heights, s=6, alpha=min(1, max(0.05, 500 / (1 + len(sizes)))), lw=0)
    axes.plot([1, cell, cell], [cell, cell, 1], "k--", label=f"a cell at S={cells}")
    axes.set(xscale="log", yscale="log", xlim=(1, 1.1 * side), ylim=(1, 1.1 * side))
    axes.set(xlabel="width", ylabel="height", title="Boxes, in pixels of the network's input")
    axes.legend(loc="upper left")
    save_figure(figure, path)


def plot_samples(pictures: Sequence[Image], cells: int, path: Path) -> None:
    rows = math.ceil(len(pictures) / _COLUMNS)
    figure = Figure(figsize=(4 * _COLUMNS, 4 * rows), layout="constrained")
    lines = np.arange(1, cells) / cells
    for number, picture in enumerate(pictures, start=1):
        axes = figure.add_subplot(rows, _COLUMNS, number)
        axes.imshow(picture, extent=(0, 1, 1, 0))
        for draw in (axes.hlines, axes.vlines):
            draw(lines, 0, 1, "white", linewidth=0.5, alpha=0.5)
        axes.set_axis_off()
    save_figure(figure, path)
