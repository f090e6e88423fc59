"""Bags too many to hold, with few telling instances."""

import logging

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import wgi
from wgi.cli import run
from wgi.core._engine import lazy, passes, progress
from wgi.core._engine.sampling import thinned
from wgi.estimators.validation import Fold
from wgi.methods import auto


def slides(n=80, m=10, size=300, seed=0):
    """2% of a positive bag is moved. Each bag's own offset hides that from its mean."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    bags = rng.standard_normal((n, size, m)) + rng.standard_normal((n, 1, m))
    bags[:, :, :3] += 2 * rng.random((n, 1, 1)) * rng.standard_normal((n, size, 1))
    bags[y == 1, : size // 50, -2:] += 5
    return bags.astype(np.float32), y


def on_disk(bags, path):
    np.save(path, bags.reshape(-1, bags.shape[2]))
    return wgi.Bags.from_offsets(np.load(path, mmap_mode="r"), np.arange(len(bags) + 1) * bags.shape[1])


@pytest.fixture
def small_limits(monkeypatch):
    for module, name, value in [
        (auto, "_HELD_VALUES", 10_000),
        (auto, "_SAMPLED_VALUES", 10_000),
        (auto, "_STREAMED_FEATURES", 6),
        (lazy, "EAGER_VALUES", 10_000),
        (passes, "BLOCK_VALUES", 2000),
    ]:
        monkeypatch.setattr(module, name, value)


def test_the_spectral_start_finds_instances_that_equal_weights_miss():
    train = slides()
    test = slides(seed=1)
    found = {}
    for init in ("unweighted", "spectral"):
        model = wgi.make_method("softmax", statistic="mean", C=0.1, anchor=1.0, init=init).fit(*train)
        found[init] = model[-1].objective_, roc_auc_score(test[1], model.decision_function(test[0]))
    assert found["spectral"][0] <= found["unweighted"][0] * 1.001 and found["spectral"][1] > 0.98


def test_the_spectral_start_does_not_depend_on_the_origin():
    bags, y = slides()
    model = wgi.PoolingClassifier("mean", C=0.1, anchor=1.0, init="spectral")
    near, far = (model.fit(bags.astype(float) + offset, y).objective_ for offset in (0, 1e8))
    assert far == pytest.approx(near, rel=1e-4)


@pytest.mark.parametrize("link", ["softmax", "linear"])
def test_softmax_from_disk_is_the_model_from_memory(link, tmp_path, monkeypatch):
    bags, y = slides(20, 4, 60)
    bags[:, :, 0], bags[:, :, 1] = 1e6, 50 + 7 * bags[:, :, 1]
    model = wgi.make_method("softmax", link=link, n_heads=2, tol=1e-13)
    expected = model.fit(bags, y).decision_function(bags)
    monkeypatch.setattr(lazy, "EAGER_VALUES", 100)
    monkeypatch.setattr(passes, "BLOCK_VALUES", 100)
    stored = on_disk(bags, tmp_path / "rows.npy")
    np.testing.assert_allclose(model.fit(stored, y).decision_function(stored), expected, atol=1e-3)


def test_folds_that_share_passes_never_see_their_held_out_labels(monkeypatch):
    bags, y = slides(30, 5, 60)
    test = np.arange(8)
    flipped = np.where(np.arange(30) < 8, 1 - y, y)
    monkeypatch.setattr("wgi.estimators.pooling.tuning_folds", lambda *_: [Fold(np.arange(8, 30), test)])
    first, second = (
        wgi.PoolingClassifier("mean", init="spectral")._fit_held_out(bags, labels) for labels in (y, flipped)
    )
    np.testing.assert_allclose(first[test], second[test], atol=1e-6)
    assert np.isnan(first[8:]).all() and np.isfinite(first[test]).all()


def test_auto_streams_explains_saves_and_reports(small_limits, tmp_path, monkeypatch, caplog):
    bags, y = slides()
    new, truth = slides(20, seed=1)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.0)
    with caplog.at_level(logging.INFO, "wgi"):
        model = wgi.make_method("auto").fit(on_disk(bags, tmp_path / "rows.npy"), y, np.arange(80) // 2)
    assert {"lifted, pass 1: 80 of 80 bags", "kernel views, pass 1: 80 of 80 bags"} <= set(caplog.messages)
    assert model.reduce_.components_.shape == (6, 10)
    scores = model.decision_function(on_disk(new, tmp_path / "new.npy"))
    assert roc_auc_score(truth, scores) > 0.98
    wgi.save(model, tmp_path / "model.wgi")
    np.testing.assert_allclose(wgi.load(tmp_path / "model.wgi").decision_function(new), scores, atol=1e-8)
    assert model.instance_importance(new[1:2])[:, 0].argmax() < 6


@pytest.mark.parametrize("method", ["softmax", "lda", "lifted", "auto"])
def test_no_method_holds_the_instances(method, small_limits, tmp_path, monkeypatch):
    monkeypatch.setattr("wgi.core.scaling._SAMPLED_VALUES", 1000)
    monkeypatch.setattr("wgi.estimators.lifts._SAMPLED_VALUES", 1000)
    bags, y = slides(100, 20, 200)
    stored = on_disk(bags, tmp_path / "rows.npy")
    read = []
    rows = wgi.Bags._rows
    monkeypatch.setattr(wgi.Bags, "_rows", lambda self: read.append(self.n_instances) or rows(self))
    options = {"softmax": {"tol": 0.1}, "lifted": {"n_landmarks": 16}}.get(method, {})
    wgi.make_method(method, **options).fit(stored, y).predict(stored)
    assert sum(read) >= 2 * stored.n_instances and max(read) <= stored.n_instances / 4


def test_thinning_keeps_evenly_spaced_instances_of_every_bag(rng):
    bags = wgi.Bags([np.arange(size)[:, None] + 1000.0 * size for size in (2, 40, 400)])
    small, middle, large = (bag[:, 0] % 1000 for bag in thinned(bags, 4, rng))
    assert small.tolist() == [0, 1] and set(np.diff(middle)) == {10} and set(np.diff(large)) == {100}


def test_a_long_fit_says_how_far_it_has_come(small_limits, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.0)
    monkeypatch.setattr("wgi.cli.output._SECONDS_A_LINE", 0.0)
    wgi.write(wgi.Dataset(*slides(20)), tmp_path / "slides")
    assert run(["fit", str(tmp_path / "slides"), "-m", "softmax", "-o", str(tmp_path / "model.wgi")]) == 0
    said = [line for line in capsys.readouterr().err.splitlines() if "weights, pass 2: 20 of" in line]
    assert said == ["Fitting softmax: learning weights, pass 2: 20 of 20 bags"]
