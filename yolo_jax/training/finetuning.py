"""The config that trains a finished model further, on other data."""

from dataclasses import replace

from yolo_jax.config import AugmentConfig, Config, LossConfig, OptimizerConfig
from yolo_jax.files import PathLike
from yolo_jax.presets import PRESETS
from yolo_jax.weights.detectors import read_detector

STEPS = 2000


def finetuning(model: PathLike, cfg: PathLike | None = None) -> Config:
    """The model's own network and recipe, on a schedule of at most `STEPS`.

    Each object is learned in one cell: with neighbours, large ones would drown out small ones.
    Darknet's files record no recipe, and get the paper's.
    """
    source = read_detector(model, cfg)
    config = replace(
        PRESETS["paper"],
        model=source.architecture,
        finetune=str(model),
        cfg=None if cfg is None else str(cfg),
        steps=STEPS,
    )
    if (recipe := source.training.get("config")) is None:
        return config
    stairs = tuple(recipe["optimizer"]["warmup_stairs"])
    return replace(
        config,
        loss=LossConfig(**recipe["loss"] | {"neighbours": 0}),
        augment=AugmentConfig(**recipe["augment"]),
        optimizer=OptimizerConfig(**recipe["optimizer"] | {"warmup_stairs": stairs}),
        steps=min(recipe["steps"], STEPS),
        **{name: recipe[name] for name in ("batch_size", "accumulate", "cache_views")},
    )
