"""StableHLO, through `jax.export`."""

from pathlib import Path

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from yolo_jax.config import ModelConfig
from yolo_jax.files import replacing, write_text
from yolo_jax.portable.program import OUTPUTS, Program

_PLATFORMS = ("cpu", "cuda", "tpu")


def write_stablehlo(path: Path, program: Program) -> list[Path]:
    """The format has no room for the class names, so they go in a file beside it."""

    def detect(images: UInt8[Array, "N H W 3"]) -> dict[str, Array]:
        size = jnp.array([images.shape[2], images.shape[1]], jnp.float32)
        outputs = program.detect(_stretch(images, program.model.architecture), size)
        return dict(zip(OUTPUTS, outputs, strict=True))

    shape = jax.export.symbolic_shape(f"{program.batch_size}, height, width, 3")
    images = jax.ShapeDtypeStruct(shape, jnp.uint8)
    exported = jax.export.export(jax.jit(detect), platforms=_PLATFORMS)(images)
    names = path.with_name(f"{path.name}.names")
    with replacing(path) as scratch:
        scratch.write_bytes(exported.serialize())
        write_text(names, "\n".join(program.model.classes) + "\n")
    return [path, names]


def _stretch(images: Array, config: ModelConfig) -> Float[Array, "N side side 3"]:
    """What the detector does on the host."""
    side = config.image_size
    for axis in (1, 2):
        length, steps = jnp.asarray(images.shape[axis]), jnp.arange(side)
        centres = ((steps + 0.5) * length / side - 0.5).clip(0, length - 1)
        places = steps * (length - 1) / (side - 1) if config.is_darknets else centres
        before, after = (
            jnp.take(images, to(places).astype(int), axis, mode="clip").astype(jnp.float32)
            for to in (jnp.floor, jnp.ceil)
        )
        share = jnp.expand_dims(places % 1, [other for other in range(4) if other != axis])
        images = before + share * (after - before)
    return images if config.is_darknets else images.round()
