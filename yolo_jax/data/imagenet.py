"""The ILSVRC2012 tars as a source of TFDS `imagenet2012`, read in one pass without TensorFlow."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import tensorflow_datasets as tfds
from tqdm import tqdm

from yolo_jax.data.archives import read_tar
from yolo_jax.data.schema import imagenet_features
from yolo_jax.data.store import Source
from yolo_jax.errors import UserError
from yolo_jax.files import read_lines

TARS = {"ILSVRC2012_img_train.tar": "train", "ILSVRC2012_img_val.tar": "validation"}
_VERSION = "5.1.0"

Labelled = tuple[str, str | None, bytes]  # a file's name, its class if that is known, its bytes


def read_imagenet(tars: Sequence[Path]) -> Source:
    features = imagenet_features(_tfds_list("labels.txt"))
    read = {"train": _train, "validation": _validation}
    splits = {TARS[tar.name]: _records(tar, read[TARS[tar.name]](tar), features) for tar in tars}
    return Source("imagenet2012", features, splits, _VERSION)


def _train(tar: Path) -> Iterator[Labelled]:
    """It holds a tar for each class, named after it."""
    for inner, content in read_tar(tar):
        for name, image in read_tar(tar / inner, content):
            yield name.name, inner.stem, image


def _validation(tar: Path) -> Iterator[Labelled]:
    """Its images are numbered from 1, and TFDS carries their labels in that order."""
    labels = dict(enumerate(_tfds_list("validation_labels.txt"), start=1))
    for name, image in read_tar(tar):
        number = re.fullmatch(r"ILSVRC2012_val_(\d+)", name.stem)
        yield name.name, labels.get(int(number[1])) if number else None, image


def _records(
    tar: Path, images: Iterable[Labelled], features: tfds.features.FeaturesDict
) -> Iterator[bytes]:
    classes = set(features["label"].names)
    for name, label, image in tqdm(images, tar.name, unit="image", leave=False, disable=None):
        if label not in classes:
            raise UserError(f"{tar} holds {name}, which is of none of ImageNet's 1,000 classes")
        yield features.serialize_example({"image": image, "label": label, "file_name": name})


def _tfds_list(name: str) -> list[str]:
    return read_lines(Path(tfds.core.tfds_path(f"datasets/imagenet2012/{name}")))
