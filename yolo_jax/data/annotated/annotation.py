"""What every format of annotations is read into."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from yolo_jax.errors import UserError
from yolo_jax.files import size_text

MAX_FILE_BYTES = 20 * 10**6
NOT_TEXT = re.compile("[\x00-\x1f\ud800-\udfff]")  # surrogates stand for bytes that are not UTF-8


class Object(NamedTuple):
    name: str
    box: tuple[float, ...]
    """xmin, ymin, xmax and ymax, as the file has them."""
    pose: str = "unspecified"
    truncated: bool = False
    difficult: bool = False


class Annotation(NamedTuple):
    objects: Sequence[Object] = ()
    size: tuple[float, ...] = (0, 0)
    """The width and height that the file claims, or zeros."""
    in_fractions: bool = False
    """Whether the boxes are in shares of the image's sides, and not in pixels."""


class Entry(NamedTuple):
    """An image's annotation, which is read only if a split wants the image."""

    file: Path
    read: Callable[[], Annotation]


def checked_object(name: str, corners: Sequence[float | str], rotation: float | str = 0) -> Object:
    """A box that CVAT has turned by some degrees becomes the upright one around it."""
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    if not name or NOT_TEXT.search(name):
        raise ValueError(f"an object has the name {name!r}")
    left, top, right, bottom = box = tuple(map(float, corners))
    if not all(map(math.isfinite, box)) or left > right or top > bottom:
        raise ValueError(f"a {name} has the impossible box {box}")
    if angle := math.radians(float(rotation)):
        along, across = abs(math.cos(angle)) - 1, abs(math.sin(angle))
        width, height = right - left, bottom - top
        x, y = (along * width + across * height) / 2, (across * width + along * height) / 2
        return checked_object(name, (left - x, top - y, right + x, bottom + y))
    return Object(name, box)


def claimed_size(width: object, height: object) -> tuple[float, ...]:
    """Zeros, unless both are positive numbers."""
    sides = [str(side).strip() for side in (width, height)]
    known = all(re.fullmatch(r"[1-9]\d*(\.\d*)?", side) for side in sides)
    return tuple(map(float, sides)) if known else (0, 0)


@contextmanager
def reading(path: Path, most_bytes: int = MAX_FILE_BYTES) -> Iterator[None]:
    """Refuses a file that is too large, and puts its name on whatever is wrong inside it."""
    try:
        if path.stat().st_size > most_bytes:
            raise ValueError(f"it is above the limit of {size_text(most_bytes)}")
        yield
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from error
    except KeyError as error:
        raise UserError(f"{path}: {error} is missing") from error
    except (
        LookupError,
        OverflowError,
        RecursionError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise UserError(f"{path}: {error}") from error
