"""Saving and restoring the training state, with Orbax and checksums.

Orbax only ever sees a local folder and one process. Its files then go to the run folder, and the
list of their checksums goes last, so a checkpoint is whole exactly if it has that list.
"""

import asyncio
import hashlib
import logging
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, cast

import jax
import numpy as np
import orbax.checkpoint as ocp

from yolo_jax.errors import UserError
from yolo_jax.files import (
    files_in,
    move_files,
    on_disk,
    read_json,
    remove_folder,
    require_space,
    scratch_folder,
    write_json,
)
from yolo_jax.run_folder import CHECKSUMS
from yolo_jax.training.step import TrainState

_log = logging.getLogger(__name__)

_KEPT = 2
_UNLOGGED = "unlogged.json"


class Checkpoint(NamedTuple):
    state: TrainState
    unlogged: list[dict[str, float]]
    """The metrics of the steps since the log's last line, which its next line will average."""


class _DamagedError(Exception):
    pass


class Checkpoints:
    """Keeps the two newest. A save runs in the background."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._writer = ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None
        logging.getLogger("absl").addFilter(_has_no_traceback)

    def restore(self, shapes: TrainState) -> Checkpoint | None:
        """The newest that is sound, on the host, so that any number of devices can take it up."""
        found, passed, damaged = None, [], False
        for folder in self._newest_first():
            if not (folder / CHECKSUMS).exists():
                _log.warning(f"the checkpoint {folder} is incomplete, and is passed over")
            else:
                try:
                    found = _read(folder, shapes)
                    break
                except _DamagedError as error:
                    _log.warning(f"the checkpoint {folder} is damaged, and is passed over: {error}")
                    damaged = True
            passed.append(folder)
        if found is None and (damaged or len(passed) > 1):  # a kill leaves only one incomplete
            raise UserError(
                f"every checkpoint in {self._directory} is damaged; restore one from a copy, or "
                "remove them to start again"
            )
        for folder in passed:
            _remove(folder)
        return found

    def save(self, checkpoint: Checkpoint) -> None:
        self.wait()
        self._saving = self._writer.submit(self._write, *jax.device_get(checkpoint))

    def check(self) -> None:
        """Raises if the last save has failed."""
        if self._saving and self._saving.done():
            self._saving.result()

    def wait(self) -> None:
        if self._saving:
            self._saving.result()

    def close(self) -> None:
        self._writer.shutdown()
        logging.getLogger("absl").removeFilter(_has_no_traceback)

    def _newest_first(self) -> list[Path]:
        folders = (path for path in self._directory.glob("*") if path.name.isdigit())
        return sorted(folders, key=lambda path: -int(path.name))

    def _write(self, state: TrainState, unlogged: list[dict[str, float]]) -> None:
        target = self._directory / str(state.step)
        size = sum(leaf.nbytes for leaf in jax.tree.leaves(state))
        try:
            with scratch_folder(self._directory) as scratch, _orbax() as orbax:
                require_space(scratch, size, "it", "the disk is full")
                folder = scratch.resolve() / target.name  # Orbax rejects a relative path
                orbax.save(folder, state)
                write_json(folder / _UNLOGGED, unlogged)
                sums = {str(f.relative_to(folder)): _checksum(f) for f in files_in(folder)}
                write_json(folder / CHECKSUMS, sums)
                move_files(folder, target, last=CHECKSUMS)
        except Exception as error:  # TensorStore reports a full disk as a ValueError
            cause = str(error).partition(" [")[0]
            raise UserError(
                f"cannot save the checkpoint {target}: {cause}\nThe earlier ones are kept. Mend "
                "the cause, and run the same command again."
            ) from error
        for folder in self._newest_first()[_KEPT:]:
            _remove(folder)


def _read(folder: Path, shapes: TrainState) -> Checkpoint:
    with on_disk(folder) as local, _orbax() as orbax:
        _verify(local)
        on_host = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), shapes)
        state = cast(TrainState, orbax.restore(local.resolve(), item=on_host))
        return Checkpoint(state, read_json(local / _UNLOGGED))


def _verify(folder: Path) -> None:
    try:
        sums = dict(read_json(folder / CHECKSUMS))
    except ValueError, TypeError:
        raise _DamagedError(f"{CHECKSUMS} is unreadable") from None
    present = {str(file.relative_to(folder)): file for file in files_in(folder)}
    for name in {_UNLOGGED, *sums}:
        if name not in present:
            raise _DamagedError(f"{name} is missing")
        if _checksum(present[name]) != sums.get(name):
            raise _DamagedError(f"{name} fails its checksum")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _remove(folder: Path) -> None:
    """Its list goes first, so that a kill leaves it incomplete rather than damaged."""
    (folder / CHECKSUMS).unlink(missing_ok=True)
    remove_folder(folder)


def _has_no_traceback(record: logging.LogRecord) -> bool:
    """Orbax logs one for each failure that it also raises."""
    return not record.exc_info


class _AwaitedWrites(ocp.type_handlers.NumpyHandler):
    """Reports a failed write only when all the others have ended.

    Orbax reports it at once, and the rest then put files back into the folder as it is removed.
    """

    def __init__(self) -> None:
        super().__init__()
        self._writes: list[asyncio.Task[None]] = []

    # Doing this in the public `serialize` needs an event loop for each array, and twice the time.
    async def _open_and_write(self, *arguments: Any) -> None:
        self._writes.append(write := asyncio.create_task(super()._open_and_write(*arguments)))
        try:
            await write
        except Exception:
            await asyncio.wait(self._writes)
            raise


def _orbax() -> ocp.Checkpointer:
    """The v0 interface, since a save through v1 waits for all hosts, whichever are active."""
    alone = ocp.options.MultiprocessingOptions(active_processes={0})
    arrays = ocp.type_handlers.create_type_handler_registry(
        (np.ndarray, _AwaitedWrites()),
        (jax.Array, ocp.type_handlers.get_type_handler(jax.Array)),  # Orbax warns without it
    )
    # Weights hardly shrink, and compressing them takes a core.
    handler = ocp.PyTreeCheckpointHandler(
        use_compression=False, multiprocessing_options=alone, type_handler_registry=arrays
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
