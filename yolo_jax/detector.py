"""From a model file to detections."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple, cast

import jax
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from yolo_jax.batching import map_batches, replicate, spread
from yolo_jax.config import DISPLAY_SCORE_THRESHOLD, NMS_THRESHOLD, Precision
from yolo_jax.core.grid import Predictions, decode, join_output
from yolo_jax.core.nms import nms
from yolo_jax.data.images import Image, read_image, stretch
from yolo_jax.errors import UserError
from yolo_jax.files import PathLike, local_path
from yolo_jax.models.yolo import Variables, Yolo, compute_dtype
from yolo_jax.run_folder import model_path
from yolo_jax.weights.model_file import TrainedModel, read_model

Size = tuple[int, ...]  # an image's width and height


class Detections(NamedTuple):
    """What was found in one image, best first."""

    boxes: Float[np.ndarray, "D 4"]
    """xmin, ymin, xmax and ymax in pixels, clipped to the image."""
    scores: Float[np.ndarray, "D"]
    labels: Int[np.ndarray, "D"]
    """Indices into the detector's `classes`."""


class Detector:
    """A trained network with decoding and NMS. A batch is spread over the local devices."""

    def __init__(self, model: TrainedModel, precision: Precision = "float32") -> None:
        self.classes, self.training = model.classes, model.training
        self.image_size = model.architecture.image_size
        dtype = compute_dtype(precision, jax.local_devices()[0])
        self._network = Yolo(model.architecture, len(model.classes), dtype)
        self._variables = replicate(model.variables)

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
        return self.stream_fitted(map(self.fit, images), score_threshold, iou_threshold)

    def stream_fitted(
        self,
        inputs: Iterable[tuple[np.ndarray, Size]],
        score_threshold: float,
        iou_threshold: float,
    ) -> Iterator[Detections]:
        """As `stream`, on what `fit` returns. The backbone's features may replace the pixels."""
        if not (score_threshold >= 0 and 0 <= iou_threshold <= 1):
            raise UserError("score_threshold must be at least 0, and iou_threshold from 0 to 1")
        thresholds = np.float32(iou_threshold), np.float32(score_threshold)
        detect = partial(_detect, self._network, self._variables, *thresholds)
        found = map_batches(detect, inputs)
        return (_survivors(boxes, scores, size) for (boxes, scores), size in found)

    def raw(self, images: UInt8[np.ndarray, "N H W 3"]) -> Float[np.ndarray, "N outputs"]:
        """The network's output for images at its own size, in Darknet's three blocks."""
        images, side = np.asarray(images), self.image_size
        if images.dtype != np.uint8 or images.shape[1:] != (side, side, 3):
            raise UserError(
                f"raw takes uint8 [N, {side}, {side}, 3], not {images.dtype} {list(images.shape)}"
            )
        predictions = _predict(self._network, self._variables, spread(images, len(images)))
        return np.asarray(join_output(predictions))[: len(images)]

    def fit(self, image: PathLike | Image) -> tuple[Image, Size]:
        """The image at the network's size, and its own width and height."""
        is_path = isinstance(image, str | os.PathLike)
        array = read_image(local_path(cast(PathLike, image))) if is_path else np.asarray(image)
        if array.dtype != np.uint8 or array.shape[2:] != (3,) or not array.size:
            raise UserError(
                f"an image must be uint8 RGB [H, W, 3], not {array.dtype} {list(array.shape)}"
            )
        return stretch(array, self.image_size), (array.shape[1], array.shape[0])


def load(path: PathLike, precision: Precision = "float32") -> Detector:
    """The detector in a model file, or in a finished run's folder."""
    return Detector(read_model(model_path(path)), precision)


@partial(jax.jit, static_argnames="network")
def _predict(network: Yolo, variables: Variables, inputs: Array) -> Predictions:
    """On uint8 images, or on their floating-point features."""
    if inputs.dtype == np.uint8:
        return cast(Predictions, network.apply(variables, inputs / 255))
    return cast(Predictions, network.apply(variables, inputs, method="from_features"))


@partial(jax.jit, static_argnames="network")
def _detect(
    network: Yolo,
    variables: Variables,
    iou_threshold: Float[Array, ""],
    score_threshold: Float[Array, ""],
    inputs: Array,
) -> tuple[Float[Array, "N K 4"], Float[Array, "N K C"]]:
    boxes, scores = decode(_predict(network, variables, inputs))
    return boxes, nms(boxes, scores, iou_threshold, score_threshold)


def _survivors(
    boxes: Float[np.ndarray, "K 4"], scores: Float[np.ndarray, "K C"], size: Size
) -> Detections:
    rows, labels = np.nonzero(scores)
    order = np.argsort(-scores[rows, labels], kind="stable")
    rows, labels = rows[order], labels[order]
    pixels = boxes[rows].clip(0, 1) * np.array(size * 2, np.float32)
    return Detections(pixels, scores[rows, labels], labels)
