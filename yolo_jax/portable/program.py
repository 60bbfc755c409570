"""What an exported file computes once the images have the network's size."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from yolo_jax.detector import checked_thresholds, detect_squares, in_pixels
from yolo_jax.models.yolo import Yolo
from yolo_jax.weights.model_file import TrainedModel

OUTPUTS = ("boxes", "scores", "labels")


class Program(NamedTuple):
    model: TrainedModel
    batch_size: int
    score_threshold: float
    iou_threshold: float
    best_label: bool

    def detect(
        self, squares: Float[Array, "N side side 3"], size: Float[Array, "2"]
    ) -> tuple[Array, Array, Array]:
        """`OUTPUTS`, best first, for pixels from 0 to 255 and the images' own width and height.

        There is a row for every box in every class, so none is cut off. Those that are not
        detections come last, with a score of 0 and the label -1.
        """
        classes = len(self.model.classes)
        thresholds = checked_thresholds(self.iou_threshold, self.score_threshold)
        network, variables = Yolo(self.model.architecture, classes), self.model.variables
        boxes, scores = detect_squares(
            network, self.best_label, False, variables, *thresholds, squares
        )
        scores, order = jax.lax.top_k(scores.reshape(len(scores), -1), scores[0].size)
        rows, labels = jax.lax.div(order, classes), jax.lax.rem(order, classes)
        boxes = jnp.take_along_axis(boxes, rows[..., None], axis=1, mode="clip")
        found = scores > 0
        boxes = jnp.where(found[..., None], in_pixels(boxes, jnp.tile(size, 2)[None, None]), 0)
        return boxes, scores, jnp.where(found, labels, -1)
