import pytest

from yolo_jax.errors import UserError
from yolo_jax.presets import PRESETS
from yolo_jax.training.cells import compiled_part, grid_cells


def test_names_tell_all_cells_apart_and_are_safe_for_a_folder():
    axes = {"pretrained": ["timm/resnet18.a1_in1k", "../x"], "loss.coord": [1, 1.0, 1.0000001]}
    assert list(grid_cells(PRESETS["resnet18"], axes)) == [
        "coord=1,noobj=0.5,seed=0",
        "coord=1.0000001,noobj=0.5,seed=0",
        "coord=1,noobj=0.5,seed=0,pretrained=..%2Fx",
        "coord=1.0000001,noobj=0.5,seed=0,pretrained=..%2Fx",
    ]


def test_only_settings_that_are_not_traced_cost_a_compilation():
    axes = {"model.boxes": [1, 2], "loss.cls": [1, 2], "loss.noobj": [0, 1], "seed": [0, 1]}
    cells = grid_cells(PRESETS["tiny"], axes).values()
    assert (len(cells), len(set(map(compiled_part, cells)))) == (16, 2)


def test_settings_that_need_each_other_change_together():
    (cell,) = grid_cells(
        PRESETS["dinov2"], {"model.frozen_stages": [2], "cache_views": [0]}
    ).values()
    assert (cell.model.frozen_stages, cell.cache_views) == (2, 0)


@pytest.mark.parametrize(("name", "cause"), [("model", "no setting"), ("log_every", "cannot be")])
def test_what_cannot_be_swept_is_refused(name, cause):
    with pytest.raises(UserError, match=cause):
        grid_cells(PRESETS["tiny"], {name: [1]})
