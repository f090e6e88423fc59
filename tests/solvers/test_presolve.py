"""Offsets, units and the span: the optimum stays, and everything that a user sees is in the stated terms."""

from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest

import wgi
from helpers import generated, literal_moments
from wgi.solvers import Algorithm, JointProblem, Lagrangian, Point, SolverWarning, Support, solve

SOLVERS = [
    ("lagrangian", {"n_heads": None, "loss": "logistic"}),
    ("lagrangian", {"n_heads": None}),
    ("lagrangian", {"n_heads": 1, "loss": "squared_hinge"}),
    ("proximal", {"n_heads": None, "loss": "logistic"}),
    ("nuclear:scs", {"n_heads": None}),
    ("alternating", {"n_heads": 1}),
    (None, {"n_heads": 1}),
]


def matrices(n=40, shape=(3, 4)):
    rng = np.random.default_rng(0)
    T = rng.standard_normal((n, *shape))
    return T, T[:, 0].sum(axis=1) + rng.standard_normal(n) > 0


def wide_bags(m=80):
    y = np.arange(8) % 2
    return np.random.default_rng(0).standard_normal((8, 2, m)) * (1 + y[:, None, None]) / 4, y


@pytest.mark.parametrize(("solver", "settings"), SOLVERS)
@pytest.mark.parametrize(("offset", "unit"), [(1e5, 1.0), (0.0, 1e-26), (1e5, 1e12)])
def test_matrices_have_the_same_optimum_at_any_offset_and_in_any_units(solver, settings, offset, unit):
    T, y = matrices()
    plain = solve(JointProblem.from_matrices(T, y, **settings), solver)
    moved = unit * (T + offset * np.array([[1], [-0.3], [0.6]]))
    problem = JointProblem.from_matrices(moved, y, C=1 / unit, **settings)
    result = solve(problem, solver)
    assert result.converged and result.objective * unit == pytest.approx(plain.objective, rel=2e-3)
    assert result.objective == pytest.approx(problem.objective(*result.point), rel=1e-8)
    assert result.lower_bound == pytest.approx(problem.dual_bound(result.dual), rel=1e-6)
    assert result.decision_function(moved) == pytest.approx(plain.decision_function(T), abs=0.2)


def test_the_ridges_and_the_covariates_follow_the_unit_and_the_offset(rng):
    T, y = matrices()
    Z = rng.standard_normal((len(y), 2)) + y[:, None]
    settings = {"n_heads": None, "loss": "logistic"}
    plain = JointProblem.from_matrices(T, y, ridge=2.0, covariates=Z, covariate_ridge=3.0, **settings)
    unit = 1e-20
    moved = JointProblem.from_matrices(
        unit * T, y, 1 / unit, ridge=2 * unit, covariates=Z + 1e6, covariate_ridge=3 / unit, **settings
    )
    expected = solve(plain, "nuclear:clarabel")
    result = solve(moved, tol=1e-7)
    assert result.converged and unit * result.objective == pytest.approx(expected.objective, rel=1e-6)
    assert result.v == pytest.approx(expected.v, abs=1e-3)
    assert moved.critical_C() * unit == pytest.approx(plain.critical_C())


def test_the_start_the_callback_and_the_history_are_in_the_stated_terms():
    T, y = matrices()
    problem = JointProblem.from_matrices(1e-9 * (T + 1e4), y, 1e9, None, loss="logistic")
    seen = []
    result = solve(problem, callback=lambda point, row: seen.append(problem.objective(*point)))
    assert seen == pytest.approx([row.objective for row in result.history], rel=1e-9)
    assert result.history[-1].bound == result.lower_bound
    assert solve(problem, init=result).history[0].objective == pytest.approx(result.objective, rel=1e-9)


def test_w_0_comes_with_the_critical_C_in_the_stated_units():
    T, y = matrices()
    critical = 1 / np.linalg.norm(np.tensordot(y - y.mean(), 1e-12 * T, 1), 2)
    with pytest.warns(SolverWarning, match=f"raise it above {critical:.3g}".replace("+", r"\+")):
        solve(JointProblem.from_matrices(1e-12 * (T + 1e3), y, n_heads=None, loss="logistic"))


@pytest.mark.filterwarnings("ignore::wgi.solvers.SolverWarning")
def test_the_objective_of_far_bags_keeps_its_digits():
    bags, y = generated(12, m=2)
    bags = [bag + 1e6 for bag in bags]
    result = solve(JointProblem(bags, y, loss="squared_hinge"), max_iter=3, certify=False)
    exact = np.vectorize(Fraction)
    w = exact(result.w[0, :, 0])
    r = exact(result.r[:, 0])
    bias = Fraction(result.b[0])
    scores = np.array([float((exact(bag) @ w * (exact(bag) @ r[:-1] + r[-1])).mean() - bias) for bag in bags])
    losses = np.square(np.maximum(1 - np.where(y, scores, -scores), 0.0))
    assert result.objective == pytest.approx(float(w @ w + r @ r) / 2 + losses.sum(), rel=1e-7)


@pytest.mark.parametrize("case", ["stored", "instances", "streamed", "large bags", "matrices without a copy"])
def test_centred_products_are_those_of_the_matrices_less_one_over_the_unit(case, rng, tmp_path, monkeypatch):
    y = np.arange(9) % 3
    if case == "matrices without a copy":
        problem = JointProblem.from_matrices(1e-5 * (50 + rng.standard_normal((9, 40, 50))), y)
        monkeypatch.setenv("WGI_MEMORY_GB", "0.0005")
    elif case == "large bags":
        problem = JointProblem(1e3 * rng.standard_normal((9, 2000, 2)), y)
    else:
        bags = wgi.Bags(100 * (30 + rng.standard_normal((9, 3, 4 if case == "stored" else 400))))
        if case == "streamed":
            wgi.write(wgi.Dataset(bags, y), tmp_path / "shards")
            bags = wgi.read(tmp_path / "shards").bags
        problem = JointProblem(bags, y)
    presolved = problem.presolved(["offset", "units"])
    monkeypatch.undo()
    assert presolved.is_centred and presolved.unit != 1
    T = presolved.problem.matrices
    stated = (literal_moments(problem.bags) if problem.has_bags else problem.matrices) / presolved.unit
    assert np.abs(np.diff(T - stated, axis=0)).max() < 1e-9 and np.abs(T).max() < 100

    products = presolved.problem.products
    w = rng.standard_normal((3, T.shape[1], 2))
    r = rng.standard_normal((T.shape[2], 2))
    theta = rng.standard_normal((9, 3))
    some = np.array([1, 4, 5])
    pooled = T @ r
    adjoint = T.mT[:, None] @ w
    combined = np.tensordot(theta.T, T, 1)
    scores, pullback = products.scores(w, r)
    pairs = [
        (products.pool(r), pooled),
        (products.adjoint(w), adjoint),
        (products.combine(theta), combined),
        (scores, np.einsum("lak,iak->il", w, pooled)),
        (products.scores_of(some, False)(w, r)[0], scores[some]),
        *zip(pullback(theta), (combined @ r, (combined.mT @ w).sum(axis=0)), strict=True),
        *zip(
            products.jacobian_rows(w, r, some, some % 3), (pooled[some], adjoint[some, some % 3]), strict=True
        ),
        (problem.scores(*presolved.restored(Point(w, r, np.zeros(3)))), scores),
    ]
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, atol=1e-8)
    rows, columns = products.entry_bounds
    assert (np.abs(T) <= (1 + 1e-9) * rows[:, :, None] * columns[:, None]).all()


@pytest.mark.parametrize("case", ["few instances", "zero features", "rows", "columns"])
def test_the_optimum_lies_in_the_span(case, rng):
    bags, y = wide_bags()
    settings = {"n_heads": None, "loss": "logistic", "C": 5.0, "covariates": rng.standard_normal((8, 70)) / 9}
    if case == "zero features":
        bags = np.tile(bags, (1, 4, 1)) * (np.arange(80) % 9 == 0) * 3
    if case in ("rows", "columns"):
        problem = JointProblem.from_matrices(bags if case == "rows" else bags.mT, y, **settings)
    else:
        problem = JointProblem(bags, y, **settings)
    reduced = problem.presolved().problem
    assert max(reduced.matrix_shape) <= 17 and reduced.n_covariates == 8
    result = solve(problem, tol=1e-6)
    assert result.converged and result.w.any()
    assert result.objective == pytest.approx(problem.objective(*result.point), rel=1e-12)
    assert problem.dual_bound(result.dual) == pytest.approx(result.objective, rel=2e-6)


def test_few_instances_of_very_many_features_are_solved_with_a_proof():
    problem = JointProblem(*wide_bags(50_000), n_heads=None, loss="logistic")
    result = solve(problem)
    assert result.converged and result.gap <= 1e-3 and result.w.shape[1] == 50_000
    assert result.objective == pytest.approx(problem.objective(*result.point), rel=1e-10)
    assert 0 < problem.critical_C() < 1


def test_ordinary_data_are_left_as_they_are():
    for problem in (JointProblem(*generated(40)), JointProblem.from_matrices(*matrices())):
        assert problem.presolved().problem is problem


def test_a_penalty_gets_the_stated_units_and_features_but_not_the_offset():
    T, y = matrices(12, (1, 64))
    settings = {"n_heads": None, "C": 1e-4, "matrix_penalty": lambda W: cp.sum(cp.abs(W))}
    problem = JointProblem.from_matrices(1e4 * (T + 1e5), y, **settings)
    presolved = problem.presolved()
    assert presolved.is_centred and presolved.unit == 1 and presolved.problem.matrix_shape == (1, 64)


def test_a_users_solver_gets_the_stated_problem_unless_it_declares_otherwise():
    T, y = matrices()
    problem = JointProblem.from_matrices(1e-9 * (T + 1e4), y, 1e9, None, loss="logistic")
    given = []

    class Inheriting(Lagrangian):
        def minimize(self, problem, run):
            given.append(problem)
            return super().minimize(problem, run)

    class Declaring(Algorithm):
        name = "declaring"
        supports = {"free": Support()}  # noqa: RUF012
        invariances = ("offset", "units")

        def minimize(self, problem, run):
            return Lagrangian().minimize(problem, run)

    def preconditioner(subproblem):
        given.append(subproblem.problem)

    def function(problem, run):
        given.append(problem)
        with run.presolved() as presolved:
            return presolved.restored(Lagrangian().minimize(presolved.problem, run))

    for solver in (Inheriting(), Lagrangian(inner=wgi.solvers.LBFGS(), preconditioner=preconditioner)):
        with pytest.warns(SolverWarning):
            solve(problem, solver, max_iter=1)
    best = solve(problem).objective
    for solver in (Declaring(), function):
        result = solve(problem, solver)
        assert result.converged and result.objective == pytest.approx(best, rel=1e-3)
    assert len(given) == 3 and all(item is problem for item in given)


def test_a_point_outside_the_span_pays_for_its_whole_norm():
    problem = JointProblem(*wide_bags(), n_heads=None, loss="logistic", C=5.0)
    outside = np.linalg.svd(problem.bags.instances).Vh[-1]

    class Straying(Lagrangian):
        invariances = ("span",)

        def __call__(self, problem, run):
            point = super().__call__(problem, run)
            return point._replace(w=point.w + outside[:, None])

    result = solve(problem, Straying())
    assert not result.converged and result.objective == pytest.approx(problem.objective(*result.point))
