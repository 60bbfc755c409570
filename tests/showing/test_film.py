import json
from contextlib import closing

import cv2
import matplotlib
import numpy as np
import pytest

from yolo_jax import load
from yolo_jax.cli.detect import detect
from yolo_jax.data.images import read_image, stretch
from yolo_jax.data.video import Video, writing_video
from yolo_jax.errors import UserError

FRAMES = 37  # a full batch on four devices, and a ragged one


@pytest.fixture
def clip(shapes, tmp_path):
    frames = [stretch(read_image(path), 128) for path in sorted(shapes.glob("JPEGImages/test*"))]
    with writing_video(tmp_path / "in" / "größe %03d.MOV", 10, frames[0]) as write:
        for frame in frames:
            write(frame)
    return tmp_path / "in" / "größe %03d.MOV"


def frames_of(path):
    with closing(Video(path)) as video:
        return [frame.image for frame in video], video.rate


def lines_of(folder):
    (path,) = folder.glob("*.detections.jsonl")
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_every_frame_is_detected_in_and_drawn(finished_run, clip, logged):
    folder = clip.parent
    (folder / "broken.mp4").write_text("no")
    for _ in range(2):  # the second time, the drawn video is in the folder
        with pytest.raises(UserError, match=r"1 of 2 files.*\n.*broken\.mp4"):
            detect(finished_run, (folder,), out=folder, score_threshold=0.01)
    assert len(list(folder.iterdir())) == 4
    assert f"{FRAMES} frames at" in logged.text

    (frames, _), (drawn, rate) = map(frames_of, (clip, folder / f"{clip.stem}.detections.mp4"))
    assert (len(drawn), rate) == (FRAMES, 10)
    assert np.abs(drawn[0].astype(int) - frames[0]).mean() > 5
    found = load(finished_run).stream(frames, 0.01)
    for number, (line, expected) in enumerate(zip(lines_of(folder), found, strict=True)):
        assert (line["frame"], line["seconds"]) == (number, number / 10)
        np.testing.assert_allclose(line["boxes"], expected.boxes, atol=1e-3)


@pytest.fixture
def camera(clip, monkeypatch):
    """Stands in for a camera. It gives what the test puts in the list; None is Ctrl-C."""
    waiting, real = [], cv2.VideoCapture

    class Camera:
        set = release = lambda *_: None
        get = staticmethod(lambda _: -1)

        def read(self):
            if waiting and waiting[0] is None:
                raise KeyboardInterrupt
            return (True, waiting.pop(0)) if waiting else (False, None)

    monkeypatch.setattr(
        cv2, "VideoCapture", lambda s, *rest: Camera() if s == 3 else real(s, *rest)
    )
    return waiting


@pytest.mark.parametrize(("limit", "count"), [(None, 5), (2, 2)])
def test_a_recording_is_kept_when_it_is_stopped(finished_run, camera, tmp_path, limit, count):
    camera += [np.zeros((48, 64, 3), np.uint8)] * 5 + [None]
    detect(finished_run, camera=3, frames=limit, out=tmp_path / "out")
    (path,) = (tmp_path / "out").glob("camera3-*.mp4")
    assert len(frames_of(path)[0]) == len(lines_of(tmp_path / "out")) == count


def test_a_silent_camera_and_a_missing_desktop_are_named(
    finished_run, camera, tmp_path, monkeypatch
):
    with pytest.raises(UserError, match="cannot read video from camera 3"):
        detect(finished_run, camera=3, out=tmp_path / "out")
    monkeypatch.setitem(matplotlib.rcParams, "backend", "agg")
    with pytest.raises(UserError, match="--show needs a desktop"):
        detect(finished_run, camera=3, show=True, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
