"""From a model file to detections."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from yolo_jax.batching import map_batches, replicate, spread
from yolo_jax.config import DISPLAY_SCORE_THRESHOLD, NMS_THRESHOLD, Precision
from yolo_jax.core.grid import Predictions, best_label_only, decode, join_output, with_mirrored
from yolo_jax.core.nms import nms
from yolo_jax.data.images import Image, read_image, stretch, stretch_as_darknet
from yolo_jax.errors import UserError
from yolo_jax.files import PathLike, local_path
from yolo_jax.models.yolo import Variables, Yolo, compute_dtype, infer, prepared_kernels
from yolo_jax.weights.detectors import read_detector
from yolo_jax.weights.model_file import TrainedModel

Size = tuple[int, ...]  # an image's width and height
# An image at the network's size, or its cached features, and the size that it had.
Fitted = tuple[np.ndarray, Size]


class Detections(NamedTuple):
    """What was found in one image, best first."""

    boxes: Float[np.ndarray, "D 4"]
    """xmin, ymin, xmax and ymax in pixels, clipped to the image."""
    scores: Float[np.ndarray, "D"]
    labels: Int[np.ndarray, "D"]
    """Indices into the detector's `classes`."""

    def record(self, classes: Sequence[str]) -> dict[str, Any]:
        """For JSON, with the labels as names."""
        names = [classes[label] for label in self.labels]
        return {"boxes": self.boxes.tolist(), "scores": self.scores.tolist(), "labels": names}


class Detector:
    """A trained network with decoding and NMS. A batch is spread over the local devices."""

    def __init__(
        self,
        model: TrainedModel,
        precision: Precision = "float32",
        best_label: bool = False,
        flip: bool = False,
    ) -> None:
        self.classes, self.training = model.classes, model.training
        self.trained_on, self.best_label, self.flip = model.trained_on, best_label, flip
        self.image_size = model.architecture.image_size
        self._stretch = stretch_as_darknet if model.architecture.is_darknets else stretch
        dtype = compute_dtype(precision, jax.local_devices()[0])
        self._network = Yolo(model.architecture, len(model.classes), dtype)
        self._variables = replicate(model.variables)
        if jax.default_backend() == "cpu":
            self._variables |= prepared_kernels(self._network, self._variables)

    def __call__(
        self,
        image: PathLike | Image,
        score_threshold: float = DISPLAY_SCORE_THRESHOLD,
        iou_threshold: float = NMS_THRESHOLD,
    ) -> Detections:
        """Detects in an image file, or in a uint8 RGB array of any size."""
        return next(self.stream([image], score_threshold, iou_threshold))

    def stream(
        self,
        images: Iterable[PathLike | Image],
        score_threshold: float = DISPLAY_SCORE_THRESHOLD,
        iou_threshold: float = NMS_THRESHOLD,
    ) -> Iterator[Detections]:
        """Detects in each image in turn, in batches, with one compilation and constant memory."""
        inputs = ((self.fit(image), None) for image in images)
        return (found for found, _ in self.stream_fitted(inputs, score_threshold, iou_threshold))

    def stream_fitted[Tag](
        self, inputs: Iterable[tuple[Fitted, Tag]], score_threshold: float, iou_threshold: float
    ) -> Iterator[tuple[Detections, Tag]]:
        """As `stream`, on what `fit` returns. Each input's tag comes out with its detections."""
        thresholds = checked_thresholds(iou_threshold, score_threshold)
        options = self.best_label, self.flip
        detect = partial(detect_squares, self._network, *options, self._variables, *thresholds)
        found = map_batches(detect, ((array, (size, tag)) for (array, size), tag in inputs))
        return ((_survivors(boxes, scores, size), tag) for (boxes, scores), (size, tag) in found)

    def predictions(self, inputs: Iterable[Fitted]) -> Iterator[tuple[Predictions, Size]]:
        """The head's outputs for what `fit` returns. `select` makes detections of them."""
        return map_batches(partial(_predict, self._network, self.flip, self._variables), inputs)

    def select(
        self, predictions: Predictions, size: Size, score_threshold: float, iou_threshold: float
    ) -> Detections:
        thresholds = checked_thresholds(iou_threshold, score_threshold)
        boxes, scores = jax.device_get(_select(self.best_label, *thresholds, predictions))
        return _survivors(boxes, scores, size)

    def raw(self, images: UInt8[np.ndarray, "N H W 3"]) -> Float[np.ndarray, "N outputs"]:
        """The network's output for images at its own size, in Darknet's three blocks."""
        images, side = np.asarray(images), self.image_size
        if images.dtype != np.uint8 or images.shape[1:] != (side, side, 3):
            raise UserError(
                f"raw takes uint8 [N, {side}, {side}, 3], not {images.dtype} {list(images.shape)}"
            )
        batch = spread(images, len(images))
        predictions = _predict(self._network, self.flip, self._variables, batch)
        return np.asarray(join_output(predictions))[: len(images)]

    def fit(self, image: PathLike | Image) -> Fitted:
        """The image at the network's size, and its own width and height."""
        is_path = isinstance(image, str | os.PathLike)
        array = read_image(local_path(cast(PathLike, image))) if is_path else np.asarray(image)
        if array.dtype != np.uint8 or array.shape[2:] != (3,) or not array.size:
            raise UserError(
                f"an image must be uint8 RGB [H, W, 3], not {array.dtype} {list(array.shape)}"
            )
        return self._stretch(array, self.image_size), (array.shape[1], array.shape[0])


def load(
    path: PathLike,
    precision: Precision = "float32",
    *,
    cfg: PathLike | None = None,
    best_label: bool = False,
    flip: bool = False,
) -> Detector:
    """The detector in a model file, a finished run's folder, or Darknet's weights with their `cfg`.

    "voc2007" is the model that comes with the package. With `best_label`, a box is reported under
    its best class only. With `flip`, predictions are averaged with those for the mirrored image.
    """
    return Detector(read_detector(path, cfg), precision, best_label, flip)


def checked_thresholds(
    iou_threshold: float, score_threshold: float
) -> tuple[np.float32, np.float32]:
    if not (score_threshold >= 0 and 0 <= iou_threshold <= 1):
        raise UserError("score_threshold must be at least 0, and iou_threshold from 0 to 1")
    return np.float32(iou_threshold), np.float32(score_threshold)


@partial(jax.jit, static_argnames=("network", "flip"))
def _predict(network: Yolo, flip: bool, variables: Variables, inputs: Array) -> Predictions:
    """On pixels from 0 to 255, or on the float16 features of a cache."""
    if flip:
        both = (_predict(network, False, variables, x) for x in (inputs, inputs[:, :, ::-1]))
        return with_mirrored(*both)
    if inputs.dtype == np.float16:
        return cast(Predictions, network.apply(variables, inputs, method="from_features"))
    return cast(Predictions, infer(network, variables, inputs / 255))


@partial(jax.jit, static_argnames="best_label")
def _select(
    best_label: bool, iou_threshold: Array, score_threshold: Array, predictions: Predictions
) -> tuple[Float[Array, "*N K 4"], Float[Array, "*N K C"]]:
    boxes, scores = decode(predictions)
    scores = best_label_only(scores) if best_label else scores
    return boxes, nms(boxes, scores, iou_threshold, score_threshold)


@partial(jax.jit, static_argnames=("network", "best_label", "flip"))
def detect_squares(
    network: Yolo,
    best_label: bool,
    flip: bool,
    variables: Variables,
    iou_threshold: Float[Array, ""],
    score_threshold: Float[Array, ""],
    inputs: Array,
) -> tuple[Float[Array, "N K 4"], Float[Array, "N K C"]]:
    predictions = _predict(network, flip, variables, inputs)
    return _select(best_label, iou_threshold, score_threshold, predictions)


def _survivors(
    boxes: Float[np.ndarray, "K 4"], scores: Float[np.ndarray, "K C"], size: Size
) -> Detections:
    rows, labels = np.nonzero(scores)
    order = np.argsort(-scores[rows, labels], kind="stable")
    rows, labels = rows[order], labels[order]
    pixels = in_pixels(boxes[rows], np.array(size * 2, np.float32))
    return Detections(pixels, scores[rows, labels], labels)


def in_pixels(boxes: Any, sides: Any) -> Any:
    """In NumPy or JAX. The `sides` are the image's width, height, width and height."""
    return boxes.clip(0, 1) * sides
