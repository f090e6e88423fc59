"""The linear part of the joint problem, v and b, for a fixed W. Every path of ranks begins at W = 0.

With a smooth loss, rounds of preconditioned L-BFGS minimise over v and b. They stop when the Newton decrement
is negligible, so that the multipliers there are those of the optimum.
"""

from typing import Any

import numpy as np

from wgi.core.types import Floats
from wgi.solvers._smooth.bfgs import minimize
from wgi.solvers.covariates import Covariates
from wgi.solvers.losses import Multinomial
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point

_STEPS_A_ROUND = 30
_MOST_ROUNDS = 40
# A bag far from its margin has no curvature, so every score is lent this share of a squared loss's.
_LEAST_CURVATURE = 1e-6
_FLOAT32_TOL = 1e-6


def with_best_bias(problem: JointProblem, point: Point) -> Point:
    """`point`, whose w and v are zero, with the b that has the least loss."""
    y = problem.y
    costs = problem.costs
    loss = problem.loss
    if problem.is_hinge:
        return point._replace(b=-np.sign((costs * y).sum(axis=0)))
    # Measured from one bag, constant targets are met exactly.
    first = y[np.argmax(costs[:, 0])]
    mean = first + costs[:, 0] @ (y - first) / costs[:, 0].sum()
    if problem.targets.task == "regression":
        best = mean
    else:
        # The log-odds, or for the multinomial loss the log-shares.
        shares = np.clip((1 + mean) / 2, 1e-15, 1 - 1e-15)
        best = np.log(shares if isinstance(loss, Multinomial) else shares / (1 - shares))
    if loss.has("gradient"):

        def objective(shift: Floats) -> tuple[float, Floats]:
            f = np.broadcast_to(best + shift, y.shape)
            return problem.total(loss.value(y, f)), costs[:, 0] @ loss.gradient(y, f)

        best = best + minimize(objective, np.zeros_like(best), 30, 1e-10 * costs.sum() * problem.score_unit)
    return point._replace(b=-best)


def rank_zero_optimum(problem: JointProblem, guess: Point | None = None, tol: float = 1e-13) -> Point:
    """The best point with W = 0, from the v and b of `guess`. For a nonsmooth loss, only b is fitted."""
    zero = Point(*(0 * part for part in problem.initial_point()))
    if problem.covariates is None or not problem.loss.has("gradient"):
        return with_best_bias(problem, zero)
    start = Point(*zero[:2], *guess[2:]) if guess else with_best_bias(problem, zero)
    return best_linear_part(problem, start, np.zeros(problem.y.shape), tol)


def best_linear_part(problem: JointProblem, point: Point, scores: Floats, tol: float) -> Point:
    """`point`, whose W gives `scores`, with v and b to within a relative `tol` of the best objective."""
    covariates = problem._covariates or Covariates(np.empty((problem.n_bags, 0)))
    ridge = problem.covariate_ridge
    x = np.column_stack([*point[3:], point.b]).ravel()
    latest: Any = None
    is_rough = tol >= _FLOAT32_TOL

    def split(x: Floats) -> tuple[Floats, Floats]:
        return x.reshape(len(point.b), -1)[:, :-1], x.reshape(len(point.b), -1)[:, -1]

    def objective(x: Floats) -> tuple[float, Floats]:
        nonlocal latest
        if latest is None or x is not latest[0]:
            v, b = split(x)
            found = scores + covariates.times(v, is_rough) - b
            values, gradients = problem.loss._value_and_gradient(problem.y, found)
            gradients = problem.costs * gradients
            in_v = covariates.transposed_times(gradients, is_rough) + ridge * v
            value = problem.total(values) + ridge * float(np.vdot(v, v)) / 2
            latest = x, found, value, np.column_stack([in_v, -np.einsum("il->l", gradients)]).ravel()
        return latest[2:]

    def precondition(gradient: Floats) -> Floats:
        return np.column_stack(covariates.solve(ridge, curvatures, *split(gradient))).ravel()

    for _ in range(_MOST_ROUNDS):
        value, gradient = objective(x)
        curvatures = total_curvatures(problem, latest[1])
        if not (decrement := gradient @ precondition(gradient)) > tol * abs(value):
            break
        # The gradient that would leave this decrement well within the tolerance.
        small = float(np.linalg.norm(gradient) * np.sqrt(tol * abs(value) / decrement / 4))
        if np.array_equal(x, x := minimize(objective, x, _STEPS_A_ROUND, small, precondition)):
            break
    v, b = split(x)
    return Point(point.w, point.r, b.copy(), v.copy() if v.size else None)


def total_curvatures(problem: JointProblem, scores: Floats) -> Floats:
    """Each score's Σᵢ uᵢ ∂²ℓ/∂f²."""
    curvatures = problem.loss._curvature(problem.y, scores, 0.1 * problem.score_unit)
    return problem.costs[:, 0] @ (curvatures + _LEAST_CURVATURE)
