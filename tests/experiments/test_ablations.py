"""Each script, on tiny data and with a small network in place of its own."""

from dataclasses import replace

from experiments import ablate_lambdas, ablate_lambdas_sgd
from tests.samples import SHORT_RUN, SMALL_MODEL
from yolo_jax.evaluation.ablation import PAPER, best, read_cells, summarise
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
