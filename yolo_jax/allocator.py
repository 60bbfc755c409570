"""Tuning of the C allocator for running networks on the CPU."""

import ctypes
import importlib.util
import os
import platform

# Option numbers from glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Stops glibc from returning XLA's large temporaries to the kernel after every step.

    Faulting them in again is a good part of a step's time on the CPU. The setting holds for the
    whole process and must precede its threads, so call this before JAX is imported. A machine
    set up for an accelerator is left alone: its many input threads need their own arenas.
    """
    accelerated = any(importlib.util.find_spec(name) for name in ("libtpu", "jax_plugins"))
    if platform.libc_ver()[0] != "glibc" or (accelerated and os.getenv("JAX_PLATFORMS") != "cpu"):
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    libc.mallopt(_M_ARENA_MAX, 1)
