"""The wall time and peak memory of each command, on a usual job and on one of ten times the size.

    python -m benchmarks.commands --devkit VOCdevkit/VOC2007

Every command is a new process. Their compilation cache starts empty, so a job that appears twice
compiles the first time. Use an idle machine.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import tyro

from yolo_jax.data.images import read_image, stretch
from yolo_jax.data.video import writing_video
from yolo_jax.evaluation.markdown import markdown_table
from yolo_jax.files import read_lines, write_text

SMALL, LARGE = 450, 4500  # images
COMMAND = f"""
import atexit, sys
sys.path.append({str(Path(__file__).parents[1])!r})
from benchmarks.measure import peak_bytes
from yolo_jax.cli.main import main
atexit.register(lambda: print(peak_bytes()))
main()
"""


def main(devkit: Path) -> None:
    devkit, rows = devkit.resolve(), []

    def run(name: str, command: str) -> None:
        environment = os.environ | {"XDG_CACHE_HOME": str(Path.cwd()), "JAX_PLATFORMS": "cpu"}
        line, start = [sys.executable, "-c", COMMAND, *command.split()], time.perf_counter()
        output = subprocess.check_output(line, env=environment)
        seconds, peak = time.perf_counter() - start, int(output.split()[-1]) / 1e9
        rows.append({"what": name, "seconds": f"{seconds:.2f}", "peak GB": f"{peak:.2f}"})
        print(rows[-1], flush=True)

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        run("--help", "train --help")
        for size in (SMALL, LARGE):
            write_job(devkit, size)
            run(f"prepare, 2 x {size} images", f"prepare set{size} --out data{size}")
        fast = f"train fast --data data{SMALL} --batch-size 16 --eval-every 0"
        run("train fast, one step", f"{fast} --steps 1 --workdir fast")
        run("the same, compiled before", f"{fast} --steps 1 --workdir again")
        for number, (every, saves) in enumerate([(0, "once"), (0, "once"), (5, "4 times")]):
            steps = f"--steps 20 --checkpoint-every {every} --workdir long{number}"
            run(f"train fast, 20 steps, saved {saves}", f"{fast} {steps}")
        run("export fast", "export fast --format darknet --out fast.weights")
        run("detect with fast, one photo", f"detect fast photos{SMALL}/0.jpg --out found")
        run("the same, compiled before", f"detect fast photos{SMALL}/0.jpg --out found")

        # `tiny` hides nothing around the network.
        for number, size in enumerate((SMALL, SMALL, LARGE)):
            data, out = f"--data data{size}", f"--out out{number}"
            steps = f"train tiny {data} --steps 150 --eval-every 0 --workdir tiny{number}"
            run(f"train tiny, 150 steps on {size} images", steps)
            run(f"evaluate, {size} images", f"evaluate tiny0 {data} {out}")
            run(f"evaluate their result files, {size}", f"evaluate out{number} {data} {out}r")
            run(f"detect, {size} photos", f"detect tiny0 photos{size} {out}p")
            run(f"detect, {size} frames", f"detect tiny0 clip{size}.mp4 {out}v")
    print(markdown_table(rows))


def write_job(devkit: Path, size: int) -> None:
    """A devkit with this many images to train on and to test, the latter as photos, and a clip."""
    subset, photos = Path(f"set{size}"), Path(f"photos{size}")
    for theirs, ours in [("trainval", "train"), ("test", "test")]:
        ids = read_lines(devkit / f"ImageSets/Main/{theirs}.txt")[:size]
        write_text(subset / f"ImageSets/Main/{ours}.txt", "\n".join(ids))
    for name in ("JPEGImages", "Annotations"):
        (subset / name).symlink_to(devkit / name)
    photos.mkdir()
    for number, image_id in enumerate(ids):
        (photos / f"{number}.jpg").symlink_to(devkit / f"JPEGImages/{image_id}.jpg")
    frames = [stretch(read_image(photos / f"{number}.jpg"), 480) for number in range(3)]
    with writing_video(Path(f"clip{size}.mp4"), 30, frames[0]) as write:
        for number in range(size):
            write(frames[number // 30 % 3])


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
