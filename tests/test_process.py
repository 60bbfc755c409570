import os

import pytest

from yolo_jax.process import keep_compiled_code


@pytest.mark.parametrize("case", ["usual", "the user's own", "no home to write in"])
def test_the_compilation_cache(case, tmp_path, monkeypatch):
    before = {"XDG_CACHE_HOME": str(tmp_path)}
    if case == "the user's own":
        before["JAX_COMPILATION_CACHE_DIR"] = "theirs"
    elif case == "no home to write in":
        (tmp_path / "yolo_jax").touch()
    monkeypatch.setattr(os, "environ", dict(before))
    keep_compiled_code()
    if case == "usual":
        assert os.environ["JAX_COMPILATION_CACHE_DIR"] == str(tmp_path / "yolo_jax/compiled")
    else:
        assert os.environ == before
