"""A penalty and a solver that are written as docs/architecture.md says need no other edit."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest

import wgi
from helpers import generated
from wgi.solvers import (
    Algorithm,
    JointProblem,
    Penalty,
    Support,
    UnsupportedProblemError,
    penalties,
    register,
    solve,
)
from wgi.solvers._common import algorithm


@dataclass(frozen=True)
class OneSided(Penalty):
    """strength · Σ max(q, 0)."""

    strength: float
    is_nonnegative = True

    def value(self, r):
        return self.strength * np.maximum(r[:-1], 0).sum()

    def prox(self, r, steps):
        return np.vstack([r[:-1] - np.clip(r[:-1], 0, self.strength * steps[:-1]), r[-1]])

    def __call__(self, w, r):
        return self.strength * cp.sum(cp.pos(r[:-1]))


@dataclass(frozen=True)
class GradientDescent(Algorithm):
    name = "descent"
    supports = {"free": Support(loss=("gradient",))}  # noqa: RUF012

    def minimize(self, problem, run):
        w, r = (run.rng.normal(0, 0.1, (*shape, 5)) for shape in (run.init.w.shape[:2], run.init.r.shape[:1]))
        b = run.init.b
        step = 0.5 / problem.costs.sum()
        while not run.record(w, r, b):
            gradients = problem.costs * problem.loss.gradient(problem.y, problem.scores(w, r, b))
            in_w, in_r = problem.products.scores(w, r)[1](gradients)
            w = w - step * (w + in_w)
            r = r - step * (r + in_r)
            b = b + step * gradients.sum(axis=0)
        return w, r, b


@pytest.fixture
def added(monkeypatch):
    monkeypatch.setitem(penalties.PENALTIES, "one_sided", OneSided)
    register(GradientDescent())
    yield
    del algorithm.SOLVERS["descent"]


def test_they_solve(added):
    problem = JointProblem(*generated(30), loss="logistic", penalty="one_sided:0.5")
    ours = solve(problem)
    reference = solve(problem, "alternating:clarabel")
    assert ours.solver == "proximal" and ours.converged and ours.lower_bound < ours.objective
    assert ours.objective == pytest.approx(reference.objective, rel=1e-4)

    convex = problem.replace(n_heads=None, penalty=None)
    found = solve(convex, "descent", tol=1e-2)
    assert found.converged and found.objective == pytest.approx(solve(convex).objective, rel=1e-2)
    with pytest.raises(UnsupportedProblemError, match=r"descent needs free heads .*: use proximal"):
        solve(problem, "descent")


def test_a_penalty_need_not_inherit_but_must_say_that_it_is_nonnegative_to_keep_the_bound():
    class Duck:
        strength = 0.5
        value = OneSided.value
        prox = OneSided.prox

    problem = JointProblem(*generated(30), loss="logistic", penalty=Duck())
    result = solve(problem)
    assert result.objective == solve(problem.replace(penalty=OneSided(0.5))).objective
    assert result.converged and result.lower_bound is None
    with pytest.raises(UnsupportedProblemError, match="needs a penalty with a __call__ method"):
        solve(problem, "alternating:clarabel")


@pytest.mark.filterwarnings("ignore::wgi.solvers.SolverWarning")
def test_they_race_and_evaluate(added, without_children):
    data = wgi.datasets.make_bags(24, n_features=4)
    problems = ["loss=logistic,heads=free,C=0.5", "loss=logistic,penalty=one_sided:0.5"]
    rows = wgi.benchmark([data], problems=problems, tol=1e-2, repeats=1)
    assert {"descent", "proximal"} <= set(rows["solver"]) and set(rows["status"]) == {"converged"}
    methods = ["convex[solver=descent,loss=logistic,tol=0.01]", "joint[loss=logistic,penalty=one_sided:0.5]"]
    assert len(wgi.compare(data, methods, folds=2).summary) == 2


def test_registering_a_solver_does_not_make_its_claim_true(added):
    class Boasts(GradientDescent):
        supports = {"free": Support(("matrix_penalty",))}  # noqa: RUF012

        def minimize(self, problem, run):
            run.status = "converged"
            return run.init

    register(Boasts())
    problem = JointProblem(*generated(20), n_heads=None, matrix_penalty=cp.norm1)
    assert solve(problem, "descent").status == "finished"
