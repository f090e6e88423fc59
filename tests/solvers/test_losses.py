"""Every loss against its definition, and every certificate against Clarabel and the literal dual."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import entr, logsumexp

from helpers import generated, literal_moments, literal_signs, never_rises
from wgi.solvers import (
    Huber,
    JointProblem,
    Loss,
    SolverWarning,
    Status,
    UnsupportedProblemError,
    r_step,
    solve,
    w_step,
)
from wgi.solvers.losses import LOSSES

pytestmark = pytest.mark.filterwarnings("error", "ignore:Solution may be inaccurate")

LITERAL = {
    "hinge": lambda y, f: np.maximum(0, 1 - y * f).sum(axis=1),
    "squared_hinge": lambda y, f: (np.maximum(0, 1 - y * f) ** 2).sum(axis=1),
    "logistic": lambda y, f: np.log(1 + np.exp(-y * f)).sum(axis=1),
    "multinomial": lambda y, f: logsumexp(f, axis=1) - f[y > 0],
    "squared": lambda y, f: ((y - f) ** 2 / 2).sum(axis=1),
    "huber": lambda y, f: np.where(abs(y - f) <= 1, (y - f) ** 2 / 2, abs(y - f) - 0.5).sum(axis=1),
}
WEIGHTS = np.arange(36.0) % 4


class Pinball(Loss):
    task = "regression"

    def value(self, y, f):
        return np.maximum(0.7 * (y - f), 0.3 * (f - y))

    def prox(self, y, f, step):
        return f + np.clip(y - f, -0.3 * step, 0.7 * step)

    def conjugate(self, y, slope):
        return np.where((slope >= -0.7) & (slope <= 0.3), slope * y, np.inf)

    def cvxpy(self, y, f):
        return cp.maximum(0.7 * (y - f), 0.3 * (f - y))


class Exponential(Loss):
    def value(self, y, f):
        return np.exp(-y * f)

    def gradient(self, y, f):
        return -y * np.exp(-y * f)

    def conjugate(self, y, slope):
        return y * slope - entr(-y * slope)

    def cvxpy(self, y, f):
        return cp.exp(-cp.multiply(y, f))


def data_for(loss, seed=0):
    """Bags, targets for the loss, and the matrix that the scores aim at."""
    bags, y = generated(36, m=3, n_classes=3, seed=seed)
    if LOSSES.get(loss, loss).task == "classification":
        return bags, y, literal_signs(y)
    numbers = np.column_stack([3 + y, y == 1]) + np.random.default_rng(seed).standard_t(2, (36, 2)) / 2
    return bags, numbers, numbers


def literal_dual(name, bags, y, u, ridge, dual):
    """Section by section as in docs/mathematics.md, asserting that the multipliers are feasible."""
    theta = dual * y if name in ("hinge", "squared_hinge", "logistic") else dual
    np.testing.assert_allclose(theta.sum(axis=0), 0, atol=1e-10)
    matrix = np.einsum("il,iac->lac", theta, literal_moments(bags))
    sigma = np.linalg.svd(matrix.reshape(-1, matrix.shape[2]), compute_uv=False)
    assert ridge or sigma[0] <= 1 + 1e-10
    assert not dual[u == 0].any()
    y = y[u > 0]
    dual = dual[u > 0]
    u = u[u > 0, None]
    inside = {
        "hinge": (dual >= 0) & (dual <= u),
        "squared_hinge": dual >= 0,
        "logistic": (dual >= 0) & (dual <= u),
        "multinomial": ((y > 0) - dual / u >= 0) & (abs(dual.sum(axis=1, keepdims=True)) < 1e-12),
        "huber": abs(dual) <= u,
    }
    assert np.all(inside.get(name, True))
    d = {
        "hinge": dual,
        "squared_hinge": dual - dual**2 / (4 * u),
        "logistic": u * (entr(dual / u) + entr(1 - dual / u)),
        "multinomial": u * entr((y > 0) - dual / u),
    }.get(name, dual * y - dual**2 / (2 * u))
    return d.sum() - (ridge and (np.maximum(sigma - 1, 0) ** 2).sum() / (2 * ridge))


@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_agrees_with_its_definition(name, rng):
    loss = LOSSES[name]
    y = data_for(name)[2][:6]
    f = y + 2 * rng.standard_normal(y.shape)
    nudge = rng.standard_normal(y.shape)
    by_bag = lambda values: np.reshape(values, (6, -1)).sum(axis=1)  # noqa: E731
    np.testing.assert_allclose(by_bag(loss.value(y, f)), LITERAL[name](y, f))
    np.testing.assert_allclose(by_bag(loss.cvxpy(y, cp.Constant(f)).value), LITERAL[name](y, f))
    g = cp.Variable(y.shape)
    if loss.has("gradient"):
        slope = loss.gradient(y, f)
        difference = (LITERAL[name](y, f + 1e-6 * nudge) - LITERAL[name](y, f - 1e-6 * nudge)) / 2e-6
        np.testing.assert_allclose(by_bag(slope * nudge), difference, atol=1e-7)
    else:
        cp.Problem(cp.Minimize(0.8 * cp.sum(loss.cvxpy(y, g)) + cp.sum_squares(g - f) / 2)).solve("CLARABEL")
        np.testing.assert_allclose(loss.prox(y, f, np.full((6, 1), 0.8)), g.value, atol=1e-5)
        slope = f - g.value
    supremum = cp.Problem(cp.Maximize(cp.sum(cp.multiply(0.9 * slope, g)) - cp.sum(loss.cvxpy(y, g))))
    assert loss.conjugate(y, 0.9 * slope).sum() == pytest.approx(supremum.solve("CLARABEL"), abs=1e-5)
    assert name == "squared" or np.isinf(loss.conjugate(y, 5 * np.sign(y))).all()


@pytest.mark.parametrize("ridge", [0, 0.7])
@pytest.mark.parametrize("name", LOSSES)
def test_our_bound_and_objective_bracket_clarabels_optimum(name, ridge):
    bags, targets, y = data_for(name)
    problem = JointProblem(bags, targets, 2, None, WEIGHTS, loss=name, ridge=ridge)
    ours = solve(problem, tol=1e-5)
    theirs = solve(problem, "nuclear:clarabel")
    stacked = theirs.w @ theirs.r.T
    losses = LITERAL[name](y, np.einsum("lac,iac->il", stacked, literal_moments(bags)) - theirs.b)
    optimum = (
        np.linalg.norm(stacked.reshape(-1, 4), "nuc") + ridge / 2 * np.sum(stacked**2) + 2 * WEIGHTS @ losses
    )
    assert (
        ours.converged and theirs.converged and ours.gap <= 1e-5 and theirs.gap <= 1e-3 and never_rises(ours)
    )
    assert ours.lower_bound <= optimum <= ours.objective * (1 + 1e-7)
    assert ours.lower_bound == pytest.approx(literal_dual(name, bags, y, 2 * WEIGHTS, ridge, ours.dual))
    if name != "hinge":
        other = solve(problem, "proximal", tol=1e-5)
        assert (
            other.converged and never_rises(other) and other.lower_bound <= optimum <= other.objective + 1e-5
        )


@given(
    st.sampled_from(list(LOSSES)),
    st.integers(0, 1000),
    st.sampled_from([0, 0.1, 10]),
    st.sampled_from([0.01, 3]),
)
def test_any_multipliers_prove_a_true_bound(name, seed, ridge, size):
    bags, targets, y = data_for(name, seed)
    problem = JointProblem(bags, targets, 2, None, WEIGHTS, loss=name, ridge=ridge)
    dual, bound = problem.certificate(size * np.random.default_rng(seed).standard_normal(y.shape))
    assert bound == pytest.approx(literal_dual(name, bags, y, 2 * WEIGHTS, ridge, dual), abs=1e-8)


@pytest.mark.parametrize(("ridge", "solver"), [(0, None), (0.7, None), (0.7, "alternating:clarabel")])
@pytest.mark.parametrize(
    "loss", [*LOSSES, Pinball(), Exponential()], ids=lambda loss: getattr(loss, "name", loss)
)
def test_fixed_heads_end_where_neither_of_clarabels_steps_gains(loss, ridge, solver):
    problem = JointProblem(*data_for(loss)[:2], 0.5, 2, WEIGHTS, loss=loss, ridge=ridge)
    result = solve(problem, solver, tol=solver and 1e-3)
    assert result.converged and never_rises(result) and result.lower_bound <= result.objective
    for step in (w_step(problem, result.r), r_step(problem, result.w)):
        assert step.problem.solve("CLARABEL") == pytest.approx(result.objective, rel=1e-3)


@pytest.mark.parametrize("loss", [Pinball(), Exponential(), Huber(0.2)], ids=lambda loss: loss.name)
def test_a_users_loss_is_certified(loss):
    problem = JointProblem(*data_for(loss)[:2], n_heads=None, loss=loss)
    ours = solve(problem)
    theirs = solve(problem, "nuclear:clarabel")
    assert (
        ours.converged and theirs.converged and ours.lower_bound <= theirs.objective <= ours.objective + 1e-6
    )


def test_a_loss_whose_conjugate_is_wrong_is_refused():
    class Boastful(Exponential):
        def conjugate(self, y, slope):
            return super().conjugate(y, slope) - 0.01

    with pytest.raises(ValueError, match="Boastful disagree"):
        JointProblem(*generated(20), loss=Boastful())


def test_a_solver_names_what_it_needs_of_a_loss():
    class OnlyCvxpy(Loss):
        value = Exponential.value
        cvxpy = Exponential.cvxpy

    problem = JointProblem(*generated(20), loss=OnlyCvxpy())
    for solver, need in {
        "lagrangian": "gradient or prox",
        "proximal": "gradient",
        "alternating": "hinge",
    }.items():
        with pytest.raises(UnsupportedProblemError, match=f"needs .*{need}"):
            solve(problem, solver)
    fixed = solve(problem, tol=1e-3)
    free = solve(problem.replace(n_heads=None))
    assert fixed.converged and fixed.lower_bound is None
    assert free.status == Status.FINISHED and free.objective <= fixed.objective


@pytest.mark.parametrize("options", [{"anchor": 1}, {"nonnegative": True}, {"penalty": "l1:0.5"}, {}])
@pytest.mark.parametrize("solver", [None, "multistart"])
def test_solve_picks_a_solver_that_honours_the_problem(options, solver):
    problem = JointProblem(*generated(24, m=3, bag_size=5), loss="logistic", **options)
    result = solve(problem, solver, tol=1e-3)
    assert (
        result.converged and result.objective <= 1.01 * solve(problem, "alternating:clarabel", 1e-3).objective
    )


def test_a_users_solver_is_judged_and_certified_by_the_problems_loss():
    problem = JointProblem(*generated(30), n_heads=None, loss="logistic")
    known = solve(problem, tol=1e-6)
    assert solve(problem, lambda problem, run: known.point).gap <= 1e-5

    def claims(problem, run):
        run.status = Status.CONVERGED
        return run.init

    one = problem.replace(n_heads=1)
    assert solve(one, claims, init=solve(one)).converged and solve(one, claims).status == Status.FINISHED


def test_the_multinomial_loss_on_two_classes_is_the_logistic():
    found = [solve(JointProblem(*generated(30), loss=name)) for name in ("multinomial", "logistic")]
    np.testing.assert_array_equal(found[0].w, found[1].w)


@pytest.mark.parametrize("heads", [1, None])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "logistic"])
def test_a_label_that_no_bag_has_changes_nothing(loss, heads):
    bags, y = generated(30)
    padded = solve(JointProblem(bags, np.column_stack([y, 0 * y, 0 * y + 1]), n_heads=heads, loss=loss))
    assert padded.converged and padded.b[1] > 0 > padded.b[2]
    assert padded.objective == pytest.approx(
        solve(JointProblem(bags, y, n_heads=heads, loss=loss)).objective, rel=2e-3
    )


@pytest.mark.parametrize("heads", [1, None])
@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_constant_and_distant_targets_are_solved(loss, heads):
    bags, numbers, _ = data_for(loss)
    constant, near, far = (
        solve(JointProblem(bags, y, n_heads=heads, loss=loss))
        for y in (np.full(36, 7.3), numbers, numbers + 1e9)
    )
    assert solve(JointProblem(bags, np.full(36, 7.3), loss=loss), "proximal").objective == 0
    assert constant.converged and not constant.w.any() and constant.b == pytest.approx(-7.3)
    assert far.converged and far.objective == pytest.approx(near.objective, rel=2e-3)


@pytest.mark.parametrize("heads", [1, None])
def test_huge_targets_are_solved_or_say_what_to_do(heads, recwarn):
    bags, numbers, _ = data_for("squared")
    problem = JointProblem(bags, 1e9 * numbers, n_heads=heads, loss="squared")
    assert solve(problem.replace(C=1e-9)).converged and not recwarn.list
    result = solve(problem, max_iter=20)
    assert result.converged or "Standardise the targets" in str(recwarn.pop(SolverWarning).message)


@pytest.mark.parametrize(
    ("y", "options", "cause"),
    [
        (np.linspace(0, 1, 20), {}, "hinge loss is for classes"),
        (np.array(list("ab" * 10)), {"loss": "squared"}, "table of numbers"),
        (np.r_[np.inf, np.ones(19)], {"loss": "huber"}, "bag 0 is missing"),
        (np.eye(20)[:, :3], {"loss": "multinomial"}, "does not suit the multilabel"),
        (2 * np.eye(20)[:, :3], {"loss": "logistic"}, "holds 0 and 1"),
        (np.arange(20) % 2, {"loss": "logistic", "C": np.inf}, "finite C"),
        (np.arange(20) % 2, {"loss": "cubic"}, "unknown loss"),
        (np.arange(20) % 2, {"ridge": -1}, "ridge"),
    ],
)
def test_a_loss_that_does_not_suit_the_targets_is_named(y, options, cause):
    with pytest.raises(ValueError, match=cause):
        JointProblem(generated(20)[0], y, **options)


def test_with_many_classes_and_one_head_the_multinomial_loss_leaves_no_class_to_rounding():
    bags, y = generated(120, m=3, n_classes=8, separation=8)
    least = {}
    for loss in ("hinge", "multinomial"):
        problem = JointProblem(bags, y, loss=loss)
        least[loss] = problem.scores(*solve(problem, tol=1e-3).point).std(axis=0).min()
    assert least["hinge"] < 1e-4 and least["multinomial"] > 0.1


@pytest.mark.parametrize("solver", ["lagrangian", "proximal", "nuclear:clarabel"])
def test_a_loss_with_a_negative_objective_is_certified(solver):
    class Poisson(Loss):
        task = "regression"

        def value(self, y, f):
            return np.exp(f) - y * f

        def gradient(self, y, f):
            return np.exp(f) - y

        def conjugate(self, y, slope):
            return -entr(slope + y) - slope - y

        def cvxpy(self, y, f):
            return cp.exp(f) - cp.multiply(y, f)

    bags, y = generated(30, m=3)
    result = solve(JointProblem(bags, 4 + 5 * y, n_heads=None, loss=Poisson()), solver, tol=1e-4)
    assert result.converged and result.objective < 0 and -1e-9 <= result.gap <= 1e-4


def test_a_conjugate_that_forgets_its_domain_is_refused():
    class Unbounded(Pinball):
        def conjugate(self, y, slope):
            return slope * y

    with pytest.raises(ValueError, match="Unbounded disagree"):
        JointProblem(*data_for("squared")[:2], loss=Unbounded())


@pytest.mark.parametrize("seed", range(6))
def test_a_warm_start_puts_a_further_head_to_use(seed):
    one = JointProblem(*generated(24, m=3, n_classes=3, seed=seed), 100, loss="multinomial")
    first = solve(one)
    grown = solve(one.replace(n_heads=2), init=first)
    assert grown.converged and grown.objective < 0.99 * first.objective and grown.w.any(axis=(0, 1)).all()
