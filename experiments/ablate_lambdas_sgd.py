"""Three settings of the loss weights under the paper's optimiser, on a network trained end to end.

    python experiments/ablate_lambdas_sgd.py --data data --workdir runs/lambdas-sgd

Adam and clipping hide the instability that the paper chose its weights to avoid. This has Darknet's
SGD and no clipping, on a pretrained ResNet-18. It runs the paper's linear head, where no sigmoid or
batch norm damps the gradient, and the convolutional head.
"""

from dataclasses import replace
from pathlib import Path

import tyro

from yolo_jax.cli.main import start
from yolo_jax.presets import PRESETS

_PAPER = PRESETS["paper"]
CONFIG = replace(
    _PAPER,
    model=replace(_PAPER.model, backbone="resnet18", image_size=224, head_width=256),
    pretrained=PRESETS["resnet18"].pretrained,
    optimizer=replace(_PAPER.optimizer, warmup_steps=150),
    steps=600,
    batch_size=16,
    checkpoint_every=200,
)


def main(
    data: Path,
    workdir: Path,
    weights: tuple[tuple[float, float], ...] = ((5, 0.5), (1, 1), (5, 0.1)),
    heads: tuple[str, ...] = ("paper", "conv"),
    seeds: tuple[int, ...] = (0,),
    steps: int = CONFIG.steps,
) -> None:
    from yolo_jax.training.sweep import sweep

    config, vary = replace(CONFIG, steps=steps), {"model.head": heads}
    for coord, noobj in weights:
        sweep(config, data, workdir, coord=[coord], noobj=[noobj], seeds=seeds, vary=vary)


if __name__ == "__main__":
    start(lambda: tyro.cli(main, description=__doc__))
