"""Frames to and from video files and cameras, through OpenCV. Frames are uint8 RGB."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

import cv2

from yolo_jax.data.images import Image
from yolo_jax.errors import UserError
from yolo_jax.files import replacing

VIDEO_SUFFIXES = (
    ".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".ts", ".mts",
    ".flv", ".3gp", ".ogv",
)  # fmt: skip


class Frame(NamedTuple):
    image: Image
    seconds: float
    """Since the start."""


class Video:
    """A file, or a camera by its number. Iterating gives the frames, upright."""

    def __init__(self, source: Path | int) -> None:
        self.is_live = isinstance(source, int)
        self.name = f"camera {source}" if self.is_live else str(source)
        if isinstance(source, int):
            self._capture = cv2.VideoCapture(source)
            self._capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # frames that wait would be stale
        else:
            self._file = source.open("rb")  # FFmpeg would look for patterns in a name
            self._capture = cv2.VideoCapture(cast(Any, self._file), cv2.CAP_FFMPEG, [])
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self.rate = max(self._capture.get(cv2.CAP_PROP_FPS), 0) or 30.0
        self.length = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0) or None

    def __iter__(self) -> Iterator[Frame]:
        more, frame = self._capture.read()
        if not more:
            raise UserError(f"cannot read video from {self.name}")
        start = time.perf_counter()
        while more:
            stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            seconds = time.perf_counter() - start if self.is_live else stamp
            yield Frame(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB), round(seconds, 6))
            more, frame = self._capture.read()

    def close(self) -> None:
        self._capture.release()
        if not self.is_live:
            self._file.close()


@contextmanager
def writing_video(path: Path, rate: float, like: Image) -> Iterator[Callable[[Image], object]]:
    """Yields a function that appends a frame. The MPEG-4 file appears if the block finishes."""
    with replacing(path, ".mp4") as scratch:
        codec, size = cv2.VideoWriter.fourcc(*"mp4v"), like.shape[1::-1]
        writer = cv2.VideoWriter(str(scratch.absolute()), cv2.CAP_FFMPEG, codec, rate, size)
        if not writer.isOpened():
            raise UserError(f"cannot write {path} at {size[0]}x{size[1]} and {rate:g} frames/s")
        count = 0

        def write(image: Image) -> None:
            nonlocal count
            writer.write(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
            count += 1

        try:
            yield write
        finally:
            writer.release()
        with closing(Video(scratch)) as written:  # OpenCV does not report a write that fails
            if (written.length or 0) < count:
                raise UserError(f"could not write all of {path}; is the disk full?")
