"""Which file of a training run lies where, and which run a folder belongs to."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from yolo_jax.config import BOOKKEEPING_FIELDS, Config
from yolo_jax.errors import UserError, listing
from yolo_jax.files import PathLike, local_path, write_json

FORMAT_VERSION = 1


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = local_path(path)
        self.config = self.path / "config.json"
        self.metrics = self.path / "metrics.jsonl"
        self.checkpoints = self.path / "checkpoints"
        self.tensorboard = self.path / "tensorboard"
        self.loss_plot = self.path / "loss.png"
        self.model = self.path / "model.safetensors"
        self.evaluation = self.path / "evaluation"

    def has_weights(self) -> bool:
        """A checkpoint that is whole has its step, and nothing else, for a name."""
        return self.model.exists() or any(p.name.isdigit() for p in self.checkpoints.glob("*"))

    def check(self, config: Config, data: Mapping[str, Any]) -> None:
        """Refuses a folder that holds anything but this run."""
        if not self.config.exists():
            for path in (self.metrics, self.checkpoints, self.model, self.evaluation):
                if path.exists():
                    raise UserError(f"{path} is there without a config.json; use a new folder")
            return
        stored, wanted = dict(_flatten(self._stored())), dict(_flatten(_record(config, data)))
        changes = [
            f"{name}: {stored.get(name)} there, {wanted.get(name)} now"
            for name in stored | wanted
            if name not in BOOKKEEPING_FIELDS and stored.get(name) != wanted.get(name)
        ]
        if changes:
            raise UserError(
                f"{self.path} holds a run with a different config. Repeat its settings to resume "
                f"it, or use a new folder:{listing(changes)}"
            )

    def claim(self, config: Config, data: Mapping[str, Any]) -> None:
        """Makes the folder this run's."""
        self.check(config, data)
        write_json(self.config, _record(config, data))

    def _stored(self) -> dict[str, Any]:
        try:
            stored = json.loads(self.config.read_bytes())
            version = stored["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self.config} is not the config of a run ({error!r})") from error
        if version != FORMAT_VERSION:
            raise UserError(f"{self.config} has format version {version}; upgrade yolo_jax")
        return stored


def model_path(path: PathLike) -> Path:
    """The model file that `path` means: itself, or the one in that run folder."""
    run = RunFolder(path)
    if run.path.is_file():
        return run.path
    if run.model.is_file():
        return run.model
    if run.config.is_file():
        raise UserError(f"the run in {run.path} has not finished: repeat its train command")
    raise UserError(f"{run.path} is neither a model file nor a run folder")


def _record(config: Config, data: Mapping[str, Any]) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, **dataclasses.asdict(config), "data": dict(data)}


def _flatten(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, list(value) if isinstance(value, tuple) else value
