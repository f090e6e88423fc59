"""Accelerated proximal gradient (FISTA), for smooth losses.

At a free rank it solves the convex problem in W itself: a gradient step, then singular value thresholding,
with backtracking and adaptive restarts. It stops at a relative duality gap of `tol`. At a fixed rank it is
block coordinate descent whose steps are FISTA's, so a penalty's proximal map gives exact zeros.

Ji and Ye, An accelerated gradient method for trace norm minimization (2009).
Cai, Candès and Shen, A singular value thresholding algorithm for matrix completion (2010).
"""

from dataclasses import dataclass
from itertools import count
from math import prod
from typing import ClassVar, NamedTuple

import numpy as np

from wgi.core._engine.limits import require_memory
from wgi.core.types import Floats
from wgi.solvers._common.algorithm import Algorithm, Rank, Support, register
from wgi.solvers._smooth.proximal_steps import ProximalSteps
from wgi.solvers._smooth.rank_zero import with_best_bias
from wgi.solvers.alternating import Alternating, alternate
from wgi.solvers.presolve import INVARIANCES
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point
from wgi.solvers.run import Run


@dataclass(frozen=True)
class Proximal(Algorithm):
    """Accelerated proximal gradient (FISTA) for a smooth loss: the solver `proximal`.

    At a fixed rank it alternates between w and r until a round gains less than `tol`, relatively. That is a
    partial optimum, where `L1` or `GroupL1` leave exact zeros in q. At a free rank it thresholds the singular
    values of W until it has proved a relative duality gap of `tol`. Each such step costs n_features³
    whatever the rank, so it suits a large `ridge` and few features.

    References
    ----------
    Beck and Teboulle, A fast iterative shrinkage-thresholding algorithm for linear inverse problems (2009).
    """

    name: ClassVar[str] = "proximal"
    default_tol: ClassVar[float] = Alternating.default_tol
    default_max_iter: ClassVar[int] = 5000
    supports: ClassVar[dict[Rank, Support]] = {
        "fixed": Support(("ridge", "anchor", "penalty"), ("gradient",), ("value", "prox")),
        "free": Support(("ridge",), ("gradient", "conjugate")),
    }
    invariances = INVARIANCES
    proves_partial_optimum = True
    takes_gathered = True

    def is_usual_for(self, problem: JointProblem) -> bool:
        return problem.n_heads is not None

    def check_size(self, problem: JointProblem) -> None:
        if problem.n_heads is None:
            require_memory(
                12 * problem.n_scores * prod(problem.matrix_shape) + 6 * max(problem.matrix_shape) ** 2,
                f"Holding W for {problem.n_features:,} features",
                "Use lagrangian.",
            )

    def step_solver(self, problem: JointProblem, run: Run) -> ProximalSteps:
        return ProximalSteps(problem, run.tol, run.is_late)

    def minimize(self, problem: JointProblem, run: Run) -> Point:
        start = run.init if run.init.w.any() else with_best_bias(problem, run.init)
        if problem.n_heads is None:
            return _threshold_singular_values(problem, run, start)
        return alternate(problem, run, start, self.step_solver(problem, run))


register(Proximal(), preference=2)


class _Iterate(NamedTuple):
    """W, the bias that goes with centred matrices, and their scores."""

    W: Floats
    b: Floats
    scores: Floats

    def extrapolated(self, before: "_Iterate", factor: float) -> "_Iterate":
        return _Iterate(*(new + factor * (new - old) for new, old in zip(self, before, strict=True)))


class _Step(NamedTuple):
    """Where a step ended, as an iterate and as factors; the objective there; and the next length to try."""

    iterate: _Iterate
    point: Point
    objective: float
    length: float


class _CentredProblem:
    """The problem in W, with each score's mean matrix subtracted, which parts the bias from W."""

    def __init__(self, problem: JointProblem) -> None:
        self.problem = problem
        self.mean = problem.products.combine(problem.costs / problem.costs.sum(axis=0))
        # The bias steps as a feature of this squared size would.
        self.spread = _spread(problem) or 1.0
        # The inverse of a logistic loss's curvature along that feature.
        self.first_length = 4 / (self.spread * problem.costs.mean(axis=1).sum())

    def iterate_of(self, point: Point) -> _Iterate:
        W = point.w @ point.r.T
        return _Iterate(W, point.b - self._at_mean(W), self.problem.scores(*point))

    def _at_mean(self, W: Floats) -> Floats:
        return np.einsum("lab,lab->l", W, self.mean)

    def step(self, start: _Iterate, length: float) -> _Step:
        """A proximal-gradient step, halved until the loss lies under its quadratic model."""
        problem = self.problem
        values, gradients = problem.loss.value_and_gradient(problem.y, start.scores)
        loss = problem.total(values)
        in_scores = problem.costs * gradients
        totals = in_scores.sum(axis=0)
        in_W = problem.products.combine(in_scores) - totals[:, None, None] * self.mean
        while True:
            w, r = _shrunk_factors(start.W - length * in_W, length, problem.ridge)
            W = w @ r.T
            b = start.b + length * self.spread * totals
            point = Point(w, r, b + self._at_mean(W))
            scores = problem.scores(*point)
            new_loss = problem.total(problem.loss.value(problem.y, scores))
            excess = new_loss - loss - np.vdot(in_scores, scores - start.scores)
            distance = np.square(W - start.W).sum() + np.square(b - start.b).sum() / self.spread
            allowed = distance / (2 * length)
            if not excess > allowed + 1e-14 * abs(loss):
                break
            length /= 2
        # The length also grows, and fast where the model was far too cautious.
        growth = 2.0 if excess < allowed / 8 else 1.1
        return _Step(_Iterate(W, b, scores), point, new_loss + problem.regularizer(w, r), growth * length)


def _spread(problem: JointProblem) -> float:
    """The total variance of Āᵢ r at the first head. If scores share no matrices, random signs probe it."""
    head = problem.first_head[:, None]
    costs = problem.costs
    if problem.products.is_shared:
        pooled = problem.pool(head)[:, :, 0]
        shares = costs.sum(axis=1) / costs.sum()
        return float(shares @ np.square(pooled - shares @ pooled).sum(axis=1))
    signs = np.random.default_rng(0).choice(np.array([-1.0, 1.0]), (problem.n_scores, problem.n_features, 1))
    scores = problem.products.scores(signs, head)[0]
    return float(np.average(np.square(scores - np.average(scores, axis=0, weights=costs)), weights=costs))


def _threshold_singular_values(problem: JointProblem, run: Run, start: Point) -> Point:
    """FISTA on W, with a line search and adaptive restarts."""
    centred = _CentredProblem(problem)
    now = centred.iterate_of(start)
    before = now
    length: float = centred.first_length
    momentum = 1.0
    next_record = 2.0
    best = start
    least = problem.objective(*start)
    for iteration in count(1):
        next_momentum = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        ahead = now.extrapolated(before, (momentum - 1) / next_momentum)
        step = centred.step(ahead, length)
        length = step.length
        before = now
        now = step.iterate
        has_turned_back = np.vdot(ahead.W - now.W, now.W - before.W) > 0
        momentum = 1.0 if has_turned_back else next_momentum
        if step.objective <= least:
            best = step.point
            least = step.objective
        # A certificate costs as much as an iteration, so they come ever more rarely.
        if iteration >= min(next_record, run.max_iter) or run.is_late():
            run.n_iter = iteration - 1
            next_record = 1.05 * iteration + 1.8
            if run.record(best.w, best.r, best.b, problem.multipliers(now.scores)):
                break
    return best


def _shrunk_factors(W: Floats, step: float, ridge: float) -> tuple[Floats, Floats]:
    """w and r of the proximal map of step · (‖W‖_* + ½ ridge ‖W‖²), with one zero head if none survives."""
    stacked = W.reshape(-1, W.shape[2])
    squares, vectors = np.linalg.eigh(stacked.T @ stacked)
    largest = squares[-1]
    threshold = max(step**2, 1e-15 * largest)
    kept = np.flatnonzero(squares >= min(threshold, largest))[::-1]
    values = np.sqrt(np.maximum(squares[kept], np.finfo(float).tiny))
    r = vectors[:, kept] * np.sqrt(np.maximum(values - step, 0.0) / (1 + step * ridge))
    return (stacked @ r / values).reshape(*W.shape[:2], -1), r
