"""A small data set, written as each labelling tool writes it."""

import json
from xml.sax.saxutils import escape

import numpy as np

from yolo_jax.data.dataset import Dataset
from yolo_jax.data.images import write_jpeg
from yolo_jax.data.prepare import prepare
from yolo_jax.files import write_text

WIDTH, HEIGHT = 97, 53
CLASSES = ["no", "007", "红 cell"]  # as the tools number them, which is not their sorted order
# Each split's images, and each image's objects.
SET = {
    "train": {
        "a 1": [("no", (10, 5, 60.5, 45.25)), ("007", (0, 0, WIDTH, HEIGHT))],
        "фото.v2": [("红 cell", (3, 4, 5, 6))],
        "empty": [],
    },
    "valid": {"b": [("007", (1, 2, 30, 40))]},
    "test": {"c": [("no", (20, 10, 40, 30))]},
}


def write_image(path):
    pixels = np.random.default_rng(list(path.stem.encode())).integers(0, 256, (HEIGHT, WIDTH, 3))
    write_jpeg(path, pixels.astype(np.uint8))
    return path


def xml(objects, size=(WIDTH, HEIGHT)):
    """With a stale file name, and with the parts and attributes that VOC and CVAT nest."""

    def box(corners):
        tags = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
        return f"<bndbox>{''.join(f'<{tag}>{value}</{tag}>' for tag, value in tags)}</bndbox>"

    nested = f"<part><name>hand</name>{box((1, 1, 2, 2))}</part>"
    nested += "<attributes><attribute><name>colour</name></attribute></attributes>"
    items = (f"<object>{nested}<name>{escape(n)}</name>{box(b)}</object>\n" for n, b in objects)
    stated = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation>\n<filename>b.jpg</filename>{stated}\n{''.join(items)}</annotation>\n"


def text(objects, classes=CLASSES):
    def line(name, left, top, right, bottom):
        values = np.divide([left + right, top + bottom], 2), [right - left, bottom - top]
        fractions = np.divide(values, (WIDTH, HEIGHT)).ravel()
        return f"{classes.index(name)} " + " ".join(f"{x:.6f}" for x in fractions) + "\n"

    return "".join(line(name, *box) for name, box in objects)


def coco(images, classes=CLASSES, prefix=""):
    """With Roboflow's unused first category."""
    content = {
        "categories": [{"id": 3 * i, "name": name} for i, name in enumerate(["all", *classes])],
        "images": [
            {"id": i, "file_name": f"{prefix}{name}.jpg", "width": WIDTH, "height": HEIGHT}
            for i, name in enumerate(images)
        ],
        "annotations": [
            {
                "image_id": i,
                "category_id": 3 * classes.index(name) + 3,
                "bbox": [left, top, right - left, bottom - top],
            }
            for i, objects in enumerate(images.values())
            for name, (left, top, right, bottom) in objects
        ],
    }
    return json.dumps(content, indent=1, ensure_ascii=False)


def export(root, image, annotation, lists=None, splits=SET, classes=CLASSES):
    """The patterns take `split` and `name`. The annotation's suffix chooses the format."""
    for split, images in splits.items():
        places = {name: {"split": split, "name": name} for name in images}
        for name, objects in images.items():
            write_image(root / image.format(**places[name]))
            path = root / annotation.format(**places[name])
            if path.suffix == ".xml":
                write_text(path, xml(objects))
            elif path.suffix == ".txt":
                write_text(path, text(objects, classes))
        if annotation.endswith(".json"):
            write_text(root / annotation.format(split=split), coco(images, classes))
        if lists:
            file, line = lists
            lines = (line.format(**place) + "\n" for place in places.values())
            write_text(root / file.format(split=split), "".join(lines))
    if annotation.endswith(".txt"):
        write_text(root / "classes.txt", "\n".join(classes) + "\n")
    return root


def prepared(source, **options):
    """Each split's images with their objects in pixels, in the form of `SET`."""
    prepare([source], out := source.with_name(f"{source.name}-data"), **options)
    dataset = Dataset(out)

    def objects(split, example):
        size = np.tile(split.image(example).shape[1::-1], 2)
        boxes = map(tuple, (example.boxes * size).round(3).tolist())
        return list(zip((dataset.classes[i] for i in example.labels), boxes, strict=True))

    splits = {name.replace("validation", "valid"): dataset.read(name) for name in dataset.splits}
    return {name: {e.id: objects(s, e) for e in s.examples} for name, s in splits.items()}
