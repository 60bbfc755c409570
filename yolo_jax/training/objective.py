"""What a detector minimises: colour jitter, the network, target assignment and the loss."""

from functools import partial

import jax
from jaxtyping import PyTree

from yolo_jax.config import AugmentConfig, LossConfig, LossWeights
from yolo_jax.core.colour import jitter_colour
from yolo_jax.core.loss import yolo_loss
from yolo_jax.core.targets import encode_targets
from yolo_jax.models.layers import Training
from yolo_jax.models.yolo import Variables, Yolo
from yolo_jax.training.step import Batch, Metrics, Objective


def detection_objective(model: Yolo, loss: LossConfig, augment: AugmentConfig) -> Objective:
    """For batches of uint8 `image`, or its `features`, with padded `boxes` and `labels`."""
    jitter = partial(jitter_colour, saturation=augment.saturation, exposure=augment.exposure)

    def objective(
        variables: Variables, batch: Batch, training: Training, weights: LossWeights
    ) -> tuple[Metrics, PyTree]:
        colour_keys, network_keys = jax.vmap(jax.random.split, out_axes=1)(training.keys)
        if "features" in batch:
            inputs, method = batch["features"], "from_features"
        else:
            inputs, method = jax.vmap(jitter)(colour_keys, batch["image"] / 255), None
        training = training._replace(keys=network_keys)
        predictions, updated = model.apply(
            variables, inputs, training, method=method, mutable="batch_stats"
        )
        targets = encode_targets(batch["boxes"], batch["labels"], predictions.grid, loss.min_size)
        terms = yolo_loss(predictions, targets, weights, loss.confidence_target)._asdict()
        return {"loss": terms.pop("total"), **terms}, updated["batch_stats"]

    return objective
