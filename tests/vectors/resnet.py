"""The inputs of the ResNet parity tests. As a script, records what timm makes of them."""

import json
from pathlib import Path

import numpy as np

FILE = Path(__file__).with_name("resnet_features.npz")
NAMES = ("resnet18", "resnet34", "resnet50")


def image():
    y, x = np.indices((64, 96))
    channels = [(3 * x + y) % 256, (x * y) % 251, (5 * y + x * x // 7) % 256]
    return np.stack(channels, -1)[None].astype(np.float32) / 255


def random_weights(shapes):
    rng = np.random.RandomState(0)  # the one generator whose stream NumPy never changes

    def draw(name, shape):
        if len(shape) == 4:
            return rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        return rng.uniform(
            *((0.5, 1.5) if name.endswith(("var", "weight")) else (-0.2, 0.2)), shape
        )

    return {name: np.asarray(draw(name, shape), np.float32) for name, shape in shapes.items()}


def record():
    import timm
    import torch

    def features(model):
        mean, std = (np.float32(model.pretrained_cfg[key]) for key in ("mean", "std"))
        pixels = torch.tensor((image() - mean) / std).permute(0, 3, 1, 2)
        return model.forward_features(pixels).permute(0, 2, 3, 1).detach().numpy()

    arrays = {}
    for name in NAMES:
        model = timm.create_model(f"{name}.a1_in1k", pretrained=True).eval()
        shapes = {key: list(value.shape) for key, value in model.state_dict().items()}
        arrays[f"{name}_shapes"] = json.dumps(shapes)
        arrays[f"{name}_published"] = features(model)
        model.load_state_dict({k: torch.tensor(v) for k, v in random_weights(shapes).items()})
        arrays[f"{name}_random"] = features(model)
    np.savez_compressed(FILE, **arrays)


if __name__ == "__main__":
    record()
