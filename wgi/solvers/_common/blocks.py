"""The two blocks of block coordinate descent, w and r, each with v and b: a step, and its duality gap."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from wgi.core.types import Floats
from wgi.solvers.losses import mean_curvature
from wgi.solvers.penalties import has
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Block, Point

# A step counts as solved if its proved relative error is within `tol`, or within this if `tol` is less.
STEP_ACCURACY = 1e-5


class Step(NamedTuple):
    """The new point, the margins' multipliers, and a measure of how far above the step's optimum it may be.

    That is taken only when asked for, since most steps are judged by their gain alone. `loss` is the
    point's, where the step can tell without another product with the moments.
    """

    point: Point
    alpha: Floats
    error: Callable[[], float]
    loss: float | None = None
    # At w = 0 many multipliers are optimal. This gives central ones, where `alpha` may be a vertex.
    central_alpha: Callable[[], Floats] | None = None


class StepSolver(Protocol):
    def __call__(self, block: Block, point: Point) -> Step | None:
        """Minimise over `block`, v and b. None if the QP solver gave no answer."""

    def sharpen(self) -> bool:
        """Solve more accurately from now on, or return False if that is not possible."""


def own_curvature(problem: JointProblem, block: Block, proximal: float) -> float:
    """The weight of a block's own half squared norm."""
    return 1 + proximal + (problem.anchor if block == "r" else 0.0)


def block_curvature(problem: JointProblem, block: Block, point: Point, proximal: float = 0.0) -> Floats:
    """The regulariser's Hessian (k, k) in each row of one block."""
    other = point.r if block == "w" else point.w.reshape(-1, point.r.shape[1])
    return own_curvature(problem, block, proximal) * np.eye(other.shape[1]) + problem.ridge * other.T @ other


def block_linear_term(problem: JointProblem, block: Block, previous: Point, proximal: float = 0.0) -> Floats:
    """The regulariser's negative gradient where the block is zero."""
    if block == "w":
        return proximal * previous.w
    return proximal * previous.r + problem.anchor * problem.first_head[:, None]


def block_errors(
    problem: JointProblem, point: Point, alpha: Floats, proximal: float = 0.0, previous: Point | None = None
) -> dict[Block, float]:
    """How much a step in each block could at most gain at `point`: that block's duality gap."""
    scores = problem.scores(*point)
    loss = problem.loss
    # The loss's share of the gap, and that of v's penalty, is common to both blocks.
    if loss.has("conjugate"):
        alpha = problem.balanced(alpha)
        theta = alpha * problem.dual_signs
        common = problem.total(loss.value(problem.y, scores)) + np.vdot(theta, scores)
        common -= problem.dual_loss(alpha)
    else:
        # At the loss's own gradient only the bias can gain. Newton's decrement estimates how much.
        theta = -problem.costs * loss.gradient(problem.y, scores)
        curvatures = mean_curvature(loss, problem.y, scores, 0.1 * problem.score_unit)
        curvatures = (problem.costs * curvatures).sum(axis=0)
        common = np.sum(np.square(theta.sum(axis=0)) / np.maximum(2 * curvatures, np.finfo(float).tiny))
    if problem.covariates is not None:
        in_v = point.v - theta.T @ problem.covariates / problem.covariate_ridge
        common += problem.covariate_ridge * np.vdot(in_v, in_v) / 2

    def error(block: Block, descent: Floats) -> float:
        curvature = block_curvature(problem, block, point, proximal)
        slack = 0.0
        gradient = getattr(point, block) @ curvature - descent
        gradient -= block_linear_term(problem, block, previous or point, proximal)
        if block == "r" and has(problem.penalty, "prox"):
            subgradient, slack = _minorant(problem, point.r, gradient, 1 / curvature.diagonal().max())
            gradient += subgradient
        return float(common + slack + np.vdot(gradient, gradient @ np.linalg.inv(curvature)) / 2)

    _, pullback = problem.products.scores(point.w, point.r)
    in_w, in_r = pullback(theta)
    return {"w": error("w", in_w), "r": error("r", in_r)}


def _minorant(problem: JointProblem, r: Floats, gradient: Floats, step: float) -> tuple[Floats, float]:
    """The penalty's subgradient after a proximal-gradient step, and how far below it that tangent is at r."""
    moved = problem.penalty.prox(r - step * gradient, np.full((len(r), 1), step))
    subgradient = (r - moved) / step - gradient
    tangent = problem.penalty.value(moved) + np.vdot(subgradient, r - moved)
    return subgradient, problem.penalty.value(r) - tangent
