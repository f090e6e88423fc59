"""The linear part of the joint problem, v and b, for a fixed W; and the optimum at W = 0.

With a smooth loss, rounds of preconditioned L-BFGS minimise over v and b. They stop when the Newton decrement
is negligible, so that the multipliers there are those of the optimum.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from wgi.core.types import Floats
from wgi.solvers._smooth.bfgs import minimize
from wgi.solvers._smooth.smoothing import BAND, SmoothLoss
from wgi.solvers.covariates import Covariates
from wgi.solvers.losses import Multinomial
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point

EXACT = 1e-13
_STEPS_A_ROUND = 30
_MOST_ROUNDS = 40
# A bag far from its margin has no curvature, so every score is lent this share of a squared loss's.
_LEAST_CURVATURE = 1e-6
# From this tolerance on, rough products with the covariates will do.
_ROUGH_TOL = 1e-6


def multipliers_at_zero(problem: JointProblem, point: Point) -> Floats:
    """Those of the optimum at W = 0. A nonsmooth loss has many there, and these are central ones."""
    if problem.is_hinge:
        return problem.costs
    scores = problem.scores(*point)
    if problem.loss.has("gradient"):
        return problem.multipliers(scores)
    rho = np.full(scores.shape, problem.C / problem.score_unit)
    theta = problem.loss.envelope(problem.y, scores, problem.costs, np.zeros_like(scores), rho)[1]
    return theta * problem.dual_signs


def rank_zero_optimum(problem: JointProblem, guess: Point | None = None, tol: float = EXACT) -> Point:
    """The best point with W = 0, from the v and b of `guess`. For a nonsmooth loss, only b is fitted."""
    zero = Point(*map(np.zeros_like, problem.initial_point()))
    if problem.covariates is None or not problem.loss.has("gradient"):
        return with_best_bias(problem, zero)
    start = with_best_bias(problem, zero) if guess is None else guess._replace(w=zero.w, r=zero.r)
    return best_linear_part(problem, start, np.zeros(problem.y.shape), tol)


def with_best_bias(problem: JointProblem, point: Point) -> Point:
    """`point`, whose w and v are zero, with the b that has the least loss."""
    y = problem.y
    costs = problem.costs
    if problem.is_hinge:
        return point._replace(b=-np.sign((costs * y).sum(axis=0)))

    # Measured from one bag, constant targets are met exactly.
    first = np.take_along_axis(y, costs.argmax(axis=0)[None], axis=0)[0]
    score = first + np.average(y - first, axis=0, weights=costs)
    if problem.targets.task != "regression":
        shares = np.clip((1 + score) / 2, 1e-15, 1 - 1e-15)
        score = np.log(shares if isinstance(problem.loss, Multinomial) else shares / (1 - shares))
    if not problem.loss.has("gradient"):
        return point._replace(b=-score)

    term = loss_term(problem)

    def objective(shift: Floats) -> tuple[float, Floats]:
        value, theta = term(np.broadcast_to(score + shift, y.shape))
        return value, -np.einsum("il->l", theta)

    gradient_tol = 1e-10 * costs.sum() * problem.score_unit
    shift = minimize(objective, np.zeros_like(score), _STEPS_A_ROUND, gradient_tol)
    return point._replace(b=-(score + shift))


class _Evaluation(NamedTuple):
    x: Floats
    scores: Floats
    value: float
    gradient: Floats


class _LinearPart:
    """The objective in x, which holds each score's v and then its b, where W adds the scores `of_heads`."""

    def __init__(self, problem: JointProblem, of_heads: Floats, is_rough: bool) -> None:
        self.term = loss_term(problem)
        self.covariates = covariates_of(problem)
        self.ridge = problem.covariate_ridge
        self.of_heads = of_heads
        self.is_rough = is_rough
        self._latest: _Evaluation | None = None

    def split(self, x: Floats) -> tuple[Floats, Floats]:
        rows = x.reshape(self.of_heads.shape[1], -1)
        return rows[:, :-1], rows[:, -1]

    def at(self, x: Floats) -> _Evaluation:
        # A round begins where the last one ended.
        if self._latest is None or x is not self._latest.x:
            v, b = self.split(x)
            scores = self.of_heads + self.covariates.times(v, self.is_rough) - b
            value, theta = self.term(scores)
            value += self.ridge * float(np.vdot(v, v)) / 2
            in_v = self.ridge * v - self.covariates.transposed_times(theta, self.is_rough)
            gradient = np.column_stack([in_v, np.einsum("il->l", theta)]).ravel()
            self._latest = _Evaluation(x, scores, value, gradient)
        return self._latest

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        found = self.at(x)
        return found.value, found.gradient

    def inverse_hessian(self, curvatures: Floats, gradient: Floats) -> Floats:
        return np.column_stack(self.covariates.solve(self.ridge, curvatures, *self.split(gradient))).ravel()


def best_linear_part(problem: JointProblem, point: Point, scores: Floats, tol: float) -> Point:
    """`point`, whose W gives `scores`, with v and b to within a relative `tol` of the best objective."""
    objective = _LinearPart(problem, scores, is_rough=tol >= _ROUGH_TOL)
    x = point.b if point.v is None else np.column_stack([point.v, point.b]).ravel()
    for _ in range(_MOST_ROUNDS):
        here = objective.at(x)
        inverse_hessian = partial(objective.inverse_hessian, total_curvatures(objective.term, here.scores))
        decrement = here.gradient @ inverse_hessian(here.gradient)
        allowed = tol * abs(here.value)
        if not decrement > allowed:
            break
        # The gradient that would leave this decrement well within the tolerance.
        gradient_tol = float(np.linalg.norm(here.gradient) * np.sqrt(allowed / decrement)) / 2
        x = minimize(objective, x, _STEPS_A_ROUND, gradient_tol, inverse_hessian)
        if np.array_equal(x, here.x):
            break
    v, b = objective.split(x)
    return Point(point.w, point.r, b.copy(), None if point.v is None else v.copy())


def loss_term(problem: JointProblem) -> SmoothLoss:
    """That of a problem whose loss is smooth."""
    return SmoothLoss(problem.loss, problem.y, problem.costs, BAND * problem.score_unit)


def covariates_of(problem: JointProblem) -> Covariates:
    """A problem without covariates has a matrix of them with no columns."""
    return problem.covariate_products or Covariates(np.empty((problem.n_bags, 0)))


def total_curvatures(term: SmoothLoss, scores: Floats) -> Floats:
    """Each score's Σᵢ uᵢ ∂²ℓ/∂f², which is never quite zero."""
    return np.einsum("il->l", term.curvatures(scores) + _LEAST_CURVATURE * term.costs)
