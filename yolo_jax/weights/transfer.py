"""A whole detector's weights, carried over to other classes."""

from collections.abc import Sequence

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from yolo_jax.errors import UserError
from yolo_jax.models.heads import output_layer
from yolo_jax.models.yolo import Variables, Yolo, feature_shape, variable_shapes
from yolo_jax.weights.model_file import TrainedModel
from yolo_jax.weights.shapes import check_shapes


def check_fit(source: TrainedModel, network: Yolo, name: object) -> None:
    """Refuses a network whose weights have other shapes, those for its classes aside."""
    if network.config.is_darknets and network.config.layers[-1].kind != "dense":
        raise UserError(f"{name} cannot be fine-tuned, as its last layer is not [connected]")
    expected = variable_shapes(network.clone(classes=len(source.classes)))
    check_shapes(flatten_dict(source.variables, sep="/"), flatten_dict(expected, sep="/"), name)


def transfer(
    source: TrainedModel, fresh: Variables, network: Yolo, classes: Sequence[str]
) -> Variables:
    """The source's values for all of `fresh`, but for the outputs of classes that it never had."""
    output = output_layer(network.config, network.classes, feature_shape(network)[0])
    theirs, variables = flatten_dict(source.variables), {}
    for path, value in flatten_dict(fresh).items():
        variables[path] = theirs[path]
        if path[1 : 2 + len(output)] == ("head", *output):
            columns = _columns(network, value.shape[-1], source.classes, classes)
            variables[path] = np.where(columns < 0, value, theirs[path][..., columns])
    return dict(unflatten_dict(variables))


def _columns(network: Yolo, count: int, theirs: Sequence[str], ours: Sequence[str]) -> np.ndarray:
    """Which of their outputs each of ours is, or -1. In both heads, all class values come first."""
    grid = network.config.grid(size=1, classes=len(ours))
    vectors = count * grid.size**2 // grid.outputs * grid.slots
    numbers = {name.casefold(): i for i, name in enumerate(theirs)}
    labels = np.array([numbers.get(name.casefold(), -1) for name in ours])
    starts = np.arange(vectors)[:, None] * len(theirs)
    boxes = vectors * len(theirs) + np.arange(count - vectors * len(ours))
    return np.append(np.where(labels < 0, -1, starts + labels), boxes)
