"""The check that a file's tensors are exactly a network's."""

from collections.abc import Mapping
from typing import Any

from yolo_jax.errors import UserError, listing


def check_shapes(found: Mapping[str, Any], expected: Mapping[str, Any], source: object) -> None:
    def shape(tensors: Mapping[str, Any], name: str) -> object:
        return tensors[name].shape if name in tensors else "nothing"

    problems = [
        f"{name}: expected {shape(expected, name)}, found {shape(found, name)}"
        for name in sorted({*found, *expected})
        if shape(expected, name) != shape(found, name)
    ]
    if problems:
        raise UserError(f"{source} does not fit the network:{listing(problems, most=3)}")
