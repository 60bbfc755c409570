"""Reading a tar or a zip file from end to end."""

import io
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from yolo_jax.errors import UserError

_UTF8 = 0x800


def read_archive(path: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    """As `read_tar`, for a zip file too."""
    if path.suffix.lower() != ".zip":
        yield from read_tar(path)
        return
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                name = member.filename.replace("\\", "/")  # PowerShell writes backslashes
                if not member.flag_bits & _UTF8:
                    with suppress(UnicodeError):  # a Mac writes UTF-8 without saying so
                        name = name.encode("cp437").decode()
                if not name.endswith("/"):
                    yield PurePosixPath(name.lstrip("/")), archive.read(member)
    except (zipfile.BadZipFile, EOFError, RuntimeError, zlib.error) as error:
        raise UserError(f"cannot unpack {path}: {error}") from error


def read_tar(path: Path, content: bytes | None = None) -> Iterator[tuple[PurePosixPath, bytes]]:
    """Each plain file's relative name and bytes. A tar inside a tar is given as `content`."""
    try:
        with tarfile.open(path, fileobj=None if content is None else io.BytesIO(content)) as tar:
            for member in tar:
                if member.isfile() and (data := tar.extractfile(member)):
                    yield PurePosixPath(member.name.lstrip("/")), data.read()
            # tarfile takes a cut between two members for the end. A true end is a block of zeros.
            tar.fileobj.seek(tar.offset)
            if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole tar file") from error
