import subprocess
import sys

import pytest

import yolo_jax


def imported_by(statement):
    code = f"import sys; {statement}; print(*sys.modules)"
    output = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    return {name.partition(".")[0] for name in output.stdout.split()}


def test_the_package_and_the_command_load_no_heavy_library():
    modules = imported_by("from yolo_jax import Grid, LossWeights; import yolo_jax.cli.main")
    assert not modules & {"jax", "numpy"}


def test_the_step_runs_on_a_bare_accelerator_image():
    modules = imported_by("import yolo_jax.training.objective, yolo_jax.training.devices")
    assert not modules & {"cv2", "grain", "tensorflow_datasets", "matplotlib", "tyro", "tqdm"}


def test_every_export_resolves():
    assert all(callable(getattr(yolo_jax, name)) for name in yolo_jax.__all__)
    with pytest.raises(AttributeError):
        _ = yolo_jax.missing
