"""Times bare SGD steps of the paper's network in float32 PyTorch, and prints each one's seconds.

The baseline is let off lightly: it reads no images, assigns no targets and has a trivial loss.
"""

import argparse
import json
import time

import torch
from torch import nn

from yolo_jax.config import Grid
from yolo_jax.tables import BACKBONES, hidden_layers


def network() -> nn.Sequential:
    layers: list[nn.Module] = []
    for row in [*BACKBONES["paper"], *hidden_layers("paper", 1024, 4)]:
        if row.kind == "conv":
            conv = nn.LazyConv2d(row.features, row.size, row.stride, row.size // 2)
            layers += [conv, nn.LeakyReLU(0.1, inplace=True)]
        elif row.kind == "pool":
            layers.append(nn.MaxPool2d(2))
    dense = [nn.LazyLinear(4096), nn.LeakyReLU(0.1), nn.Dropout(0.5), nn.LazyLinear(Grid().outputs)]
    return nn.Sequential(*layers, nn.Flatten(), *dense)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--batch-size", type=int, required=True)
    arguments = parser.parse_args()

    torch.set_flush_denormal(True)  # as XLA does; denormal numbers would slow it unfairly
    images = torch.rand(arguments.batch_size, 3, 448, 448) * 2 - 1
    model = network()
    model(images[:1])
    assert sum(parameter.numel() for parameter in model.parameters()) == 271_703_550
    optimizer = torch.optim.SGD(model.parameters(), lr=5e-4, momentum=0.9, weight_decay=1e-3)
    seconds = []
    for _ in range(arguments.steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        model(images).square().sum(1).mean().backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
