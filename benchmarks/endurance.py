"""A long run's memory, and the same run killed again and again.

    python benchmarks/endurance.py --workdir runs/endurance

Trains a very small detector on the demo's shapes, with frequent checkpoints and validations. Then
repeats the run, with a signal at a random moment of each start, and compares the two.
"""

import itertools
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any, Literal

import tyro

from yolo_jax.cli.main import start
from yolo_jax.errors import UserError
from yolo_jax.run_folder import RunFolder

FLAGS = (
    "tiny --model.image-size 64 --model.head-width 16 --model.dropout 0.1 --batch-size 8 "
    "--holdout 0.1 --checkpoint-every 50 --eval-every 500"
)


def main(
    workdir: Path,
    steps: int = 20_000,
    kills: int = 50,
    by: Literal["SIGKILL", "SIGTERM", "SIGINT"] = "SIGKILL",
    seed: int = 0,
) -> None:
    from yolo_jax.data.prepare import prepare
    from yolo_jax.data.shapes import write_shapes

    if workdir.exists():
        raise UserError(f"{workdir} exists; use a new --workdir")
    write_shapes(workdir / "shapes", {"train": 1000})
    prepare([workdir / "shapes"], workdir / "data")

    def launch(run: RunFolder) -> subprocess.Popen[bytes]:
        places = ["--data", str(workdir / "data"), "--workdir", str(run.path)]
        command = [sys.executable, "-m", "yolo_jax", "train", *FLAGS.split(), *places]
        with (workdir / f"{run.path.name}.log").open("a") as log:
            return subprocess.Popen([*command, "--steps", str(steps)], stdout=log, stderr=log)

    unbroken, broken = RunFolder(workdir / "unbroken"), RunFolder(workdir / "broken")
    rate = watch_memory(launch(unbroken), unbroken, steps)
    begin = time.monotonic()
    launch(unbroken).wait()  # it is complete, so this times a start
    starting, rng, statuses = 2 * (time.monotonic() - begin), random.Random(seed), Counter[int]()
    for left in range(kills, 0, -1):
        process = launch(broken)
        time.sleep(rng.uniform(0, starting + 2 * (steps - last_step(broken)) / rate / (left + 1)))
        process.send_signal(signal.Signals[by])
        statuses[process.wait()] += 1
    reached = last_step(broken)
    print(f"{kills} x {by} up to step {reached}, with the statuses {dict(statuses)}")
    print("the last start ended with", launch(broken).wait())
    for name, a, b in zip(("weights", "log"), outcome(broken), outcome(unbroken), strict=True):
        print(f"{name}: {'equal to' if a == b else 'DIFFERENT from'} the unbroken run's")


def watch_memory(process: subprocess.Popen[bytes], run: RunFolder, steps: int) -> float:
    """Prints the highest resident size in each tenth of the run. Returns its steps a second."""
    samples = []
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        if (size := re.search(r"VmRSS:\s+(\d+)", status)) and 0 < (step := last_step(run)) < steps:
            samples.append((step, int(size[1]) / 1000, time.monotonic()))
        time.sleep(0.5)
    for tenth, group in itertools.groupby(samples, lambda sample: 10 * sample[0] // steps):
        print(f"before step {(tenth + 1) * steps // 10}: {max(s[1] for s in group):.0f} MB")
    return steps / (samples[-1][2] - samples[0][2])


def last_step(run: RunFolder) -> int:
    return max((int(line["step"]) for line in run.read_log()), default=0)


def outcome(run: RunFolder) -> tuple[Any, ...]:
    """The weights' bytes, and the log without its timings."""
    from safetensors.numpy import load_file

    weights = {name: tensor.tobytes() for name, tensor in load_file(run.model).items()}
    timing = re.compile("second|wait")
    return weights, [{k: v for k, v in x.items() if not timing.search(k)} for x in run.read_log()]


if __name__ == "__main__":
    start(lambda: tyro.cli(main, description=__doc__))
