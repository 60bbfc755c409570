"""yolo_jax against PyTorch on the CPU, side by side. Use an idle machine.

    pip install '.[peers]'
    python -m benchmarks.compare --data data --models runs/seven runs/fourteen

`--data` is prepared VOC2007, and the trained `--models` give NMS real outputs. `--only` picks the
rows whose names contain any of the given words. The input pipeline and the loss are compared with a
public port, through `--port`: an importable module of your own that, like peer.py, serves the
cases `pipeline(batch, folder)` and `loss(batch, folder)`. Without it, they show our side alone.
`--same-allocator` gives PyTorch the setting of glibc's allocator that our command makes.
"""

import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import tyro

from benchmarks.inputs import write_detections, write_outputs, write_photos
from benchmarks.measure import Timing, run_case
from yolo_jax.data.dataset import Dataset
from yolo_jax.evaluation.markdown import markdown_table


class Row(NamedTuple):
    name: str
    images: int | None
    """In a call. Without them, the time of a call is shown instead of a rate."""
    ours: Callable[[], Timing]
    peer: Callable[[], Timing] | None


def main(
    data: Path,
    models: tuple[Path, ...] = (),
    only: tuple[str, ...] = ("",),
    port: str | None = None,
    same_allocator: bool = False,
) -> None:
    if same_allocator:
        os.environ |= {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
    table = []
    with tempfile.TemporaryDirectory() as folder:
        for row in rows(data, models, port, Path(folder)):
            if any(word in row.name for word in only):
                table.append(measure(row))
                print(table[-1], flush=True)
    print(markdown_table(table))


def rows(data: Path, models: tuple[Path, ...], port: str | None, folder: Path) -> Iterator[Row]:
    def side(module: str, case: str, **arguments: Any) -> Callable[[], Timing]:
        return partial(run_case, module, case, **arguments)

    ours, peer = partial(side, "benchmarks.ours"), partial(side, "benchmarks.peer")
    test = Dataset(data).read("test")
    write_photos(test.first(256), folder)

    for preset, steps in [("paper", 8), ("resnet18", 10), ("fast", 20)]:
        loop = cache(ours("train", preset=preset, batch=16, data=data, steps=steps))
        for kind in ("float32", "bfloat16") if preset == "paper" else ("float32",):
            bare = peer("train", preset=preset, batch=16, bfloat16=kind == "bfloat16")
            yield Row(f"train {preset}, against {kind}", 16, loop, bare)
    for preset, batch in itertools.product(("paper", "resnet18"), (1, 32)):
        job = {"preset": preset, "batch": batch, "folder": folder}
        sides = ours("detect", **job), peer("detect", **job)
        yield Row(f"detect {preset}, batch {batch}", batch, *sides)

    theirs = side(port, "pipeline", cores=1, batch=128, folder=folder) if port else None
    yield Row("input pipeline", 128, ours("pipeline", cores=1, batch=128, data=data), theirs)
    theirs = side(port, "loss", batch=64, folder=folder) if port else None
    yield Row("targets, loss and gradient", None, ours("loss", batch=64, folder=folder), theirs)
    for model in models:
        outputs = write_outputs(model, test.first(64), folder)
        sides = ours("suppress", outputs=outputs), peer("suppress", outputs=outputs)
        yield Row(f"decode and NMS, {outputs.stem}", None, *sides)
    for copies in (1, 10):
        tables = write_detections(test, 100_000, copies, folder)
        theirs = peer("score", folder=tables) if copies == 1 else None
        yield Row(f"mAP, {copies} x 100,000", None, ours("score", folder=tables), theirs)


def measure(row: Row) -> dict[str, str]:
    def cells(timing: Timing, side: str) -> dict[str, str]:
        seconds = timing.seconds
        speed = f"{row.images / seconds:.3g}/s" if row.images else f"{1e3 * seconds:.3g} ms"
        costs = f"{timing.first:.1f} s, {timing.peak_bytes / 1e9:.1f} GB"
        return {side: speed, f"{side}: first call, peak": costs}

    if row.peer is None:
        return {"what": row.name} | cells(row.ours(), "ours")
    # A short case can fall wholly into a busy moment, so its sides take three turns each.
    turns = [(row.ours(), row.peer()) for _ in range(3 if row.images in (None, 1) else 1)]
    ours, peer = (sorted(side)[len(turns) // 2] for side in zip(*turns, strict=True))
    ratio = f"{peer.seconds / ours.seconds:.2f}" + " (results differ)" * (ours.check != peer.check)
    return {"what": row.name} | cells(ours, "ours") | cells(peer, "peer") | {"ratio": ratio}


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
