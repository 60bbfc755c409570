"""Every setting, as frozen dataclasses. A field's docstring is its flag's help."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal, NamedTuple, Self, get_args, get_origin

from yolo_jax.errors import UserError
from yolo_jax.tables import BACKBONES, Table, split_table

Precision = Literal["auto", "float32", "bfloat16"]
ConfidenceTarget = Literal["iou", "one"]
Penalty = Literal["squared", "cross_entropy"]
BoxPenalty = Literal["squared", "diou"]
AnnotationFormat = Literal["voc", "coco", "yolo"]
Anchors = tuple[tuple[float, float], ...]
DarknetName = Literal["paper", "fast", "darknet", "darknet-tiny"]
ResNetName = Literal["resnet18", "resnet34", "resnet50"]
Dinov2Name = Literal["dinov2-small", "dinov2-base", "dinov2-large"]

STAGES = 5  # of a ResNet or a DINOv2
DINOV2_PATCH = 14
DARKNET_MIN_SIZE = 0.005
NMS_THRESHOLD = 0.5
EVALUATION_SCORE_THRESHOLD = 0.001
DISPLAY_SCORE_THRESHOLD = 0.2
SWEEP_HOLDOUT = 0.2
VOC_CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)  # fmt: skip


def _check_range(settings: object, names: str, least: float, below: float = math.inf) -> None:
    for name in names.split():
        value = getattr(settings, name)
        if value is not None and not least <= value < below:
            bounds = f"at least {least}" + (f" and below {below}" if below < math.inf else "")
            raise UserError(f"{name} must be {bounds}, not {value}")


def _check_choices(settings: Any) -> None:
    for field in fields(settings):
        value, choices = getattr(settings, field.name), get_args(field.type)
        if get_origin(field.type) is Literal and value not in choices:
            raise UserError(f"{field.name} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True)
class Grid:
    """The paper's S, B and C: cells a side, predictors a cell, and classes."""

    size: int = 7
    boxes: int = 2
    classes: int = 20
    sqrt: bool = True
    """Whether a box's width and height are given as their square roots."""
    anchors: Anchors = ()
    """A shape for each predictor, which then has its own object and its own classes."""

    def __post_init__(self) -> None:
        _check_range(self, "size boxes classes", 1)
        if self.anchors and len(self.anchors) != self.boxes:
            raise UserError(f"{len(self.anchors)} anchors need as many boxes, not {self.boxes}")
        if not all(len(shape) == 2 and all(0 < x <= 1 for x in shape) for shape in self.anchors):
            raise UserError(f"anchors are widths and heights in image fractions: {self.anchors}")

    @property
    def slots(self) -> int:
        """The objects that a cell can hold, and so its number of class vectors."""
        return len(self.anchors) or 1

    @property
    def outputs(self) -> int:
        """The length of Darknet's flat output."""
        return self.size**2 * (self.slots * self.classes + 5 * self.boxes)


class LossWeights(NamedTuple):
    """The weights of the loss terms. A pytree, so new values need no new compilation."""

    coord: float = 5.0
    noobj: float = 0.5
    obj: float = 1.0
    cls: float = 1.0


@dataclass(frozen=True)
class LossConfig:
    """The loss and its targets."""

    coord: float = LossWeights().coord
    """lambda_coord, the weight of the box centre and size terms."""
    noobj: float = LossWeights().noobj
    """lambda_noobj, the weight of the confidence of predictors without an object."""
    obj: float = 1.0
    """The weight of the responsible predictor's confidence."""
    cls: float = 1.0
    """The weight of the class term."""
    confidence_target: ConfidenceTarget = "iou"
    """What the responsible predictor's confidence should be."""
    confidence: Penalty = "squared"
    """The penalty on confidences. `cross_entropy` turns on the model's sigmoid."""
    classes: Penalty = "squared"
    """The penalty on class values. `cross_entropy` turns on the model's softmax."""
    box: BoxPenalty = "squared"
    """The penalty on boxes. With `diou`, the size term is 1 - IoU, and the centre term is the
    squared distance over that of the diagonal of the box around both."""
    neighbours: int = 0
    """Cells up to this many away from an object's own also answer for it, if they lie inside it."""
    min_size: float = 0.0
    """Ignore objects with a side under this share of the image."""

    def __post_init__(self) -> None:
        _check_choices(self)
        _check_range(self, "coord noobj obj cls neighbours", 0)
        _check_range(self, "min_size", 0, 1)

    @property
    def weights(self) -> LossWeights:
        return LossWeights(self.coord, self.noobj, self.obj, self.cls)


@dataclass(frozen=True)
class ModelConfig:
    """The architecture. The number of classes comes from the data."""

    backbone: Literal[DarknetName, "vgg16", "tiny", ResNetName, Dinov2Name] = "paper"
    """`paper` is the first 20 convolutions of the paper's network."""
    head: Literal[DarknetName, "conv"] = "paper"
    """`conv` is fully convolutional. The others are their presets', and end in a dense layer."""
    image_size: int = 448
    """Images are stretched to a square with this side."""
    grid_size: int | None = None
    """S. None gives each position of the head's last feature map a cell."""
    boxes: int = 2
    """B, the predictors in a cell."""
    anchors: Anchors = ()
    """A width and a height for each of the B predictors, in image fractions. Objects then go to
    predictors by shape, and each has its own classes, so a cell can hold B objects."""
    sqrt: bool = True
    """Predict the square roots of width and height, not the sizes themselves."""
    softmax: bool = False
    """Put a softmax on the class values. The `conv` head always has one."""
    sigmoid: bool = False
    """Put a sigmoid on the confidences. The `conv` head always has one."""
    reach: int = 0
    """The `conv` head can put a box's centre this many cells outside its own."""
    head_width: int = 1024
    """Channels of the head's convolutions."""
    head_depth: int = 4
    """The number of 3x3 convolutions in the head."""
    dilations: tuple[int, ...] = (1,)
    """The spacing of the taps in the `conv` head's 3x3 convolutions, taken in turn."""
    dropout: float = 0.5
    """The share of features dropped before the last layer."""
    frozen_stages: int = 0
    """Keep this many leading stages of the backbone as pretrained: 1 is the stem, 5 is all."""
    layers: Table = ()
    """A whole network from a Darknet cfg, in place of the backbone and the head."""

    def __post_init__(self) -> None:
        _check_choices(self)
        _check_range(self, "image_size", 32)
        _check_range(self, "grid_size boxes head_width head_depth", 1)
        _check_range(self, "dropout", 0, 1)
        _check_range(self, "reach", 0)
        if min(self.dilations, default=0) < 1:
            raise UserError(f"dilations must be one or more numbers from 1 up: {self.dilations}")
        _check_range(self, "frozen_stages", 0, STAGES + 1)
        self.grid(size=1, classes=1)  # checks the anchors
        if self.frozen_stages and self.backbone_table is not None:
            raise UserError(f"frozen_stages is for ResNets and DINOv2, not for {self.backbone}")
        if self.backbone in get_args(Dinov2Name) and self.image_size % DINOV2_PATCH:
            raise UserError(
                f"image_size {self.image_size} is not a multiple of DINOv2's patch, {DINOV2_PATCH}"
            )

    def grid(self, size: int, classes: int) -> Grid:
        """For a head whose last feature map has `size` positions a side."""
        return Grid(self.grid_size or size, self.boxes, classes, self.sqrt, self.anchors)

    @property
    def backbone_table(self) -> Table | None:
        """None for a ResNet or a DINOv2."""
        return split_table(self.layers)[0] if self.layers else BACKBONES.get(self.backbone)

    @property
    def is_darknets(self) -> bool:
        """Whether the network came from a cfg, and so wants its images resized as Darknet does."""
        return bool(self.layers)

    @property
    def is_published(self) -> bool:
        """Whether the backbone is one of Hugging Face's, and so wants ImageNet's normalisation."""
        return self.backbone not in (*get_args(DarknetName), "tiny")


@dataclass(frozen=True)
class ClassifierConfig:
    """A backbone with average pooling and one dense layer, as the paper pretrains it."""

    backbone: Literal[DarknetName, "tiny"] = "paper"
    """`paper` is the first 20 convolutions of the paper's network."""
    image_size: int = 224
    """The side of the square that the network sees."""
    dropout: float = 0.0
    """The share of pooled features that is dropped."""

    def __post_init__(self) -> None:
        _check_choices(self)
        _check_range(self, "image_size", 32)
        _check_range(self, "dropout", 0, 1)

    @property
    def backbone_table(self) -> Table:
        return BACKBONES[self.backbone]


@dataclass(frozen=True)
class OptimizerConfig:
    """The optimiser, applied to the batch mean of the loss."""

    name: Literal["sgd", "adamw"] = "adamw"
    """`sgd` has Darknet's form: weight decay inside the momentum, the rate outside it."""
    learning_rate: float = 2e-3
    """The peak rate."""
    momentum: float = 0.9
    """SGD's momentum, or Adam's beta 1."""
    weight_decay: float = 0.05
    """Applied to kernels only."""
    schedule: Literal["darknet", "paper", "cosine"] = "cosine"
    """`darknet` warms up in stairs and drops tenfold at 1/2 and 3/4 of the steps; `paper` rises
    linearly from a tenth and drops tenfold after 75 and 105 parts in 135; `cosine` rises linearly
    and falls to zero."""
    warmup_steps: int = 200
    """The length of the warm-up, whatever the number of steps."""
    warmup_stairs: tuple[float, ...] = (0.1, 0.25, 0.5)
    """The shares of the peak rate in the `darknet` warm-up, each for an equal part of it."""
    clip_norm: float | None = 10.0
    """Limit the gradient's global norm to this."""

    def __post_init__(self) -> None:
        _check_choices(self)
        _check_range(self, "learning_rate weight_decay warmup_steps", 0)
        _check_range(self, "momentum", 0, 1)
        _check_range(self, "clip_norm", 1e-9)
        if not all(0 < share <= 1 for share in self.warmup_stairs):
            raise UserError(f"warmup_stairs must be above 0 and at most 1: {self.warmup_stairs}")


@dataclass(frozen=True)
class AugmentConfig:
    """By default the paper's augmentation, as Darknet does it."""

    jitter: float = 0.2
    """Move each edge of the image by up to this share of its size."""
    fill: Literal["black", "edge"] = "black"
    """What lies beyond the image: black, as in Darknet of 2015, or its edge pixels repeated."""
    flip: bool = True
    """Mirror half of the images."""
    saturation: float = 1.5
    """Multiply or divide the saturation by up to this."""
    exposure: float = 1.5
    """Multiply or divide the brightness by up to this."""
    hue: float = 0.0
    """Turn the hue by up to this share of the colour circle, either way."""
    mosaic: float = 0.0
    """The share of examples that are pieced together from four."""
    mirror_features: bool = False
    """Mirror half of the cached views at each step. That is not quite a mirrored image's view."""

    def __post_init__(self) -> None:
        _check_choices(self)
        _check_range(self, "jitter", 0, 0.5)
        _check_range(self, "hue", 0, 1)
        _check_range(self, "saturation exposure", 1)
        if not 0 <= self.mosaic <= 1:
            raise UserError(f"mosaic must be from 0 to 1, not {self.mosaic}")

    @property
    def of_a_view(self) -> dict[str, Any]:
        """The settings that make a cached view. The others act on it anew at each step."""
        return {n: v for n, v in asdict(self).items() if n not in ("mosaic", "mirror_features")}


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """What detection and pretraining have in common."""

    optimizer: OptimizerConfig = OptimizerConfig()
    steps: int = 40_000
    """The number of updates. The rate's decay scales to it."""
    epochs: float | None = None
    """Passes over the training images, in place of `steps`."""
    batch_size: int = 64
    """Images an update, over all devices."""
    accumulate: int = 1
    """Take each batch in this many parts, to save memory. Each has its own batch statistics."""
    seed: int = 0
    """Decides the initial weights, the order of the images, augmentation and dropout."""
    holdout: float = 0.0
    """Withhold this share of the training images, and score on them and on nothing else."""
    limit: int | None = None
    """Train on only this many images, always the same ones."""
    precision: Precision = "auto"
    """The network's arithmetic. `auto` is bfloat16 on TPUs and recent GPUs, else float32."""
    checkpoint_every: int = 1000
    """Steps between checkpoints. 0 saves only the last step."""
    eval_every: int = 1000
    """Steps between scores on withheld images. 0 turns off all scoring, the final one too."""
    log_every: int = 20
    """Steps between lines of metrics.jsonl."""
    workers: int | None = None
    """Processes that read images; 0 uses threads. None chooses by the hardware."""
    profile: bool = False
    """Write a JAX trace of five early steps to the run's tensorboard folder."""

    def __post_init__(self) -> None:
        _check_choices(self)
        _check_range(self, "steps batch_size accumulate limit log_every", 1)
        _check_range(self, "checkpoint_every eval_every workers", 0)
        _check_range(self, "epochs", 1e-9)
        _check_range(self, "seed", 0, 2**32)
        _check_range(self, "holdout", 0, 1)

    def on_images(self, count: int) -> Self:
        """With the `steps` that `epochs` comes to on this many training images."""
        steps = math.ceil(self.epochs * count / self.batch_size) if self.epochs else self.steps
        return replace(self, steps=steps)


@dataclass(frozen=True, kw_only=True)
class Config(RunConfig):
    """A run that trains a detector."""

    model: ModelConfig = ModelConfig()
    loss: LossConfig = LossConfig()
    augment: AugmentConfig = AugmentConfig()
    pretrained: str | None = None
    """The backbone's first weights: a model on Hugging Face or its .safetensors file, a run of
    `pretrain` or `train`, or a Darknet .weights file."""
    finetune: str | None = None
    """Start from this whole detector, in place of `pretrained`: voc2007, a run, a model file or a
    Darknet .weights file. Only the outputs for classes that it does not know start afresh."""
    cfg: str | None = None
    """The Darknet cfg of either. A file with just the backbone needs none."""
    cache_views: int = 0
    """Run a wholly frozen backbone once on this many views of each image, and train the head on
    the stored features. The first view is the plain image. 0 runs the backbone at every step."""
    cache_dir: str | None = None
    """Where those features go. Runs may share it. None is `features` in the work folder."""
    train_on_test: bool = False
    """Train on the test split too, as the paper does for VOC2012. It is then not scored."""
    score_trained: bool = False
    """Score images even if this run, or the model that it fine-tunes, was trained on them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_range(self, "cache_views", 0)
        has_weights = self.pretrained or self.finetune
        if self.cfg and not has_weights:
            raise UserError("cfg describes the file of pretrained weights, and none is given")
        if self.cache_views and self.model.frozen_stages < STAGES:
            raise UserError(
                f"cache_views needs a wholly frozen backbone: set frozen_stages to {STAGES}, "
                "or cache_views to 0"
            )
        if self.model.frozen_stages and not has_weights:
            raise UserError("frozen_stages needs pretrained weights to keep")

    @property
    def architecture(self) -> ModelConfig:
        """The model, with the activations that the loss needs."""
        return replace(
            self.model,
            softmax=self.model.softmax or self.loss.classes == "cross_entropy",
            sigmoid=self.model.sigmoid or self.loss.confidence == "cross_entropy",
            reach=max(self.model.reach, self.loss.neighbours),
        )


@dataclass(frozen=True, kw_only=True)
class PretrainConfig(RunConfig):
    """A run that trains a classifier, for the sake of its backbone."""

    model: ClassifierConfig = ClassifierConfig()
    margin: float = 0.125
    """Cut this share off the width and the height: at random to train, and evenly to score."""
    flip: bool = True
    """Mirror half of the training images."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_range(self, "margin", 0, 1)


# These settings leave the trained weights as they are, so they may change when a run resumes.
BOOKKEEPING_FIELDS = (
    "cache_dir",
    "checkpoint_every",
    "eval_every",
    "log_every",
    "profile",
    "score_trained",
    "workers",
)


def recipe(config: RunConfig) -> dict[str, Any]:
    """The settings that decide a run's weights."""
    return {name: v for name, v in asdict(config).items() if name not in BOOKKEEPING_FIELDS}


def settings(config: Config) -> dict[str, Any]:
    """Every value under its dotted name, such as `loss.coord`."""
    return flatten(asdict(config))


def with_settings(config: Any, changes: Mapping[str, Any]) -> Any:
    """Changes settings by their dotted names, all at once, so that only the result is checked."""
    own = {name: value for name, value in changes.items() if "." not in name}
    for field in fields(config):
        prefix = f"{field.name}."
        if inner := {n.removeprefix(prefix): v for n, v in changes.items() if n.startswith(prefix)}:
            own[field.name] = with_settings(getattr(config, field.name), inner)
    return replace(config, **own)


def flatten(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in record.items():
        inner = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{name}.") if inner else {prefix + name: value}
    return flat
