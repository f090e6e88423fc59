import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize

import wgi
from helpers import generated, random_bags
from wgi.solvers import SolverWarning, Status, ratio_matrices, solve_lda, solve_ratio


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


def power(between, within, run):
    r = run.init
    while not run.record(r, length=np.linalg.norm(r)):
        r = np.linalg.qr(np.linalg.solve(within, between @ r)).Q
    return r


@pytest.fixture(scope="module")
def wide():
    bags, y = generated(40, m=15, n_classes=3)
    return ratio_matrices(bags, y, 0.01), solve_lda(bags, y, 2, 0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["eigh", "LOBPCG", power])
@pytest.mark.parametrize("n_heads", [1, 2])
def test_solvers_of_the_ratio_reach_the_top_eigenvalues(wide, solver, n_heads):
    (between, within), expected = wide
    result = solve_ratio(between, within, solver, n_heads=n_heads, tol=1e-9)
    r = result.r
    assert result.converged and result.history[-1].objective == result.ratio
    assert result.ratio == pytest.approx(np.trace(np.linalg.solve(r.T @ within @ r, r.T @ between @ r)))
    assert result.ratio == pytest.approx(expected.ratios[:n_heads].sum(), rel=2e-9)


@pytest.mark.filterwarnings("error")
def test_a_solver_of_the_ratio_is_judged_by_its_heads_alone(wide):
    matrices, expected = wide

    def boasts(between, within, run):
        between *= 100
        run.tol = 1.0
        run.status = Status.CONVERGED
        return run.init[:, 0]

    result = solve_ratio(*matrices, boasts, init="unweighted")
    assert result.status == Status.FINISHED
    assert result.gap == pytest.approx(1 - ratio(np.eye(16)[-1], *matrices) / expected.ratios[0])
    twice = solve_ratio(*matrices, lambda *_: expected.r[:, [0, 0]], n_heads=2)
    assert twice.ratio == pytest.approx(expected.ratios[0]) and not twice.converged
    indefinite = solve_ratio(np.diag([3.0, -1, -2]), np.eye(3), lambda *_: np.eye(3)[:, [0, 0]], n_heads=2)
    assert indefinite.ratio < indefinite.upper_bound and not indefinite.converged
    with pytest.warns(SolverWarning, match="failed"):
        assert solve_ratio(*matrices, lambda *_: np.zeros(16)).status == Status.FAILED
    with pytest.raises(ValueError, match=r"shape \(16, 1\), not \(15,\)"):
        solve_ratio(*matrices, lambda *_: np.ones(15))


def test_a_run_of_the_ratio_has_limits_metrics_and_callbacks(wide):
    matrices, _ = wide
    with pytest.warns(SolverWarning, match="iteration limit"):
        result = solve_ratio(*matrices, power, max_iter=3)
    assert result.n_iter == 3 and result.metrics["length"] == pytest.approx([1, 1, 1])
    stopped = solve_ratio(*matrices, power, init=result, callback=lambda r, row: row.iteration == 2)
    assert stopped.status == Status.STOPPED and stopped.history[0].objective == result.ratio


def test_a_singular_ratio_is_refused_and_ties_are_not():
    bags, y = random_bags(n=30, m=2)
    with pytest.raises(ValueError, match=r"not positive definite.*shrinkage"):
        ratio_matrices([np.hstack([bag, bag]) for bag in bags], y, 0)
    for solver in ("eigh", "lobpcg"):
        for size in (3, 73):
            assert solve_ratio(np.eye(size) - 1 / size, np.eye(size), solver, n_heads=2).converged
