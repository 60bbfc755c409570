"""Each script, on tiny data and with a small network in place of its own."""

from dataclasses import replace

import pytest

from experiments import ablate_lambdas, ablate_lambdas_sgd, switches, voc2007
from tests.samples import SHORT_RUN, SMALL_MODEL, short_run
from yolo_jax.config import with_settings
from yolo_jax.errors import UserError
from yolo_jax.evaluation.ablation import PAPER, best, read_cells, summarise
from yolo_jax.evaluation.markdown import percent
from yolo_jax.files import read_json
from yolo_jax.presets import PRESETS
from yolo_jax.sweep_folder import SweepFolder


def test_the_ablation_confirms_its_best_setting_and_the_papers_on_test(data, tmp_path, monkeypatch):
    monkeypatch.setitem(ablate_lambdas.CONFIGS, "tiny", SHORT_RUN)
    ablate_lambdas.main(data, tmp_path, "tiny", coord=(1, 2), noobj=(0.1,), seeds=(0,))
    grid, confirmed = (read_cells(SweepFolder(tmp_path / name)) for name in ("holdout", "test"))
    assert [cell.metrics["split"] for cell in grid + confirmed] == ["holdout"] * 2 + ["test"] * 2
    winner = best(summarise(grid))
    assert [(cell.coord, cell.noobj) for cell in confirmed] == [(winner.coord, 0.1), PAPER]


def test_the_sgd_ablation_runs_its_pairs_and_not_their_grid(data, tmp_path, monkeypatch):
    config = replace(ablate_lambdas_sgd.CONFIG, model=SMALL_MODEL, pretrained=None)
    monkeypatch.setattr(ablate_lambdas_sgd, "CONFIG", config)
    ablate_lambdas_sgd.main(data, tmp_path, weights=(PAPER, (1, 1)), heads=("conv",), steps=2)
    assert [(c.coord, c.noobj) for c in read_cells(SweepFolder(tmp_path))] == [(1, 1), PAPER]


def test_each_switch_changes_the_preset_and_is_scored_on_withheld_images(
    data, tmp_path, monkeypatch
):
    configs = {with_settings(switches.CONFIG, changes) for changes in switches.CHANGES.values()}
    assert len(configs) == len(switches.CHANGES)
    monkeypatch.setattr(switches, "CONFIG", short_run(holdout=0.2))
    switches.main(data, tmp_path, ("all", "all-seed-1"))
    metrics = read_json(tmp_path / "all-seed-1/evaluation/metrics.json")
    assert (metrics["split"], metrics["training"]["config"]["seed"]) == ("holdout", 1)
    *_, flipped, last = (tmp_path / "switches.md").read_text().splitlines()
    assert "--flip" in flipped
    assert all(text in last for text in ("seed = 1", percent(metrics["map"])))
    with pytest.raises(UserError, match="no row 'none'"):
        switches.main(data, tmp_path, ("none",))


def test_a_row_of_the_table_leaves_its_config_scores_and_curves(
    data, tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(PRESETS, "tiny", SHORT_RUN)
    voc2007.main(data, tmp_path, ("tiny",))
    results = tmp_path / "results/tiny"
    names = {"config.json", "metrics.json", "loss.png", "precision_recall.png"}
    assert {file.name for file in results.iterdir()} == names
    metrics = read_json(results / "metrics.json")
    assert (metrics["split"], metrics["images"]) == ("test", 37)
    assert percent(metrics["map"]) in capsys.readouterr().out.splitlines()[-1]
