"""The features of prepared data: those of TFDS `voc` to detect, or `imagenet2012` to classify."""

from collections.abc import Sequence

import numpy as np
import tensorflow_datasets as tfds

# The version of `voc` whose features these are. It is the format version of prepared data.
VERSION = "5.0.0"

POSES = ("frontal", "rear", "left", "right", "unspecified")

# What people call the splits, and TFDS's names for them.
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "val", "valid"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}

# Each year's TFDS name, and its folder in the devkit.
VOC_YEARS = {"voc/2007": "VOC2007", "voc/2012": "VOC2012"}
# The challenge keeps the annotations of this split to itself.
UNLABELLED = ("voc/2012", "test")


def voc_features(classes: Sequence[str]) -> tfds.features.FeaturesDict:
    features = tfds.features
    return features.FeaturesDict(
        {
            "image": features.Image(),
            "image/filename": features.Text(),
            "objects": features.Sequence(
                {
                    "label": features.ClassLabel(names=classes),
                    "bbox": features.BBoxFeature(),
                    "pose": features.ClassLabel(names=POSES),
                    "is_truncated": np.bool_,
                    "is_difficult": np.bool_,
                }
            ),
            "labels": features.Sequence(features.ClassLabel(names=classes)),
            "labels_no_difficult": features.Sequence(features.ClassLabel(names=classes)),
        }
    )


def imagenet_features(classes: Sequence[str]) -> tfds.features.FeaturesDict:
    features = tfds.features
    return features.FeaturesDict(
        {
            "image": features.Image(encoding_format="jpeg"),
            "label": features.ClassLabel(names=classes),
            "file_name": features.Text(),
        }
    )
