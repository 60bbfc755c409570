import jax
import numpy as np
import pytest
from safetensors.numpy import save_file

from yolo_jax.errors import UserError
from yolo_jax.weights.model_file import read_model, write_model


@pytest.fixture
def model(finished_run):
    return read_model(finished_run / "model.safetensors")


def test_a_model_comes_back_whole_whatever_its_memory_layout(model, tmp_path):
    strided = jax.tree.map(np.asfortranarray, model.variables)
    changed = model._replace(variables=strided, classes=("a/b", "猫", "1"))
    write_model(tmp_path / "model", changed)
    again = read_model(tmp_path / "model")
    jax.tree.map(np.testing.assert_array_equal, again.variables, model.variables)
    assert again._replace(variables={}) == changed._replace(variables={})


def test_files_that_are_not_our_models_are_refused(model, tmp_path):
    path = tmp_path / "model"
    write_model(path, model._replace(classes=("one",)))
    with pytest.raises(UserError, match="does not fit the network"):
        read_model(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(UserError, match="damaged"):
        read_model(path)
    save_file({"x": np.zeros(1)}, path)
    with pytest.raises(UserError, match="not a yolo_jax model"):
        read_model(path)
    save_file({"x": np.zeros(1)}, path, {"format": "yolo_jax", "format_version": "99"})
    with pytest.raises(UserError, match="format version 99"):
        read_model(path)


def test_whoever_may_read_a_runs_other_files_may_read_its_model(finished_run):
    model, config = (finished_run / name for name in ("model.safetensors", "config.json"))
    assert model.stat().st_mode == config.stat().st_mode
