"""The training step on a GPU or TPU, against the device's own matrix rate.

    python -m benchmarks.device

It needs only jax, flax, optax, numpy and jaxtyping. The batch is random and stays on the device,
and the step has colour jitter, targets, the loss and the update. If PyTorch with CUDA is installed,
its bare step in bfloat16 under `torch.compile` is timed too.
"""

import argparse
import importlib.util
import os
from dataclasses import replace

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs memory too

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.measure import Timing, repeat
from yolo_jax.config import Config
from yolo_jax.models.yolo import Yolo, initial_variables, variable_shapes
from yolo_jax.presets import PRESETS
from yolo_jax.training.engine import Engine, initial_key
from yolo_jax.training.objective import detection_objective

QUEUED = 10  # calls between waits, since training does not wait for every step either


def matrix_rate(side: int) -> float:
    """FLOP/s of one device in bfloat16."""
    x, product = (
        jax.random.normal(jax.random.key(0), (side, side), jnp.bfloat16),
        jax.jit(jnp.matmul),
    )
    timing = repeat(lambda: jax.block_until_ready([product(x, x) for _ in range(QUEUED)]))
    return QUEUED * 2 * side**3 / timing.seconds


def time_steps(config: Config) -> tuple[Timing, float]:
    """Of `QUEUED` steps, and the FLOPs of one."""
    model, rng = Yolo(config.architecture, 20, jnp.bfloat16), np.random.default_rng(0)
    objective = detection_objective(model, config.loss, config.augment)
    engine = Engine(config, objective, variable_shapes(model))
    state = engine.step.replicate(engine.new_state(initial_variables(model, initial_key(0))))
    count, side = config.batch_size, config.model.image_size
    corners = np.sort(rng.random((count, 42, 2, 2), np.float32), axis=2)
    batch = engine.step.shard(
        {
            "image": rng.integers(0, 256, (count, side, side, 3), np.uint8),
            "boxes": corners.reshape(count, -1, 4),
            "labels": np.where(np.arange(42) < 3, rng.integers(20, size=(count, 42)), -1),
        }
    )

    def steps() -> None:
        nonlocal state
        for _ in range(QUEUED):
            state, metrics = engine.step(state, batch, 0, config.loss.weights)
        assert np.isfinite(float(metrics["loss"]))

    return repeat(steps), engine.step.flops


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="paper", choices=list(PRESETS))
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--matrix-side", type=int, default=8192)
    arguments = parser.parse_args()
    preset, batch, devices = arguments.preset, arguments.batch_size, jax.local_devices()

    peak = len(devices) * matrix_rate(arguments.matrix_side)
    gentle = replace(PRESETS[preset].optimizer, learning_rate=1e-5)  # one batch repeated diverges
    timing, flops = time_steps(replace(PRESETS[preset], batch_size=batch, optimizer=gentle))
    rate, used = QUEUED * batch / timing.seconds, QUEUED * flops / timing.seconds
    print(
        f"{len(devices)} x {devices[0].device_kind}: matrix products at {peak / 1e12:.3g} TFLOP/s"
    )
    print(f"yolo_jax: {rate:.0f} images/s, {used / peak:.0%} of that rate")
    print(f"  compiling: {timing.first - timing.seconds:.0f} s")
    if memory := devices[0].memory_stats():
        print(f"  peak memory: {memory['peak_bytes_in_use'] / 1e9:.1f} GB")
    if importlib.util.find_spec("torch") and importlib.import_module("torch").cuda.is_available():
        from benchmarks.torch_networks import training_step

        step = training_step(preset, batch // len(devices), True, "cuda", compiled=True)
        theirs = QUEUED * batch / repeat(lambda: [step() for _ in range(QUEUED)][-1].item()).seconds
        print(f"PyTorch, one device's rate times their number: {theirs:.0f} images/s")
        print(f"ratio: {rate / theirs:.2f}")


if __name__ == "__main__":
    main()
