"""Failures that the user can mend. The command line prints them without a traceback."""

import importlib.util
import shlex
import sys
from collections.abc import Sequence


class UserError(ValueError):
    """A setting or a file is at fault, and the message says which."""


def require_extra(module: str, extra: str, purpose: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise UserError(f"{purpose} needs an extra: run {install_command(extra)}")


def install_command(extra: str) -> str:
    """For this Python, which has the package. Another's pip would look for its name on PyPI."""
    return f"`{shlex.quote(sys.executable)} -m pip install 'yolo_jax[{extra}]'`"


def listing(problems: Sequence[str], most: int | None = 20) -> str:
    """Several problems, one a line, to follow a colon."""
    more = [f"and {len(problems) - most} more"] if most and len(problems) > most else []
    return "".join(f"\n  {line}" for line in [*problems[:most], *more])
