import numpy as np
import pytest

import wgi
from helpers import generated, literal_moments
from wgi.solvers import (
    L1,
    Continuation,
    JointProblem,
    UnsupportedProblemError,
    critical_point,
    follow_path,
    path_values,
    rank_zero,
    solve,
    solve_path,
)

pytestmark = pytest.mark.filterwarnings("error")


def with_means(**settings):
    bags, y = generated()
    return JointProblem(
        bags, y, 0.1, None, loss="logistic", covariates=wgi.integrate(bags, "mean"), **settings
    )


def test_a_convex_path_stays_certified():
    assert all(r.gap <= 1e-3 for r in solve_path(JointProblem(*generated(), n_heads=None), [0.1, 1, 10]))


def test_without_values_the_path_starts_where_heads_enter():
    problem = JointProblem(*generated(30), n_heads=None, loss="logistic")
    Cs = path_values(problem)
    path = solve_path(problem)
    np.testing.assert_allclose(Cs, problem.critical_C() * np.logspace(0, 3, 20))
    assert len(path) == 20 and all(result.converged for result in path)
    assert not path[0].w.any() and path[1].w.any()
    assert path[-1].objective == pytest.approx(solve(problem.replace(C=Cs[-1])).objective, rel=1e-3)


def test_a_path_is_lazy_and_hands_a_users_solver_the_point_before():
    problem = JointProblem(*generated(20))
    starts = []

    def adds_one(problem, run):
        starts.append((run.warm, run.init.w.max()))
        return run.init.w + 1, run.init.r, run.init.b

    path = follow_path((problem.replace(C=C) for C in (1, 2, 3, "never reached")), adds_one)
    assert not starts
    assert [next(path).w.max() for _ in range(3)] == [1, 2, 3]
    assert starts == [(False, 0), (True, 1), (True, 2)]


def test_a_path_that_cannot_be_followed_is_refused():
    bags, y = generated(20)
    with pytest.raises(ValueError, match="not both"):
        solve_path(JointProblem(bags, y, loss="logistic", penalty=L1(1.0)), [1], strengths=[1])
    with pytest.raises(ValueError, match="hinge"):
        solve_path(JointProblem(bags, y, n_heads=None))
    with pytest.raises(ValueError, match="optimal at every C"):
        solve_path(JointProblem([bags[0]] * 20, y, n_heads=None, loss="logistic"))
    for solver in (rank_zero, Continuation()):
        with pytest.raises(UnsupportedProblemError, match="hinge"):
            solve(JointProblem(bags, y, n_heads=None), solver)
    with pytest.raises(UnsupportedProblemError, match="anchor"):
        solve(JointProblem(bags, y, loss="logistic", anchor=1), rank_zero)


def test_the_critical_factor_is_the_inverse_of_the_literal_spectral_norm():
    problem = with_means()
    start = critical_point(problem, tuple(problem.initial_point()))
    theta = -problem.costs * problem.loss.gradient(problem.y, problem.scores(*start.point))
    np.testing.assert_allclose(theta.T @ problem.covariates, start.point.v, atol=1e-6)
    sigma = np.linalg.norm(np.tensordot(theta[:, 0], literal_moments(problem.bags), 1), 2)
    assert start.factor * sigma == pytest.approx(1, rel=1e-5)
    below, above = follow_path(map(start.problem_at, [0.95, 1.2]), tol=1e-6)
    assert not below.w.any() and above.w.any()


def test_the_linear_models_of_a_path_are_those_of_scikit_learn():
    from sklearn.linear_model import LogisticRegression

    problem = with_means()
    Cs = [0.01, 1.0]
    path = follow_path((problem.replace(C=C) for C in Cs), rank_zero, tol=1e-12, certify=False)
    for C, result in zip(Cs, path, strict=True):
        costs = np.full(problem.n_bags, C)
        peer = LogisticRegression(tol=1e-10).fit(problem.covariates, problem.y[:, 0], sample_weight=costs)
        np.testing.assert_allclose(result.v, peer.coef_, atol=1e-4)
        assert not result.w.any()


def test_one_round_a_point_stays_near_the_optimum():
    start = critical_point(with_means())
    problems = [start.problem_at(2.0**k) for k in range(1, 6)]
    path = follow_path(problems, Continuation(), init=start.point, certify=False)
    for problem, result in zip(problems, path, strict=True):
        assert result.objective <= 1.01 * solve(problem).lower_bound and not result.converged


def test_a_small_head_that_carries_large_scores_is_kept(rng):
    y = np.arange(120) % 2
    bags = rng.standard_normal((120, 20, 6))
    bags[:, :, 0] *= 1 + y[:, None]
    # Each bag has a level that its features share.
    bags = wgi.Standardize().fit_transform(bags + 20 * rng.standard_normal((120, 1, 1)))
    start = critical_point(JointProblem(bags, y, 0.1, None, loss="logistic"))
    problems = [start.problem_at(2.0**k) for k in range(1, 13)]
    *_, last = follow_path(problems, Continuation(), certify=False)
    assert last.objective <= 1.1 * solve(problems[-1], tol=1e-2).objective
