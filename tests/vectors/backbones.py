"""The inputs of the backbones' parity tests. As a script, records what PyTorch makes of them."""

import json
from pathlib import Path

import numpy as np

FILE = Path(__file__).with_name("backbone_features.npz")
RESNETS = ("resnet18", "resnet34", "resnet50")
IMAGENET = np.float32([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)])


def images(name):
    """DINOv2's positions are resized from 37x37, so one of its images has more patches a row."""
    sizes = {name: (64, 96)} if name in RESNETS else {name: (42, 56), f"{name}_wide": (28, 560)}
    return {key: _image(size) for key, size in sizes.items()}


def corner(features):
    """Enough of a feature map to compare. Under attention, it depends on all the rest."""
    return features[:, -3:, -4:]


def _image(size):
    y, x = np.indices(size)
    channels = [(3 * x + y) % 256, (x * y) % 251, (5 * y + x * x // 7) % 256]
    return np.stack(channels, -1)[None].astype(np.float32) / 255


def random_weights(shapes):
    rng = np.random.RandomState(0)  # the one generator whose stream NumPy never changes

    def draw(name, shape):
        if len(shape) in (2, 4):
            return rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        return rng.uniform(
            *((0.5, 1.5) if name.endswith(("var", "weight")) else (-0.2, 0.2)), shape
        )

    return {name: np.asarray(draw(name, shape), np.float32) for name, shape in shapes.items()}


def record():
    import timm
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from transformers import Dinov2Config, Dinov2Model

    def features(name, weights, image):
        pixels = torch.tensor((image - IMAGENET[0]) / IMAGENET[1]).permute(0, 3, 1, 2)
        if name in RESNETS:
            model = timm.create_model(name).eval()
            model.load_state_dict(weights)
            return model.forward_features(pixels).permute(0, 2, 3, 1)
        config = Dinov2Config.from_pretrained("facebook/dinov2-small")
        model = Dinov2Model.from_pretrained(None, config=config, state_dict=dict(weights)).eval()
        tokens = model(pixels).last_hidden_state[:, 1:]
        return tokens.reshape(1, image.shape[1] // 14, image.shape[2] // 14, -1)

    arrays = {}
    for name in (*RESNETS, "dinov2"):
        source = f"timm/{name}.a1_in1k" if name in RESNETS else "facebook/dinov2-small"
        published = load_file(hf_hub_download(source, "model.safetensors"))
        shapes = {key: list(value.shape) for key, value in published.items()}
        arrays[f"{name}_shapes"] = json.dumps(shapes)
        random = {key: torch.tensor(value) for key, value in random_weights(shapes).items()}
        for kind, weights in (("published", published), ("random", random)):
            for key, image in images(name).items():
                arrays[f"{key}_{kind}"] = corner(features(name, weights, image).detach().numpy())
    np.savez_compressed(FILE, **arrays)


if __name__ == "__main__":
    record()
