"""The optimiser and its learning rate."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import optax
from flax.traverse_util import path_aware_map
from jax.typing import ArrayLike

from yolo_jax.config import OptimizerConfig

# The shares of the run at which the rate drops tenfold: 20,000 and 30,000 of Darknet's 40,000
# updates, and 75 and 105 of the paper's 135 epochs.
_DROPS = {"darknet": (1 / 2, 3 / 4), "paper": (75 / 135, 105 / 135)}


def make_schedule(config: OptimizerConfig, steps: int) -> optax.Schedule:
    """The rate as a warm-up of fixed length times a decay that spans `steps`."""

    def schedule(count: ArrayLike) -> ArrayLike:
        update = jnp.asarray(count) + 1  # Darknet counts updates from 1, optax from 0
        warmup = max(config.warmup_steps, 1)
        rise = jnp.minimum(update / warmup, 1)
        if config.schedule == "cosine":
            return config.learning_rate * rise * optax.cosine_decay_schedule(1.0, steps)(count)
        if config.schedule == "paper":
            rise = 0.1 + 0.9 * rise
        else:
            stair = len(config.warmup_stairs) * jnp.minimum(update, warmup) // warmup
            rise = jnp.array([*config.warmup_stairs, 1.0])[stair]
        decay = 0.1 ** sum(update >= share * steps for share in _DROPS[config.schedule])
        return config.learning_rate * rise * decay

    return schedule


def make_optimizer(
    config: OptimizerConfig,
    schedule: optax.Schedule,
    is_frozen: Callable[[Sequence[Any]], bool] = lambda path: False,
) -> optax.GradientTransformation:
    """Parameters whose path `is_frozen` get no update, no decay and no optimiser state."""
    kernels = partial(path_aware_map, lambda path, _: path[-1] == "kernel")
    decay = optax.add_decayed_weights(config.weight_decay, mask=kernels)
    clip = [] if config.clip_norm is None else [optax.clip_by_global_norm(config.clip_norm)]
    if config.name == "sgd":
        direction = [decay, optax.trace(config.momentum)]
    else:
        direction = [optax.scale_by_adam(b1=config.momentum), decay]
    train = optax.chain(*clip, *direction, optax.scale_by_learning_rate(schedule))
    labels = partial(path_aware_map, lambda path, _: "frozen" if is_frozen(path) else "trained")
    return optax.partition({"trained": train, "frozen": optax.set_to_zero()}, labels)
