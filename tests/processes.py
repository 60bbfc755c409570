"""Real processes on 127.0.0.1, each of which runs this file as its command line."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

HEARTBEAT_SECONDS = 6
_PATIENCE = 200


@contextmanager
def started(lines, devices, faults=None):
    """A process for each line, which holds commands joined by ";".

    `faults` maps a process to the signal that its group gets at its fourth step.
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    shared = {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_NUM_PROCESSES": str(len(lines)),
        "JAX_COORDINATOR_ADDRESS": address,
        "JAX_COORDINATOR_BIND_ADDRESS": address,
    }
    processes = []
    try:
        for index, line in enumerate(lines):
            own = {"JAX_PROCESS_ID": str(index), "FAULT": (faults or {}).get(index, "")}
            process = subprocess.Popen(
                [sys.executable, "-m", __name__, line],
                env=os.environ | shared | own,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
            )
            processes.append(process)
        yield processes
    finally:
        for process in processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            print(process.communicate()[0])  # pytest shows it if the test fails


def await_fault(process):
    """Until it has died or stands still."""
    deadline = time.monotonic() + _PATIENCE
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT | os.WNOHANG):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def finish(process):
    """Its status and output."""
    output, _ = process.communicate(timeout=_PATIENCE)
    return process.returncode, output


def run(lines, devices, faults=None):
    with started(lines, devices, faults) as processes:
        return list(zip(*map(finish, processes), strict=True))


def _main():
    from jaxlib import _jax

    from tests import bucket
    from yolo_jax import cluster
    from yolo_jax.cli.main import dispatch
    from yolo_jax.training.devices import ParallelStep

    def faulty(self, state, *arguments):
        if os.environ["FAULT"] and int(state.step) == 3:
            os.killpg(0, getattr(signal, os.environ["FAULT"]))
        return call(self, state, *arguments)

    call, ParallelStep.__call__ = ParallelStep.__call__, faulty
    # JAX gives Gloo no address, and it would listen on that of the machine's name.
    _jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    cluster.HEARTBEAT_SECONDS = HEARTBEAT_SECONDS
    bucket.install()
    for command in sys.argv[1].split(";"):
        dispatch(*command.split())


if __name__ == "__main__":
    from yolo_jax.cli.main import start

    start(_main)
