"""The parts of `Lagrangian`: each against its formula, and each swapped for another."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

import wgi
from helpers import generated, literal_moments
from wgi.solvers import (
    LBFGS,
    AugmentedLagrangian,
    GaussNewton,
    JointProblem,
    Kronecker,
    Lagrangian,
    MoreauEnvelope,
    SmoothLoss,
    SolverWarning,
    Subproblem,
    VariableProjection,
    solve,
)

pytestmark = pytest.mark.filterwarnings("error")


def scipy_lbfgs(subproblem, preconditioner):
    options = {"maxiter": 60, "ftol": 0, "gtol": 0}
    found = optimize.minimize(subproblem, subproblem.start, jac=True, method="L-BFGS-B", options=options)
    return subproblem.point_of(found.x)


class QuadraticPenalty(AugmentedLagrangian):
    def update(self, term, theta, primal_error, dual_error):
        return replace(term, rho=2 * term.rho if primal_error > dual_error else term.rho)


def small(loss, **settings):
    bags, y = generated(30, n_classes=3)
    covariates = np.random.default_rng(0).standard_normal((30, 2))
    return JointProblem(bags, y, 0.5, None, loss=loss, covariates=covariates, covariate_ridge=3.0, **settings)


def random_point(problem, rng, k=2):
    shapes = [(problem.n_scores, problem.n_features, k), (problem.n_features + 1, k), (problem.n_scores,)]
    if problem.covariates is not None:
        shapes.append((problem.n_scores, problem.n_covariates))
    return problem.checked_point([0.3 * rng.standard_normal(shape) for shape in shapes])


@pytest.mark.parametrize(
    ("loss", "ridge", "parts"),
    [
        ("hinge", 0, {"inner": scipy_lbfgs}),
        ("hinge", 0, {"preconditioner": None, "screening": 0}),
        ("hinge", 0, {"smoothing": QuadraticPenalty(period=None)}),
        ("logistic", 0, {"inner": LBFGS(5), "preconditioner": Kronecker(), "initial_rank": 1}),
        ("logistic", 2, {"inner": VariableProjection(), "preconditioner": GaussNewton(neglected=0)}),
        ("squared_hinge", 0, {"inner": VariableProjection(), "preconditioner": None}),
    ],
)
def test_swapped_parts_bracket_clarabels_optimum(loss, ridge, parts):
    problem = small(loss, ridge=ridge)
    result = solve(problem, Lagrangian(**parts))
    optimum = solve(problem, "nuclear:clarabel").objective
    assert result.converged and result.lower_bound <= optimum <= result.objective * (1 + 1e-6)
    assert result.objective != solve(problem).objective


def test_an_inner_method_may_change_the_rank():
    def with_a_spare_head(subproblem, preconditioner):
        w, r, b, v = LBFGS()(subproblem, preconditioner)
        return np.dstack([w, 0 * w[:, :, :1]]), np.hstack([r, 0 * r[:, :1]]), b, v

    assert solve(small("logistic"), Lagrangian(inner=with_a_spare_head)).gap <= 1e-3


def test_an_estimator_takes_a_solver_with_its_own_parts():
    bags, y = generated(30)
    own = wgi.JointSVM(n_heads=None, solver=Lagrangian(inner=scipy_lbfgs)).fit(bags, y)
    usual = wgi.JointSVM(n_heads=None).fit(bags, y)
    assert own.result_.objective == pytest.approx(usual.result_.objective, rel=1e-3)


def test_a_model_file_keeps_the_parts_of_its_solver(tmp_path):
    bags, y = generated(20)
    solver = Lagrangian(inner=LBFGS(9), preconditioner=None, smoothing=AugmentedLagrangian(period=3))
    wgi.save(wgi.JointSVM(n_heads=None, solver=solver).fit(bags, y), tmp_path / "model.wgi")
    assert wgi.load(tmp_path / "model.wgi").solver == solver


def test_an_inner_method_that_does_not_work_is_found_out():
    problem = small("logistic")
    with pytest.warns(SolverWarning, match="not converged"):
        idle = solve(problem, Lagrangian(inner=lambda subproblem, _: subproblem.point, patience=2))
    assert idle.status == "inexact"
    with pytest.raises(ValueError, match="inner method returned a point with NaN"):
        solve(problem, Lagrangian(inner=lambda subproblem, _: subproblem.point_of(np.nan * subproblem.start)))
    with pytest.raises(ValueError, match="inner method must return a point"):
        solve(problem, Lagrangian(inner=lambda subproblem, _: subproblem.start))
    with pytest.raises(ValueError, match="needs a smooth loss"):
        solve(small("hinge"), Lagrangian(inner=VariableProjection()))


@pytest.mark.parametrize(
    "settings",
    [{"inner": "newton"}, {"inner": LBFGS}, {"preconditioner": 3}, {"smoothing": None}, {"forcing": 0}],
)
def test_a_wrong_part_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Lagrangian(**settings)


def test_a_subproblem_is_the_objective_with_its_gradient(rng):
    problem = small("logistic", ridge=0.7)
    point = random_point(problem, rng)
    term = SmoothLoss(problem.loss, problem.y, problem.costs, 0.1)
    subproblem = Subproblem(problem, point, problem.scores(*point), term, 1e-3)
    value, gradient = subproblem(subproblem.start)
    expected = optimize.approx_fprime(subproblem.start, lambda x: problem.objective(*subproblem.point_of(x)))
    assert value == pytest.approx(problem.objective(*point))
    np.testing.assert_allclose(gradient, expected, atol=1e-4)


@pytest.mark.parametrize("band", [0.1, 3.0])
def test_the_preconditioner_inverts_the_gauss_newton_matrix(band, rng):
    bags, y = generated(20, n_classes=3)
    problem = JointProblem(bags, y, 0.1, 2)
    point = random_point(problem, rng).scaled(4)
    scores = problem.scores(*point)
    rho = rng.uniform(1, 2, (20, 3))
    term = MoreauEnvelope(problem.loss, problem.y, problem.costs, band, 0 * rho, rho)
    # The envelope is curved from the margin to where its multiplier reaches the cost.
    shortfall = 1 - problem.y * scores
    is_curved = (shortfall > -band) & (shortfall < 0.1 / rho + band)
    moments = literal_moments(bags)
    matrix = np.diag(np.r_[np.ones(34), np.full(3, 0.3 * rho.mean())])
    for i, score in np.argwhere(is_curved):
        one = np.eye(3)[score]
        row = np.r_[
            np.outer(one, moments[i] @ point.r).ravel(), (moments[i].T @ point.w[score]).ravel(), -one
        ]
        matrix += rho[i, score] * np.outer(row, row)
    inverse = GaussNewton(neglected=0)(Subproblem(problem, point, scores, term, 1e-3))
    vector = rng.random(37)
    # Few rows and many take different forms.
    assert (0 < is_curved.sum() < 15) == (band < 1)
    np.testing.assert_allclose(matrix @ inverse(vector), vector, atol=1e-3)


@pytest.mark.parametrize(("loss", "ridge"), [("logistic", 0.0), ("logistic", 0.7), ("squared_hinge", 0.0)])
@pytest.mark.parametrize("length", [1e-3, 1.0, 100.0])
def test_the_line_search_ends_near_the_least_point_with_its_true_gradient(loss, ridge, length, rng):
    problem = small(loss, ridge=ridge)
    point = random_point(problem, rng)
    term = SmoothLoss(problem.loss, problem.y, problem.costs, 0.1)
    subproblem, fresh = (Subproblem(problem, point, problem.scores(*point), term, 1e-3) for _ in range(2))
    value, gradient = subproblem(subproblem.start)
    direction = -length * gradient / np.linalg.norm(gradient)
    x, least, slopes = subproblem.line_search(subproblem.start, value, direction, gradient @ direction)
    assert value > least == pytest.approx(problem.objective(*subproblem.point_of(x)))
    np.testing.assert_allclose(slopes, fresh(x)[1], atol=1e-9)
    assert abs(slopes @ direction) <= 0.2 * abs(gradient @ direction)


def test_rounds_reach_an_accuracy_that_rough_products_cannot(rng):
    y = np.arange(40) % 2
    problem = JointProblem(rng.standard_normal((40, 20, 90)), y, 0.1, None, loss="squared_hinge")
    was_rough = []

    def watched(subproblem, preconditioner):
        was_rough.append(subproblem.is_rough)
        return LBFGS()(subproblem, preconditioner)

    assert solve(problem, Lagrangian(inner=watched), tol=1e-8).gap <= 1e-8
    assert was_rough[0] and not was_rough[-1]


@pytest.fixture(scope="module")
def wide():
    """About the least problem whose dual matrix is only estimated."""
    rng = np.random.default_rng(0)
    y = np.arange(300) % 10
    bags = rng.standard_normal((300, 17, 200))
    bags[:, :, 0] += y[:, None] - 4.5
    problem = JointProblem(bags, y, 0.003, None, loss="multinomial")
    assert problem.products.is_wide(10)
    return problem


@pytest.mark.parametrize("error", [1.0, 1.1])
def test_wide_bags_are_proved_with_few_dual_matrices_even_if_the_estimates_are_too_high(
    wide, error, monkeypatch
):
    products = wide.products
    combine = products.combine
    sketch = products.sketch
    formed = []
    monkeypatch.setattr(products, "combine", lambda theta: formed.append(theta) or combine(theta))
    monkeypatch.setattr(products, "sketch", lambda bags, theta, *rest: sketch(bags, error * theta, *rest))
    result = solve(wide, tol=5e-2, max_iter=10)
    assert result.converged and result.w.any() and len(formed) <= 2
    assert np.linalg.norm(combine(result.dual).reshape(-1, 201), 2) <= 1 + 1e-9


def test_the_core_is_each_matrix_between_the_bases(wide, rng):
    left = rng.standard_normal((10, 200, 2))
    right = rng.standard_normal((201, 3))
    bags = np.array([0, 7, 8, 150])
    expected = left.mT @ literal_moments(wide.bags[bags])[:, None] @ right
    np.testing.assert_allclose(wide.products.core(bags, left, right), expected, atol=1e-2)


def test_rounds_in_the_core_reach_the_optimum_of_rounds_on_all_the_unknowns(wide, monkeypatch):
    core = wide.products.core
    formed = []
    monkeypatch.setattr(wide.products, "core", lambda *parts: formed.append(parts) or core(*parts))
    problem = wide.replace(C=0.01)
    whole = solve(problem, Lagrangian(inner=VariableProjection()))
    assert not formed
    result = solve(problem, tol=1e-4)
    assert formed and result.converged
    assert whole.lower_bound <= result.objective and result.lower_bound <= whole.objective


def test_an_inner_method_that_falls_to_the_saddle_at_zero_has_not_converged():
    solver = Lagrangian(inner=lambda subproblem, _: subproblem.point_of(1e-12 * subproblem.start))
    with pytest.warns(SolverWarning, match="not converged"):
        assert not solve(JointProblem(*generated(20), loss="logistic"), solver).converged
