"""The optimiser and its learning rate."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
import optax
from flax.traverse_util import path_aware_map
from jax.typing import ArrayLike

from yolo_jax.config import OptimizerConfig

# Darknet's 2015 yolo.cfg: shares of the peak rate from each third of the warm-up on, and tenfold
# drops at 20,000 and 30,000 of its 40,000 updates.
_STAIRS = (0.1, 0.25, 0.5, 1.0)
_DROPS = (0.5, 0.75)


def make_schedule(config: OptimizerConfig, steps: int) -> optax.Schedule:
    """The rate as a warm-up of fixed length times a decay that spans `steps`."""

    def schedule(count: ArrayLike) -> ArrayLike:
        update = jnp.asarray(count) + 1  # Darknet counts updates from 1, optax from 0
        warmup = max(config.warmup_steps, 1)
        if config.schedule == "darknet":
            rise = jnp.array(_STAIRS)[jnp.minimum(3 * update // warmup, 3)]
            decay = 0.1 ** sum(update >= share * steps for share in _DROPS)
        else:
            rise = jnp.minimum(update / warmup, 1)
            decay = optax.cosine_decay_schedule(1.0, steps)(count)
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
