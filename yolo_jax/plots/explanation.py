"""One image on its way through the model, after the paper's Figure 2."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from yolo_jax.core.grid import decode
from yolo_jax.data.images import Image
from yolo_jax.detector import Detector
from yolo_jax.plots.boxes import class_colour, draw_detections
from yolo_jax.plots.curves import save_figure

_THICKEST = 6.0  # points, for a confidence of 1


def plot_explanation(
    detector: Detector, image: Image, thresholds: tuple[float, float], path: Path
) -> None:
    predictions, size = next(detector.predictions([detector.fit(image)]))
    found, cells = detector.select(predictions, size, *thresholds), predictions.grid.size
    confidence = np.asarray(predictions.confidence).clip(0, 1)
    boxes = np.asarray(decode(predictions)[0])
    # With anchors a cell has several class vectors, and its most confident predictor's is shown.
    slot = confidence.argmax(-1) % predictions.grid.slots
    labels = np.asarray(predictions.classes).argmax(-1)[*np.indices(slot.shape), slot]

    shape = np.clip(size[1] / size[0], 0.4, 1.5)
    figure = Figure(figsize=(12, 12 * shape + 0.7), layout="constrained")
    titles = (
        f"the {cells} x {cells} grid",
        "each cell's best class, as strong as its confidence",
        f"all {len(boxes)} boxes, as thick as their confidence",
        f"what NMS keeps above a score of {thresholds[0]:g}",
    )
    grid, class_map, all_boxes, kept = panels = figure.subplots(2, 2).ravel()
    for axes, title in zip(panels, titles, strict=True):
        picture = draw_detections(image, found, detector.classes) if axes is kept else image
        axes.imshow(picture, extent=(0, 1, 1, 0), aspect=size[1] / size[0])
        axes.set(title=title, xticks=[], yticks=[], xlim=(0, 1), ylim=(1, 0))

    lines = np.arange(1, cells) / cells
    for axes in (grid, class_map):
        axes.hlines(lines, 0, 1, "white", linewidth=1)
        axes.vlines(lines, 0, 1, "white", linewidth=1)
    for (row, column), label in np.ndenumerate(labels):
        strength = 0.5 + 0.45 * confidence[row, column].max()
        x, y, side = column / cells, row / cells, 1 / cells
        class_map.add_patch(Rectangle((x, y), side, side, fc=(class_colour(label), strength)))
        text = {"ha": "center", "va": "center", "size": min(12, 65 / cells), "parse_math": False}
        class_map.text(x + side / 2, y + side / 2, detector.classes[label], text, clip_on=True)
    for box, thickness in zip(boxes, 0.15 + _THICKEST * confidence.ravel(), strict=True):
        all_boxes.add_patch(Rectangle(box[:2], *(box[2:] - box[:2]), fill=False, lw=thickness))
    save_figure(figure, path)
