"""What the author of a solver uses: minibatch gradients, metrics, callbacks, and a loss of their own."""

import numpy as np
import pytest

import wgi
from helpers import generated, literal_moments
from wgi.core._engine.lazy import ShardedArray
from wgi.solvers import JointProblem, Loss, Status, UnsupportedProblemError, solve, solve_path
from wgi.solvers.losses import Hinge, Logistic


class ByProx(Loss):
    value = Hinge.value
    prox = Hinge.prox


class Smooth(Loss):
    def value(self, y, f):
        return np.logaddexp(0, -y * f)

    def gradient(self, y, f):
        return -y / (1 + np.exp(np.minimum(y * f, 700)))


def random_point(problem, rng):
    return [rng.standard_normal(part.shape) for part in problem.initial_point()]


@pytest.mark.parametrize("loss", ["hinge", "multinomial", "huber", ByProx()])
@pytest.mark.parametrize("of_matrices", [False, True])
def test_the_gradient_of_a_minibatch_matches_finite_differences(loss, of_matrices, rng):
    bags, y = generated(30, n_classes=3)
    T = rng.standard_normal((30, 2, 5)) if of_matrices else literal_moments(bags)
    weights = rng.random(30)
    Z = rng.random((30, 2))
    batch = [4, 17, 4, -1]
    make, data = (JointProblem.from_matrices, T) if of_matrices else (JointProblem, bags)
    problem = make(data, y, 2.0, 2, weights, loss=loss, covariates=Z, ridge=3.0)

    def loss_term(w, r, b, v):
        losses = problem.loss.value(problem.y, np.einsum("lak,iab,bk->il", w, T, r) + Z @ v.T - b)
        return 2.0 * (weights * losses.reshape(30, -1).sum(axis=1))[batch].sum()

    point = random_point(problem, rng)
    move = random_point(problem, rng)
    ahead, behind = ([x + t * d for x, d in zip(point, move, strict=True)] for t in (1e-6, -1e-6))
    slope = sum(map(np.vdot, problem.gradient(*point, bags=batch), move))
    assert slope == pytest.approx((loss_term(*ahead) - loss_term(*behind)) / 2e-6, rel=1e-5)

    whole = problem.gradient(*point)
    halves = (slice(15), np.arange(30) >= 15)
    for total, *parts in zip(whole, *(problem.gradient(*point, bags=half) for half in halves), strict=True):
        np.testing.assert_allclose(total, sum(parts), atol=1e-5)


def test_a_minibatch_reads_only_its_own_rows_of_shards(tmp_path, rng, monkeypatch):
    data = wgi.datasets.make_bags(30, n_features=3)
    wgi.write(data, tmp_path / "shards")
    bags = wgi.Standardize().fit_transform(wgi.read(tmp_path / "shards").bags)
    read = []
    take = ShardedArray.__getitem__
    monkeypatch.setattr(ShardedArray, "__getitem__", lambda *call: read.append(take(*call)) or read[-1])
    problem = JointProblem(bags, data.labels, loss="logistic")
    batch = [20, 3]
    found = problem.gradient(*(point := random_point(problem, rng)), batch)
    assert sum(map(len, read)) == bags.sizes[batch].sum()
    held = JointProblem(bags.load(), data.labels, loss="logistic")
    np.testing.assert_allclose(found.w, held.gradient(*point, bags=batch).w)
    for bad in ([30], [], [0.5], np.ones(3, bool)):
        with pytest.raises(ValueError, match="indices below 30"):
            problem.gradient(*point, bags=bad)


def test_metrics_line_up_with_the_history():
    def logs(problem, run):
        run.record(*run.init, residual=3)
        run.record(*run.init)
        run.record(*run.init, residual=np.float32(1), step=0.5)
        return run.init

    def doubles(point, row):
        row.metrics["twice"] = 2 * row.metrics.get("residual", row.iteration)

    problem = JointProblem(*generated(20))
    expected = {"residual": [3, np.nan, 1], "twice": [6, 4, 2], "step": [np.nan, np.nan, 0.5]}
    np.testing.assert_equal(solve(problem, logs, callback=doubles).metrics, expected)
    assert solve(problem).metrics == {}
    with pytest.raises(ValueError, match="metric residual must be one real number"):
        solve(problem, lambda problem, run: run.record(*run.init, residual=np.ones(2)))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("alternating", {}),
        ("multistart", {}),
        ("lagrangian", {"n_heads": None}),
        ("lagrangian", {"C": np.inf, "n_heads": 2}),
        ("proximal", {"loss": "logistic", "n_heads": None}),
    ],
)
def test_a_callback_sees_each_record_and_stops_any_solver(solver, options):
    problem = JointProblem(*generated(20), **options)
    seen = []

    def callback(point, row):
        seen.append(row)
        assert problem.objective(*point) == row.objective
        point[0][...] = np.nan
        return len(seen) == 2

    result = solve(problem, solver, callback=callback)
    assert result.status == Status.STOPPED and seen == result.history[:2]
    assert result.objective <= seen[-1].objective and len(seen) == 2


@pytest.mark.parametrize(("solver", "penalty"), [(None, None), ("multistart", None), (None, "l1:0.5")])
def test_a_loss_with_only_a_value_and_a_gradient_solves_at_a_fixed_rank(solver, penalty):
    own, known = (JointProblem(*generated(30), loss=loss, penalty=penalty) for loss in (Smooth(), Logistic()))
    result = solve(own, solver)
    assert result.converged and result.lower_bound is None and "no bound" in repr(result)
    assert solve(known, init=result).objective == pytest.approx(result.objective, rel=1e-4)


def test_such_a_loss_is_checked_and_proves_nothing_at_a_free_rank():
    class Wrong(Smooth):
        def gradient(self, y, f):
            return y * super().gradient(y, f)

    with pytest.raises(ValueError, match="not the derivative"):
        JointProblem(*generated(20), loss=Wrong())
    with pytest.raises(UnsupportedProblemError, match="conjugate"):
        solve(JointProblem(*generated(20), loss=Smooth(), n_heads=None))


def test_a_path_scores_held_out_bags():
    bags, y = generated(40, n_classes=3)
    for result in solve_path(JointProblem(bags[:30], y[:30], n_heads=2), [0.5, 5], tol=1e-2):
        literal = np.einsum("lak,iab,bk->il", result.w, literal_moments(bags[30:]), result.r) - result.b
        np.testing.assert_allclose(result.decision_function(bags[30:]), literal, atol=1e-10)


def test_reprs_are_short_and_completion_lists_what_is_documented():
    problem = JointProblem(*generated(20), ridge=0.5)
    assert (
        repr(problem)
        == "JointProblem(20 bags of 4 features, classification, hinge, C=1.0, n_heads=1, ridge=0.5)"
    )
    loose = solve(problem)
    proved = solve(problem.replace(n_heads=None))
    assert "multistart" in repr(loose) and "loose" not in repr(proved) and len(repr(loose)) < 200
    assert {"gradient", "from_matrices", "C", "costs"} <= set(dir(problem))
