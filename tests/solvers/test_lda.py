import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize

import wgi
from helpers import generated, random_bags
from wgi.solvers import solve_lda


def ratio(r, between, within):
    return (r @ between @ r) / (r @ within @ r)


@given(st.integers(0, 10_000))
def test_no_direction_has_a_higher_ratio(seed):
    bags, y = random_bags(seed, n=20, n_classes=3)
    found = solve_lda(bags, y)
    scatter = wgi.scatter_matrices(bags, y)
    assert found.ratios[0] == pytest.approx(ratio(found.r[:, 0], *scatter))
    start = np.random.default_rng(seed).standard_normal(4)
    assert -optimize.minimize(lambda r: -ratio(r, *scatter), start).fun <= found.ratios[0] * (1 + 1e-9)


@pytest.mark.parametrize("shrinkage", [0.0, 0.1, 1.0])
def test_heads_are_unit_eigenvectors_with_positive_mean_weight(shrinkage):
    bags, y = generated()
    between, within = wgi.scatter_matrices(bags, y)
    within = (1 - shrinkage) * within + shrinkage * np.trace(within) / 5 * np.eye(5)
    values, vectors = linalg.eigh(between, within)
    found = solve_lda(bags, y, 3, shrinkage)
    np.testing.assert_allclose(found.ratios, values[:-4:-1])
    top = vectors[:, :-4:-1] / np.linalg.norm(vectors[:, :-4:-1], axis=0)
    np.testing.assert_allclose(np.abs(np.sum(top * found.r, axis=0)), 1)
    assert np.all(wgi.linear_weights(bags, found.q, found.c).sum(axis=0) > 0)


def test_repeated_and_zero_features_leave_the_exact_ratio():
    bags, y = random_bags(n=30, m=2)
    repeated = [np.column_stack([bag, bag, np.zeros(len(bag))]) for bag in bags]
    assert solve_lda(repeated, y).ratios[0] == pytest.approx(solve_lda(bags, y).ratios[0])


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_exact_ratio_ignores_a_common_unit(scale):
    bags, y = random_bags(n=30)
    assert solve_lda([scale * bag for bag in bags], y).ratios[0] == pytest.approx(
        solve_lda(bags, y).ratios[0]
    )


def test_an_unbounded_ratio_is_reported():
    bags, y = random_bags(sizes=(4, 9))
    bags = [bag - bag.mean(axis=0) + label for bag, label in zip(bags, y, strict=True)]
    with pytest.raises(ValueError, match=r"unbounded.*shrinkage"):
        solve_lda(bags, y)
    assert np.isfinite(solve_lda(bags, y, shrinkage=1e-3).ratios).all()


@given(st.integers(0, 10_000))
def test_a_weight_counts_a_bag_that_many_times(seed):
    bags, y = random_bags(seed, n=24, n_classes=3)
    counts = np.r_[1, 1, 1, 0, np.random.default_rng(seed).integers(0, 4, 20)]
    bags[3] = 1e200 * bags[3]
    repeated = np.repeat(np.arange(24), counts)
    expected = solve_lda([bags[i] for i in repeated], y[repeated], 2, 1e-3)
    for unit in (1.0, 1e-3):
        found = solve_lda(bags, y, 2, 1e-3, sample_weight=unit * counts)
        np.testing.assert_allclose(found.r, expected.r, atol=1e-8)
        np.testing.assert_allclose(found.ratios, expected.ratios)
