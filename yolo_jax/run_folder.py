"""Which file of a training run lies where, and which run a folder belongs to."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from yolo_jax.config import BOOKKEEPING_FIELDS, RunConfig, flatten
from yolo_jax.errors import UserError, listing
from yolo_jax.files import (
    INCOMPLETE,
    PathLike,
    as_path,
    cached_place,
    read_json,
    remove_folder,
    write_json,
)

FORMAT_VERSION = 1
CHECKSUMS = "checksums.json"  # a checkpoint is whole once it has this file
METRICS_FILE = "metrics.json"  # and an evaluation once it has this one
SHIPPED = Path(__file__).parent / "pretrained" / "voc2007.safetensors"


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = as_path(path)
        self.config = self.path / "config.json"
        self.environments = self.path / "environments.json"
        self.metrics = self.path / "metrics.jsonl"
        self.checkpoints = self.path / "checkpoints"
        self.tensorboard = self.path / "tensorboard"
        self.loss_plot = self.path / "loss.png"
        self.model = self.path / "model.safetensors"
        self.evaluation = self.path / "evaluation"
        self.scores = self.evaluation / METRICS_FILE
        self.features = self.path / "features"

    def has_weights(self) -> bool:
        return self.model.exists() or any(self.checkpoints.glob(f"*/{CHECKSUMS}"))

    def has_score(self, step: int) -> bool:
        return any(line["step"] == step and "split" in line for line in self.read_log())

    def check(self, config: RunConfig, data: Mapping[str, Any]) -> None:
        """Refuses a folder that holds anything but this run."""
        outputs = (self.metrics, self.checkpoints, self.model, self.evaluation)
        check_record(self.config, config_record(config, data, FORMAT_VERSION), outputs, "run")

    def claim(self, config: RunConfig, data: Mapping[str, Any]) -> None:
        """Makes the folder this run's, and removes what a kill left half written."""
        self.check(config, data)
        for folder in (self.path, self.checkpoints, self.evaluation):
            for left in cached_place(folder).glob(f"{INCOMPLETE}*"):
                remove_folder(left) if left.is_dir() else left.unlink()
        write_json(self.config, config_record(config, data, FORMAT_VERSION))

    def record_environment(self, step: int, environment: Mapping[str, Any]) -> None:
        """Notes what the steps after `step` run on, if that has changed."""
        earlier = read_json(self.environments) if self.environments.exists() else []
        earlier = [stretch for stretch in earlier if stretch["from_step"] < step]
        if not earlier or earlier[-1] | environment != earlier[-1]:
            earlier.append({"from_step": step, **environment})
        write_json(self.environments, earlier)

    def read_log(self) -> list[dict[str, Any]]:
        """Whatever follows the last newline is a line that a kill cut short."""
        lines = self.metrics.read_bytes().split(b"\n")[:-1] if self.metrics.exists() else []
        try:
            return [json.loads(line) for line in lines if line.strip()]
        except ValueError as error:
            raise UserError(f"{self.metrics} has a damaged line: {error}") from error


def model_path(path: PathLike) -> Path:
    """The model file that `path` means: itself, the one in that run folder, or the package's."""
    run = RunFolder(path)
    if is_shipped(run.path):
        return SHIPPED
    if run.path.exists() and not run.path.is_dir():
        return run.path
    if run.model.exists():
        return run.model
    if run.config.exists():
        raise UserError(
            f"the run in {run.path} has not finished: repeat its command, unless it diverged"
        )
    raise UserError(f"{run.path} is neither a model file nor a run folder, nor {SHIPPED.stem}")


def is_shipped(path: Path) -> bool:
    """The user's own run or file of that name comes first; a folder of data does not."""
    run = RunFolder(path)
    return str(path) == SHIPPED.stem and not any(x.is_file() for x in (path, run.config, run.model))


def config_record(config: RunConfig, data: Mapping[str, Any], version: int) -> dict[str, Any]:
    record = {"format_version": version, **dataclasses.asdict(config), "data": dict(data)}
    return dict(json.loads(json.dumps(record)))  # as it is read back, with lists for tuples


def check_record(path: Path, record: dict[str, Any], outputs: Iterable[Path], kind: str) -> None:
    """Refuses another record at `path`, and any of the `outputs` without one."""
    if not path.exists():
        for output in outputs:
            if output.exists():
                raise UserError(f"{output} is there without a {path.name}; use a new folder")
        return
    stored = read_json(path)
    if not isinstance(stored, dict) or "format_version" not in stored:
        raise UserError(f"{path} is not the config of a {kind}")
    if stored["format_version"] != record["format_version"]:
        raise UserError(f"{path} has format version {stored['format_version']}; upgrade yolo_jax")
    if changes := differences(flatten(stored), flatten(record)):
        raise UserError(
            f"{path.parent} holds a {kind} with a different config. Repeat its settings to resume "
            f"it, or use a new folder:{listing(changes)}"
        )


def differences(there: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [
        f"{name}: {there.get(name)} there, {now.get(name)} now"
        for name in {**there, **now}
        if name not in BOOKKEEPING_FIELDS and there.get(name) != now.get(name)
    ]
