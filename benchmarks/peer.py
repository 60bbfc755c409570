"""The other side of each comparison: short baselines, written the way the PyTorch ports work."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torchvision.io import decode_image
from torchvision.ops import batched_nms
from torchvision.transforms.v2.functional import resize

from benchmarks.measure import Timing, repeat, serve
from benchmarks.torch_networks import GRIDS, network, training_step
from yolo_jax.config import Grid


def train(preset: str, batch: int, bfloat16: bool = False) -> Timing:
    return repeat(training_step(preset, batch, bfloat16))


@torch.inference_mode()
def detect(preset: str, batch: int, folder: str) -> Timing:
    model, paths = network(preset).eval(), sorted(Path(folder).glob("*.jpg"))[:batch]

    def run() -> list[Tensor]:
        images = [resize(decode_image(path, "RGB"), [448, 448], antialias=False) for path in paths]
        return _survivors(model(torch.stack(images) / 127.5 - 1), GRIDS[preset], 0.2)

    return repeat(run)._replace(check=sum(map(len, run())))


def suppress(outputs: str) -> Timing:
    stored = np.load(outputs)
    flat, grid = torch.tensor(stored["flat"]), Grid(*stored["grid"].tolist())
    timing = repeat(lambda: _survivors(flat, grid, 0.001))
    return timing._replace(check=sorted(torch.cat(_survivors(flat, grid, 0.001)).tolist()))


def _survivors(flat: Tensor, grid: Grid, threshold: float) -> list[Tensor]:
    """For each image, their places in a flattened [image, box, class] array."""
    n, cells, count = len(flat), grid.size**2, grid.size**2 * grid.boxes
    classes, confidence, raw = flat.split([cells * grid.classes, count, 4 * count], dim=1)
    scores = confidence.view(n, cells, -1, 1).relu() * classes.view(n, cells, 1, -1).relu()
    scores, raw = scores.flatten(1, 2), raw.view(n, count, 4)
    cell = torch.arange(count) // grid.boxes
    centres = (torch.stack([cell % grid.size, cell // grid.size], 1) + raw[..., :2]) / grid.size
    boxes = torch.cat([centres - raw[..., 2:] ** 2 / 2, centres + raw[..., 2:] ** 2 / 2], -1)
    found = []
    for image in range(n):
        rows, labels = torch.nonzero(scores[image] > threshold, as_tuple=True)
        kept = batched_nms(boxes[image, rows], scores[image, rows, labels], labels, 0.5)
        found.append((image * count + rows[kept]) * grid.classes + labels[kept])
    return found


def score(folder: str) -> Timing:
    """A Python loop over the detections."""
    truth, results = (list(np.load(Path(folder, n)).values()) for n in ("truth.npz", "results.npz"))

    def run() -> float:
        return float(np.mean([_class_ap(label, truth, results) for label in range(20)]))

    return repeat(run, round(run(), 6))


def _class_ap(label: int, truth: list[np.ndarray], results: list[np.ndarray]) -> float:
    rows = defaultdict(list)
    for row in np.flatnonzero(truth[1] == label):
        rows[truth[0][row]].append(row)
    objects = {image: (truth[2][found], found) for image, found in rows.items()}
    images, _, boxes, scores = (column[results[1] == label] for column in results)
    claimed, hits = set(), []
    for index in np.argsort(-scores):
        if images[index] not in objects:
            hits.append(False)
            continue
        box, (others, found) = boxes[index], objects[images[index]]
        sides = np.minimum(others[:, 2:], box[2:]) - np.maximum(others[:, :2], box[:2]) + 1
        shared = np.maximum(sides, 0).prod(1)
        areas = (others[:, 2:] - others[:, :2] + 1).prod(1) + (box[2:] - box[:2] + 1).prod()
        overlaps = shared / (areas - shared)
        best, close = found[overlaps.argmax()], overlaps.max() >= 0.5
        if not (close and truth[3][best]):
            hits.append(close and best not in claimed)
            claimed.update([best] if close else [])
    right = np.cumsum(hits)
    recall = right / np.sum((truth[1] == label) & ~truth[3])
    precision = right / np.arange(1, len(right) + 1)
    return float(np.mean([precision[recall >= t].max(initial=0) for t in np.arange(0, 1.1, 0.1)]))


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # as XLA does; denormal numbers would slow it unfairly
    serve(train, detect, suppress, score)
