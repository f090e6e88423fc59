"""One block's step of block coordinate descent by FISTA, for a smooth loss and a penalty with a `prox`.

The step lengths are diagonal, with backtracking, and the momentum restarts adaptively. A step stops when its
duality gap is small beside what it has gained.

Beck and Teboulle, A fast iterative shrinkage-thresholding algorithm for linear inverse problems (2009).
O'Donoghue and Candès, Adaptive restart for accelerated gradient schemes (2015).
"""

from collections.abc import Callable
from itertools import count

import numpy as np

from wgi.core.types import Floats
from wgi.solvers._common.blocks import Step, block_curvature, block_errors, block_linear_term
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Block, Point

# The iterations between two looks at a step's error, and the most that a step gets: at first, and at last.
_STRIDE = 10
_FIRST_LIMIT = 200
_LAST_LIMIT = 20_000


class ProximalSteps:
    """Each step runs until its proved error is small beside what it has gained, or beside `tol`."""

    def __init__(self, problem: JointProblem, tol: float, is_late: Callable[[], bool]) -> None:
        self.problem = problem
        self.tol = tol
        self.is_late = is_late
        self._limit = _FIRST_LIMIT
        self._lengths = {"w": 1.0, "r": 1.0}

    def __call__(self, block: Block, point: Point) -> Step:
        problem = self.problem
        smooth = _BlockProblem(self.problem, block, point)
        before = problem.objective(*point)
        x = smooth.vector_of(point)
        ahead = x
        momentum = 1.0
        length = 2 * self._lengths[block]
        for iteration in count(1):
            new, length = smooth.descend(ahead, length)
            # Momentum starts again where it has turned against the step.
            if np.vdot((ahead - new) / smooth.steps, new - x) > 0:
                momentum = 1.0
            next_momentum = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
            ahead = new + (momentum - 1) / next_momentum * (new - x)
            x = new
            momentum = next_momentum
            if iteration % _STRIDE == 0:
                found = smooth.point_of(x)
                length = 1.5 * length
                alpha = problem.multipliers(problem.scores(*found))
                error = block_errors(problem, found, alpha)[block]
                gain = before - problem.objective(*found)
                if error <= max(gain, self.tol * before) / 3 or iteration >= self._limit or self.is_late():
                    break
        self._lengths[block] = length
        return Step(found, alpha, lambda: error)

    def sharpen(self) -> bool:
        before = self._limit
        self._limit = min(10 * self._limit, _LAST_LIMIT)
        return self._limit != before


class _BlockProblem:
    """The objective in one block and the bias, as one vector, on centred features."""

    def __init__(self, problem: JointProblem, block: Block, point: Point) -> None:
        self.problem = problem
        self.block = block
        self.point = point
        self.shape = getattr(point, block).shape
        self.size = getattr(point, block).size
        self.curvature = block_curvature(problem, block, point)
        self.linear = block_linear_term(problem, block, point)
        self.penalty = problem.penalty if block == "r" else None
        # In the w step every score has the same features; in the r step they share the unknowns instead.
        features = problem.pool(point.r)[:, None] if block == "w" else problem.adjoint(point.w)
        costs = problem.costs.mean(axis=1)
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
        b = x[self.size :] + self._shift(unknowns)
        return Point(unknowns, self.point.r, b) if self.block == "w" else Point(self.point.w, unknowns, b)

    def gradient(self, x: Floats) -> Floats:
        """Of all but the penalty."""
        unknowns = x[: self.size].reshape(self.shape)
        problem = self.problem
        rows = self.features.reshape(-1, self.features.shape[2])
        scores = (rows @ unknowns.reshape(-1, rows.shape[1]).T).reshape(problem.y.shape) - x[self.size :]
        gradients = problem.costs * problem.loss.gradient(problem.y, scores)
        through_loss = (gradients.reshape(len(rows), -1).T @ rows).reshape(self.shape)
        return np.append(through_loss + unknowns @ self.curvature - self.linear, -gradients.sum(axis=0))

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
