"""A video or a camera in; a drawn video and a line of detections for each frame out."""

import itertools
import json
import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from tqdm import tqdm

from yolo_jax.data.images import Image
from yolo_jax.data.video import Frame, Video, writing_video
from yolo_jax.detector import Detections, Detector
from yolo_jax.errors import UserError
from yolo_jax.files import writing_text
from yolo_jax.plots.boxes import draw_detections

_log = logging.getLogger(__name__)

DRAWN_VIDEO = ".detections.mp4"
_RATE_WINDOW = 64  # frames; a whole number of batches, whose frames arrive together


def write_film(
    detector: Detector,
    source: Path | int,
    path: Path,
    thresholds: tuple[float, float],
    frames: int | None = None,
    show: bool = False,
) -> None:
    """Writes `path`, and a .jsonl beside it. Ctrl-C is how a camera's recording ends."""
    display = _window() if show else lambda picture: True
    with closing(Video(source)) as video:
        found = _timed(_detect(detector, video, thresholds, frames))
        count, start, stopped = 0, time.perf_counter(), False
        first = next(found)
        with (
            writing_text(path.with_suffix(".jsonl")) as lines,
            writing_video(path, video.rate, like=first[1].image) as write,
            suppress(*[KeyboardInterrupt] * video.is_live),
        ):
            every = itertools.chain([first], found)
            bar = tqdm(every, path.name, frames or video.length, False, unit="frame", disable=None)
            for detections, (image, seconds), rate in bar:
                line = {"video": video.name, "frame": count, "seconds": seconds}
                line |= detections.record(detector.classes)
                caption = f"{rate:.1f} frames/s" if rate else ""
                picture = draw_detections(image, detections, detector.classes, caption)
                write(picture)
                lines.write(json.dumps(line, ensure_ascii=False) + "\n")
                count += 1
                if stopped := not display(picture):
                    break
    rate = count / (time.perf_counter() - start)
    _log.info(f"{video.name}: {count} frames at {rate:.1f} frames/s; see {path}")
    # A container's count is often an estimate from its duration, so a second's worth may lack.
    if not stopped and count != frames and count + video.rate < (video.length or 0):
        _log.warning(f"{video.name} may be cut short: it announces {video.length} frames")


def _detect(
    detector: Detector, video: Video, thresholds: tuple[float, float], frames: int | None
) -> Iterator[tuple[Detections, Frame]]:
    """A file goes in batches. A camera's frame does not wait for others."""
    images = itertools.islice(video, frames)
    if video.is_live:
        return ((detector(frame.image, *thresholds), frame) for frame in images)
    return detector.stream_fitted(((detector.fit(f.image), f) for f in images), *thresholds)


def _timed(found: Iterable[tuple[Detections, Frame]]) -> Iterator[tuple[Detections, Frame, float]]:
    """Adds the recent frames a second, of everything from reading to writing. It is 0 at first."""
    times: deque[float] = deque(maxlen=_RATE_WINDOW + 1)
    for detections, frame in found:
        times.append(time.perf_counter())
        yield detections, frame, (len(times) - 1) / max(times[-1] - times[0], 1e-9)


def _window() -> Callable[[Image], bool]:
    """A function that shows a picture, and says whether the window is still open."""
    from matplotlib import pyplot

    figure = pyplot.figure("yolo_jax")
    if figure.canvas.required_interactive_framework is None:
        raise UserError("--show needs a desktop, and a toolkit for Matplotlib such as Tk or Qt")
    axes = figure.add_axes((0, 0, 1, 1))

    def display(picture: Image) -> bool:
        axes.clear()
        axes.imshow(picture)
        axes.set_axis_off()
        pyplot.pause(0.001)
        return pyplot.fignum_exists("yolo_jax")

    return display
