"""Sparse weightings: the alternation, with each step taken by accelerated proximal gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import ClassVar

import numpy as np

from wgi.core.types import Floats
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
    """A partial optimum for fixed heads and a smooth loss. With `L1` or `GroupL1`, q has exact zeros."""

    name: ClassVar[str] = "proximal"
    default_tol: ClassVar[float] = Alternating.default_tol
    default_max_iter: ClassVar[int] = 2000

    def check(self, problem: JointProblem) -> None:
        super().check(problem)
        require_of_loss(self.name, problem, "gradient", "conjugate")
        is_known = problem.penalty is None or isinstance(problem.penalty, Sparsity)
        if problem.n_heads is None or problem.nonnegative or problem.constraints is not None or not is_known:
            raise UnsupportedProblemError(
                "proximal needs a number of heads, no constraints, and no penalty but L1 or GroupL1: "
                "use lagrangian for free heads, and alternating:clarabel for the rest"
            )

    def _solve(self, problem: JointProblem, run: Run) -> Point:
        start = run.init if run.init.w.any() else with_best_bias(problem, run.init)
        return alternate(problem, run, start, ProximalSteps(problem, run.tol, run.is_late))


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
        return Step(found, alpha, error)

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
