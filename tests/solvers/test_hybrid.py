"""The default at a fixed rank: the better of two routes, finished by exact steps."""

import numpy as np
import pytest

from helpers import generated
from wgi.solvers import JointProblem, SolverWarning, solve, solve_path


def noisy(seed, n=40, m=10, n_classes=2, **settings):
    """Few bags for their features, which leave many partial optima."""
    bags = np.random.default_rng(seed).standard_normal((n, 3, m))
    return JointProblem(bags, np.arange(n) % n_classes, **settings)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_ends_far_below_the_alternation_and_no_exact_step_gains(seed):
    problem = noisy(seed)
    result = solve(problem)
    assert result.converged and result.objective < 0.9 * solve(problem, "alternating").objective
    assert result.objective <= solve(problem, "lagrangian").objective * (1 + 1e-9)
    assert solve(problem, "alternating:clarabel", init=result).objective >= result.objective * (1 - 1e-4)
    objectives = [row.objective for row in result.history]
    assert objectives == sorted(objectives, reverse=True) and objectives[-1] == result.objective


@pytest.mark.parametrize(
    "settings",
    [{"C": 0.3}, {"C": 100.0}, {"n_heads": 2, "n_classes": 3}, {"ridge": 1.0}, {"covariates": np.eye(24, 3)}],
)
def test_it_is_above_neither_route_and_its_bound_is_below_clarabels_optimum(settings):
    problem = noisy(7, 24, 4, **settings)
    result = solve(problem)
    routes = [solve(problem, name, tol=1e-3).objective for name in ("alternating", "lagrangian")]
    assert result.converged and result.objective <= min(routes) * (1 + 1e-9)
    assert result.lower_bound <= solve(problem.replace(n_heads=None), "nuclear:clarabel").objective


def test_a_path_is_not_pinned_by_its_first_heads():
    def total(solver):
        return sum(solve_path(noisy(seed), [0.1, 1.0], solver)[-1].objective for seed in range(3))

    assert total(None) < 0.9 * total("alternating")


@pytest.mark.parametrize("max_iter", [1, 12])
def test_max_iter_counts_the_rounds_of_both_routes(max_iter):
    with pytest.warns(SolverWarning):
        result = solve(noisy(0), max_iter=max_iter)
    assert result.status == "max_iter" and result.n_iter == max_iter


def test_the_reference_alternates_from_no_weighting():
    problem = JointProblem(*generated(20))
    heads = []
    result = solve(problem, "alternating:osqp", callback=lambda point, row: heads.append(point.r[:, 0]))
    assert not heads[0][:-1].any() and heads[0][-1] > 0
    assert result.objective == pytest.approx(solve(problem, "alternating").objective, rel=1e-3)
