"""Named configs. Change one with `dataclasses.replace`, or with flags."""

from dataclasses import replace

from yolo_jax.config import (
    DARKNET_MIN_SIZE,
    STAGES,
    AugmentConfig,
    ClassifierConfig,
    Config,
    DarknetName,
    Dinov2Name,
    LossConfig,
    ModelConfig,
    OptimizerConfig,
    PretrainConfig,
    ResNetName,
)


def _resnet(backbone: ResNetName) -> Config:
    return Config(
        model=ModelConfig(backbone=backbone, head="conv", head_width=256, dropout=0.0),
        pretrained=f"timm/{backbone}.a1_in1k",
    )


def _dinov2(backbone: Dinov2Name) -> Config:
    """The paper's grid, loss and assignment, on a frozen backbone."""
    return Config(
        model=ModelConfig(
            backbone=backbone,
            head="conv",
            image_size=392,
            grid_size=7,
            head_width=256,
            dilations=(1, 2),
            dropout=0.0,
            frozen_stages=STAGES,
        ),
        pretrained=f"facebook/{backbone}",
        cache_views=2,
        augment=AugmentConfig(mosaic=0.75, mirror_features=True),
        optimizer=OptimizerConfig(weight_decay=0.1, warmup_steps=100),
        steps=6000,
        batch_size=32,
    )


def _darknet_sgd(peak: float, warmup_steps: int, *stairs: float) -> OptimizerConfig:
    """From a cfg's own peak rate, and its decay of 5e-4.

    Darknet descends on half of the paper's loss. On the whole loss, half the rate and twice the
    decay take exactly the same steps.
    """
    return OptimizerConfig(
        name="sgd",
        learning_rate=peak / 2,
        weight_decay=2 * 5e-4,
        schedule="darknet",
        warmup_steps=warmup_steps,
        warmup_stairs=stairs,
        clip_norm=None,
    )


_PAPER = Config(
    model=ModelConfig(grid_size=7),
    loss=LossConfig(min_size=DARKNET_MIN_SIZE),
    optimizer=_darknet_sgd(1e-2, 600, 0.1, 0.25, 0.5),
)

_DINOV2 = _dinov2("dinov2-small")
_BEST = replace(
    _DINOV2,
    model=replace(
        _DINOV2.model, grid_size=14, boxes=1, head_width=128, head_depth=6, dilations=(1, 2, 4)
    ),
    pretrained="facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056",
    # The ablation's plateau is coord 5 to 10 by noobj 0.1 to 1. A higher coord gives tighter boxes.
    loss=LossConfig(
        coord=8.0,
        noobj=1.0,
        confidence="cross_entropy",
        classes="cross_entropy",
        box="diou",
        neighbours=1,
    ),
    optimizer=replace(_DINOV2.optimizer, learning_rate=5e-3),
    steps=7000,
)

PRESETS = {
    "paper": _PAPER,
    "fast": replace(
        _PAPER,
        model=ModelConfig("fast", "fast", grid_size=7, head_depth=2),
        optimizer=_darknet_sgd(1e-2, 80, 0.01, 0.05, 0.25, 0.5),
    ),
    # Neither the paper nor Darknet has this network's head or schedule. We assume YOLO's own.
    "vgg16": replace(
        _PAPER, model=ModelConfig("vgg16", grid_size=7), pretrained="timm/vgg16.tv_in1k"
    ),
    "darknet": replace(
        _PAPER,
        model=ModelConfig("darknet", "darknet", grid_size=7, boxes=3),
        augment=AugmentConfig(fill="edge", hue=0.1),
        optimizer=_darknet_sgd(5e-3, 600, 0.1, 0.25, 0.5),
    ),
    "darknet-tiny": replace(
        _PAPER,
        model=ModelConfig(
            "darknet-tiny", "darknet-tiny", grid_size=7, head_width=256, head_depth=1, dropout=0.0
        ),
        augment=AugmentConfig(fill="edge", saturation=1 / 0.75, exposure=1 / 0.75, hue=0.1),
        optimizer=_darknet_sgd(1e-2, 800, 0.05, 0.125, 0.25, 0.5),
    ),
    "resnet18": _resnet("resnet18"),
    "resnet34": _resnet("resnet34"),
    "resnet50": _resnet("resnet50"),
    "dinov2": _DINOV2,
    "dinov2-base": _dinov2("dinov2-base"),
    "dinov2-large": _dinov2("dinov2-large"),
    "best": _BEST,
    "best-resnet50": replace(
        _BEST,
        model=replace(_BEST.model, backbone="resnet50", image_size=448),
        pretrained="timm/resnet50.a1_in1k",
        cache_views=1,
        steps=5000,
    ),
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


def on_the_papers_schedule(config: Config) -> Config:
    """The 135 epochs of the paper's text, in place of Darknet's 40,000 steps.

    The text has one warm-up for all networks, and does not give its length. This is yolo.cfg's.
    """
    optimizer = replace(config.optimizer, schedule="paper", warmup_steps=600)
    return replace(config, optimizer=optimizer, epochs=135.0)


def _classifier(backbone: DarknetName, rate: float, steps: int, dropout: float) -> PretrainConfig:
    """The paper gives no settings. The batch, momentum, decay and dropout are Darknet's."""
    return PretrainConfig(
        model=ClassifierConfig(backbone, dropout=dropout),
        optimizer=OptimizerConfig("sgd", rate, weight_decay=5e-4, warmup_steps=1000),
        steps=steps,
        batch_size=128,
        checkpoint_every=5000,
        eval_every=10_000,
        log_every=100,
    )


PRETRAIN_PRESETS = {
    "paper": _classifier("paper", rate=0.01, steps=500_000, dropout=0.0),
    "fast": _classifier("fast", rate=0.01, steps=800_000, dropout=0.5),
    "darknet": _classifier("darknet", rate=0.1, steps=1_600_000, dropout=0.0),
    "darknet-tiny": _classifier("darknet-tiny", rate=0.1, steps=800_000, dropout=0.0),
    "tiny": PretrainConfig(
        model=ClassifierConfig("tiny", image_size=64),
        optimizer=PRESETS["tiny"].optimizer,
        steps=600,
        batch_size=32,
        checkpoint_every=200,
        eval_every=200,
    ),
}
