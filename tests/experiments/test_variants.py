"""The variants learn. To save time they are combined here; the script has them one by one."""

from dataclasses import replace

import pytest

from experiments import variants
from tests.samples import SMALL_MODEL
from yolo_jax import load
from yolo_jax.core.boxes import iou
from yolo_jax.data.dataset import Dataset
from yolo_jax.files import read_json


@pytest.fixture
def learn(tmp_path, monkeypatch):
    """Trains the named variants as one, on the first one's shapes. Returns the mAP."""
    model = replace(SMALL_MODEL, head_width=32, dropout=0.0)
    config = replace(variants.CONFIG, model=model, steps=400, batch_size=16, checkpoint_every=0)
    monkeypatch.setattr(variants, "CONFIG", config)
    monkeypatch.setattr(variants, "IMAGES", {"train": 300, "test": 32})

    def learn(*names):
        layouts, settings = zip(*(variants.VARIANTS[name] for name in names), strict=True)
        merged = {name: value for each in settings for name, value in each.items()}
        monkeypatch.setitem(variants.VARIANTS, "run", (layouts[0], merged))
        variants.main(tmp_path, ("run",))
        return read_json(tmp_path / "run/evaluation/metrics.json")["map"]

    return learn


def test_anchors_find_both_objects_of_a_cell_under_cross_entropy(learn, tmp_path):
    assert learn("crossed-anchors", "class-cross-entropy", "confidence-cross-entropy") > 0.6
    test, detector, both = Dataset(tmp_path / "data").read("test"), load(tmp_path / "run"), 0
    for example in test.examples:
        image = test.image(example)
        boxes = detector(image).boxes / (image.shape[1::-1] * 2)
        both += (iou(example.boxes[:, None], boxes[None]) > 0.5).any(1).all()
    assert both >= 0.7 * len(test)


def test_one_cell_localises_with_plain_sizes_and_a_target_of_one(learn):
    assert learn("one-cell", "plain-sizes", "confidence-one") > 0.5
