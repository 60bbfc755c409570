"""The files of a data set, and the image that an annotation or a list means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath

from yolo_jax.data.annotated.annotation import Annotation, Entry
from yolo_jax.data.annotated.findings import Findings
from yolo_jax.data.images import IMAGE_SUFFIXES
from yolo_jax.data.schema import SPLIT_NAMES
from yolo_jax.errors import UserError

_IMAGE_FOLDERS = {"jpegimages", "images", "image", "imgs", "img"}


class Folder:
    def __init__(self, root: Path, without: Iterable[Path] = ()) -> None:
        self.root, self.findings = root, Findings()
        self.files = list(_walk(root, frozenset(path.resolve() for path in without)))
        self.images = self.with_suffix(*IMAGE_SUFFIXES)
        self.entries: dict[Path, Entry] = {}
        """By image."""
        self.orphans: list[str] = []
        """Annotations whose image is not there."""
        self._named = defaultdict(list)
        for image in self.images:
            self._named[_key(image.name)].append(image)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def words(self, path: Path) -> list[list[str]]:
        """Those of each folder that leads to it: `train_labels/a.txt` has `train` and `labels`."""
        return list(map(words, path.parts[len(self.root.parts) : -1]))

    def has_image(self, name: str) -> bool:
        return bool(self._namesakes(name))

    def _namesakes(self, name: str) -> list[Path]:
        """`a.png` may also be the id of a.png.jpg."""
        return self._named.get(_key(name)) or self._named.get(_key(f"{name}.jpg"), [])

    def image(self, name: str, source: Path) -> Path | None:
        """The one that `source` means by an id or a path. Of namesakes, the nearest to it."""
        found = self._namesakes(name)
        if len(found) < 2:
            return found[0] if found else None
        written = PureWindowsPath(name)  # which takes both slashes
        parts = written.parts[:-1] if name == source.stem else (*written.parts[:-1], source.stem)
        hints = {word for part in parts for word in words(part)}
        hints.update(*self.words(source))

        def nearness(image: Path) -> tuple[int, ...]:
            own = set().union(*self.words(image))
            beside = image.parent == source.parent.joinpath(*written.parts[:-1])
            usual = bool(own & _IMAGE_FOLDERS)
            return beside, len(own & hints), usual, image.name == written.name, -len(own)

        best, second, *_ = sorted(found, key=nearness, reverse=True)
        if nearness(best) == nearness(second):
            raise UserError(f"{source}: {name} may be {best} or {second}")
        return best

    def add(self, name: str, entry: Entry) -> None:
        with self.findings.collecting():
            image = self.image(name, entry.file)
            if image is None or (name == entry.file.stem and self._apart(image, entry.file)):
                self.orphans.append(f"{entry.file}: its image {name} is missing")
            elif (first := self.entries.setdefault(image, entry)) is not entry:
                raise UserError(f"{image} is annotated twice, in {first.file} and {entry.file}")

    def _apart(self, *files: Path) -> bool:
        """Whether two files lie in the folders of different splits."""
        named = (set().union(*self.words(file)) & set(SPLIT_NAMES) for file in files)
        first, second = ({SPLIT_NAMES[word] for word in found} for found in named)
        return bool(first and second and first.isdisjoint(second))

    def add_each(self, files: Iterable[Path], read: Callable[[Path], Annotation]) -> None:
        """For files that are named after their images."""
        for file in files:
            self.add(file.stem, Entry(file, partial(read, file)))

    def unannotated(self) -> list[Path]:
        """The images that lie beside annotated ones, and have no annotation."""
        folders = {image.parent for image in self.entries}
        return [i for i in self.images if i.parent in folders and i not in self.entries]


def words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", name.casefold())


def starts_with(file: Path, pattern: bytes, within: int = 4096) -> bool:
    """Whether the pattern is found near the start."""
    with file.open("rb") as content:
        return bool(re.search(pattern, content.read(within)))


def _key(name: str) -> str:
    """Without folders and without an image's suffix. A Mac spells accents apart in file names."""
    name = unicodedata.normalize("NFC", re.split(r"[/\\]", name)[-1])
    stem, dot, suffix = name.rpartition(".")
    return stem if f"{dot}{suffix.lower()}" in IMAGE_SUFFIXES else name


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Follows links, as images are often linked in, but not in circles."""
    if (real := folder.resolve()) in above:
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.is_dir():
            yield from _walk(path, above | {real})
        elif path.is_file():
            yield path
