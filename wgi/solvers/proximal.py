"""Accelerated proximal gradient, for smooth losses.

With fixed heads it takes the steps of the alternation, and soft thresholding gives sparse weightings.
With free heads it works on W itself, and thresholds its singular values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import ClassVar

import numpy as np

from wgi.core._engine.limits import require_memory
from wgi.core.types import Floats
from wgi.core.weights import unweighted_head
from wgi.solvers._common.algorithm import Algorithm, require_of_loss
from wgi.solvers._common.duality import block_curvature, block_errors, block_pull, multipliers_at
from wgi.solvers._common.factors import with_best_bias
from wgi.solvers._qp.steps import Step
from wgi.solvers.alternating import Alternating, alternate
from wgi.solvers.penalties import Sparsity
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Block, Point, UnsupportedProblemError
from wgi.solvers.run import Run

# The iterations between two looks at a step's error, and the most that a step gets: at first, and at last.
_STRIDE, _FIRST_LIMIT, _LAST_LIMIT = 10, 200, 20_000


@dataclass(frozen=True)
class Proximal(Algorithm):
    """For a smooth loss. With fixed heads it ends at a partial optimum, where `L1` or `GroupL1` leave exact
    zeros in q. With free heads it proves a gap of `tol`, and suits a ridge, whose optimum has many heads.
    """

    name: ClassVar[str] = "proximal"
    default_tol: ClassVar[float] = Alternating.default_tol
    default_max_iter: ClassVar[int] = 5000

    def check(self, problem: JointProblem) -> None:
        super().check(problem)
        require_of_loss(self.name, problem, "gradient", "conjugate")
        is_known = problem.penalty is None or isinstance(problem.penalty, Sparsity)
        if problem.nonnegative or problem.constraints is not None or not is_known:
            raise UnsupportedProblemError(
                "proximal needs no constraints, and no penalty but L1 or GroupL1: use alternating:clarabel"
            )
        if problem.n_heads is None and not problem.is_plain:
            raise UnsupportedProblemError("proximal needs a number of heads for a penalty or an anchor")
        if problem.n_heads is None:
            require_memory(
                (12 * problem.n_scores + 6) * (problem.n_features + 1) ** 2,
                f"Holding W for {problem.n_features:,} features",
                "Use lagrangian.",
            )

    def _solve(self, problem: JointProblem, run: Run) -> Point:
        start = run.init if run.init.w.any() else with_best_bias(problem, run.init)
        if problem.n_heads is None:
            return _threshold_singular_values(problem, run, start)
        return alternate(problem, run, start, ProximalSteps(problem, run.tol, run.is_late))


def _threshold_singular_values(problem: JointProblem, run: Run, start: Point) -> Point:
    """FISTA on W, with centred moments, a line search whose step also grows, and adaptive restarts."""
    y, costs, loss, products = problem.y, problem.costs, problem.loss, problem.products
    shares = costs[:, :1] / costs[:, 0].sum()
    mean = products.combine(shares)[0]
    # The bias steps as a feature of this squared size would.
    means = problem.pool(unweighted_head(problem.n_features))[:, :, 0]
    spread = float(shares[:, 0] @ np.square(means - mean[:, -1]).sum(axis=1)) or 1.0

    W = start.w @ start.r.T
    now = before = (W, start.b - np.tensordot(W, mean), problem.scores(*start))
    step, momentum, next_look = 4 / (spread * costs[:, 0].sum()), 1.0, 2.0
    best, least = start, problem.objective(*start)
    for iteration in count(1):
        following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        W, b, f = (
            new + (momentum - 1) / following * (new - old) for new, old in zip(now, before, strict=True)
        )
        values, slopes = loss._value_and_gradient(y, f)
        value, slopes = problem.total(values), costs * slopes
        gradient = products.combine(slopes) - slopes.sum(axis=0)[:, None, None] * mean
        while True:
            w, r = _shrunk_factors(W - step * gradient, step, problem.ridge)
            new_W, new_b = w @ r.T, b + step * spread * slopes.sum(axis=0)
            point = Point(w, r, new_b + np.tensordot(new_W, mean))
            new_f = problem.scores(*point)
            new_value = problem.total(loss.value(y, new_f))
            allowed = (np.square(new_W - W).sum() + np.square(new_b - b).sum() / spread) / (2 * step)
            excess = new_value - value - np.vdot(slopes, new_f - f)
            if not excess > allowed + 1e-14 * abs(value):
                break
            step /= 2
        step *= 2.0 if excess < allowed / 8 else 1.1
        momentum = 1.0 if np.vdot(W - new_W, new_W - now[0]) > 0 else following
        before, now = now, (new_W, new_b, new_f)
        if (objective := new_value + problem.regularizer(w, r)) <= least:
            best, least = point, objective
        # A certificate costs as much as an iteration, so they come ever more rarely.
        if iteration >= min(next_look, run.max_iter) or run.is_late():
            run.n_iter, next_look = iteration - 1, 1.05 * iteration + 1.8
            if run.record(*best, multipliers_at(problem, new_f)):
                break
    return best


def _shrunk_factors(W: Floats, step: float, ridge: float) -> tuple[Floats, Floats]:
    """w and r of the proximal map of step · (‖W‖_* + ½ ridge ‖W‖²), with one zero head if none survives."""
    stacked = W.reshape(-1, W.shape[2])
    squares, vectors = np.linalg.eigh(stacked.T @ stacked)
    kept = np.flatnonzero(squares >= min(max(step**2, 1e-15 * squares[-1]), squares[-1]))[::-1]
    values = np.sqrt(np.maximum(squares[kept], np.finfo(float).tiny))
    r = vectors[:, kept] * np.sqrt(np.maximum(values - step, 0.0) / (1 + step * ridge))
    return (stacked @ r / values).reshape(*W.shape[:2], -1), r


class ProximalSteps:
    """Each step runs until its proved error is small beside what it has gained, or beside `tol`."""

    def __init__(self, problem: JointProblem, tol: float, is_late: Callable[[], bool]) -> None:
        self.problem, self.tol, self.is_late, self._limit = problem, tol, is_late, _FIRST_LIMIT
        self._lengths = {"w": 1.0, "r": 1.0}

    def __call__(self, block: Block, point: Point) -> Step:
        problem, smooth = self.problem, _BlockProblem(self.problem, block, point)
        before, x = problem.objective(*point), smooth.vector_of(point)
        ahead, momentum, length = x, 1.0, 2 * self._lengths[block]
        for iteration in count(1):
            new, length = smooth.descend(ahead, length)
            # Momentum starts again where it has turned against the step (O'Donoghue and Candès).
            momentum = 1.0 if np.vdot((ahead - new) / smooth.steps, new - x) > 0 else momentum
            following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
            x, ahead, momentum = new, new + (momentum - 1) / following * (new - x), following
            if iteration % _STRIDE == 0:
                found, length = smooth.point_of(x), 1.5 * length
                alpha = multipliers_at(problem, problem.scores(*found))
                error, gain = block_errors(problem, found, alpha)[block], before - problem.objective(*found)
                if error <= max(gain, self.tol * before) / 3 or iteration >= self._limit or self.is_late():
                    break
        self._lengths[block] = length
        return Step(found, alpha, lambda: error)

    def sharpen(self) -> bool:
        before, self._limit = self._limit, min(10 * self._limit, _LAST_LIMIT)
        return self._limit != before


class _BlockProblem:
    """The objective in one block and the bias, as one vector, on centred features."""

    def __init__(self, problem: JointProblem, block: Block, point: Point) -> None:
        self.problem, self.block, self.point = problem, block, point
        self.shape, self.size = getattr(point, block).shape, getattr(point, block).size
        self.curvature, self.pull = block_curvature(problem, block, point), block_pull(problem, block, point)
        self.penalty = problem.penalty if block == "r" and isinstance(problem.penalty, Sparsity) else None
        # In the w step every score has the same features; in the r step they share the unknowns instead.
        features = problem.pool(point.r)[:, None] if block == "w" else problem.adjoint(point.w)
        costs = problem.costs[:, 0]
        self.means = np.tensordot(costs / costs.sum(), features, 1)
        self.features = (features - self.means).reshape(*features.shape[:2], -1)
        squares = (costs @ np.square(self.features).sum(axis=1)).reshape(-1, self.shape[-1])
        # One step for each feature keeps the group threshold in closed form.
        self.row_steps = 1 / (squares + np.diag(self.curvature)).max(axis=1, keepdims=True)
        steps = np.broadcast_to(self.row_steps, self.shape)
        self.steps = np.append(steps, np.full(problem.n_scores, 1 / costs.sum()))

    def _shift(self, unknowns: Floats) -> Floats:
        return (self.means * unknowns).sum(axis=(1, 2))

    def vector_of(self, point: Point) -> Floats:
        unknowns = getattr(point, self.block)
        return np.append(unknowns, point.b - self._shift(unknowns))

    def point_of(self, x: Floats) -> Point:
        unknowns = x[: self.size].reshape(self.shape)
        w, r = (unknowns, self.point.r) if self.block == "w" else (self.point.w, unknowns)
        return Point(w, r, x[self.size :] + self._shift(unknowns))

    def gradient(self, x: Floats) -> Floats:
        """Of all but the penalty."""
        unknowns, problem = x[: self.size].reshape(self.shape), self.problem
        rows = self.features.reshape(-1, self.features.shape[2])
        scores = (rows @ unknowns.reshape(-1, rows.shape[1]).T).reshape(problem.y.shape) - x[self.size :]
        slopes = problem.costs * problem.loss.gradient(problem.y, scores)
        through_loss = (slopes.reshape(len(rows), -1).T @ rows).reshape(self.shape)
        return np.append(through_loss + unknowns @ self.curvature - self.pull, -slopes.sum(axis=0))

    def descend(self, x: Floats, length: float) -> tuple[Floats, float]:
        """A proximal-gradient step, halved until the curvature that it meets allows it, and its length."""
        gradient = self.gradient(x)
        while True:
            new = x - length * self.steps * gradient
            if self.penalty is not None:
                r = new[: self.size].reshape(self.shape)
                new[: self.size] = self.penalty.prox(r, length * self.row_steps).ravel()
            move = new - x
            if not length * np.vdot(self.gradient(new) - gradient, move) > np.vdot(move, move / self.steps):
                return new, length
            length /= 2
