"""Dividing work among the hosts of a run. Every host must make the same calls in the same order.

A result or a failure on one host reaches all, so that none is left waiting for the others.
"""

import pickle
import traceback
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from yolo_jax.config import flatten
from yolo_jax.errors import UserError, listing
from yolo_jax.stopping import Stopped

_FIRST_PIECE, _PIECE = 2**12, 2**20  # bytes that cross the devices at a time


def host_share() -> slice:
    """This host's part of a sequence: every nth item."""
    return slice(jax.process_index(), None, jax.process_count())


def on_lead[Result](work: Callable[[], Result]) -> Result:
    """What `work` gives on host 0, which alone runs it. It must not itself wait for the others."""
    if jax.process_count() == 1:
        return work()
    (packed,) = _exchange(b"" if jax.process_index() else _pack(work), merge=True)
    return cast(Result, _unpack(packed))


def on_all[Result](work: Callable[[], Result]) -> list[Result]:
    """What `work` gives on each host."""
    if jax.process_count() == 1:
        return [work()]
    return list(map(_unpack, _exchange(_pack(work), merge=False)))


def map_shares[Result](work: Callable[[slice], list[Result]]) -> list[Result]:
    """A result for each item of a sequence, in order, from those for each host's share of it."""
    shares = on_all(lambda: work(host_share()))
    return [shares[i % len(shares)][i // len(shares)] for i in range(sum(map(len, shares)))]


def check_agreement(record: Mapping[str, Any]) -> None:
    """Refuses hosts that were given different settings or data."""
    first, *others = on_all(lambda: flatten(record))
    for host, theirs in enumerate(others, start=1):
        names = [name for name in first if first[name] != theirs.get(name)]
        if lines := [f"{n}: {first[n]} on host 0, {theirs.get(n)} on host {host}" for n in names]:
            raise UserError(f"every host needs the same command and data:{listing(lines)}")


def _pack(work: Callable[[], object]) -> bytes:
    try:
        return pickle.dumps((work(), None))
    except (UserError, OSError, Stopped, KeyboardInterrupt) as failure:
        return pickle.dumps((None, failure))
    except Exception:  # of a type that may not survive pickling
        report = f"on host {jax.process_index()}:\n{traceback.format_exc()}"
        return pickle.dumps((None, RuntimeError(report)))


def _unpack(packed: bytes) -> Any:
    result, failure = pickle.loads(packed)  # which ignores the padding
    if failure is not None:
        raise failure
    return result


def _exchange(message: bytes, merge: bool) -> list[bytes]:
    """Every host's message, padded. With `merge`, the only one that is not empty."""
    framed = len(message).to_bytes(8, "little") + message
    pieces = [_send(framed[:_FIRST_PIECE], _FIRST_PIECE, merge)]
    longest = max(int.from_bytes(piece[:8], "little") for piece in pieces[0])
    for start in range(_FIRST_PIECE, 8 + longest, _PIECE):
        pieces.append(_send(framed[start : start + _PIECE], _PIECE, merge))
    return [b"".join(own)[8:] for own in zip(*pieces, strict=True)]


def _send(piece: bytes, length: int, merge: bool) -> list[bytes]:
    devices, local = sorted(jax.devices(), key=lambda d: d.process_index), jax.local_device_count()
    mesh = Mesh(np.array(devices), ("devices",))
    rows = np.tile(np.frombuffer(piece.ljust(length, b"\0"), np.uint32), (local, 1))
    sent = jax.make_array_from_process_local_data(
        NamedSharding(mesh, PartitionSpec("devices")), rows
    )
    # Waits for every device, so that on none can the next exchange overtake this one.
    received = jax.block_until_ready(_to_all(sent, NamedSharding(mesh, PartitionSpec()), merge))
    return [row.tobytes() for row in np.asarray(received)[::local]]


@partial(jax.jit, static_argnames=("everywhere", "merge"))
def _to_all(rows: jax.Array, everywhere: NamedSharding, merge: bool) -> jax.Array:
    rows = rows.max(axis=0, keepdims=True) if merge else rows
    return cast(jax.Array, jax.lax.with_sharding_constraint(rows, everywhere))
