"""Naming and writing files safely."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from yolo_jax.errors import UserError

PathLike = str | os.PathLike[str]


def local_path(path: PathLike) -> Path:
    """Refuses a URL, which pathlib would take for a local folder named `gs:`."""
    path = Path(path).expanduser()
    if path.parts and path.parts[0].endswith(":"):
        raise UserError(f"{path.parts[0]}// paths are not supported; give a local or mounted path")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.incomplete")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        # A file name that is not UTF-8 holds lone surrogates; these become JSON's own escapes.
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")
