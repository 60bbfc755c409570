"""One update, as a pure function of the state, for any objective."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, PyTree, UInt32

from yolo_jax.models.layers import Training
from yolo_jax.models.yolo import Variables

Batch = Mapping[str, Any]
Metrics = dict[str, Array]
# (variables, batch, training, loss weights) -> (metrics with a "loss", new batch statistics)
Objective = Callable[[Variables, Batch, Training, Any], tuple[Metrics, PyTree]]


class TrainState(NamedTuple):
    step: Int[Array, ""]
    params: PyTree
    batch_stats: PyTree
    opt_state: optax.OptState

    @property
    def variables(self) -> Variables:
        return {"params": self.params, "batch_stats": self.batch_stats}


def initial_state(variables: Variables, optimizer: optax.GradientTransformation) -> TrainState:
    params, batch_stats = variables["params"], variables.get("batch_stats", {})
    return TrainState(jnp.zeros((), jnp.int32), params, batch_stats, optimizer.init(params))


def train_step(
    state: TrainState,
    batch: Batch,
    places: Int[Array, "parts examples"],
    seed: UInt32[Array, ""],
    weights: Any,
    *,
    objective: Objective,
    optimizer: optax.GradientTransformation,
    axis_name: str,
) -> tuple[TrainState, Metrics]:
    """Updates the state from one device's share of a batch, averaging over `axis_name`.

    Arrays in `batch` lead with [parts, examples], and gradients accumulate over the parts.
    `places` holds each example's index in the global batch. That, the seed and the step make its
    random key, so the result does not depend on the number of devices.
    """
    step_key = jax.random.fold_in(jax.random.key(seed), state.step)
    parts = len(places)

    def add_part(carry: tuple[PyTree, PyTree], part: tuple[Batch, Array]) -> tuple[Any, Metrics]:
        (total, batch_stats), (examples, indices) = carry, part
        training = Training(jax.vmap(jax.random.fold_in, (None, 0))(step_key, indices), axis_name)

        def loss(params: PyTree) -> tuple[Array, tuple[Metrics, PyTree]]:
            variables = {"params": params, "batch_stats": batch_stats}
            metrics, new_stats = objective(variables, examples, training, weights)
            return metrics["loss"] / parts, (metrics, new_stats)

        grads, (metrics, batch_stats) = jax.grad(loss, has_aux=True)(state.params)
        return (optax.tree.add(total, grads), batch_stats), metrics

    start = (optax.tree.zeros_like(state.params), state.batch_stats)
    (grads, batch_stats), metrics = jax.lax.scan(
        add_part, start, (batch, places), unroll=parts == 1
    )
    grads, metrics = jax.lax.pmean((grads, jax.tree.map(jnp.mean, metrics)), axis_name)
    updates, opt_state = optimizer.update(grads, state.opt_state, state.params)
    params = optax.apply_updates(state.params, updates)
    metrics["grad_norm"] = optax.tree.norm(grads)
    return TrainState(state.step + 1, params, batch_stats, opt_state), metrics
