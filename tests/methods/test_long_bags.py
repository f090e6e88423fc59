"""Bags too many to hold, with few telling instances."""

import logging
from itertools import count

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import wgi
from wgi.core._engine import progress
from wgi.core._engine.sampling import thinned
from wgi.core.bags import unchecked_bags
from wgi.estimators.validation import Fold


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


@pytest.fixture(scope="module")
def too_many_to_hold(tmp_path_factory):
    """Just over 2²³ numbers on disk, and their classes."""
    y = np.arange(600) % 2
    bags = np.random.default_rng(0).standard_normal((600, 100, 140), dtype=np.float32)
    bags[y == 1, :, 0] += 1
    return on_disk(bags, tmp_path_factory.mktemp("large") / "rows.npy"), y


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
def test_softmax_from_disk_is_the_model_from_memory(link, tmp_path):
    bags, y = slides(20, 4, 60)
    bags[:, :, 0] = 1e6
    bags[:, :, 1] = 50 + 7 * bags[:, :, 1]
    model = wgi.make_method("softmax", link=link, n_heads=2, tol=1e-13)
    expected = model.fit(bags, y).decision_function(bags)
    stored = on_disk(bags, tmp_path / "rows.npy")
    np.testing.assert_allclose(model.fit(stored, y).decision_function(stored), expected, atol=1e-3)


def test_folds_that_share_passes_never_see_their_held_out_labels(monkeypatch):
    bags, y = slides(30, 5, 60)
    test = np.arange(8)
    flipped = np.where(np.arange(30) < 8, 1 - y, y)
    monkeypatch.setattr("wgi.estimators.pooling.tuning_folds", lambda *_: [Fold(np.arange(8, 30), test)])
    model = wgi.PoolingClassifier("mean", init="spectral")
    first, second = (
        model._train_held_out(model._training(wgi.Bags(bags), labels, np.ones(30), None))
        for labels in (y, flipped)
    )
    np.testing.assert_allclose(first[test], second[test], atol=1e-6)
    assert np.isnan(first[8:]).all() and np.isfinite(first[test]).all()


def test_auto_streams_explains_and_saves(tmp_path):
    bags, y = slides(60, 70, 100)
    new, truth = slides(20, 70, 100, seed=1)
    for some, labels in ((bags, y), (new, truth)):
        some[labels == 1, :2, -10:] += 5
    model = wgi.make_method("auto", max_held_values=200_000)
    model.fit(on_disk(bags, tmp_path / "rows.npy"), y, groups=np.arange(60) // 2)
    assert model.reduce_.components_.shape == (64, 70)
    scores = model.decision_function(on_disk(new, tmp_path / "new.npy"))
    assert roc_auc_score(truth, scores) > 0.98
    wgi.save(model, tmp_path / "model.wgi")
    np.testing.assert_allclose(wgi.load(tmp_path / "model.wgi").decision_function(new), scores, atol=1e-8)
    assert model.instance_importance(new[1:2])[:, 0].argmax() < 2


@pytest.mark.parametrize("method", ["softmax[tol=0.1]", "lda", "lifted[n_landmarks=16,n_components=4]"])
def test_no_method_holds_the_instances_and_each_says_how_far_it_has_come(
    method, too_many_to_hold, monkeypatch, caplog
):
    stored, y = too_many_to_hold
    read = []
    rows = wgi.Bags._rows
    monkeypatch.setattr(
        wgi.Bags, "_rows", lambda self: read.append(self.n_instances * self.n_features) or rows(self)
    )
    # A clock on which every step is slow.
    monkeypatch.setattr(progress, "monotonic", count(step=10).__next__)
    with caplog.at_level(logging.INFO, "wgi"):
        wgi.make_method(method).fit(stored, y).predict(stored)
    n_values = stored.n_instances * stored.n_features
    assert sum(read) >= 2 * n_values and max(read) <= n_values / 2
    assert any(message.endswith("pass 2: 600 of 600 bags") for message in caplog.messages)


@pytest.mark.parametrize(("dtype", "n_instances"), [(np.float32, 100_000), (np.float64, 50_000)])
def test_auto_is_not_charged_a_gigabyte_for_a_fifth_of_one(dtype, n_instances, monkeypatch):
    rows = np.broadcast_to(dtype(0), (n_instances, 512))
    # Their sizes differ, so nothing is read before the refusal.
    bags = unchecked_bags(rows, np.append(np.arange(100) ** 2, n_instances))
    monkeypatch.setenv("WGI_MEMORY_GB", "0.2")
    with pytest.raises(wgi.TooLargeError, match=r"needs about 0\.[4-7]\d GB.*Lower max_held_values"):
        wgi.make_method("auto").fit(bags, np.arange(100) % 2)


def test_thinning_keeps_evenly_spaced_instances_of_every_bag(rng):
    bags = wgi.Bags([np.arange(size)[:, None] + 1000.0 * size for size in (2, 40, 400)])
    small, middle, large = (bag[:, 0] % 1000 for bag in thinned(bags, 4, rng))
    assert small.tolist() == [0, 1] and set(np.diff(middle)) == {10} and set(np.diff(large)) == {100}
