import warnings

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.svm import SVC

import wgi
from helpers import awkward_cases, generated, literal_objective, never_rises, spread_only
from wgi.solvers import Alternating, JointProblem, SolverWarning, Status, r_step, solve, solve_path, w_step
from wgi.solvers._products.instances import InstanceProducts
from wgi.solvers._qp.steps import DenseSteps
from wgi.solvers.result import Point

BACK_ENDS = ["alternating:native", "alternating:clarabel", "alternating:osqp"]
pytestmark = pytest.mark.filterwarnings("error")


def clarabel_optimum(problem, block, point, proximal=0.0):
    if block == "w":
        step = w_step(problem, point.r, proximal=proximal, previous=point.w)
    else:
        step = r_step(problem, point.w, proximal=proximal, previous=point.r)
    return step.problem.solve(solver="CLARABEL")


def test_wide_bags_never_form_the_moments(rng):
    problem = JointProblem(rng.standard_normal((30, 5, 300)), np.arange(30) % 2)
    assert isinstance(problem.products, InstanceProducts)
    assert solve(problem, tol=1e-3).converged


@pytest.mark.parametrize("solver", BACK_ENDS)
def test_the_first_step_is_the_ordinary_svm(solver, rng):
    bags, y = generated(80)
    weights = rng.uniform(0.5, 2, 80)
    means = wgi.integrate(bags, "mean")
    svm = SVC(kernel="linear", C=3, tol=1e-10).fit(means, y, sample_weight=weights)
    unweighted = np.eye(5)[:, -1:]
    expected = literal_objective(bags, y, 3, svm.coef_[:, :, None], unweighted, -svm.intercept_, weights)
    with pytest.warns(SolverWarning, match="Raise max_iter"):
        variant = Alternating(solver.split(":")[1], rescale=False)
        result = solve(JointProblem(bags, y, 3, sample_weight=weights), variant, max_iter=1)
    assert result.status == Status.MAX_ITER
    assert result.history[0].objective == pytest.approx(expected, rel=1e-4 if "osqp" in solver else 1e-6)


@pytest.mark.parametrize(
    ("data", "options", "proximal"),
    [
        ({}, {}, 0.0),
        ({"n": 600}, {"C": 10}, 0.0),
        ({"n_classes": 3}, {"n_heads": 2}, 0.0),
        ({"n": 16, "m": 30}, {}, 0.0),
        ({"n": 120, "m": 3, "n_classes": 8, "separation": 8}, {}, 0.0),  # some scores have w = 0
        ({}, {"sample_weight": np.arange(60) % 7, "anchor": 2.0}, 0.5),
        ({"bag_size": 6}, {"nonnegative": True, "n_heads": 2}, 0.0),
    ],
)
def test_each_native_step_matches_clarabel(data, options, proximal):
    problem = JointProblem(*generated(**data), **options)
    steps = DenseSteps(problem, proximal)
    point = problem.initial_point()
    for block in "wr" * 4:
        found = steps(block, point).point
        moved = np.sum((getattr(found, block) - getattr(point, block)) ** 2)
        value = problem.objective(*found) + proximal / 2 * moved
        assert value == pytest.approx(clarabel_optimum(problem, block, point, proximal), rel=1e-6)
        point = found


def test_a_step_on_many_bags_satisfies_the_kkt_conditions():
    bags, y = generated(30_000, m=3, bag_size=3)
    problem = JointProblem(bags, y)
    step = DenseSteps(problem, 0.0)("w", problem.initial_point())
    margins = problem.margins(*step.point)
    pulls = (step.alpha * problem.signs)[:, 0]
    np.testing.assert_allclose(pulls @ wgi.integrate(bags, "mean"), step.point.w.ravel(), atol=1e-3)
    assert abs(pulls.sum()) < 1e-4
    assert np.all(step.alpha[margins > 1.01] < 1e-3) and np.all(step.alpha[margins < 0.99] > 1 - 1e-3)


@given(st.integers(0, 1000), st.integers(2, 3), st.integers(1, 3), st.sampled_from([0.3, 1, 30]))
def test_the_objective_never_rises_and_is_the_literal_one(seed, n_classes, n_heads, C):
    bags, y = generated(30, 3, n_classes, seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SolverWarning)
        result = solve(JointProblem(bags, y, C, n_heads), max_iter=5)
    assert never_rises(result)
    assert result.objective == pytest.approx(literal_objective(bags, y, C, *result.point))
    assert result.lower_bound <= result.objective * (1 + 1e-12)


@pytest.mark.parametrize("solver", BACK_ENDS)
def test_converged_means_that_neither_step_improves(solver):
    problem = JointProblem(*generated(40, n_classes=3))
    result = solve(problem, solver)
    assert result.converged and never_rises(result)
    for block in "wr":
        assert clarabel_optimum(problem, block, result.point) >= result.objective * (1 - 1e-4)


@pytest.mark.parametrize("case", [case for case in awkward_cases() if case != "offset"])
def test_awkward_data_is_solved_without_standardising(case):
    bags, y = awkward_cases()[case]
    model = wgi.JointSVM().fit(bags, y)
    assert model.result_.converged and model.score(bags, y) > 0.95


def test_offset_data_is_still_classified_though_nothing_is_claimed():
    bags, y = awkward_cases()["offset"]
    with pytest.warns(SolverWarning, match="lost precision"):
        assert wgi.JointSVM().fit(bags, y).score(bags, y) > 0.95


@pytest.mark.parametrize("options", [{}, {"nonnegative": True}, {"n_heads": 2}])
@pytest.mark.parametrize("solver", BACK_ENDS[:2])
def test_equal_means_restart_from_the_dual(solver, options):
    bags, y = spread_only()
    if options.get("nonnegative"):
        bags = [bag[:, :1] for bag in bags]
    assert wgi.JointSVM(solver=solver, tol=1e-4, **options).fit(bags, y).score(bags, y) > 0.9


@pytest.mark.parametrize("solver", ["alternating:native", "alternating:clarabel", "multistart", "lagrangian"])
def test_a_tiny_C_warns_that_zero_is_optimal(solver):
    with pytest.warns(SolverWarning, match="C is too small"):
        result = solve(JointProblem(*generated(), C=1e-4), solver)
    assert result.objective == pytest.approx(60e-4, rel=1e-3)


@pytest.mark.parametrize(
    ("solver", "heads"), [*((name, 1) for name in BACK_ENDS[:2]), ("multistart", 1), ("lagrangian", None)]
)
def test_a_hard_margin_is_reached_from_an_infeasible_start(solver, heads):
    bags, y = spread_only(20)
    problem = JointProblem(bags, y, np.inf, heads)
    result = solve(problem, solver)
    assert result.converged and never_rises(result)
    assert problem.margins(*result.point).min() == pytest.approx(1, abs=1e-6)
    assert result.objective == pytest.approx((np.sum(result.w**2) + np.sum(result.r**2)) / 2)


def test_a_hard_margin_keeps_a_feasible_start(rng):
    y = np.arange(24) % 2
    problem = JointProblem([rng.normal(size=(6, 3)) + 1.2 * label * np.eye(3)[0] for label in y], y, np.inf)
    start = solve(problem, "multistart")
    assert solve(problem, init=start).objective <= start.objective


@pytest.mark.parametrize("seed", [1, 10])
def test_a_zero_head_restarts_from_central_multipliers(seed):
    """The first step gives w = 0 here, where a vertex among the optimal multipliers would lead elsewhere."""
    rng = np.random.default_rng(seed)
    y = np.arange(20) % 4 == 0
    problem = JointProblem([rng.standard_normal((3, 2)) * (1 + label) for label in y], y, C=100)
    native, reference = (solve(problem, name) for name in BACK_ENDS[:2])
    assert native.objective == pytest.approx(reference.objective, rel=0.01)


def test_a_zero_head_restarts_within_the_constraints():
    bags, y = spread_only()
    model = wgi.JointSVM(constraints=lambda w, r: [r[-1] == 1], tol=1e-3).fit(bags, y)
    assert model.score(bags, y) > 0.9 and model.result_.r[-1] == pytest.approx(1)


def test_an_impossible_hard_margin_is_proved_infeasible():
    bags, y = generated(20)
    with pytest.warns(SolverWarning, match="finite C"):
        result = solve(JointProblem([*bags, bags[0]], [*y, 1 - y[0]], np.inf))
    assert (result.status, result.objective) == (Status.INFEASIBLE, np.inf)


def test_an_inexact_back_end_is_not_called_converged():
    problem = JointProblem(*generated())

    def lazy(qp):
        return np.zeros(qp.rows.shape[1]), np.zeros(qp.n_biases), np.zeros(len(qp.rows))

    for variant in (Alternating(lazy), Alternating("osqp", qp_options={"max_iter": 25})):
        with pytest.warns(SolverWarning, match="not converged|failed"):
            result = solve(problem, variant)
        assert result.status in (Status.INEXACT, Status.FAILED) and never_rises(result)


def test_a_bag_weight_equals_repeating_the_bag():
    bags, y = generated(30)
    counts = np.arange(30) % 3
    repeated = np.repeat(np.arange(30), counts)
    weighted = JointProblem(bags, y, sample_weight=counts)
    plain = JointProblem(bags[repeated], y[repeated])
    assert solve(weighted).objective == pytest.approx(solve(plain).objective, rel=1e-4)


@pytest.mark.parametrize("solver", [*BACK_ENDS, "multistart"])
def test_weights_can_be_kept_non_negative(solver):
    bags, y = generated(30, bag_size=8)
    free, kept = (solve(JointProblem(bags, y, nonnegative=flag), solver, tol=1e-3) for flag in (False, True))
    assert wgi.linear_weights(bags, free.r[:-1], free.r[-1]).min() < 0
    assert wgi.linear_weights(bags, kept.r[:-1], kept.r[-1]).min() > -1e-9 and kept.converged


def test_an_l1_penalty_counts_in_the_objective_and_selects_features():
    bags, y = generated(80, m=8, separation=3)
    problem = JointProblem(bags, y, penalty=lambda w, r: 4 * cp.norm1(r[:-1]) + 0.1 * cp.sum(cp.abs(w)))
    result = solve(problem, tol=1e-4)
    penalty = 4 * np.abs(result.r[:-1]).sum() + 0.1 * np.abs(result.w).sum()
    assert result.objective == pytest.approx(literal_objective(bags, y, 1, *result.point) + penalty)
    assert np.sum(np.abs(result.r[:-1]) < 1e-6) >= 3 and never_rises(result) and result.lower_bound is None


def test_constraints_hold_even_if_the_start_breaks_them():
    problem = JointProblem(*generated(), constraints=lambda w, r: [cp.sum(r[:-1]) == 1, w <= 0.4])
    result = solve(problem, tol=1e-4)
    assert result.converged and never_rises(result)
    assert result.r[:-1].sum() == pytest.approx(1, abs=1e-6) and result.w.max() <= 0.4 + 1e-6


def test_contradictory_constraints_are_reported():
    with pytest.warns(SolverWarning, match="no feasible point"):
        result = solve(JointProblem(*generated(), constraints=lambda w, r: [r[0] >= 1, r[0] <= 0]))
    assert result.status == Status.NO_FEASIBLE_POINT and result.violation > 0


def test_an_anchor_pulls_the_head_to_no_weighting():
    bags, y = generated()
    heads = [solve(JointProblem(bags, y, anchor=anchor)).r[:, 0] for anchor in (0, 10, 1e6)]
    distances = np.linalg.norm(heads - np.eye(5)[-1], axis=1)
    assert distances[0] > distances[1] > distances[2] and distances[2] < 1e-3


@pytest.mark.parametrize(
    "variant",
    [
        Alternating(init="lda"),
        Alternating(init=lambda p: np.ones(5)),
        Alternating(proximal=1),
        Alternating("scs"),
    ],
)
def test_variants_reach_about_the_same_objective(variant):
    problem = JointProblem(*generated())
    assert solve(problem, variant, tol=1e-4).objective == pytest.approx(solve(problem).objective, rel=0.1)


@pytest.mark.parametrize("options", [{}, {"n_heads": 2, "sample_weight": np.arange(60) % 3}])
def test_libsvm_takes_the_same_steps_as_the_native_method(options):
    problem = JointProblem(*generated(), **options)
    theirs, ours = (solve(problem, f"alternating:{name}", tol=1e-4) for name in ("libsvm", "native"))
    assert theirs.converged and theirs.objective == pytest.approx(ours.objective, rel=5e-3)
    assert theirs.history[0].objective == pytest.approx(ours.history[0].objective, rel=1e-3)


@pytest.mark.parametrize(("n_classes", "options"), [(3, {}), (2, {"nonnegative": True}), (2, {"anchor": 1})])
def test_libsvm_refuses_steps_that_are_not_plain_svms(n_classes, options):
    with pytest.raises(wgi.solvers.UnsupportedProblemError, match="plain SVMs"):
        solve(JointProblem(*generated(20, n_classes=n_classes), **options), "alternating:libsvm")


@pytest.mark.parametrize("options", [{"nonnegative": True}, {"penalty": lambda w, r: cp.sum(cp.abs(r))}])
def test_a_further_head_leaves_the_start_as_good_as_it_was(options):
    two = JointProblem(*generated(30, n_classes=3, bag_size=6), n_heads=2, **options)
    first = solve(two, tol=1e-2)
    start = solve(two.replace(n_heads=3), lambda problem, run: run.init, init=first)
    assert start.objective == pytest.approx(first.objective) and start.violation <= 1e-9


def test_a_hard_margin_is_solved_with_a_negative_penalty():
    bags, y = spread_only(20)
    problem = JointProblem(bags, y, np.inf, penalty=lambda w, r: 0.01 * cp.norm1(r) - 50)
    result = solve(problem, tol=1e-8)
    again = solve(problem, init=result, tol=1e-8)
    assert result.converged and again.converged and again.objective <= result.objective < -45


def test_the_lda_start_leaves_out_a_bag_of_no_weight():
    bags, y = generated(30)
    problems = (
        JointProblem(bags, y),
        JointProblem([*bags, 1e4 + bags[0]], [*y, 0], sample_weight=[1] * 30 + [0]),
    )
    np.testing.assert_allclose(*(solve(p, lambda problem, run: run.init, init="lda").r for p in problems))


def test_a_path_starts_each_C_from_the_last():
    problem = JointProblem(*generated())
    path = solve_path(problem, [0.5, 1, 1], "alternating")
    assert path[1].history[0].objective <= problem.objective(*path[0].point)
    assert path[2].n_iter == 1 < path[1].n_iter


def test_a_start_with_fewer_heads_is_extended():
    one = JointProblem(*generated(n_classes=3))
    first = solve(one)
    grown = solve(one.replace(n_heads=2), init=Point(*first.point), tol=1e-4)
    assert grown.n_heads == 2 and grown.objective < 0.99 * first.objective
