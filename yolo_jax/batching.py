"""Running a compiled function over a stream of inputs, on all local devices."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from yolo_jax.stopping import raise_if_stopped

ROWS_PER_DEVICE = 8


def replicate(tree: PyTree) -> PyTree:
    """A copy on every device."""
    return jax.device_put(tree, _sharding())


def spread(batch: PyTree, rows: int) -> PyTree:
    """On the devices, padded to at least `rows` and to a multiple of their number."""
    rows += -rows % jax.local_device_count()

    def pad(x: np.ndarray) -> np.ndarray:
        return np.pad(x, [(0, rows - len(x))] + [(0, 0)] * (x.ndim - 1))

    return jax.device_put(jax.tree.map(pad, batch), _sharding("devices"))


def map_batches[Tag](
    function: Callable[[PyTree], PyTree], inputs: Iterable[tuple[PyTree, Tag]], rows: int = 0
) -> Iterator[tuple[Any, Tag]]:
    """From each (input, tag) to (output, tag), for a `function` that takes them stacked.

    A short batch is padded to `rows`, or else to the first batch, so it compiles only once.
    """
    inputs, size = iter(inputs), rows or ROWS_PER_DEVICE * jax.local_device_count()
    while chunk := list(itertools.islice(inputs, size)):
        raise_if_stopped()
        trees, tags = zip(*chunk, strict=True)
        rows = rows or len(chunk)
        batch = spread(jax.tree.map(lambda *arrays: np.stack(arrays), *trees), rows)
        outputs, structure = jax.tree.flatten(jax.device_get(function(batch)))
        for row, tag in enumerate(tags):
            yield jax.tree.unflatten(structure, [output[row] for output in outputs]), tag


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(np.array(jax.local_devices()), ("devices",)), PartitionSpec(*axes))
