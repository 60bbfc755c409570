import numpy as np

from tests.samples import SHORT_RUN, short_run, voc_object, write_devkit
from yolo_jax.config import AugmentConfig
from yolo_jax.data.dataset import Dataset
from yolo_jax.data.pipeline import training_batches
from yolo_jax.data.prepare import prepare


def test_a_batch_depends_on_its_seed_and_step_alone(data):
    split = Dataset(data).read_training()
    whole = list(training_batches(split, SHORT_RUN, 0, workers=0))
    assert [batch["image"].shape for batch in whole] == [(8, 64, 64, 3)] * SHORT_RUN.steps
    np.testing.assert_equal(list(training_batches(split, SHORT_RUN, 3, workers=0)), whole[3:])
    np.testing.assert_equal(list(training_batches(split, SHORT_RUN, 1, workers=2)), whole[1:])
    other = next(training_batches(split, short_run(seed=1), 0, workers=0))
    assert (other["image"] != whole[0]["image"]).any()


def test_difficult_objects_are_dropped_and_the_others_shuffled(tmp_path):
    xml = "".join(voc_object(name, (30, 15, 60, 35), int(name == "c")) for name in "abc")
    folder = write_devkit(tmp_path / "set", {"train": "xy"}, {"x": xml, "y": ""})
    prepare([folder], tmp_path / "data")
    batches = training_batches(Dataset(tmp_path / "data").read_training(), SHORT_RUN, 0, 0)
    labels = [tuple(row) for batch in batches for row in batch["labels"].tolist()]
    assert set(labels) == {(0, 1), (1, 0), (-1, -1)}
    assert labels.count((-1, -1)) == len(labels) / 2


def test_a_mosaic_has_room_for_the_objects_of_four_images_and_resumes_alike(tmp_path):
    folder = write_devkit(
        tmp_path / "set", {"train": "x"}, {"x": voc_object("a", (45, 22, 55, 28))}
    )
    prepare([folder], tmp_path / "data")
    split = Dataset(tmp_path / "data").read_training()
    config = short_run(augment=AugmentConfig(mosaic=0.5), steps=12)
    whole = list(training_batches(split, config, 0, 0))
    counts = np.concatenate([(batch["labels"] >= 0).sum(-1) for batch in whole])
    assert counts.max() == 4
    assert 0.5 <= (counts == 1).mean() < 0.8
    np.testing.assert_equal(list(training_batches(split, config, 9, 0)), whole[9:])
