import csv

import pytest

from yolo_jax.errors import UserError
from yolo_jax.evaluation.ablation import TERMS, Cell, best, paired_difference, summarise
from yolo_jax.evaluation.ablation_report import summary_table, write_report, write_results
from yolo_jax.evaluation.error_analysis import KINDS
from yolo_jax.sweep_folder import CellFolder, SweepFolder


def cells(coord, maps, **variant):
    """A cell for each seed, at noobj 0.5. A mAP of None diverged."""
    rest = {"errors": dict.fromkeys(KINDS, 0.2), "images": 1, "split": "holdout"}
    return [
        Cell(
            variant,
            coord,
            0.5,
            seed,
            "ok" if value else "diverged",
            {"map": value, "map_75": value / 2, "training": {"notes": []}, **rest} if value else {},
            [{"step": 1, **dict.fromkeys(TERMS, seed)}],
            CellFolder("cell"),
        )
        for seed, value in enumerate(maps)
    ]


def test_the_interval_is_students_on_the_seeds_that_both_sides_have():
    difference = paired_difference({0: 11, 1: 52, 2: 93, 3: 0}, {0: 10, 1: 50, 2: 90, 4: 0})
    assert difference == pytest.approx((2, 4.303 / 3**0.5, 3), rel=1e-3)  # t(2) from a table
    assert paired_difference({0: 3}, {0: 1}) == (2, None, 1)
    assert paired_difference({0: 3}, {1: 1}) is None


def test_a_table_of_worked_numbers():
    summaries = summarise(
        cells(1, [0.51, 0.62, 0.73]) + cells(5, [0.5, 0.6, 0.7]) + cells(9, [None, 0.9, None])
    )
    lines = summary_table(summaries).splitlines()[2:]
    assert [[part.strip() for part in line.split("|")[3:8]] for line in lines] == [
        ["3", "62.0", "11.0", "+2.0 ± 2.5", "31.0"],
        ["3", "60.0", "10.0", "paper", "30.0"],
        ["1, 2 diverged", "90.0", "", "+30.0", "45.0"],
    ]
    assert best(summaries).coord == 1
    assert summaries[0].losses("xy") == ([1], [1])


def test_a_difference_says_when_it_has_fewer_pairs_than_seeds():
    assert "+10.0 (n=1)" in summary_table(summarise(cells(1, [0.6, 0.7]) + cells(5, [0.5])))


def test_the_best_setting_has_a_score_and_pays_for_its_diverged_seeds():
    assert best(summarise(cells(1, [None]) + cells(2, [0.6, None, None]))).coord == 2
    assert best(summarise(cells(1, [0.1]) + cells(2, [0.6, 0.6, None]))).coord == 2
    with pytest.raises(UserError, match="every cell diverged"):
        best(summarise(cells(1, [None])))


def test_each_variant_is_compared_with_its_own_paper_cell_and_its_text_stays_text(tmp_path):
    grid = [(1, 0.3, "=a"), (5, 0.1, "=a"), (1, 0.8, "$b^$"), (5, 0.9, "$b^$")]
    everything = [cell for coord, m, name in grid for cell in cells(coord, [m], pretrained=name)]
    summaries, folder = summarise(everything), SweepFolder(tmp_path)
    assert [s.difference.mean for s in summaries[::2]] == pytest.approx([0.2, -0.1])
    write_report(summaries, folder)
    write_results(everything, folder.results)
    assert "`$b^$`" in folder.report.read_text()
    assert next(csv.DictReader(folder.results.read_text().splitlines()))["pretrained"] == "'=a"
