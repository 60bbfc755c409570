"""Loading ahead, for loops that are not training."""

from collections.abc import Callable, Iterable, Sequence

import grain


def load_ahead[Item, Loaded](
    load: Callable[[Item], Loaded], items: Sequence[Item]
) -> Iterable[Loaded]:
    """`map(load, items)` on threads, with a bounded number of results waiting."""
    options = grain.ReadOptions(num_threads=4, prefetch_buffer_size=16)
    return grain.MapDataset.source(items).map(load).to_iter_dataset(options)
