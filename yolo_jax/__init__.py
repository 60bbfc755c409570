"""YOLOv1 (Redmon et al., 2016) in JAX. Exports load on first use, so the import is free."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from yolo_jax.config import Grid as Grid
    from yolo_jax.config import LossWeights as LossWeights
    from yolo_jax.core.grid import activate as activate
    from yolo_jax.core.grid import decode as decode
    from yolo_jax.core.grid import split_output as split_output
    from yolo_jax.core.loss import yolo_loss as yolo_loss
    from yolo_jax.core.nms import nms as nms
    from yolo_jax.core.targets import encode_targets as encode_targets
    from yolo_jax.detector import load as load

_MODULES = {
    "Grid": "config",
    "LossWeights": "config",
    "activate": "core.grid",
    "decode": "core.grid",
    "split_output": "core.grid",
    "yolo_loss": "core.loss",
    "nms": "core.nms",
    "encode_targets": "core.targets",
    "load": "detector",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
