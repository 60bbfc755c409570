import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.samples import SMALL_MODEL, random_backbone_file, short_run
from yolo_jax import load
from yolo_jax.config import AugmentConfig
from yolo_jax.data.augment import crop, move_boxes
from yolo_jax.data.dataset import Dataset
from yolo_jax.data.features import FeatureStore
from yolo_jax.data.pipeline import training_batches
from yolo_jax.errors import UserError
from yolo_jax.evaluation.evaluate import evaluate_detector
from yolo_jax.evaluation.result_files import read_results
from yolo_jax.models.yolo import Yolo
from yolo_jax.training.feature_cache import FeatureCache
from yolo_jax.training.sweep import sweep
from yolo_jax.training.train import train
from yolo_jax.weights.parts import weights_digest
from yolo_jax.weights.pretrained import read_backbone

FROZEN = replace(SMALL_MODEL, backbone="resnet18", frozen_stages=5)
GEOMETRY = AugmentConfig(saturation=1.0, exposure=1.0)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    weights = random_backbone_file("resnet18", tmp_path_factory.mktemp("weights"))
    return short_run(model=FROZEN, pretrained=weights, cache_views=2, holdout=0.2)


@pytest.fixture(scope="module")
def backbone(config):
    return read_backbone(config.pretrained, Yolo(FROZEN, 3))


@pytest.fixture(scope="module")
def split(data):
    return Dataset(data).read_training().first(5)


@pytest.fixture
def filled(tmp_path, backbone, split):
    def filled(augment=GEOMETRY, views=2):
        cache = FeatureCache(tmp_path, Yolo(FROZEN, 3), backbone, weights_digest(backbone), augment)
        cache.fill([(split, views)])
        return cache.store

    return filled


def test_a_batch_holds_the_backbones_features_of_a_view_and_that_views_boxes(
    filled, backbone, split, config
):
    store, example = filled(views=3), split.examples[0]
    sizes, windows, stored = zip(*(store.read(example, view) for view in range(3)), strict=True)
    assert windows[0].tolist() == [[0, 0], list(sizes[0])]
    assert len({window.tobytes() for window in windows}) == 3
    views = np.stack([crop(split.image(example), window, 64) for window in windows[1:]])
    expected = Yolo(FROZEN, 3).apply(backbone, views / np.float32(255), method="features")
    np.testing.assert_allclose(stored[1:], expected, rtol=2e-3, atol=1e-4)

    seen = set()
    for batch in training_batches(split.first(1), replace(config, cache_views=3), 0, 0, store):
        for features, boxes in zip(batch["features"], batch["boxes"], strict=True):
            (view,) = (view for view in range(3) if (features == stored[view]).all())
            moved = move_boxes(example.boxes, sizes[view], windows[view])
            assert sorted(boxes.tolist()) == sorted(moved.tolist())
            seen.add(view)
    assert seen == {0, 1, 2}


def test_mirrored_features_come_with_mirrored_boxes(filled, split, config):
    store, example = filled(views=1), split.examples[0]
    stored = store.read(example, 0)[2]
    config = replace(config, cache_views=1, augment=AugmentConfig(mirror_features=True))
    batch = next(training_batches(split.first(1), config, 0, 0, store))
    mirrored = [np.array_equal(features, stored[:, ::-1]) for features in batch["features"]]
    assert set(mirrored) == {False, True}
    for turned, boxes in zip(mirrored, batch["boxes"], strict=True):
        lefts = 1 - example.boxes[:, 2] if turned else example.boxes[:, 0]
        np.testing.assert_allclose(np.sort(boxes[:, 0]), np.sort(lefts), atol=1e-6)


def test_colour_is_jittered_in_every_view_but_the_first(filled, split):
    plain, coloured = filled(), filled(AugmentConfig())
    for view in range(2):
        a, b = (store.read(split.examples[0], view)[2] for store in (plain, coloured))
        assert np.array_equal(a, b) == (view == 0)


def test_only_missing_and_cut_files_are_computed_again_to_the_same_bits(filled, split, logged):
    store = filled()
    assert "computing 10 of 10 views; 41.4kB of disk" in logged.text
    paths = [store.path(example, 1) for example in split.examples]
    before = [path.read_bytes() for path in paths]
    paths[1].unlink()
    paths[3].write_bytes(before[3][:100])
    filled()
    assert "computing 2 of 10 views" in logged.text
    assert [path.read_bytes() for path in paths] == before


def test_whatever_changes_the_features_changes_their_file(tmp_path, backbone, split):
    def path(model=FROZEN, dtype="float32", weights=backbone, augment=GEOMETRY, **example):
        store = FeatureCache(
            tmp_path, Yolo(model, 3, dtype), weights, weights_digest(weights), augment
        ).store
        return store.path(split.examples[0]._replace(**example), 1)

    paths = [
        path(),
        path(model=replace(FROZEN, image_size=63)),
        path(dtype="bfloat16"),
        path(weights=jax.tree.map(lambda x: x + 1, backbone)),
        path(augment=replace(GEOMETRY, jitter=0.1)),
        path(checksum=1),
    ]
    assert len(set(paths)) == len(paths)
    assert path(model=replace(FROZEN, head_width=8), boxes=np.zeros((0, 4))) == paths[0]
    assert path(augment=replace(GEOMETRY, mosaic=0.5, mirror_features=True)) == paths[0]


def test_a_cache_that_would_fill_the_disk_is_refused_before_it_starts(
    filled, config, data, tmp_path, monkeypatch
):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(UserError, match=r"need 41\.4kB of disk, and .* has 1\.00kB free"):
        filled()
    for run in (train, sweep):  # an unclaimed folder can take the settings that the error advises
        with pytest.raises(UserError, match="fewer --cache-views"):
            run(config, data, tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_features_beyond_float16_are_refused(tmp_path, split):
    store = FeatureStore(tmp_path, {"backbone": "x"}, (1,), GEOMETRY)
    with pytest.raises(UserError, match="overflow float16"):
        store.write(split.examples[0], 0, (1, 1), np.zeros((2, 2)), np.float16([np.inf]))


def test_cached_training_equals_plain_training_when_nothing_is_augmented(config, data, tmp_path):
    still = replace(
        config,
        augment=AugmentConfig(0.0, flip=False, saturation=1.0, exposure=1.0),
        steps=1,
        eval_every=0,
    )
    lines = []
    for views in (0, 2):
        train(replace(still, cache_views=views), data, tmp_path / str(views))
        lines.append(json.loads((tmp_path / f"{views}/metrics.jsonl").read_text()))
    for name in ("loss", "xy", "cls", "grad_norm"):
        assert lines[0][name] == pytest.approx(lines[1][name], rel=0.02)
    plain, cached = (load_file(tmp_path / f"{views}/model.safetensors") for views in (0, 2))
    assert plain.keys() == cached.keys()
    assert all(np.array_equal(plain[name], cached[name]) for name in plain if "backbone" in name)


def test_a_sweep_and_a_run_share_a_cache_and_give_ordinary_models(config, data, tmp_path, logged):
    with jax.log_compiles():
        (summary,) = sweep(config, data, tmp_path / "sweep", seeds=[0, 1])
    assert "Compiling" not in logged.text.split("cell 2/2")[1]
    shared = replace(config, seed=1, cache_dir=str(tmp_path / "sweep/features"))
    train(shared, data, tmp_path / "run")
    assert logged.text.count("feature cache: computing") == 1
    runs = tmp_path / "run", summary.scored[1].folder.path
    np.testing.assert_equal(*(load_file(run / "model.safetensors") for run in runs))

    _, holdout = Dataset(data).read_training().withhold(0.2)
    evaluate_detector(load(runs[0]), holdout, tmp_path / "from pixels")
    ids = [example.id for example in holdout.examples]
    folders = runs[0] / "evaluation", tmp_path / "from pixels"
    cached, direct = (read_results(folder, "holdout", ids, holdout.classes) for folder in folders)
    np.testing.assert_allclose(np.sort(cached.scores), np.sort(direct.scores), rtol=5e-3)
    np.testing.assert_allclose(np.sort(cached.boxes, 0), np.sort(direct.boxes, 0), atol=0.1)


def test_a_sweep_takes_no_cell_whose_backbone_has_changed_under_its_name(config, data, tmp_path):
    weights = shutil.copy(config.pretrained, tmp_path / "weights.safetensors")
    config = replace(config, pretrained=str(weights))
    sweep(config, data, tmp_path / "sweep", coord=[5])
    tensors = load_file(config.pretrained)
    save_file(tensors | {"bn1.bias": tensors["bn1.bias"] + 1}, weights)
    with pytest.raises(UserError, match=r"could not be compared.*\n  backbone: "):
        sweep(config, data, tmp_path / "sweep", coord=[5, 1])
