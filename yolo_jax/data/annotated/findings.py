"""What was broken, and what was changed or left out, while a data set was read."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from yolo_jax.errors import UserError, listing


class Findings:
    def __init__(self) -> None:
        self.problems: set[str] = set()
        self._notes: dict[str, list[str]] = defaultdict(list)

    def note(self, what: str, *names: object) -> None:
        for name in names:
            self._notes[what].append(str(name))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """A broken file ends this block only, so that all of them can be named together."""
        try:
            yield
        except UserError as error:
            self.problems.add(str(error))

    def refuse_problems(self) -> None:
        if self.problems:
            problems = listing(sorted(self.problems), most=None)
            raise UserError(f"nothing was prepared, because of:{problems}")

    def summary(self, most: int | None = None) -> str:
        """Each kind of note with its count, and at `most` so many names."""
        return "\n".join(
            f"{what} ({len(names)}):{listing(sorted(names), most)}"
            for what, names in sorted(self._notes.items())
        )
