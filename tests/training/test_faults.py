"""Signals, kills, damage and full disks on one host."""

import io
import os
import resource
import shutil
import signal
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

from tests import processes
from tests.samples import SHORT_RUN, SHORT_RUN_FLAGS, log, short_run, snapshot, weights
from yolo_jax.buckets import file_system
from yolo_jax.detector import Detector
from yolo_jax.errors import UserError
from yolo_jax.files import as_path, files_in
from yolo_jax.stopping import Stopped
from yolo_jax.training import checkpoints, devices
from yolo_jax.training.devices import ParallelStep
from yolo_jax.training.loop import DivergedError
from yolo_jax.training.step import TrainState
from yolo_jax.training.train import train

# A stop at step 1 or 3 falls between two lines of its log.
VALIDATED = short_run(holdout=0.2, eval_every=2, checkpoint_every=5, log_every=10)


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    train(VALIDATED, data, folder := tmp_path_factory.mktemp("unbroken"))
    return folder


@pytest.fixture
def unfinished(finished_run, tmp_path):
    """A run with checkpoints of steps 4 and 6, and no model."""
    folder = shutil.copytree(finished_run, tmp_path / "run")
    (folder / "model.safetensors").unlink()
    shutil.rmtree(folder / "evaluation")
    return folder


def assert_same(run, other):
    np.testing.assert_equal(weights(run), weights(other))
    assert log(run) == log(other)


def saved(run):
    return sorted(int(path.name) for path in (run / "checkpoints").glob("[0-9]*"))


def before_call(patch, owner, name, number, action):
    original, calls = getattr(owner, name), []

    def wrapped(*arguments, **keywords):
        calls.append(None)
        if len(calls) == number:
            action()
        return original(*arguments, **keywords)

    patch.setattr(owner, name, wrapped)


@pytest.mark.parametrize(
    ("owner", "name", "call", "number", "steps"),
    [
        pytest.param(devices, "train_step", 1, signal.SIGTERM, [1], id="compilation"),
        pytest.param(ParallelStep, "__call__", 3, signal.SIGINT, [3], id="training"),
        pytest.param(Detector, "stream_fitted", 2, signal.SIGTERM, [4], id="validation"),
        pytest.param(checkpoints.Checkpoints, "save", 1, signal.SIGTERM, [5], id="save"),
        pytest.param(checkpoints.ocp.Checkpointer, "save", 2, signal.SIGINT, [5, 6], id="write"),
        pytest.param(Detector, "stream_fitted", 3, signal.SIGTERM, [5, 6], id="final score"),
    ],
)
def test_a_signal_loses_nothing(unbroken, data, tmp_path, owner, name, call, number, steps):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Stopped) as stop:
        before_call(patch, owner, name, call, lambda: os.kill(os.getpid(), number))
        train(VALIDATED, data, tmp_path)
    assert (stop.value.code, saved(tmp_path)) == (75, steps)
    assert not (tmp_path / "evaluation/metrics.json").exists()
    assert train(VALIDATED, data, tmp_path)["images"] == 6
    assert_same(tmp_path, unbroken)


def test_a_signal_to_the_command_and_its_workers_ends_in_a_checkpoint(finished_run, data, tmp_path):
    line = f"train {SHORT_RUN_FLAGS} --workers 1 --data {data} --workdir {tmp_path}"
    (status,), (output,) = processes.run([line], devices=4, faults={0: "SIGTERM"})
    assert (status, saved(tmp_path)) == (75, [2, 4])
    assert "run the same command again" in output
    train(SHORT_RUN, data, tmp_path)
    assert_same(tmp_path, finished_run)


def test_a_live_run_is_guarded_and_a_killed_one_resumes(finished_run, data, tmp_path, logged):
    line = f"train {SHORT_RUN_FLAGS} --workers 1 --data {data} --workdir {tmp_path}"
    with processes.started([line], devices=4, faults={0: "SIGSTOP"}) as (process,):
        processes.await_fault(process)
        before = snapshot(tmp_path)
        with pytest.raises(UserError, match="in use by another process"):
            train(SHORT_RUN, data, tmp_path)
        assert snapshot(tmp_path) == before
        process.kill()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGCONT)
        process.communicate(timeout=30)  # which ends only when the worker has left too
    train(SHORT_RUN, data, tmp_path)
    assert_same(tmp_path, finished_run)
    assert not list(tmp_path.rglob(".incomplete*"))


def largest(folder):
    return max(files_in(folder), key=lambda file: file.stat().st_size)


def flip(folder):
    content = bytearray(largest(folder).read_bytes())
    content[len(content) // 2] ^= 1
    largest(folder).write_bytes(content)


def empty(folder):
    shutil.rmtree(folder)
    folder.mkdir()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (flip, "fails its checksum"),
        (lambda folder: os.truncate(largest(folder), 100), "fails its checksum"),
        (lambda folder: largest(folder).unlink(), "is missing"),
        (lambda folder: os.truncate(folder / "checksums.json", 9), "checksums.json is unreadable"),
        (empty, "is incomplete"),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    unfinished, finished_run, data, logged, damage, message
):
    damage(unfinished / "checkpoints/6")
    train(SHORT_RUN, data, unfinished)
    assert message in logged.text
    assert "resuming from step 4" in logged.text
    assert_same(unfinished, finished_run)


@pytest.mark.parametrize("damage", [flip, lambda folder: (folder / "checksums.json").unlink()])
def test_with_no_sound_checkpoint_nothing_is_thrown_away(unfinished, data, damage):
    for step in (4, 6):
        damage(unfinished / f"checkpoints/{step}")
    before = snapshot(unfinished)
    with pytest.raises(UserError, match=r"every checkpoint .* is damaged"):
        train(SHORT_RUN, data, unfinished)
    assert snapshot(unfinished) == before


@contextmanager
def full_disk():
    """The kernel refuses to write a file past 100 kB."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_failed_save_leaves_no_write_running(tmp_path):
    sizes = [16, 500, 80_000] * 50
    state = TrainState(np.array(1), [np.ones(size, np.float32) for size in sizes], {}, ())
    for _ in range(30):  # such a write loses its race with the clearing up only now and then
        with closing(checkpoints.Checkpoints(tmp_path)) as saver, full_disk():
            saver.save(checkpoints.Checkpoint(state, []))
            with pytest.raises(UserError, match="too large"):
                saver.wait()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("lacking", ["checkpoint", "model"])
def test_a_full_disk_keeps_the_last_good_checkpoint(unfinished, finished_run, data, lacking):
    if lacking == "checkpoint":
        shutil.rmtree(unfinished / "checkpoints/6")
    before = snapshot(unfinished / "checkpoints")
    with pytest.raises(UserError, match=lacking) as error, ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        fill = partial(stack.enter_context, full_disk())
        before_call(patch, checkpoints.Checkpoints, "wait", 1, fill)
        train(SHORT_RUN, data, unfinished)
    assert "too large" in str(error.value)
    assert snapshot(unfinished / "checkpoints") == before
    train(SHORT_RUN, data, unfinished)
    assert_same(unfinished, finished_run)


def test_a_full_disk_under_tensorboard_is_reported(unfinished, data, monkeypatch):
    shutil.rmtree(unfinished / "checkpoints/6")
    with io.FileIO("/dev/full", "w") as full:
        file = io.BufferedWriter(full)
        monkeypatch.setattr("tensorboardX.record_writer.open_file", lambda _: file)
        with pytest.raises(OSError, match=r"No space left.*tensorboard"):
            train(SHORT_RUN, data, unfinished)
    assert saved(unfinished) == [4]


@pytest.mark.parametrize(
    ("part", "message"), [("loss", "step 5.* wh"), ("state", "step 6.*weights")]
)
def test_what_is_not_finite_replaces_no_checkpoint(unfinished, data, monkeypatch, part, message):
    shutil.rmtree(unfinished / "checkpoints/6")
    before, call = snapshot(unfinished / "checkpoints"), ParallelStep.__call__

    def poisoned(*arguments):
        state, metrics = call(*arguments)
        if part == "loss":
            return state, metrics | {"wh": metrics["wh"] * np.nan}
        return state._replace(batch_stats=jax.tree.map(lambda x: x / 0, state.batch_stats)), metrics

    monkeypatch.setattr(ParallelStep, "__call__", poisoned)
    with pytest.raises(DivergedError, match=message):
        train(replace(SHORT_RUN, log_every=10), data, unfinished)
    assert snapshot(unfinished / "checkpoints") == before


def test_a_run_in_a_bucket_survives_a_kill_and_damage(finished_run, data, logged):
    run = as_path("gs://bucket/killed")
    line = f"train {SHORT_RUN_FLAGS} --checkpoint-every 1 --data {data} --workdir {run}"
    processes.run([line], devices=4, faults={0: "SIGKILL"})
    assert (run / ".lock").exists()
    *_, before, newest = sorted(path.parent for path in run.glob("checkpoints/*/checksums.json"))
    file_system().pipe_file(f"{newest}/unlogged.json", b"[0]")
    train(SHORT_RUN, data, run)
    assert "unlogged.json fails its checksum" in logged.text
    assert f"resuming from step {before.name}" in logged.text
    assert_same(run, finished_run)
    assert saved(run) == [4, 6]
    assert not (run / ".lock").exists()
