"""The script of each table and figure, on tiny data."""

import tarfile
from dataclasses import replace

import pytest

from experiments import (
    figure4_errors,
    figure5_artwork,
    limits,
    nms_gain,
    table1_accuracy_and_speed,
    table2_combination,
    table3_voc2012,
)
from tests.samples import (
    DARKNET,
    SHORT_RUN,
    short_run,
    voc_object,
    write_class_folders,
    write_devkit,
)
from yolo_jax import load
from yolo_jax.config import VOC_CLASSES
from yolo_jax.data.dataset import Dataset
from yolo_jax.data.prepare import prepare
from yolo_jax.errors import UserError
from yolo_jax.evaluation.evaluate import evaluate_detector
from yolo_jax.evaluation.markdown import percent
from yolo_jax.files import read_json
from yolo_jax.presets import PRESETS, PRETRAIN_PRESETS

WEIGHTS, CFG = DARKNET / "legacy.weights", DARKNET / "legacy.cfg"
PERSON, SPECK = (21, 11, 60, 40), (39, 24, 42, 27)  # they share a centre


@pytest.fixture
def table(capsys):
    """The table that was printed, as each row's other cells under its first."""

    def read():
        lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
        rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]
        return {name: cells for name, *cells in rows}

    return read


@pytest.fixture(scope="module")
def voc(tmp_path_factory):
    """Every image has a person, and a speck of a bird in the same place."""
    folder = tmp_path_factory.mktemp("voc")
    xml = voc_object("person", PERSON) + voc_object("bird", SPECK)
    write_devkit(folder / "VOC2007", {"train": "ab", "test": "cdef"}, dict.fromkeys("abcdef", xml))
    write_devkit(folder / "VOC2012", {"train": "g", "test": ["2008_000001", "2008_000004"]})
    (folder / "VOC2012/Annotations/2008_000004.xml").unlink()
    prepare([folder], folder / "data")
    return folder / "data"


def write_people(folder, *detections):
    """Result files with these (score, box) as people in each test image."""
    folder.mkdir()
    for name in VOC_CLASSES:
        rows = [(i, score, *box) for i in "cdef" for score, box in detections if name == "person"]
        text = "".join(" ".join(map(str, row)) + "\n" for row in rows)
        (folder / f"comp4_det_test_{name}.txt").write_text(text)
    return folder


def test_table_1_pretrains_trains_scores_and_times(
    data, finished_run, tmp_path, monkeypatch, table
):
    small = PRETRAIN_PRESETS["tiny"]
    monkeypatch.setitem(PRESETS, "fast", SHORT_RUN)
    monkeypatch.setitem(PRETRAIN_PRESETS, "fast", replace(small, steps=1, batch_size=4))
    colours = write_class_folders(tmp_path / "colours", {"train": 2})
    table1_accuracy_and_speed.main(data, tmp_path, ("fast",), colours, models=(finished_run,))
    rows = table()
    for name, run in [("fast", tmp_path / "fast"), (str(finished_run), finished_run)]:
        assert rows[name][0] == percent(read_json(run / "evaluation/metrics.json")["map"])
        assert float(rows[name][2]) > 0
    assert rows["fast"][1::2] == ["52.7", "155"]
    assert read_json(tmp_path / "fast/config.json")["pretrained"].endswith("fast-imagenet")
    table1_accuracy_and_speed.main(data, tmp_path, ("fast",), train=False)
    assert table()["fast"][0] == "not trained"


def test_table_2_lifts_the_right_boxes_over_the_wrong_ones(voc, tmp_path, table):
    other = write_people(tmp_path / "other", (0.6, (70, 1, 99, 20)), (0.5, PERSON))
    table2_combination.main(write_people(tmp_path / "ours", (0.3, PERSON)), other, voc, name="x")
    assert table()["x"] == ["25.0", "50.0", "50.0", "+25.0"]  # no bird is found


def test_table_3_trains_on_2007s_test_images_and_packs_2012s(voc, tmp_path, monkeypatch, table):
    monkeypatch.setattr(table3_voc2012, "CONFIG", short_run(train_on_test=True, steps=1))
    table3_voc2012.main(voc, tmp_path)
    assert table()["mAP"] == ["57.9"]
    assert read_json(tmp_path / "config.json")["data"]["images"] == 7
    assert not (tmp_path / "evaluation").exists()
    with tarfile.open(tmp_path / "results.tar.gz") as tar:
        names = [f"results/VOC2012/Main/comp4_det_test_{name}.txt" for name in VOC_CLASSES]
        assert tar.getnames() == names
        lines = [line.split() for name in names for line in tar.extractfile(name)]
    assert {(line[0], len(line)) for line in lines} == {(b"2008_000001", 6), (b"2008_000004", 6)}


def test_figure_4_takes_result_files_and_models(voc, tmp_path, table):
    loose = write_people(tmp_path / "loose", (0.5, (21, 11, 30, 40)))
    figure4_errors.main((loose, WEIGHTS), voc, tmp_path / "4.png", ("$a_", "b"), CFG)
    rows = table()
    assert rows["$a_"] == ["0.00", "100.00", "0.00", "0.00", "0.00"]
    assert all(sum(map(float, row)) == pytest.approx(100, abs=0.1) for row in rows.values())
    assert (tmp_path / "4.png").read_bytes().startswith(b"\x89PNG")


def test_figure_5_scores_people_whatever_else_a_set_has(voc, tmp_path, table):
    detector = load(WEIGHTS, cfg=CFG)
    image = (test := Dataset(voc).read("test")).image(test.examples[0])
    found = detector(image, 0.001)
    best = found.boxes[found.labels == VOC_CLASSES.index("person")][0]
    objects = {"c": voc_object("person", best) + voc_object("angel", SPECK)}
    prepare([write_devkit(tmp_path / "art", {"test": "c"}, objects)], tmp_path / "data")
    figure5_artwork.main(WEIGHTS, (voc, tmp_path / "data"), tmp_path / "5.png", CFG)
    rows = table()
    assert rows["art"][:4] == ["1", "100.0", "100.0", "1.000"]
    assert rows["voc/2007"][1] == percent(evaluate_detector(detector, test).metrics["ap"]["person"])


def test_figure_5_leaves_out_the_images_that_were_trained_on(voc, tmp_path, monkeypatch, table):
    detector, marks = load(WEIGHTS, cfg=CFG), [e.mark for e in Dataset(voc).read("test").examples]
    monkeypatch.setattr("yolo_jax.detector.load", lambda *_, **__: detector)
    detector.trained_on = marks[:1]
    figure5_artwork.main(WEIGHTS, (voc,), tmp_path / "5.png")
    images, *_, left_out, _ = table()["voc/2007"]
    assert (images, left_out) == ("3", "1")
    detector.trained_on = marks
    with pytest.raises(UserError, match="every test image of voc/2007"):
        figure5_artwork.main(WEIGHTS, (voc,), tmp_path / "5.png")


def test_the_nms_gain_agrees_with_evaluate(finished_run, data, table):
    nms_gain.main(finished_run, data, thresholds=(0.5,))
    rows = table()
    assert rows["0.5"][0] == percent(read_json(finished_run / "evaluation/metrics.json")["map"])
    assert float(rows["0.5"][1]) == pytest.approx(
        float(rows["0.5"][0]) - float(rows["none"][0]), abs=0.11
    )


def test_the_limits_count_small_objects_and_shared_cells(voc, tmp_path, table):
    limits.main(write_people(tmp_path / "found", (0.1, PERSON)), voc, grid_sizes=(7,))
    rows = table()
    assert rows["all"] == ["8", "100.0", "50.0", "0.0"]
    assert rows["16% to 100% of the image"] == ["4", "50.0", "100.0", "0.0"]
    assert (
        rows["0% to 1% of the image"]
        == rows["without a cell at S=7"]
        == ["4", "50.0", "0.0", "0.0"]
    )
