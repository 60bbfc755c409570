"""`yolo-jax inspect`."""

from pathlib import Path
from typing import Annotated

import tyro

from yolo_jax.cli.choosing import choose_config
from yolo_jax.config import Config
from yolo_jax.files import as_path


def inspect(*arguments: str) -> None:
    """Look at prepared data as a preset's training would see it.

    Example: yolo-jax inspect best --data data --out look --model.grid-size 28
    """
    preset, parse = choose_config(inspect, arguments)

    def command(
        data: Path, out: Path, config: Annotated[Config, tyro.conf.arg(name="")] = preset
    ) -> None:
        """Inspect.

        Args:
            data: A folder that `prepare` wrote, or a TFDS data directory.
            out: Where objects.md, sizes.png and samples.png go.
        """
        from yolo_jax.data.dataset import Dataset
        from yolo_jax.evaluation.survey import write_survey

        print(write_survey(config, Dataset(data), as_path(out)))

    parse(command)
