"""The peers of the solver races reach the optimum, so a race against them is fair."""

import cvxpy as cp
import numpy as np
import pytest

import wgi
from benchmarks.lbfgs import Lbfgs
from benchmarks.newton import Newton
from benchmarks.svc import svc
from wgi.solvers import JointProblem, UnsupportedProblemError, solve, solve_path

pytestmark = pytest.mark.filterwarnings("ignore::wgi.solvers.SolverWarning")


def problem_of(n_bags=30, n_features=3, n_classes=2, **settings):
    data = wgi.datasets.make_bags(n_bags, n_features=n_features, n_classes=n_classes, bag_size=(2, 4))
    return JointProblem(wgi.Standardize().fit_transform(data.bags), data.labels, **settings)


def optimum(problem):
    """The literal formula, by Clarabel."""
    rows = problem.matrices.reshape(problem.n_bags, -1)
    W = cp.Variable((problem.n_scores * problem.n_features, problem.n_features + 1))
    b = cp.Variable((1, problem.n_scores))
    scores = rows @ cp.reshape(W, (problem.n_scores, -1), order="C").T - np.ones((len(rows), 1)) @ b
    loss = cp.sum(cp.logistic(-cp.multiply(problem.y, scores)))
    return cp.Problem(cp.Minimize(cp.normNuc(W) + problem.C * loss)).solve("CLARABEL")


@pytest.mark.parametrize("make", [Lbfgs, lambda: Lbfgs(centre=False), Newton])
def test_a_peer_follows_a_path_to_each_optimum_and_starts_afresh_on_other_data(make):
    peer = make()
    for n_classes in (2, 3):
        problem = problem_of(n_classes=n_classes, n_heads=None, loss="logistic")
        *_, last = path = solve_path(problem, [0.5, 2.0], peer, tol=1e-5, max_iter=500)
        assert all(result.converged for result in path)
        assert last.objective == pytest.approx(optimum(problem.replace(C=2.0)), rel=2e-5)


@pytest.mark.parametrize("make", [Lbfgs, Newton])
def test_a_peer_closes_the_gap_on_wide_bags(make):
    problem = problem_of(n_bags=12, n_features=34, n_classes=3, n_heads=None, loss="logistic", C=0.1)
    assert solve(problem, make(), tol=1e-4, max_iter=500).gap <= 1e-4


def test_the_svc_script_takes_the_rounds_of_the_alternation():
    problem = problem_of(C=0.5)
    theirs, ours = (solve(problem, solver, max_iter=2).objective for solver in (svc, "alternating"))
    assert theirs == pytest.approx(ours, rel=1e-2)


@pytest.mark.parametrize("peer", [Lbfgs(), Newton(), svc])
def test_a_peer_refuses_another_problem(peer):
    with pytest.raises(UnsupportedProblemError, match="it takes the"):
        solve(problem_of(n_heads=None, loss="logistic", ridge=1.0), peer)
