"""A table's weights as a list with an entry for each row, which is how files and tables meet."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from yolo_jax.errors import UserError
from yolo_jax.models.layers import BATCH_NORM_EPSILON
from yolo_jax.models.stack import layer_name
from yolo_jax.models.yolo import Variables
from yolo_jax.tables import CROP, Layer, Table

# `kernel` and `bias`; with batch norm also `scale`, `mean` and `var`; or nothing.
Row = Mapping[str, np.ndarray]
Scope = tuple[str, ...]  # the path of a table's `Stack` in a network

BACKBONE, HEAD = ("backbone",), ("head", "layers")


def to_rows(variables: Variables, table: Table, scope: Scope) -> list[Row]:
    flat = flatten_dict(variables)
    return [
        {name: np.asarray(flat[path]) for name, path in _paths(row, layer, scope).items()}
        for row, layer in enumerate(table)
    ]


def to_variables(*stacks: tuple[Sequence[Row], Table, Scope]) -> Variables:
    return unflatten_dict(
        {
            path: rows[row][name]
            for rows, table, scope in stacks
            for row, layer in enumerate(table)
            for name, path in _paths(row, layer, scope).items()
        }
    )


def _paths(row: int, layer: Layer, scope: Scope) -> dict[str, Scope]:
    module = (*scope, layer_name(row, layer))
    if not layer.batch_norm:
        return {name: ("params", *module, name) for name in ("kernel", "bias") if layer.features}
    return {
        "kernel": ("params", *module, "kernel"),
        **{name: ("params", *module, "norm", name) for name in ("scale", "bias")},
        **{name: ("batch_stats", *module, "norm", name) for name in ("mean", "var")},
    }


def adopt(rows: Sequence[Row], table: Table, backbone: Table, source: object) -> Variables:
    """The variables of `backbone`, from the leading rows of another table with the same layers.

    That table may have batch norm where the backbone has none, and the other input range.
    """
    theirs = [(layer, row) for layer, row in zip(table, rows, strict=False) if layer != CROP]
    ours = [layer for layer in backbone if layer != CROP]
    adopted = []
    for wanted, (found, row) in zip(ours, theirs, strict=False):
        if found not in (wanted, replace(wanted, batch_norm=True)):
            raise UserError(f"{source} has a {found} where the backbone has a {wanted}")
        adopted.append(row if found == wanted else _without_batch_norm(row))
    if len(theirs) < len(ours):
        raise UserError(f"{source} has only {len(theirs)} of the backbone's {len(ours)} layers")
    if (CROP in table) != (CROP in backbone):
        adopted[0] = _with_input(adopted[0], *((2, -1) if CROP in table else (0.5, 0.5)))
    return to_variables(([{}] * backbone.count(CROP) + adopted, backbone, BACKBONE))


def _without_batch_norm(row: Row) -> Row:
    gain = row["scale"] / np.sqrt(row["var"] + BATCH_NORM_EPSILON)
    return {"kernel": row["kernel"] * gain, "bias": row["bias"] - gain * row["mean"]}


def _with_input(row: Row, gain: float, offset: float) -> Row:
    """A convolution that does on x what `row` does on gain * x + offset, the padding aside."""
    shift = offset * row["kernel"].sum(axis=(0, 1, 2))
    moved = {"mean": row["mean"] - shift} if "mean" in row else {"bias": row["bias"] + shift}
    return {**row, "kernel": gain * row["kernel"], **moved}
