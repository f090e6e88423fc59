import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import (
    awkward_cases,
    generated,
    literal_moments,
    literal_objective,
    literal_signs,
    never_rises,
    spread_only,
)
from wgi.solvers import JointProblem, SolverWarning, Status, UnsupportedProblemError, solve

pytestmark = pytest.mark.filterwarnings("error")


def assert_dual_feasible(bags, y, costs, dual):
    pulls = dual * literal_signs(y)
    matrix = np.einsum("il,iac->lac", pulls, literal_moments(bags))
    assert np.all(dual >= 0) and np.all(dual <= costs)
    np.testing.assert_allclose(pulls.sum(axis=0), 0, atol=1e-12 * max(1, dual.sum()))
    assert np.linalg.norm(matrix.reshape(-1, matrix.shape[2]), 2) <= 1 + 1e-10


@given(st.integers(0, 1000), st.integers(2, 4))
def test_any_multipliers_become_a_feasible_dual(seed, n_classes):
    bags, y = generated(20, n_classes=n_classes, seed=seed)
    problem = JointProblem(bags, y, C=2)
    alpha = 3 * np.random.default_rng(seed).standard_normal(problem.signs.shape)
    assert_dual_feasible(bags, y, 2, problem.feasible_dual(alpha))
    assert problem.dual_bound(alpha) == pytest.approx(problem.feasible_dual(alpha).sum())


@pytest.mark.parametrize(("n_classes", "C", "weighted"), [(2, 0.1, 0), (2, 100, 1), (3, 1, 0), (4, 5, 1)])
def test_the_lagrangian_brackets_clarabels_optimum(n_classes, C, weighted):
    bags, y = generated(50, n_classes=n_classes)
    weights = np.arange(50.0) % 4 if weighted else np.ones(50)
    problem = JointProblem(bags, y, C, None, weights)
    ours = solve(problem)
    reference = solve(problem, "nuclear:clarabel")
    optimum = literal_objective(bags, y, C, *reference.point, weights)
    assert ours.converged and reference.converged and ours.gap <= 1e-3 and never_rises(ours)
    assert ours.lower_bound <= optimum <= ours.objective * (1 + 1e-6)
    assert ours.lower_bound == pytest.approx(ours.dual.sum())
    assert_dual_feasible(bags, y, C * weights[:, None], ours.dual)


def test_scs_agrees_with_a_tight_lagrangian():
    problem = JointProblem(*generated(), n_heads=None)
    tight = solve(problem, tol=1e-6)
    assert tight.gap <= 1e-6
    assert solve(problem, "nuclear:scs").objective == pytest.approx(tight.objective, rel=2e-3)


def test_scs_is_not_believed_against_its_own_gap(rng):
    y = np.arange(24) % 2
    bags = [[1e-6, 1, 1] * (rng.normal(size=(6, 3)) + 1.2 * label * np.eye(3)[0]) for label in y]
    with pytest.warns(SolverWarning):
        result = solve(JointProblem(bags, y, 1e6, None), "nuclear:scs", max_iter=2000)
    assert result.gap > 0.01 and not result.converged


def test_the_heads_grow_past_the_first_few():
    result = solve(JointProblem(*generated(200, m=14, n_classes=3), n_heads=None))
    assert result.converged and result.n_heads > 8


@pytest.mark.parametrize("case", [*awkward_cases(), "spread"])
def test_the_gap_closes_on_awkward_data(case):
    import wgi

    bags, y = spread_only() if case == "spread" else awkward_cases()[case]
    bags = wgi.Standardize().fit_transform(bags) if case == "offset" else bags
    assert solve(JointProblem(bags, y, n_heads=None)).gap <= 1e-3


@pytest.mark.parametrize("n_classes", [2, 6])
def test_the_lagrangian_with_one_head_is_no_worse_than_the_alternation(n_classes):
    problem = JointProblem(*generated(120, n_classes=n_classes))
    result = solve(problem, "lagrangian")
    assert result.converged and result.n_heads == 1 and result.objective <= 1.01 * solve(problem).objective


@pytest.mark.parametrize(("seed", "n_classes", "heads"), [(0, 2, 1), (2, 3, 2)])
def test_multistart_is_repeatable_and_matches_the_best_of_many_starts(seed, n_classes, heads):
    problem = JointProblem(*generated(60, n_classes=n_classes, seed=seed), C=5, n_heads=heads)
    result = solve(problem, "multistart", tol=1e-4)
    np.testing.assert_array_equal(result.r, solve(problem, "multistart", tol=1e-4).r)
    assert result.objective <= solve(problem, tol=1e-4).objective and never_rises(result)
    others = [solve(problem, init="random", random_state=start, tol=1e-3).objective for start in range(6)]
    assert result.objective <= min(1.005 * min(others), solve(problem, "lagrangian").objective)
    assert result.lower_bound == pytest.approx(solve(problem.replace(n_heads=None)).objective, rel=1e-3)


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("alternating:native", {"n_heads": None}),
        ("multistart", {"n_heads": None}),
        ("alternating:native", {"penalty": lambda w, r: 0}),
        ("lagrangian", {"nonnegative": True}),
        ("nuclear:scs", {}),
        ("nuclear:osqp", {"n_heads": None}),
        ("alternating:nothing", {}),
    ],
)
def test_a_solver_refuses_what_it_cannot_honour(solver, options):
    with pytest.raises(UnsupportedProblemError):
        solve(JointProblem(*generated(20), **options), solver)


def test_a_users_solver_is_stopped_and_judged_by_the_driver():
    problem = JointProblem(*generated())

    def stands_still(problem, run):
        while not run.record(*run.init, alpha=1e9 * problem.costs):
            pass
        return run.init

    with pytest.warns(SolverWarning, match="iteration limit"):
        result = solve(problem, stands_still, max_iter=3)
    assert [record.iteration for record in result.history] == [1, 2, 3]
    assert result.objective == 60.5 and 0 < result.lower_bound < solve(problem).objective
    assert solve(problem, lambda problem, run: run.init).status == Status.FINISHED


def test_nonsense_from_a_solver_is_not_accepted():
    problem = JointProblem(*generated())
    with pytest.raises(ValueError, match="must have shapes"):
        solve(problem, lambda problem, run: (np.zeros(4), np.zeros(5), 0.0))
    with pytest.warns(SolverWarning, match="failed"):
        assert (
            solve(problem, lambda problem, run: [np.nan * part for part in run.init]).status == Status.FAILED
        )


@pytest.mark.parametrize(
    ("solver", "heads"), [(None, 1), ("multistart", 1), (None, None), ("alternating:osqp", 1)]
)
def test_a_time_limit_is_reported(solver, heads):
    with pytest.warns(SolverWarning, match="time limit"):
        result = solve(JointProblem(*generated(), n_heads=heads), solver, time_limit=1e-9)
    assert result.status == Status.TIME_LIMIT and np.isfinite(result.objective)


@pytest.mark.parametrize(
    "options", [{"C": 0}, {"C": np.nan}, {"n_heads": 0}, {"n_heads": 1.5}, {"sample_weight": -np.ones(20)}]
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        JointProblem(*generated(20), **options)
