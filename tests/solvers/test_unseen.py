"""Unseen targets and weights for single entries, against programs on the seen entries alone."""

import pickle
from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

from helpers import generated, literal_moments
from wgi.core.errors import InputError
from wgi.solvers import JointProblem, SolverWarning, Status, UnsupportedProblemError, solve

LITERAL_LOSSES = {
    "squared": lambda y, f: cp.square(y - f) / 2,
    "huber": lambda y, f: cp.huber(y - f) / 2,
    "logistic": lambda y, f: cp.logistic(-cp.multiply(2 * y - 1, f)),
    "hinge": lambda y, f: cp.pos(1 - cp.multiply(2 * y - 1, f)),
}


def tasks(loss, share=0.5, n=40, shape=(2, 3)):
    """Matrices, three related targets with NaN for those not seen, and a weight for each entry."""
    rng = np.random.default_rng(0)
    T = rng.standard_normal((n, *shape)) + 1
    Y = (T[:, :, 0] - 1).sum(axis=1, keepdims=True) * [1, 2, -1] + rng.standard_normal((n, 3))
    if loss in ("logistic", "hinge"):
        Y = Y > 0
    return T, np.where(rng.random(Y.shape) < share, Y, np.nan), rng.uniform(0.5, 2, Y.shape)


def written_out(T, Y, S, loss, Z=None):
    n, a, b = T.shape
    W = cp.Variable((Y.shape[1] * a, b))
    total = cp.normNuc(W)
    for score, (y, s) in enumerate(zip(Y.T, S.T, strict=True)):
        f = T.reshape(n, -1) @ cp.vec(W[score * a : (score + 1) * a], order="C") - cp.Variable()
        if Z is not None:
            v = cp.Variable(Z.shape[1])
            f = f + Z @ v
            total += cp.sum_squares(v) / 2
        seen = np.flatnonzero(~np.isnan(y))
        total += s[seen] @ LITERAL_LOSSES[loss](y[seen], f[seen])
    return cp.Problem(cp.Minimize(total)).solve(solver="CLARABEL")


@pytest.mark.parametrize(
    ("loss", "n_covariates", "solvers"),
    [
        ("squared", 0, [None, "lagrangian", "proximal", "nuclear:clarabel"]),
        ("huber", 2, [None]),
        ("logistic", 0, [None, "proximal", "nuclear:scs"]),
        ("hinge", 0, [None, "nuclear:clarabel"]),
    ],
)
def test_a_free_rank_brackets_the_optimum_on_the_seen_entries(loss, n_covariates, solvers):
    T, Y, S = tasks(loss)
    Z = np.random.default_rng(1).standard_normal((len(T), n_covariates)) if n_covariates else None
    optimum = written_out(T, Y, S, loss, Z)
    problem = JointProblem.from_matrices(T, Y, n_heads=None, loss=loss, sample_weight=S, covariates=Z)
    for solver in solvers:
        result = solve(problem, solver, tol=1e-5)
        assert result.converged
        assert result.lower_bound <= optimum * (1 + 1e-7)
        assert result.objective == pytest.approx(optimum, rel=1e-4)
        assert not result.dual[np.isnan(Y)].any()
    wild = 10 * np.random.default_rng(2).standard_normal(Y.shape)
    assert problem.dual_bound(wild) <= optimum


@pytest.mark.parametrize(
    ("loss", "solver"),
    [
        ("hinge", "alternating:native"),
        ("hinge", "alternating:clarabel"),
        ("hinge", "lagrangian"),
        ("hinge", "multistart"),
        ("squared", "lagrangian"),
        ("squared", "proximal"),
    ],
)
def test_a_fixed_rank_that_is_full_reaches_the_same_optimum(loss, solver):
    T, Y, S = tasks(loss, shape=(3, 1))
    result = solve(JointProblem.from_matrices(T, Y, loss=loss, sample_weight=S), solver, tol=1e-7)
    assert result.converged
    assert result.objective == pytest.approx(written_out(T, Y, S, loss), rel=1e-3)


def many_tasks(loss):
    """Each matrix is seen for one task or two, of unequal sizes. That is few enough to be gathered."""
    rng = np.random.default_rng(0)
    T = rng.standard_normal((150, 2, 2)) * (rng.random((150, 2, 2)) < 0.7)
    Y = T[:, 0] @ rng.normal(1, 0.5, (2, 16)) + 0.5 * rng.standard_normal((150, 16))
    seen = (np.arange(150)[:, None] % 16 == np.arange(16)) | (rng.random(Y.shape) < 0.02)
    return T, np.where(seen, Y if loss == "squared" else Y > 0, np.nan), rng.uniform(0.5, 2, Y.shape)


@pytest.mark.parametrize(
    ("loss", "solvers"), [("squared", [None, "proximal"]), ("logistic", [None]), ("hinge", [None])]
)
def test_few_seen_entries_give_the_stated_problems_answer_in_any_units(loss, solvers):
    T, Y, S = many_tasks(loss)
    optimum = written_out(T, Y, S, loss)
    for solver, (offset, unit) in product(solvers, [(0, 1), (1e3, 1e-9)]):
        matrices = unit * (T + offset)
        problem = JointProblem.from_matrices(matrices, Y, 1 / unit, None, loss=loss, sample_weight=S)
        assert problem.gathered()[0].n_bags < 20
        result = solve(problem, solver, tol=1e-5)
        assert result.converged
        assert result.objective * unit == pytest.approx(optimum, rel=2e-5)
        assert problem.objective(*result.point) == pytest.approx(result.objective)
        assert problem.dual_bound(result.dual) == pytest.approx(result.lower_bound)


def test_your_solver_and_a_semidefinite_program_get_the_whole_problem():
    T, Y, _ = many_tasks("squared")
    problem = JointProblem.from_matrices(T, Y, n_heads=None, loss="squared")
    best = solve(problem, tol=1e-6)

    def mine(given, run):
        assert given is problem
        return best.point

    for solver in (mine, "nuclear:clarabel"):
        assert solve(problem, solver).objective == pytest.approx(best.objective, rel=1e-4)


def test_a_matrix_of_low_rank_is_completed():
    rng = np.random.default_rng(0)
    M = rng.standard_normal((60, 2)) @ rng.standard_normal((2, 50))
    rows = np.eye(60)[:, None]
    Y = np.where(rng.random(M.shape) < 0.35, M, np.nan)
    result = solve(JointProblem.from_matrices(rows, Y, C=3, n_heads=None, loss="squared"))
    assert result.converged and np.abs(result.decision_function(rows) - M).mean() < 0.1 * np.abs(M).mean()


def test_bags_take_unseen_labels_too():
    bags, _ = generated(40, 2)
    _, Y, S = tasks("hinge")
    problem = JointProblem(bags, Y, n_heads=None, sample_weight=S)
    optimum = written_out(np.array(literal_moments(bags)), Y, S, "hinge")
    assert solve(problem, tol=1e-5).objective == pytest.approx(optimum, rel=1e-4)
    assert solve(problem.replace(n_heads=1), "multistart").objective >= optimum * (1 - 1e-7)
    with pytest.raises(UnsupportedProblemError, match="lda start needs all"):
        solve(problem.replace(n_heads=1), init="lda")


def test_nan_a_mask_and_a_weight_of_zero_state_one_problem():
    T, Y, _ = tasks("squared")
    seen = ~np.isnan(Y)
    junk = np.where(seen, Y, 1e6)
    forms = [(Y, None), (pd.DataFrame(Y, columns=[*"abc"]), None), (np.ma.array(junk, mask=~seen), None)]
    problems = [
        JointProblem.from_matrices(T, y, n_heads=None, loss="squared", sample_weight=weights)
        for y, weights in [*forms, (junk, seen)]
    ]
    assert problems[1].classes.tolist() == [*"abc"]
    first = solve(problems[0], tol=1e-7).objective
    for problem in problems[1:]:
        assert solve(problem, tol=1e-7).objective == pytest.approx(first, rel=1e-6)
        assert problem.critical_C() == pytest.approx(problems[0].critical_C())
    # New weights, as for a fold, do not bring the stand-ins into play.
    halved = pickle.loads(pickle.dumps(problems[0])).replace(sample_weight=np.full(len(T), 0.5))
    assert np.array_equal(halved.costs, seen / 2)


def test_the_critical_cost_is_where_the_first_head_enters():
    T, Y, S = tasks("logistic")
    problem = JointProblem.from_matrices(T, Y, n_heads=None, loss="logistic", sample_weight=S)
    with pytest.warns(SolverWarning, match="w = 0 is optimal"):
        solve(problem.replace(C=0.99 * problem.critical_C()), tol=1e-9)
    assert solve(problem.replace(C=1.01 * problem.critical_C()), tol=1e-9).w.any()


def test_a_hard_margin_binds_only_the_seen_labels():
    T = np.array([-2.0, -1, 1, 2]).reshape(4, 1, 1)
    # The stand-in for the last label would make the first score infeasible.
    Y = np.array([[0, 0, 1, np.nan], [np.nan, 1, 0, 0]]).T
    result = solve(JointProblem.from_matrices(T, Y, C=np.inf, n_heads=None))
    assert result.objective == pytest.approx(np.sqrt(2), rel=2e-3)
    Y[3, 0] = 0
    with pytest.warns(SolverWarning):
        assert solve(JointProblem.from_matrices(T, Y, C=np.inf, n_heads=None)).status == Status.INFEASIBLE


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        (
            np.arange(6) % 3,
            {"loss": "multinomial", "sample_weight": 1 + np.eye(6, 3)},
            "joins all of a bag's",
        ),
        (np.c_[np.ones(6), np.full(6, np.nan)], {}, "every target in column 1 is NaN"),
        (np.eye(6, 2), {"sample_weight": np.ones((6, 2)) * [1, 0]}, "score 1 is NaN or has zero weight"),
        (np.eye(6, 2), {"sample_weight": np.ones((6, 3))}, r"each of their scores, \(6, 2\)"),
        (np.eye(6, 2), {"sample_weight": 1 - 2 * np.eye(6, 2, -3)}, "bag 3 has -1.0 for score 0"),
    ],
)
def test_refusals(y, settings, message):
    with pytest.raises(InputError, match=message):
        JointProblem.from_matrices(np.ones((6, 1, 2)), y, **settings)
