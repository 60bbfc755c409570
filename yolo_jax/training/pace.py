"""How fast a run goes, and whether its input holds it up."""

import time
from collections.abc import Callable, Iterable, Iterator


class Pace:
    """Measures from one `restart` to the next."""

    def __init__(self, batch_size: int, step: int) -> None:
        self._batch_size = batch_size
        self.restart(step)

    def restart(self, step: int) -> None:
        self._first, self._since, self._waited = step, time.perf_counter(), 0.0

    def watch[Item](
        self, batches: Iterable[Item], devices_idle: Callable[[], bool]
    ) -> Iterator[Item]:
        """The host runs ahead, so a wait counts only if the devices have run dry when it ends."""
        start = time.perf_counter()
        for batch in batches:
            self._waited += (time.perf_counter() - start) * devices_idle()
            yield batch
            start = time.perf_counter()

    def figures(self, step: int, step_flops: float) -> dict[str, float]:
        steps, seconds = step - self._first, time.perf_counter() - self._since
        return {
            "images_per_second": steps * self._batch_size / seconds,
            "input_wait": self._waited / seconds,
            "model_flops_per_second": steps * step_flops / seconds,
        }
