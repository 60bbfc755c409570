import json
from dataclasses import replace

import numpy as np
import pytest

from tests.samples import snapshot, voc_object, write_devkit
from yolo_jax import load
from yolo_jax.data.dataset import Dataset
from yolo_jax.data.prepare import prepare
from yolo_jax.errors import UserError
from yolo_jax.evaluation.average_precision import Results
from yolo_jax.evaluation.evaluate import evaluate_detector, evaluate_results
from yolo_jax.evaluation.result_files import read_results, write_results


def test_every_image_is_scored_once_and_the_files_give_the_same_figures(finished_run, data):
    folder, split = finished_run / "evaluation", Dataset(data).read("test")
    metrics = json.loads((folder / "metrics.json").read_text())
    assert metrics["images"] == 37  # a full batch on four devices, and a ragged one
    lines = (folder / "comp4_det_test_ellipse.txt").read_text().splitlines()
    assert {line.split()[0] for line in lines} == {example.id for example in split.examples}
    assert len(set(lines)) == len(lines)
    assert evaluate_results(folder, split).metrics["ap"] == metrics["ap"]
    assert (folder / "precision_recall.png").read_bytes().startswith(b"\x89PNG")


def test_a_model_for_other_classes_is_refused(finished_run, data):
    split = replace(Dataset(data).read("test"), classes=("a", "b", "c"))
    with pytest.raises(UserError, match=r"classes \(ellipse, .*not the data's \(a, b, c\)"):
        evaluate_detector(load(finished_run), split)


@pytest.fixture
def score(tmp_path):
    """Scores the given lines for a class with an awkward name. The other class has none."""
    objects = {
        "a 1": voc_object("$x/y^$", (11, 11, 20, 20)),
        "b": voc_object("$x/y^$", (31, 11, 40, 20)) + voc_object("z", (1, 1, 9, 9)),
    }
    prepare([write_devkit(tmp_path / "set", {"test": list(objects)}, objects)], tmp_path / "data")
    (tmp_path / "comp4_det_test_z.txt").touch()

    def score(text, **options):
        (tmp_path / "comp4_det_test_$x%2Fy^$.txt").write_bytes(text.encode())
        return evaluate_results(
            tmp_path, Dataset(tmp_path / "data").read("test"), **options
        ).metrics

    return score


def test_result_files_are_scored_in_the_annotations_own_pixels(score, tmp_path):
    text = (
        "\ufeffa 1 0.9 11 11 15 20\r\n\r\nb\t0.95 1 1 5 5\r\n"  # an IoU of exactly 0.5, and a miss
    )
    assert score(text, out=tmp_path / "out")["ap_area"] == {"$x/y^$": 0.25, "z": 0}
    first = score(text, limit=1)
    assert (first["images"], first["map"], first["ap"]["z"]) == (1, 1, None)
    assert (first["map_75"], first["errors"]["localisation"]) == (0, 0)
    assert score("a 1 0.9 11 11 18 20", limit=1)["map_75"] == 1


def test_coco_files_and_figures(score, tmp_path):
    metrics = score("a 1 0.9 11 11 18 20\nb 0.8 31 11 40 20", out=tmp_path / "out", coco=True)
    # An IoU of 7/9 passes six of the ten thresholds. At the others, precision is 1/2 up to a
    # recall of 1/2, which 51 of 101 points reach. The second class scores 0.
    assert metrics["coco"]["ap"] == pytest.approx((6 + 4 * 0.5 * 51 / 101) / 10 / 2)
    assert (metrics["coco"]["ap_50"], metrics["coco"]["ap_large"]) == (pytest.approx(0.5), None)
    truth, results = (
        json.loads((tmp_path / f"out/coco_{name}.json").read_bytes())
        for name in ("truth", "results")
    )
    assert results[0] == {"image_id": 1, "category_id": 1, "bbox": [11, 11, 7, 9], "score": 0.9}
    assert truth["images"][0] == {"id": 1, "file_name": "a 1.jpg", "width": 100, "height": 50}
    assert truth["categories"] == [{"id": 1, "name": "$x/y^$"}, {"id": 2, "name": "z"}]
    assert [item["bbox"] for item in truth["annotations"]][1:] == [[31, 11, 9, 9], [1, 1, 8, 8]]
    assert score("", coco=True)["coco"]["ap"] == 0


@pytest.mark.parametrize("name", ["../../up", "/etc/x", r"..\..\up", "..", "C:x"])
def test_a_class_name_cannot_lead_a_result_file_out_of_its_folder(name, tmp_path):
    results = Results(np.array([0]), np.array([0]), np.ones((1, 4)), np.ones(1))
    write_results(tmp_path / "a/b", "test", results, ["image"], [name])
    assert [path.parent for path in snapshot(tmp_path)] == [tmp_path / "a/b"]
    assert read_results(tmp_path / "a/b", "test", ["image"], [name]).scores.tolist() == [1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("b 0.5 1 1 2", "expected id"),
        ("b nan 1 1 2 2", "expected id"),
        ("c 0.5 1 1 2 2", "the split has no image 'c'"),
    ],
)
def test_a_bad_line_is_named(score, line, cause):
    with pytest.raises(UserError, match=f"txt, line 2: {cause}"):
        score(f"b 0.5 1 1 2 2\n{line}\n")


def test_a_missing_class_file_is_named(score, tmp_path):
    (tmp_path / "comp4_det_test_z.txt").unlink()
    with pytest.raises(UserError, match=r"comp4_det_test_z\.txt is missing"):
        score("")
