"""Saving and restoring the training state, with Orbax."""

from pathlib import Path
from typing import cast

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp

from yolo_jax.errors import UserError
from yolo_jax.training.step import TrainState


class Checkpoints:
    """Keeps the two newest. A save runs in the background, and counts only once it is whole."""

    def __init__(self, directory: Path) -> None:
        context = ocp.Context()
        context.array.saving.use_compression = False  # weights hardly shrink, and it takes a core
        self._checkpointer = ocp.training.Checkpointer(
            directory.resolve(),  # Orbax rejects a relative path, but only when it saves
            context=context,
            preservation_policy=ocp.training.preservation_policies.LatestN(2),
            cleanup_tmp_directories=True,
        )

    def restore(self, shapes: TrainState) -> TrainState | None:
        """The newest state, on the host, so that any number of devices can take it up."""
        latest = self._checkpointer.latest
        if latest is None:
            return None
        on_host = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), shapes)
        try:
            return cast(TrainState, self._checkpointer.load(latest.step, on_host))
        except Exception as error:  # Orbax reports damage through many unrelated types
            raise UserError(
                f"cannot read the checkpoint {latest.path} ({type(error).__name__}); "
                "remove that folder to resume from the one before"
            ) from error

    def save(self, step: int, state: TrainState) -> None:
        self._checkpointer.save_async(step, jax.device_get(state), force=True)

    def close(self) -> None:
        """Waits for a save that is under way."""
        self._checkpointer.close()
