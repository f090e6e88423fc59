"""Work that an option makes too large is refused before it starts, and work that can fit does."""

import os
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from packaging.requirements import Requirement
from sklearn.decomposition import PCA

import wgi
from wgi.core._engine.limits import memory_budget


@pytest.mark.parametrize(
    ("method", "shape", "n_classes", "cause"),
    [
        ("mean-cov", (100, 2, 130), 50, "50 scores on 100 vectors of 8,645"),
        ("mean[task=classification]", (2000, 1, 2), 1000, "1,000 scores"),
        ("vote", (200, 40, 2), 100, "100 scores on 8,000"),
        ("mean[ordered=true,n_terms=1000000000]", (20, 5, 2), 2, "smaller n_terms"),
        ("softmax[n_heads=100000000]", (20, 5, 2), 2, "n_heads=100000000"),
        ("lifted[n_landmarks=1000000]", (20, 50, 2), 2, "fewer landmarks"),
        ("log-cov[max_features=2]", (20, 50, 900), 2, "PCA of 900"),
    ],
)
def test_an_option_past_the_limit_is_refused(method, shape, n_classes, cause, rng, monkeypatch):
    monkeypatch.setenv("WGI_MEMORY_GB", "0.025")
    with pytest.raises(wgi.TooLargeError, match=cause):
        wgi.make_method(method).fit(rng.standard_normal(shape), np.arange(shape[0]) % n_classes)


def test_so_are_too_many_weights_or_inner_folds(rng, monkeypatch):
    monkeypatch.setenv("WGI_MEMORY_GB", "0.025")
    bags = rng.standard_normal((4000, 1, 1))
    y = np.arange(4000) % 2
    with pytest.raises(wgi.TooLargeError, match="4,000 by 100,000"):
        wgi.linear_weights(bags, np.ones((1, 100_000)), 1.0)
    with pytest.raises(wgi.TooLargeError, match="2,000 inner folds"):
        wgi.make_method("mean", tune={"C": [1]}, inner_folds=10**9).fit(bags, y)


def test_auto_fits_a_few_bags_as_wide_as_gene_expression(rng):
    bags = rng.standard_normal((16, 2, 20_000))
    y = np.arange(16) % 2
    bags[y == 1, :, :5000] += 1
    assert wgi.make_method("auto").fit(bags[:12], y[:12]).score(bags[12:], y[12:]) == 1


def test_the_axes_of_wide_instances_are_the_principal_ones(rng):
    bags = rng.standard_normal((6, 2, 30))
    weights = np.array([0, 1, 2, 1, 3, 1])
    rows = np.repeat(bags, weights, axis=0).reshape(-1, 30)
    expected = PCA(3).fit(rows / rows.std(axis=0)).components_
    found = wgi.Standardize(max_features=3).fit(bags, sample_weight=weights).components_
    np.testing.assert_allclose(found, expected, atol=1e-10)


def required(name, **platform):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    own = [one for one in map(Requirement, project["dependencies"]) if one.name == name]
    return [one.specifier for one in own if one.marker is None or one.marker.evaluate(platform)]


def test_windows_gets_half_of_its_memory_too(monkeypatch):
    monkeypatch.delenv("WGI_MEMORY_GB", raising=False)
    monkeypatch.delattr(os, "sysconf", raising=False)
    psutil = SimpleNamespace(virtual_memory=lambda: SimpleNamespace(total=64e9))
    monkeypatch.setitem(sys.modules, "psutil", psutil)
    assert memory_budget() == 32e9 and required("psutil", sys_platform="win32")


@pytest.mark.parametrize(("machine", "is_allowed"), [("x86_64", False), ("arm64", True)])
def test_intel_macs_get_a_numba_that_has_wheels(machine, is_allowed):
    ranges = required("numba", sys_platform="darwin", platform_machine=machine)
    assert all("0.62.1" in one for one in ranges) and all("0.63.0" in one for one in ranges) == is_allowed
