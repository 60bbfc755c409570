"""Timing one case in a process of its own, so that its peak memory is its own too."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

WARM_UP = 2  # calls that compile, or first touch their memory


class Timing(NamedTuple):
    seconds: float
    """The median of the calls after the warm-up."""
    first: float
    check: Any = None
    """What both sides must agree on."""
    peak_bytes: int = 0


def summarise(seconds: Sequence[float], check: Any = None) -> Timing:
    return Timing(median(seconds[WARM_UP:]), seconds[0], check)


def repeat(call: Callable[[], object], check: Any = None, budget: float = 3.0) -> Timing:
    """At least five calls after the warm-up, and more until `budget` seconds are spent."""
    seconds: list[float] = []
    while len(seconds) < WARM_UP + 5 or sum(seconds[WARM_UP:]) < budget:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return summarise(seconds, check)


def peak_bytes() -> int:
    """Of this process. `getrusage` would never say less than the parent's."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def serve(*cases: Callable[..., Timing]) -> None:
    """The main function of a side: runs the case that `run_case` names."""
    name, arguments = sys.argv[1], json.loads(sys.argv[2])
    timing = {case.__name__: case for case in cases}[name](**arguments)
    print(json.dumps(timing._replace(peak_bytes=peak_bytes())))


def run_case(side: str, name: str, cores: int | None = None, **arguments: Any) -> Timing:
    """On the CPU, with no compilation cache, and on all cores unless `cores` is given."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    output = subprocess.check_output(
        [
            "taskset",
            "-c",
            allowed,
            sys.executable,
            "-m",
            side,
            name,
            json.dumps(arguments, default=str),
        ],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_COMPILATION_CACHE": "false"},
    )
    return Timing(*json.loads(output.splitlines()[-1]))
