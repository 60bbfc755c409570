"""Naming and writing files safely."""

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from yolo_jax.errors import UserError

PathLike = str | os.PathLike[str]


def local_path(path: PathLike) -> Path:
    """Refuses a URL, which pathlib would take for a local folder named `gs:`."""
    path = Path(path).expanduser()
    if path.parts and path.parts[0].endswith(":"):
        raise UserError(f"{path.parts[0]}// paths are not supported; give a local or mounted path")
    return path


@contextmanager
def replacing(path: Path, suffix: str = "") -> Iterator[Path]:
    """Yields a scratch path that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".incomplete.{uuid.uuid4().hex}{suffix}")  # runs may share a folder
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def staging(folder: Path, last: str) -> Iterator[Path]:
    """Yields a scratch folder whose files move to `folder` only if the block finishes."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".incomplete.", dir=folder) as scratch:
        yield Path(scratch)
        move_files(Path(scratch), folder, last)


def move_files(source: Path, target: Path, last: str) -> None:
    """The file named `last` arrives last, and so marks that all are there."""
    for file in sorted(source.iterdir(), key=lambda file: file.name == last):
        file.replace(target / file.name)


def size_text(size: int) -> str:
    return str(tqdm.format_sizeof(size, "B"))


def require_space(folder: Path, size: int, what: str, advice: str) -> None:
    """Refuses `size` more bytes in `folder`, which need not exist yet, if they do not fit."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(nearest).free
    if size > free:
        raise UserError(
            f"{what} will need {size_text(size)} of disk, and {folder} has {size_text(free)} "
            f"free; {advice}"
        )


@contextmanager
def writing_text(path: Path) -> Iterator[TextIO]:
    """Yields a file that becomes `path` only if the block finishes."""
    # A file name that is not UTF-8 holds lone surrogates; these become JSON's own escapes.
    with (
        replacing(path) as scratch,
        scratch.open("w", encoding="utf-8", errors="backslashreplace") as file,
    ):
        yield file


def write_text(path: Path, text: str) -> None:
    with writing_text(path) as file:
        file.write(text)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def write_json_list(path: Path, items: Iterable[Any]) -> None:
    """One item a line, in constant memory. With no items, it writes nothing."""
    lines = (json.dumps(item, ensure_ascii=False, allow_nan=False) for item in items)
    if (first := next(lines, None)) is None:
        return
    with writing_text(path) as file:
        file.write(f"[\n{first}")
        file.writelines(f",\n{line}" for line in lines)
        file.write("\n]\n")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text") from error


def read_lines(path: Path) -> list[str]:
    """Those that are not blank, without the space around them."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}") from error


def find_files(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """At any depth, in order of name. Hidden files and folders are passed over."""
    found = (path for path in folder.rglob("[!.]*") if path.suffix.lower() in suffixes)
    return sorted(p for p in found if not any(n[0] == "." for n in p.relative_to(folder).parts))
