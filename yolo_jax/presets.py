"""Named configs. Change one with `dataclasses.replace`, or with flags."""

from yolo_jax.config import (
    DARKNET_MIN_SIZE,
    STAGES,
    Config,
    Dinov2Name,
    LossConfig,
    ModelConfig,
    OptimizerConfig,
    ResNetName,
)


def _resnet(backbone: ResNetName) -> Config:
    return Config(
        model=ModelConfig(backbone=backbone, head="conv", head_width=256, dropout=0.0),
        pretrained=f"timm/{backbone}.a1_in1k",
    )


def _dinov2(backbone: Dinov2Name) -> Config:
    return Config(
        model=ModelConfig(
            backbone=backbone,
            head="conv",
            image_size=392,
            grid_size=14,
            head_width=256,
            dropout=0.0,
            frozen_stages=STAGES,
        ),
        pretrained=f"facebook/{backbone}",
        cache_views=2,
        optimizer=OptimizerConfig(warmup_steps=100),
        steps=3000,
        batch_size=32,
    )


PRESETS = {
    "paper": Config(
        model=ModelConfig(grid_size=7),
        loss=LossConfig(min_size=DARKNET_MIN_SIZE),
        # Darknet descends on half of the paper's loss, at rate 1e-2 with decay 5e-4. On the whole
        # loss, half the rate and twice the decay take exactly the same steps.
        optimizer=OptimizerConfig(
            name="sgd",
            learning_rate=5e-3,
            weight_decay=1e-3,
            schedule="darknet",
            warmup_steps=600,
            clip_norm=None,
        ),
    ),
    "resnet18": _resnet("resnet18"),
    "resnet34": _resnet("resnet34"),
    "resnet50": _resnet("resnet50"),
    "dinov2": _dinov2("dinov2-small"),
    "dinov2-base": _dinov2("dinov2-base"),
    "dinov2-large": _dinov2("dinov2-large"),
    "tiny": Config(
        model=ModelConfig(
            backbone="tiny", head="conv", image_size=112, head_width=64, head_depth=2, dropout=0.0
        ),
        optimizer=OptimizerConfig(learning_rate=5e-3, warmup_steps=30),
        steps=600,
        batch_size=32,
        checkpoint_every=200,
        eval_every=200,
    ),
}
