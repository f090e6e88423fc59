"""What multipliers prove: a bound on the whole problem, and the error of one block.

Multipliers θ (n, scores) stand for −u ∂ℓ/∂f, with u the costs. Here they are passed as `alpha`, in the form
that users see: θ y for a loss of the margin, and else θ. Balanced ones lie in the conjugate's domain and sum
to zero over the bags. With d(θ) = −u ℓ*(−θ/u), and σ the singular values of the stacked Σᵢ θᵢₗ Āᵢ,

    Σ d(θ) − Σ max(σ − 1, 0)² / (2 ridge)

is below the objective for every number of heads. Without a ridge, the second sum is the constraint σ ≤ 1.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wgi.core.types import Floats
from wgi.core.weights import unweighted_head
from wgi.solvers.penalties import Sparsity
from wgi.solvers.result import Block, Point

if TYPE_CHECKING:
    from wgi.solvers.problem import JointProblem

_EPSILON = float(np.finfo(float).eps)


class Certificate(NamedTuple):
    """Multipliers that are feasible for the dual, and the lower bound that they prove."""

    dual: Floats
    bound: float


class Spectrum(NamedTuple):
    """Balanced multipliers, their dual matrix, and its singular values, largest first."""

    alpha: Floats
    matrix: Floats
    values: Floats


def spectrum(problem: JointProblem, alpha: ArrayLike) -> Spectrum:
    feasible = problem.balanced(alpha)
    matrix = problem.dual_matrix(feasible)
    return Spectrum(feasible, matrix, np.sqrt(np.abs(np.linalg.eigvalsh(matrix.T @ matrix)[::-1])))


def multipliers_at(problem: JointProblem, scores: Floats) -> Floats:
    """The multipliers that a smooth loss has at `scores`."""
    return -problem.costs * problem.loss.gradient(problem.y, scores) * problem.dual_signs


def _slopes(problem: JointProblem, alpha: Floats) -> Floats:
    """−θ/u, within the conjugate's domain."""
    costs = problem.costs
    return problem.loss._within_domain(
        problem.y, -alpha * problem.dual_signs / np.where(costs > 0, costs, 1.0)
    )


def balanced(problem: JointProblem, alpha: Floats) -> Floats:
    if problem.is_hard_margin:
        theta = np.maximum(alpha, 0.0) * (problem.costs > 0) * problem.y
    else:
        theta = -problem.costs * _slopes(problem, alpha)
    return problem.loss._balanced(problem.y, theta) * problem.dual_signs


def dual_loss(problem: JointProblem, alpha: Floats) -> float:
    """Σ d(θ), for multipliers in the domain."""
    if problem.is_hard_margin:
        return float(alpha.sum())
    return -problem.total(problem.loss.conjugate(problem.y, _slopes(problem, alpha)))


def certificate(problem: JointProblem, alpha: Floats, singular_values: Floats) -> Certificate:
    """The bound from balanced multipliers and their dual matrix's singular values, allowing for rounding."""
    squares = np.einsum("ij,ij->i", problem.products.sizes, problem.products.sizes)
    rounding = _EPSILON * np.linalg.norm(np.sqrt(squares * (squares + 1)) @ np.abs(alpha))
    values = singular_values * (1 + 1e-12) + rounding
    shrunk = alpha / max(1.0, values.max())
    found = Certificate(shrunk, dual_loss(problem, shrunk))
    if problem.ridge:
        excess = np.square(np.maximum(values - 1, 0.0)).sum() / (2 * problem.ridge)
        found = max(
            found, Certificate(alpha, dual_loss(problem, alpha) - excess), key=lambda item: item.bound
        )
    return found


def block_curvature(problem: JointProblem, block: Block, point: Point, proximal: float = 0.0) -> Floats:
    """The regulariser's Hessian (k, k) in each row of one block."""
    other = point.r if block == "w" else point.w.reshape(-1, point.r.shape[1])
    own = 1 + proximal + (problem.anchor if block == "r" else 0.0)
    return own * np.eye(other.shape[1]) + problem.ridge * other.T @ other


def block_pull(problem: JointProblem, block: Block, previous: Point, proximal: float = 0.0) -> Floats:
    """Minus the regulariser's gradient where the block is zero."""
    if block == "w":
        return proximal * previous.w
    return proximal * previous.r + problem.anchor * unweighted_head(problem.n_features)[:, None]


def block_errors(
    problem: JointProblem, point: Point, alpha: Floats, proximal: float = 0.0, previous: Point | None = None
) -> dict[Block, float]:
    """How much a step in w and b, or in r and b, could at most gain at `point`: each block's duality gap."""
    alpha = balanced(problem, alpha)
    theta = alpha * problem.dual_signs
    scores, pullback = problem.products.scores(point.w, point.r)
    scores = scores - point.b
    mismatch = (
        problem.total(problem.loss.value(problem.y, scores))
        + np.vdot(theta, scores)
        - dual_loss(problem, alpha)
    )

    def error(block: Block, pull: Floats) -> float:
        curvature = block_curvature(problem, block, point, proximal)
        slope = (
            getattr(point, block) @ curvature - pull - block_pull(problem, block, previous or point, proximal)
        )
        if block == "r" and isinstance(problem.penalty, Sparsity):
            slope = problem.penalty.least_subgradient(point.r, slope)
        return float(mismatch + np.vdot(slope, slope @ np.linalg.inv(curvature)) / 2)

    w_pull, r_pull = pullback(theta)
    return {"w": error("w", w_pull), "r": error("r", r_pull)}


def rounding_error(problem: JointProblem, point: Point) -> float:
    """How far rounding can move the objective, which is far where the scores' terms nearly cancel."""
    (w, r, b), sizes = point, problem.products.sizes
    terms = np.einsum("lik,ik->il", sizes @ np.abs(w), sizes @ np.abs(r[:-1]) + np.abs(r[-1]))
    errors = _EPSILON * (terms + np.abs(b))
    if problem.is_hard_margin:
        return float(errors[problem.costs > 0].max() * (np.vdot(w, w) + np.vdot(r, r)) / 2)
    # Each bag's own label is pushed against, so that a loss of score differences moves too.
    scores, push = (
        problem.scores(*point),
        errors * (problem.y if problem.loss.task == "classification" else 1),
    )
    return (
        problem.total(
            np.abs(
                problem.loss.value(problem.y, scores + push) - problem.loss.value(problem.y, scores - push)
            )
        )
        / 2
    )
