"""An evaluation's figures, as a table and as files."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from yolo_jax.evaluation.average_precision import Curve
from yolo_jax.evaluation.coco import Coco, coco_figures
from yolo_jax.files import write_json, write_text
from yolo_jax.plots.curves import plot_precision_recall
from yolo_jax.run_folder import METRICS_FILE

PROTOCOL = "VOC2007 11-point AP at IoU >= 0.5, inclusive pixels, difficult objects ignored"


@dataclass(frozen=True, repr=False)
class Report:
    """A class that has no object to find has no curve and no AP, and is left out of the means."""

    curves: dict[str, Curve | None]
    strict_curves: list[Curve | None]
    """The same at IoU 0.75."""
    errors: dict[str, float]
    """The shares of the paper's Figure 4."""
    context: dict[str, Any]
    """What was scored, on which images."""
    coco: Coco | None = None
    """The same detections in COCO's form, if its figures are wanted too."""

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        scored = {name: curve for name, curve in self.curves.items() if curve is not None}
        ap = {name: curve.eleven_point_ap for name, curve in scored.items()}
        area = {name: curve.area_ap for name, curve in scored.items()}
        return {
            "map": fmean(ap.values()),
            "protocol": PROTOCOL,
            "ap": dict.fromkeys(self.curves) | ap,
            "map_area": fmean(area.values()),
            "ap_area": dict.fromkeys(self.curves) | area,
            "map_75": fmean(c.eleven_point_ap for c in self.strict_curves if c is not None),
            "errors": self.errors,
            **({"coco": coco_figures(self.coco)} if self.coco else {}),
            **self.context,
        }

    def write(self, folder: Path) -> None:
        """metrics.json comes last, and so marks a finished evaluation."""
        metrics = self.metrics
        curves = {
            f"{name}: AP {100 * metrics['ap'][name]:.1f}": curve
            for name, curve in self.curves.items()
            if curve is not None
        }
        plot_precision_recall(curves, headline(metrics), folder / "precision_recall.png")
        for name, content in self.coco._asdict().items() if self.coco else ():
            write_text(folder / f"coco_{name}.json", json.dumps(content))
        write_json(folder / METRICS_FILE, metrics)


def headline(metrics: dict[str, Any]) -> str:
    """The mAP, followed by whatever a reader must know about the model's training."""
    line = (
        f"mAP {100 * metrics['map']:.1f} (11-point; area {100 * metrics['map_area']:.1f}) "
        f"on {metrics['images']} {metrics['split']} images"
    )
    if "coco" in metrics:
        line += f"\nCOCO's AP at IoU 0.5:0.95 {100 * metrics['coco']['ap']:.1f}"
    notes = list(metrics.get("training", {}).get("notes", []))
    if metrics.get("flip"):
        notes.append("each image was also seen mirrored, which is not the paper's single pass")
    if metrics.get("trained_on"):
        notes.append(f"{metrics['trained_on']} of these images were trained on")
    return "\n".join([line, *(f"note: {note}" for note in notes)])


def table(metrics: dict[str, Any]) -> str:
    """Each class's AP, then the headline."""
    width = max(map(len, metrics["ap"]))
    rows = [
        f"{name:<{width}}  " + ("no objects" if ap is None else f"{100 * ap:5.1f}")
        for name, ap in metrics["ap"].items()
    ]
    return "\n".join([*rows, headline(metrics)])
