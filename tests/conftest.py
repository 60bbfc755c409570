import logging
import os

import jax
import pytest
from hypothesis import settings
from jaxtyping import install_import_hook

if platform := os.getenv("TEST_PLATFORM"):
    os.environ["JAX_PLATFORMS"] = f"{platform},cpu"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # workers and commands share the GPU
else:
    os.environ["JAX_PLATFORMS"] = "cpu"
    # The tests compile much and compute little. The demo's runs with LLVM's optimiser, as users do.
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
jax.config.update("jax_platforms", os.environ["JAX_PLATFORMS"])
jax.config.update("jax_num_cpu_devices", int(os.getenv("JAX_NUM_CPU_DEVICES", "4")))
jax.config.update("jax_numpy_rank_promotion", "raise")
# The shapes in the core's signatures are checked on every call.
install_import_hook("yolo_jax.core", "beartype.beartype")
settings.register_profile("seeded", deadline=None, derandomize=True, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Many tests compile the same step."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))  # for commands
    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("compiled")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@pytest.fixture(scope="session", autouse=True)
def no_cloud(tmp_path_factory):
    """gs://bucket is a local stand-in, and no process looks for others by itself."""
    from tests import bucket

    for name in ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"):
        os.environ.pop(name, None)
    os.environ["TEST_BUCKET"] = str(tmp_path_factory.mktemp("bucket"))
    bucket.install()


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A devkit folder of generated shapes."""
    from yolo_jax.data.shapes import write_shapes

    folder = tmp_path_factory.mktemp("devkit") / "shapes"
    write_shapes(folder, {"train": 20, "val": 10, "test": 37})
    return folder


@pytest.fixture(scope="session")
def data(shapes, tmp_path_factory):
    from yolo_jax.data.prepare import prepare

    folder = tmp_path_factory.mktemp("data")
    prepare([shapes], folder)
    return folder


@pytest.fixture(scope="session")
def finished_run(data, tmp_path_factory):
    """The folder of an unbroken `SHORT_RUN`. Tests must not change it."""
    from tests.samples import SHORT_RUN
    from yolo_jax.training.train import train

    folder = tmp_path_factory.mktemp("run")
    train(SHORT_RUN, data, folder)
    return folder


@pytest.fixture
def logged(caplog, monkeypatch):
    """Our log, even after a command has turned it to the console."""
    monkeypatch.setattr(logging.getLogger("yolo_jax"), "propagate", True)
    caplog.set_level(logging.INFO, "yolo_jax")
    return caplog


@pytest.fixture(params=["cpu", "xla"])
def kernels(request, monkeypatch):
    """Runs a test with the CPU's kernels, and with those that TPUs and GPUs use."""
    from yolo_jax.models import cpu_kernels, xla_kernels

    if request.param == "xla":
        for name in ("product", "convolve", "max_pool"):
            monkeypatch.setattr(cpu_kernels, name, getattr(xla_kernels, name))
