"""`yolo-jax train paper` against the same network's bare step in float32 PyTorch, on the CPU.

    pip install '.[peers]'
    python benchmarks/train_paper.py --data data

The sides run one after the other, each in a process of its own. Use an idle machine.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import tyro

from yolo_jax.run_folder import RunFolder

WARM_UP = 2  # steps that compile, or first touch their memory


def run(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    return subprocess.check_output(command, env=environment, text=True)


def main(data: Path, batch_size: int = 16, steps: int = 7) -> None:
    size = ("--steps", steps, "--batch-size", batch_size)
    with tempfile.TemporaryDirectory() as folder:
        flags = ("--data", data, "--workdir", folder, "--log-every", 1, "--eval-every", 0)
        run("-m", "yolo_jax", "train", "paper", *size, *flags)
        lines = RunFolder(folder).metrics.read_text().splitlines()
    ours = [batch_size / json.loads(line)["images_per_second"] for line in lines]
    theirs = json.loads(run(Path(__file__).with_name("torch_paper.py"), *size))

    for name, seconds in [("yolo_jax, whole loop", ours), ("PyTorch, bare step", theirs)]:
        rate = batch_size / median(seconds[WARM_UP:])
        print(f"{name}: {rate:.2f} images/s; first step {seconds[0]:.0f} s")
    print(f"ratio: {median(theirs[WARM_UP:]) / median(ours[WARM_UP:]):.2f}")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
