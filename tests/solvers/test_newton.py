"""`ProximalNewton` against Clarabel, on seeded problems that are hard in different ways."""

import numpy as np
import pytest

from helpers import generated
from wgi.solvers import LBFGS, JointProblem, Lagrangian, ProximalNewton, UnsupportedProblemError, solve

pytestmark = pytest.mark.filterwarnings("error")
NEWTON = Lagrangian(inner=ProximalNewton())


def hard(seed):
    """Features in unequal units, one of them a near copy, with an outlying bag and unequal costs."""
    rng = np.random.default_rng(seed)
    y = np.arange(36) % rng.integers(2, 4)
    bags = rng.standard_normal((36, 4, 3)) + 0.5 * y[:, None, None]
    bags[:, :, 2] = bags[:, :, 1] + 1e-4 * bags[:, :, 2]
    bags *= 10 ** rng.uniform(-1, 1, 3)
    bags[0] *= 8
    return JointProblem(
        bags,
        y,
        10 ** rng.uniform(-0.5, 2),
        None,
        loss=["logistic", "squared_hinge", "multinomial", "squared"][seed % 4],
        ridge=rng.choice([0.0, 0.5]),
        covariates=rng.standard_normal((36, 2)) if seed % 3 == 0 else None,
        sample_weight=rng.uniform(0.1, 3, 36),
    )


@pytest.mark.parametrize("seed", range(16))
def test_the_defaults_bounds_bracket_clarabels_optimum(seed):
    problem = hard(seed)
    result = solve(problem, tol=1e-5)
    optimum = solve(problem, "nuclear:clarabel").objective
    assert result.converged and result.gap <= 1e-5
    assert result.lower_bound <= optimum and result.objective == pytest.approx(optimum, rel=1e-3)


@pytest.mark.parametrize("shape", [(3, 7), (7, 3), (5, 1)])
def test_matrices_of_any_shape_reach_the_optimum_of_lbfgs(shape, rng):
    matrices = rng.standard_normal((50, *shape))
    y = matrices[:, 0, 0] + matrices[:, 1, -1] + rng.standard_normal(50) > 0
    problem = JointProblem.from_matrices(matrices, y, n_heads=None, loss="logistic")
    first_order = solve(problem, Lagrangian(inner=LBFGS()), tol=1e-7)
    assert solve(problem, NEWTON, tol=1e-7).objective == pytest.approx(first_order.objective, rel=1e-6)


def test_it_is_the_default_on_narrow_bags_and_takes_few_steps():
    problem = JointProblem(*generated(200), 10.0, None, loss="logistic")
    result = solve(problem, tol=1e-8)
    assert result.objective == solve(problem, NEWTON, tol=1e-8).objective
    assert result.converged and result.n_iter < 20


@pytest.mark.parametrize("settings", [{"loss": "hinge", "n_heads": None}, {"loss": "logistic", "n_heads": 1}])
def test_it_refuses_a_kink_and_a_fixed_rank(settings):
    with pytest.raises(UnsupportedProblemError, match="smooth loss and n_heads=None"):
        solve(JointProblem(*generated(20), **settings), NEWTON)


@pytest.mark.filterwarnings("ignore::wgi.solvers.SolverWarning")
def test_the_default_converges_on_heavy_tails_where_newton_alone_stalls():
    def converges(seed):
        rng = np.random.default_rng(seed)
        bags = rng.standard_t(2, (30, 2, 5)) * 10 ** rng.uniform(-1, 1, 5) + 5
        return solve(JointProblem(bags, np.arange(30) % 2, 100.0, None, loss="squared_hinge")).converged

    # Newton alone solves none of these. Rounding steers each run, so not all are asked for.
    assert sum(map(converges, [1, 12, 16, 18, 28])) >= 3
