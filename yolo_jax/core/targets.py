"""Assignment of objects to grid cells."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, ScalarLike

from yolo_jax.config import DARKNET_MIN_SIZE, Grid
from yolo_jax.core.boxes import centre_and_size


class Targets(NamedTuple):
    """The object that each predictor slot may answer for. A cell's slots share its object."""

    boxes: Float[Array, "*batch S S B 4"]
    """Encoded as in `Predictions`."""
    labels: Int[Array, "*batch S S B"]
    """-1 where there is no object."""

    @property
    def present(self) -> Bool[Array, "*batch S S B"]:
        return self.labels >= 0


@partial(jax.jit, static_argnames="grid")
def encode_targets(
    boxes: Float[Array, "*batch M 4"],
    labels: Int[Array, "*batch M"],
    grid: Grid,
    min_size: ScalarLike = DARKNET_MIN_SIZE,
) -> Targets:
    """Gives each cell the first object whose centre lies in it.

    Boxes are corners in image fractions, and label -1 marks padding. A box with no area, or with
    a side under `min_size`, is dropped before it can claim a cell.
    """
    encode = partial(_encode_image, grid=grid, min_size=min_size)
    return Targets(*jnp.vectorize(encode, signature="(m,4),(m)->(s,s,b,4),(s,s,b)")(boxes, labels))


def _encode_image(
    boxes: Float[Array, "M 4"], labels: Int[Array, "M"], grid: Grid, min_size: ScalarLike
) -> tuple[Float[Array, "S S B 4"], Int[Array, "S S B"]]:
    centre, size = centre_and_size(boxes.astype(jnp.float32))
    usable = (labels >= 0) & jnp.all((size >= min_size) & (size > 0), axis=-1)
    cell = jnp.clip(jnp.floor(centre * grid.size), 0, grid.size - 1)  # a centre at 1 stays inside
    roots = jnp.sqrt(jnp.where(usable[:, None], size, 1))
    encoded = jnp.concatenate([centre * grid.size - cell, roots], axis=-1)

    # An unclaimed cell points one past the last object, where a blank is appended.
    count = len(labels)
    claims = (cell[:, 1:] * grid.size + cell[:, :1]) == jnp.arange(grid.size**2)[None]
    claimants = jnp.where(usable[:, None] & claims, jnp.arange(count)[:, None], count)
    first = jnp.min(claimants, axis=0, initial=count).reshape(grid.size, grid.size, 1)
    first = jnp.repeat(first, grid.boxes, axis=-1)
    return jnp.pad(encoded, ((0, 1), (0, 0)))[first], jnp.append(labels, -1)[first]
