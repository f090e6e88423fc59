"""Problems on any matrices, and terms in W, against programs written out in cvxpy."""

import pickle

import cvxpy as cp
import numpy as np
import pytest

from helpers import generated, literal_moments, literal_signs
from wgi.solvers import L1, GroupL1, JointProblem, SolverWarning, Status, UnsupportedProblemError, solve


def matrices(a=3, b=5, n_classes=2, n=40):
    rng = np.random.default_rng(0)
    y = np.arange(n) % n_classes
    return rng.standard_normal((n, a, b)) + 0.5 * rng.standard_normal((n_classes, a, b))[y] + 1, y


def written_out(T, y, loss="hinge", ridge=0.0, Z=None, penalty=lambda W: 0, constraints=lambda W: []):
    signs = literal_signs(y)
    n, a, b = T.shape
    W = cp.Variable((signs.shape[1] * a, b))
    total = 0
    for score, own in enumerate(signs.T):
        f = T.reshape(n, -1) @ cp.vec(W[score * a : (score + 1) * a], order="C") - cp.Variable()
        if Z is not None:
            v = cp.Variable(Z.shape[1])
            f = f + Z @ v
            total = total + cp.sum_squares(v) / 2
        margins = cp.multiply(own, f)
        total += cp.sum(cp.pos(1 - margins) if loss == "hinge" else cp.logistic(-margins))
    objective = cp.normNuc(W) + ridge / 2 * cp.sum_squares(W) + penalty(W) + total
    return cp.Problem(cp.Minimize(objective), constraints(W)).solve(solver="CLARABEL")


@pytest.mark.parametrize(
    ("shape", "loss", "ridge", "n_covariates", "solvers"),
    [
        ((3, 5, 2), "hinge", 0.0, 0, ["lagrangian", "nuclear:clarabel"]),
        ((4, 4, 3), "logistic", 0.5, 0, ["lagrangian", "proximal"]),
        ((5, 2, 2), "hinge", 1.0, 2, ["lagrangian"]),
        ((1, 4, 2), "logistic", 0.0, 0, ["lagrangian", "proximal"]),
        ((4, 1, 2), "hinge", 0.0, 0, ["lagrangian"]),
    ],
)
def test_a_free_rank_reaches_and_proves_the_optimum(shape, loss, ridge, n_covariates, solvers):
    T, y = matrices(*shape)
    Z = np.random.default_rng(1).standard_normal((len(y), n_covariates)) if n_covariates else None
    optimum = written_out(T, y, loss, ridge, Z)
    problem = JointProblem.from_matrices(T, y, n_heads=None, loss=loss, ridge=ridge, covariates=Z)
    for solver in solvers:
        result = solve(problem, solver, tol=1e-4)
        assert result.converged and result.lower_bound <= optimum * (1 + 1e-7)
        assert result.objective == pytest.approx(optimum, rel=2e-4)
        literal = np.einsum("lak,iab,bk->il", result.w, T, result.r) - result.b
        literal += 0 if Z is None else Z @ result.v.T
        np.testing.assert_allclose(result.decision_function(T, Z), literal.squeeze(), atol=1e-10)


def test_the_back_ends_agree_at_a_fixed_rank_and_stay_above_the_bound():
    problem = JointProblem.from_matrices(*matrices(n_classes=3), n_heads=2)
    ours, reference = (solve(problem, f"alternating:{qp}", tol=1e-2) for qp in ("native", "clarabel"))
    assert ours.objective == pytest.approx(reference.objective, rel=1e-4)
    best = solve(pickle.loads(pickle.dumps(problem)), "multistart", tol=1e-3)
    assert best.lower_bound <= written_out(*matrices(n_classes=3)) <= best.objective <= ours.objective


def test_bags_are_the_problem_on_their_moments():
    bags, y = generated(30)
    on_bags = JointProblem(bags, y, n_heads=None)
    np.testing.assert_allclose(on_bags.matrices, literal_moments(bags), atol=1e-12)
    ours = solve(JointProblem.from_matrices(on_bags.matrices, y, 1.0, None))
    theirs = solve(on_bags)
    assert ours.objective == pytest.approx(theirs.objective, rel=2e-3)
    np.testing.assert_allclose(theirs.decision_function(list(bags)), on_bags.scores(*theirs.point)[:, 0])
    with pytest.raises(ValueError, match=r"shape \(5, 4\), but the model expects \(4, 5\)"):
        ours.decision_function(on_bags.matrices.mT)
    with pytest.raises(ValueError, match="0 covariates, but 1"):
        theirs.decision_function(bags, y)


@pytest.mark.parametrize("kind", [L1, GroupL1])
def test_sparsity_acts_on_every_row_of_r(kind):
    penalty = kind(2.0)
    r = np.arange(1.0, 6)[:, None]
    T, y = matrices()
    problem = JointProblem.from_matrices(T * [1, 1, 1, 1, 0.1], y, loss="logistic", penalty=penalty)
    assert problem.regularizer(np.zeros((1, 3, 1)), r) == 55 / 2 + 30 and penalty.value(r) == 20
    result = solve(problem)
    assert result.converged and result.r[:-1].any() and result.r[-1] == 0
    assert solve(problem, "alternating:clarabel", init=result, tol=1e-4).objective > 0.999 * result.objective


def test_a_hard_margin_is_met_or_proved_infeasible():
    T, y = matrices(n=12)
    problem = JointProblem.from_matrices(T, y, np.inf, None)
    assert problem.margins(*solve(problem).point).min() >= 1 - 1e-6
    T[1] = T[0]
    with pytest.warns(SolverWarning, match="infeasible"):
        assert solve(JointProblem.from_matrices(T, y, np.inf)).status == Status.INFEASIBLE


def test_what_belongs_to_bags_and_bad_matrices_are_refused():
    T, y = matrices()
    for options in ({"anchor": 1}, {"nonnegative": True}):
        with pytest.raises(UnsupportedProblemError, match="matrices do not have"):
            JointProblem.from_matrices(T, y, **options)
    with pytest.raises(UnsupportedProblemError, match="lda start needs bags"):
        solve(JointProblem.from_matrices(T, y), init="lda")
    T[7, 1, 2] = np.nan
    for bad, message in ((T, r"\[1, 2\] of matrix 7"), (T[:, 0], "shape"), ([T[0], T[0].T], "rectangular")):
        with pytest.raises(ValueError, match=message):
            JointProblem.from_matrices(bad, y)


@pytest.mark.parametrize("solver", [None, "nuclear:clarabel"])
@pytest.mark.parametrize(
    "terms",
    [
        {"penalty": lambda W: 2 * cp.sum(cp.abs(W)) - 50},
        {"constraints": lambda W: [W[0] == 0, cp.abs(W) <= 0.2, W[:, 1] >= 0.05 * (np.arange(9) > 0)]},
    ],
)
def test_terms_in_the_stacked_matrix_are_honoured(terms, solver):
    T, y = matrices(n_classes=3)
    problem = JointProblem.from_matrices(T, y, n_heads=None, **{f"matrix_{k}": f for k, f in terms.items()})
    result = solve(problem, solver)
    optimum = written_out(T, y, **terms)
    assert result.converged and result.violation <= 1e-6
    assert result.objective == pytest.approx(optimum, abs=0.05)
    assert result.lower_bound is None if "penalty" in terms else result.lower_bound <= optimum


def test_terms_in_the_matrix_serve_a_fixed_rank_and_bags():
    problem = JointProblem(*generated(20), matrix_constraints=lambda W: [cp.abs(W) <= 0.1])
    fixed = solve(problem, tol=1e-2)
    free = solve(problem.replace(n_heads=None))
    assert fixed.converged and free.converged and free.objective < fixed.objective
    assert all(0.09 < np.abs(found.w @ found.r.T).max() <= 0.1 + 1e-6 for found in (fixed, free))


def test_terms_that_cannot_be_honoured_say_why():
    free = JointProblem(*generated(20), n_heads=None)
    with pytest.raises(UnsupportedProblemError, match=r"without matrix_penalty .*: use nuclear"):
        solve(free.replace(matrix_penalty=cp.sum_squares), "lagrangian")
    with pytest.raises(UnsupportedProblemError, match=r"term on the factors .* matrix_penalty"):
        solve(free.replace(penalty="l1:1"))
    with pytest.raises(UnsupportedProblemError, match="must be convex"):
        solve(free.replace(matrix_penalty=lambda W: -cp.sum_squares(W)))
    with pytest.raises(ValueError, match="must return a scalar"):
        solve(free.replace(matrix_penalty=cp.abs))
    with pytest.raises(ValueError, match="function of the stacked W"):
        free.replace(matrix_penalty=L1(1.0))
    with pytest.warns(SolverWarning, match="no feasible point"):
        solve(free.replace(matrix_constraints=lambda W: [W >= 1, W <= 0]))
