"""Which images are for training, validation and test: by lists, by folders, or by a seed."""

from collections import defaultdict
from pathlib import Path

from yolo_jax.data.annotated.annotation import reading
from yolo_jax.data.annotated.findings import Findings
from yolo_jax.data.annotated.folder import Folder, words
from yolo_jax.data.annotated.yolo_text import split_folders
from yolo_jax.data.dataset import hashed_share
from yolo_jax.data.schema import SPLIT_NAMES
from yolo_jax.errors import UserError
from yolo_jax.files import read_lines

LISTS = "ImageSets/Main"
TEST_SHARE = 0.2
_SPLITS = SPLIT_NAMES | {"trainval": "trainval"}

Splits = dict[str, set[Path]]


def choose_splits(folder: Folder, seed: int) -> Splits:
    """Under TFDS's names. Only lists can name an image that has no annotation."""
    findings = folder.findings
    if splits := _listed(folder):
        unlisted = set(folder.entries).difference(*splits.values())
        findings.note("annotated images that are in no list, skipped", *unlisted)
        findings.note("annotations without an image, skipped", *folder.orphans)
    else:
        findings.problems.update(folder.orphans)
        skipped = (image for image in folder.images if image not in folder.entries)
        findings.note("images without an annotation, skipped", *skipped)
        splits = _declared(folder) or _by_folder(folder) or {"train": set(folder.entries)}
    if set(splits) == {"train"} and not (folder.root / LISTS).is_dir():  # CVAT calls all "train"
        splits = _seeded(splits["train"], seed, findings)
    splits = defaultdict(set, splits)
    validation, test, both = splits["validation"], splits["test"], splits["trainval"]
    train = splits["train"] or both - validation
    findings.note("images that are only in trainval, skipped", *both - train - validation)
    findings.note("images that are for both training and test", *(train | validation) & test)
    chosen = {"train": train, "validation": validation, "test": test}
    return {name: images for name, images in chosen.items() if images}


def _listed(folder: Folder) -> Splits:
    """A devkit has other lists too, for segmentation."""
    splits: Splits = defaultdict(set)
    place = folder.root / LISTS if (folder.root / LISTS).is_dir() else None
    for file in folder.with_suffix(".txt"):
        split = _SPLITS.get(file.stem.lower())
        if not split or (file.parent != place if place else folder.has_image(file.stem)):
            continue
        with folder.findings.collecting(), reading(file):
            for name in read_lines(file):
                if image := folder.image(name, file):
                    splits[split].add(image)
                else:
                    folder.findings.problems.add(f"{file}: its image {name} is missing")
    return splits


def _by_folder(folder: Folder) -> Splits:
    """By the innermost folder that names one split, or else by the name of a COCO file."""
    splits: Splits = defaultdict(set)
    for image, entry in folder.entries.items():
        own = [words(entry.file.stem)] if entry.file.suffix == ".json" else []
        parts = reversed([*folder.words(entry.file), *own, *folder.words(image)])
        named = ({_SPLITS[word] for word in part if word in _SPLITS} for part in parts)
        splits[next((names.pop() for names in named if len(names) == 1), "")].add(image)
    others = splits.pop("", set())
    if others and splits:
        raise UserError(
            f"{min(set().union(*splits.values()))} is in a split's folder, and {min(others)} is "
            "not; move one of them, or list the splits in train.txt and test.txt"
        )
    return splits


def _declared(folder: Folder) -> Splits:
    """By the folders that a data.yaml names. One that it names twice is for the first split."""
    splits: Splits = {}
    left = set(folder.entries)
    for name, places in split_folders(folder).items():
        if images := {image for image in left if not places.isdisjoint(image.parents)}:
            splits[_SPLITS[name]], left = images, left - images
    if splits:
        folder.findings.note("annotated images that are in no split, skipped", *left)
    return splits


def _seeded(images: set[Path], seed: int, findings: Findings) -> Splits:
    ids = hashed_share({image.stem for image in images}, TEST_SHARE, f"{seed} ")
    test = {image for image in images if image.stem in ids}
    findings.note(f"no split was given, so seed {seed} chose the test images", *test)
    return {"train": images - test, "test": test}
