"""Which file of a sweep lies where, and which sweep a folder belongs to."""

from collections.abc import Mapping
from typing import Any

from yolo_jax.config import Config
from yolo_jax.errors import UserError, listing
from yolo_jax.files import PathLike, as_path, read_json, remove_folder, write_json
from yolo_jax.run_folder import RunFolder, check_record, config_record, differences

FORMAT_VERSION = 1
# The axes of every sweep, with their short names.
AXES = {"loss.coord": "coord", "loss.noobj": "noobj", "seed": "seed"}
_OUTCOME = "outcome.json"  # a cell's last file


class CellFolder(RunFolder):
    """An ordinary run folder, with one more file."""

    def __init__(self, path: PathLike) -> None:
        super().__init__(path)
        self.outcome = self.path / _OUTCOME
        self.variant = self.path.name.split(",")[len(AXES) :]

    def finish(self, outcome: Mapping[str, Any]) -> None:
        """The checkpoints go, since they are several times the size of the model."""
        write_json(self.outcome, outcome)
        remove_folder(self.checkpoints)


class SweepFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = as_path(path)
        self.config = self.path / "sweep.json"
        self.cells = self.path / "cells"
        self.features = self.path / "features"
        self.results = self.path / "results.csv"
        self.report = self.path / "report.md"
        self.heatmap = self.path / "heatmap.png"
        self.loss_plot = self.path / "losses.png"
        self.error_plot = self.path / "errors.png"

    def cell(self, name: str) -> CellFolder:
        return CellFolder(self.cells / name)

    def finished_cells(self) -> list[CellFolder]:
        """Of every grid that has been run here."""
        return [CellFolder(path.parent) for path in sorted(self.cells.glob(f"*/{_OUTCOME}"))]

    def check(self, shared: Config, data: Mapping[str, Any]) -> None:
        """Refuses a folder that holds anything but cells of this config."""
        plots = (self.heatmap, self.loss_plot, self.error_plot)
        outputs = (self.cells, self.results, self.report, *plots)
        check_record(self.config, config_record(shared, data, FORMAT_VERSION), outputs, "sweep")

    def check_conditions(self, name: str, conditions: Mapping[str, Any]) -> None:
        """Refuses a new cell that would be unlike those with which the report compares it."""
        peers = (cell for cell in self.finished_cells() if cell.variant == self.cell(name).variant)
        peer = next(peers, None)
        if peer and (changes := differences(read_json(peer.outcome)["conditions"], conditions)):
            raise UserError(
                f"new cells could not be compared with {peer.path}, which had other first "
                f"weights, precision or images to score; use a new folder:{listing(changes)}"
            )

    def claim(self, shared: Config, data: Mapping[str, Any]) -> None:
        self.check(shared, data)
        write_json(self.config, config_record(shared, data, FORMAT_VERSION))
        for cell in self.finished_cells():  # a kill may have come between the two parts of `finish`
            remove_folder(cell.checkpoints)
