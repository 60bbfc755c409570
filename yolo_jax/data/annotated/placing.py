"""An annotation's boxes on its upright image, whatever size the annotation claims."""

from pathlib import Path

import numpy as np
import PIL.Image
from jaxtyping import Float
from PIL.ExifTags import Base as Tag

from yolo_jax.data.annotated.annotation import Annotation, Object
from yolo_jax.data.annotated.findings import Findings
from yolo_jax.data.images import read_image
from yolo_jax.errors import UserError

MAX_OBJECTS = 5000
# The EXIF orientations that swap the sides, and whether each then mirrors x and y.
_QUARTER_TURNS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}

Boxes = Float[np.ndarray, "M 2 2"]


def place(annotation: Annotation, image: Path, findings: Findings, resized: bool) -> list[Object]:
    """The objects, with their boxes in fractions of the image. As in TFDS, no 1 is subtracted."""
    if len(annotation.objects) > MAX_OBJECTS:
        raise UserError(f"{image} has more objects than the limit of {MAX_OBJECTS}")
    orientation, size = _orientation(image), read_image(image).shape[1::-1]
    boxes, claimed = np.reshape([o.box for o in annotation.objects], (-1, 2, 2)), annotation.size
    if annotation.in_fractions:
        boxes = boxes * size
    elif len(boxes) and all(claimed) and claimed != size:
        if orientation in _QUARTER_TURNS and claimed == size[::-1] and _fit(boxes, claimed):
            findings.note("images labelled without their EXIF turn, whose boxes were turned", image)
            boxes = boxes[..., ::-1]
            boxes = np.sort(np.where(_QUARTER_TURNS[orientation], size - boxes, boxes), axis=1)
        elif resized:
            findings.note("resized images, whose boxes were scaled", image)
            boxes = boxes * size / claimed
        elif _fit(boxes, claimed) and not _fit(boxes, size):
            raise UserError(
                f"{image} is {size[0]}x{size[1]}, and its boxes fit only its annotation's "
                f"{claimed[0]:g}x{claimed[1]:g}; give --resized if it was resized since"
            )
        else:
            findings.note("images whose annotation has a wrong size, which was ignored", image)
    # To a hundredth of a pixel, six decimals of a fraction agree with the other formats.
    return _clip(annotation, boxes.round(2) / size + 0.0, image, findings)


def _orientation(image: Path) -> int | None:
    """Reads only the header, so an image that is too large is refused before it is decoded."""
    try:
        with PIL.Image.open(image) as header:
            return PIL.Image.Image.getexif(header).get(Tag.Orientation)  # a PNG's own would decode
    except PIL.Image.DecompressionBombError as error:
        raise UserError(f"{image}: {str(error).partition(', could be')[0]}") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"{image} is not a readable image") from error


def _fit(boxes: Boxes, size: tuple[float, ...]) -> bool:
    return bool((boxes <= np.add(size, 1)).all())


def _clip(annotation: Annotation, boxes: Boxes, image: Path, findings: Findings) -> list[Object]:
    objects = []
    for item, box in zip(annotation.objects, boxes, strict=True):
        where = f"{image}: {item.name}"
        if (box[0] > 1).any() or (box[1] < 0).any():
            findings.note("boxes outside their image, skipped", where)
            continue
        inside = box.clip(0, 1)
        if (inside != box).any():
            findings.note("boxes past the edge, clipped", where)
        if (inside[0] == inside[1]).any():
            findings.note("boxes with no area, which cannot be learned", where)
        objects.append(item._replace(box=tuple(inside.ravel().tolist())))
    return objects
