"""Darknet's .weights files: a header, then each layer's float32 values with nothing between."""

import math
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from yolo_jax.errors import UserError
from yolo_jax.models.layers import BATCH_NORM_EPSILON
from yolo_jax.tables import Layer, Table
from yolo_jax.weights.rows import Row

Shapes = dict[str, tuple[int, ...]]

# The axes of a tensor in the file, in the order in which we keep them.
_OUR_AXES = {
    ("conv", "kernel"): (2, 3, 1, 0),  # from out, in, row, column
    ("local", "kernel"): (0, 1, 4, 5, 3, 2),  # from a position's row and column, then as conv
    ("local", "bias"): (1, 2, 0),
    ("dense", "kernel"): (1, 0),
}


class WeightsFile:
    """Darknet itself checks no length, so a wrong file loads there in silence. Here it does not."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            header = file.read(20)
        if len(header) < 20:
            raise UserError(f"{path} is too short to be a Darknet .weights file")
        major, minor = struct.unpack_from("<2I", header)
        # Until December 2015 these were the rate and the momentum, as floats.
        self._from_2015 = major > 1000 or minor > 1000
        # The count of images seen has had 64 bits since version 0.2.
        self._start = 20 if 10 * major + minor >= 2 and not self._from_2015 else 16
        self.size = path.stat().st_size

    def ends(self, table: Table, image_size: int) -> list[int]:
        """The size of a file that stops after each row of the table."""
        counts = [sum(map(math.prod, row.values())) for row in file_shapes(table, image_size)]
        return [self._start + 4 * sum(counts[: row + 1]) for row in range(len(table))]

    def misfit(self, table: Table, image_size: int, network: object) -> UserError:
        ends = self.ends(table, image_size)
        needs = f"it has {self.size:,} bytes, and {network} needs {ends[-1]:,}"
        if self.size > ends[-1]:
            return UserError(f"{self.path} is too long: {needs}")
        row = next(row for row, end in enumerate(ends) if end > self.size)
        where = "before" if row and ends[row - 1] == self.size else "inside"
        return UserError(
            f"{self.path} is too short: {needs}. It ends {where} layer {row}, a {table[row]}"
        )

    def read(self, table: Table, image_size: int) -> list[Row]:
        """The weights of a table that is no longer than the file."""
        rows: list[Row] = []
        with self.path.open("rb") as file:
            file.seek(self._start)
            for layer, shapes in zip(table, file_shapes(table, image_size), strict=True):
                row = {name: np.fromfile(file, "<f4", math.prod(s)) for name, s in shapes.items()}
                finite = all(np.isfinite(tensor).all() for tensor in row.values())
                if not finite or np.any(row.get("var", 0) < 0):
                    raise UserError(
                        f"{self.path} is damaged, or is of another network: layer {len(rows)}, "
                        f"a {layer}, has values that are not finite or a negative variance"
                    )
                rows.append(self._to_ours(layer, row, shapes))
        return rows

    def _to_ours(self, layer: Layer, flat: Row, shapes: Shapes) -> Row:
        row = {}
        for name, shape in shapes.items():
            if layer.kind == "dense" and self._from_2015:  # its kernel was [in, out], like ours
                row[name] = flat[name].reshape(shape[::-1])
            else:
                axes = _OUR_AXES.get((layer.kind, name))
                row[name] = np.ascontiguousarray(flat[name].reshape(shape).transpose(axes))
        if layer.kind == "local":
            row["kernel"] = row["kernel"].reshape(*shapes["kernel"][:2], -1, layer.features)
        if layer.batch_norm:
            row["scale"] = row["scale"] * _divisor_ratio(row["var"])
        return row


def write_weights(path: Path, rows: Sequence[Row], table: Table, image_size: int) -> None:
    """In today's form, version 0.2.0."""
    with path.open("wb") as file:
        file.write(struct.pack("<3iq", 0, 2, 0, 0))
        for layer, row, shapes in zip(table, rows, file_shapes(table, image_size), strict=True):
            if layer.batch_norm:
                row = {**row, "scale": row["scale"] / _divisor_ratio(row["var"])}
            for name, shape in shapes.items():
                axes = _OUR_AXES.get((layer.kind, name), (0,))
                tensor = row[name].reshape([shape[axis] for axis in axes])
                file.write(
                    np.ascontiguousarray(np.moveaxis(tensor, range(len(axes)), axes), "<f4").data
                )


def file_shapes(table: Table, image_size: int) -> Iterator[Shapes]:
    """Each row's tensors, in the order and the shapes that they have in the file."""
    side, channels = image_size, 3
    for layer in table:
        out, window = layer.features, (layer.size, layer.size)
        inputs = channels * side**2
        side = 1 if layer.kind in ("dense", "average") else math.ceil(side / layer.stride)
        statistics = ("scale", "mean", "var") if layer.batch_norm else ()
        shapes: dict[str, Shapes] = {
            "conv": dict.fromkeys(("bias", *statistics), (out,))
            | {"kernel": (out, channels, *window)},
            "local": {"bias": (out, side, side), "kernel": (side, side, out, channels, *window)},
            "dense": {"bias": (out,), "kernel": (out, inputs)},
        }
        yield shapes.get(layer.kind, {})
        channels = out or channels


def _divisor_ratio(variance: np.ndarray) -> np.ndarray:
    """Our batch norm's divisor over that of Darknet's CPU code. The scale makes up for it."""
    return np.asarray(np.sqrt(variance + BATCH_NORM_EPSILON) / (np.sqrt(variance) + 1e-6))
