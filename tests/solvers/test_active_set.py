"""The compiled QP method, against the optimality conditions and the interior-point method."""

import numpy as np
import pytest

from helpers import generated
from wgi.solvers import HingeQP, JointProblem, solve
from wgi.solvers._qp import screening
from wgi.solvers._qp.active_set import active_set
from wgi.solvers._qp.interior_point import interior_point


def random_qp(rng, n, d, n_biases=1, cost=1.0, scale=1.0, distinct=None, rare=0.5):
    signs = np.where(np.arange(n) // n_biases < max(1, rare * n / n_biases), 1.0, -1.0)
    features = rng.standard_normal((n, d)) + 0.4 * signs[:, None]
    if distinct:
        features = features[rng.integers(distinct, size=n)].round()
    rows = scale * signs[:, None] * features
    costs = cost * rng.uniform(0.5, 2, n)
    return HingeQP(rows, np.ones(n), costs, signs, np.arange(n) % n_biases, n_biases)


SHAPES = {
    "tall": {"n": 400, "d": 6},
    "wide": {"n": 30, "d": 90},
    "square": {"n": 40, "d": 39},
    "several biases": {"n": 240, "d": 8, "n_biases": 4},
    "tied rows": {"n": 200, "d": 4, "distinct": 12},
    "w = 0": {"n": 200, "d": 3, "scale": 1e-3, "rare": 0.05},
    "no slack": {"n": 30, "d": 25, "cost": 1e7},
    "every row short": {"n": 60, "d": 5, "cost": 1e-5},
    "large features": {"n": 100, "d": 5, "scale": 100.0},
    "zero features": {"n": 20, "d": 3, "scale": 0.0},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_answers_meet_the_optimality_conditions_from_any_start(shape, rng):
    for _ in range(5):
        qp = random_qp(rng, **SHAPES[shape])
        reference = interior_point(qp, bool)
        anywhere = rng.standard_normal(qp.rows.shape[1]), rng.standard_normal(qp.n_biases)
        for guess in (None, anywhere, reference[:2]):
            x, b, alpha = active_set(qp, bool, guess)
            shortfalls = qp.shortfalls(x, b)
            size = alpha.max()
            np.testing.assert_allclose(alpha @ qp.rows, x, atol=1e-8 * (1 + size * np.abs(qp.rows).max()))
            np.testing.assert_allclose(np.bincount(qp.scores, alpha * qp.signs), 0, atol=1e-8 * size)
            assert np.all((alpha >= -1e-8 * size) & (alpha <= qp.costs + 1e-8 * size))
            assert not alpha[shortfalls < -1e-8].any()
            np.testing.assert_array_equal(alpha[shortfalls > 1e-8], qp.costs[shortfalls > 1e-8])
            assert qp.objective(x, b) <= qp.objective(*reference[:2]) * (1 + 1e-8)


@pytest.mark.parametrize("shape", [*SHAPES.values(), {"n": 600, "d": 20, "n_biases": 40}])
def test_rough_normal_equations_reach_the_same_optimum(shape, rng):
    qp = random_qp(rng, **shape)
    exact = active_set(qp, bool, None)
    rough = interior_point(qp, bool, is_rough=True)
    assert qp.objective(*rough[:2]) == pytest.approx(qp.objective(*exact[:2]), rel=1e-6)


def test_it_looks_at_the_clock_between_runs_of_steps(rng):
    qp = random_qp(rng, 400, 6)
    whole = qp.objective(*active_set(qp, bool)[:2])
    work = 10 * qp.rows.size
    assert active_set(qp, lambda: True, work_a_run=work) is None
    assert qp.objective(*active_set(qp, bool, work_a_run=work)[:2]) == pytest.approx(whole, rel=1e-9)


@pytest.mark.parametrize("fault", ["gives up", "is wrong"])
def test_the_interior_point_method_takes_over(fault, monkeypatch):
    def faulty(qp, is_late, guess):
        answer = active_set(qp, is_late, guess)
        return None if fault == "gives up" else answer._replace(x=0.5 * answer.x)

    problem = JointProblem(*generated(80))
    expected = solve(problem).objective
    monkeypatch.setattr(screening, "active_set", faulty)
    result = solve(problem)
    assert result.converged and result.objective == pytest.approx(expected, rel=0.02)
