"""The presets' networks in PyTorch, and a bare training step for them."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn

from yolo_jax.config import Grid
from yolo_jax.presets import PRESETS
from yolo_jax.tables import BACKBONES, dense, dropout, hidden_layers

GRIDS = {"paper": Grid(7), "fast": Grid(7), "resnet18": Grid(14)}


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def network(preset: str) -> nn.Module:
    """From 448x448 images to a flat output for `GRIDS[preset]`."""
    model = nn.Sequential(*(_resnet18() if preset == "resnet18" else _table(preset)))
    model(torch.zeros(1, 3, 448, 448))  # gives the lazy layers their shapes
    return model


def _table(preset: str) -> list[nn.Module]:
    config, layers = PRESETS[preset].model, list[nn.Module]()
    head = hidden_layers(config.head, config.head_width, config.head_depth)
    output = dense(GRIDS[preset].outputs, "linear")
    for row in (*BACKBONES[preset], *head, *dropout(config.dropout), output):
        match row.kind:
            case "conv":
                layers.append(nn.LazyConv2d(row.features, row.size, row.stride, row.size // 2))
            case "dense":
                layers += [nn.Flatten(), nn.LazyLinear(row.features)]
            case "pool":
                layers.append(nn.MaxPool2d(2))
            case "dropout":
                layers.append(nn.Dropout(row.rate))
        if row.activation == "leaky":
            layers.append(nn.LeakyReLU(0.1, inplace=True))
    return layers


def _resnet18() -> list[nn.Module]:
    from torchvision.models import resnet18

    def block(size: int) -> list[nn.Module]:
        conv = nn.LazyConv2d(256, size, padding=size // 2, bias=False)
        return [conv, nn.BatchNorm2d(256), nn.LeakyReLU(0.1, inplace=True)]

    output = nn.Conv2d(256, 30, 1)
    nn.init.constant_(cast(Tensor, output.bias), -3)  # as in ours, so that untrained scores are low
    head = [*block(1), *(Residual(*block(3)) for _ in range(4)), output]
    return [*list(resnet18().children())[:-2], *head, nn.Sigmoid(), nn.Flatten()]


def training_step(
    preset: str, batch: int, bfloat16: bool, device: str = "cpu", compiled: bool = False
) -> Callable[[], Tensor]:
    """It is let off lightly: it reads no images, assigns no targets and has a trivial loss."""
    torch.backends.cudnn.benchmark = True
    layout = torch.channels_last if bfloat16 else torch.contiguous_format
    images = (torch.rand(batch, 3, 448, 448, device=device) * 2 - 1).to(memory_format=layout)
    model = network(preset).to(device, memory_format=layout)
    if PRESETS[preset].optimizer.name == "sgd":
        optimizer = torch.optim.SGD(model.parameters(), 5e-4, momentum=0.9, weight_decay=1e-3)
    else:
        optimizer = torch.optim.AdamW(model.parameters())
    forward = torch.compile(model) if compiled else model

    def step() -> Tensor:
        optimizer.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=bfloat16):
            loss = forward(images).float().square().sum(1).mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step
