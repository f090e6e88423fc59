"""Covariates, against the problem written out in cvxpy and against the literal dual."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from helpers import generated, literal_moments, literal_signs
from wgi.solvers import JointProblem, UnsupportedProblemError, solve

pytestmark = pytest.mark.filterwarnings("error")

LOSSES = {
    "hinge": lambda y, f: cp.pos(1 - cp.multiply(y, f)),
    "squared_hinge": lambda y, f: cp.square(cp.pos(1 - cp.multiply(y, f))),
    "logistic": lambda y, f: cp.logistic(-cp.multiply(y, f)),
    "multinomial": lambda y, f: cp.log_sum_exp(f, axis=1) - cp.sum(cp.multiply(y > 0, f), axis=1),
    "squared": lambda y, f: cp.square(y - f) / 2,
    "huber": lambda y, f: cp.huber(y - f) / 2,
}


def posed(loss="hinge", n_classes=2, **options):
    bags, y = generated(30, m=3, n_classes=n_classes)
    rng = np.random.default_rng(0)
    covariates = 5 + rng.standard_normal((30, 2)) + y[:, None] * [1, 0]
    y = y + rng.standard_normal(30) if loss in ("squared", "huber") else y
    options = {"C": 2, "n_heads": None, "covariate_ridge": 0.7} | options
    return JointProblem(bags, y, loss=loss, covariates=covariates, **options)


def clarabel_optimum(problem):
    L = problem.n_scores
    moments = literal_moments(problem.bags).reshape(30, -1)
    W = cp.Variable((L * 3, 4))
    v = cp.Variable((L, 2))
    b = cp.Variable((1, L))
    f = moments @ cp.reshape(W, (L, 12), order="C").T + problem.covariates @ v.T - np.ones((30, 1)) @ b
    loss = problem.C * cp.sum(problem.sample_weight @ LOSSES[problem.loss.name](problem.y, f))
    ridges = problem.ridge * cp.sum_squares(W) + problem.covariate_ridge * cp.sum_squares(v)
    return cp.Problem(cp.Minimize(cp.normNuc(W) + ridges / 2 + loss)).solve(solver="CLARABEL")


@pytest.mark.parametrize("ridge", [0, 0.5])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_certificate_brackets_clarabels_optimum(loss, ridge):
    n_classes = 3 if loss == "multinomial" or (loss == "hinge" and ridge) else 2
    problem = posed(loss, n_classes, ridge=ridge, sample_weight=np.arange(30) % 4)
    result = solve(problem, tol=1e-5)
    optimum = clarabel_optimum(problem)
    assert result.converged and result.gap <= 1e-5 and result.v.shape == (problem.n_scores, 2)
    assert result.lower_bound <= optimum * (1 + 1e-7) and optimum <= result.objective * (1 + 1e-7)
    assert solve(problem, "nuclear:clarabel").objective == pytest.approx(optimum, rel=1e-5)


@given(st.integers(0, 1000))
def test_the_bound_is_the_literal_dual(seed):
    problem = posed()
    alpha = problem.feasible_dual(np.random.default_rng(seed).random((30, 1)))
    sums = (alpha * literal_signs(problem.codes)).T @ problem.covariates
    assert problem.dual_bound(alpha) == pytest.approx(alpha.sum() - np.square(sums).sum() / 1.4)


@pytest.mark.parametrize("options", [{}, {"ridge": 0.5, "n_classes": 3}, {"anchor": 1, "nonnegative": True}])
def test_at_a_fixed_rank_no_block_can_gain(options):
    problem = posed(n_heads=2, **options)
    for solver in ("alternating:native", "multistart"):
        result = solve(problem, solver)
        polished = solve(problem, "alternating:clarabel", init=result, tol=1e-3)
        assert result.converged and result.objective == pytest.approx(polished.objective, rel=1e-3)
        assert result.lower_bound <= result.objective
        assert result.objective == pytest.approx(problem.objective(*result.point), rel=1e-12)


def test_a_smooth_loss_at_a_fixed_rank_and_a_hard_margin():
    smooth = posed("logistic", n_heads=1)
    result = solve(smooth)
    assert result.objective == pytest.approx(
        solve(smooth, "alternating:clarabel", init=result).objective, 1e-5
    )
    # These bags are all the same, so the covariate alone separates them: the margin needs v = 2.
    hard = JointProblem(np.ones((6, 2, 2)), [0, 1] * 3, np.inf, None, covariates=[0, 1] * 3)
    assert solve(hard).v.item() == pytest.approx(2, rel=1e-3)


@pytest.mark.parametrize("p", [3, 50])
def test_up_to_the_critical_strength_the_optimum_is_the_linear_model(p, rng):
    bags, y = generated(30)
    covariates = rng.standard_normal((30, p)) + 0.3 * y[:, None]
    linear = LogisticRegression(tol=1e-10, max_iter=1000).fit(covariates, y, np.full(30, 0.5))
    theta = 0.5 * (y - linear.predict_proba(covariates)[:, 1])
    critical = 1 / np.linalg.norm(np.tensordot(theta, literal_moments(bags), 1), 2)
    below, above = (
        solve(
            JointProblem(bags, y, t / 2, None, loss="logistic", covariates=covariates, covariate_ridge=t),
            tol=1e-6,
        )
        for t in (0.999 * critical, 1.1 * critical)
    )
    assert below.gap <= 1e-6 and not below.w.any() and above.w.any()
    np.testing.assert_allclose(below.v, linear.coef_, atol=1e-5)


@pytest.mark.parametrize("solver", ["proximal", "alternating:libsvm"])
def test_a_solver_that_cannot_honour_them_says_so(solver):
    with pytest.raises(UnsupportedProblemError, match=r"(without covariates|plain SVMs).*: use \w+"):
        solve(posed("logistic" if solver == "proximal" else "hinge", n_heads=1), solver)


def test_a_users_solver_must_give_v():
    problem = posed("logistic")
    best = pickle.loads(pickle.dumps(solve(problem).point))

    def replays(problem, run):
        assert run.record(*best) and run.record(*best[:3], v=best.v)
        return best

    assert solve(problem, replays, tol=1e-2).converged
    with pytest.raises(ValueError, match="covariates' v"):
        solve(problem, lambda problem, run: best[:3])
    with pytest.raises(ValueError, match=r"\(w, r, b, v\)"):
        problem.objective(*best[:3])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"covariates": np.ones((19, 2))}, "a row for each of 20 bags"),
        ({"covariates": np.r_[np.ones(19), np.nan]}, "covariate 0 of bag 19 is NaN"),
        ({"covariates": np.ones(20), "covariate_ridge": 0}, "covariate_ridge"),
    ],
)
def test_bad_covariates_are_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        JointProblem(*generated(20), **options)
