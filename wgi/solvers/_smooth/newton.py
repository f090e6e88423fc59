"""Proximal Newton on W itself: the inner method for small matrices."""

from dataclasses import dataclass, replace

import numpy as np

from wgi.core.checks import check_count
from wgi.core.types import Floats
from wgi.solvers._smooth.bfgs import ROUNDING
from wgi.solvers._smooth.newton_model import Model, State, Step, n_unknowns
from wgi.solvers._smooth.smoothing import is_smooth_and_free
from wgi.solvers._smooth.subproblem import Preconditioner, Subproblem
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point, UnsupportedProblemError

# From this order of a score's Hessian on, L-BFGS on the factors is faster.
_TOO_MANY_UNKNOWNS = 200
_PROBED_BAGS = 20
# A round ends at a step that gains less than this share of the objective, times its squared accuracy.
_LAST_GAIN = 10.0
# A score far on the wrong side has a slope but no curvature. It is lent up to this much for each unit of
# slope, and less as the steps shrink.
_LENT_CURVATURE = 0.6
_LENDING = 1.5
_LEAST_CURVATURE = 1e-12
# A step that gains between these multiples of what its model expects is taken. Else it changes by a factor.
_SHORTFALL = 0.5
_SURPLUS = 1.1
_FACTOR = 1.6
_SHORTEST = 1e-8


@dataclass(frozen=True)
class ProximalNewton:
    """Proximal Newton steps on W itself: an inner method for a smooth loss on narrow bags, at a free rank.

    Each step minimises the nuclear norm plus a quadratic model of the loss by ADMM, and searches along the
    line to that point. The moments of m features have m(m+3)/2 distinct entries, so each score's Hessian is
    small. It finds the rank by itself, and uses no preconditioner. It has no terms across scores, so it is
    slow for a loss that couples them, as `multinomial` does, and is not the default there.

    Parameters
    ----------
    n_steps : int, default=50
        The most steps in a round.

    References
    ----------
    Lee, Sun and Saunders, Proximal Newton-type methods for minimizing composite functions (2014).
    """

    n_steps: int = 50

    def __post_init__(self) -> None:
        check_count("n_steps", self.n_steps)

    def __call__(self, subproblem: Subproblem, preconditioner: Preconditioner) -> Point:
        if not is_smooth_and_free(subproblem.problem):
            raise UnsupportedProblemError("ProximalNewton needs a smooth loss and n_heads=None")
        last_gain = max(_LAST_GAIN * subproblem.accuracy**2, ROUNDING)
        model = Model(subproblem)
        now = model.first
        point = subproblem.point
        subgradient = None
        # The share of the objective that the last step gained, or that its model expected it to.
        gain = 1e-2 if now.W.any() else 1.0
        for count in range(1, self.n_steps + 1):
            step = model.step(now, _safe_curvatures(subproblem, now, gain), subgradient)
            found = _line_search(model, now, step)
            if found is None:
                break
            gain = max(now.objective - found.objective, step.gain, 0.0) / (abs(found.objective) or 1.0)
            now = found
            subgradient = step.subgradient
            point = model.point_of(now)
            if count == self.n_steps or not gain > last_gain or subproblem.record(point):
                break
        return point


def suits_newton(problem: JointProblem) -> bool:
    """Whether `ProximalNewton` can solve it, and is likely to be the fastest."""
    is_small = problem.products.is_shared and n_unknowns(problem) < _TOO_MANY_UNKNOWNS
    return is_small and is_smooth_and_free(problem) and not _couples_scores(problem)


def _couples_scores(problem: JointProblem) -> bool:
    """Whether a bag's first score moves the loss's slope in its others, as in `multinomial`."""
    y = problem.y[:_PROBED_BAGS]
    scores = np.zeros(y.shape)
    before = problem.loss.gradient(y, scores)
    after = problem.loss.gradient(y, scores + problem.score_unit * np.eye(1, problem.n_scores))
    return not np.array_equal(before[:, 1:], after[:, 1:])


def _safe_curvatures(subproblem: Subproblem, now: State, gain: float) -> Floats:
    """The loss's curvatures, made safer for as long as a step still `gain`s much of the objective."""
    problem = subproblem.problem
    caution = min(1.0, _LENDING / _LENT_CURVATURE * gain**0.5)
    term = replace(subproblem.term, band=max(caution, 1e-3) * subproblem.term.band)
    lent = caution * _LENT_CURVATURE / problem.score_unit * np.abs(now.theta)
    return np.maximum(term.curvatures(now.scores), lent) + _LEAST_CURVATURE * problem.C


def _line_search(model: Model, now: State, step: Step) -> State | None:
    """A state near the best length. An exponential tail curves less than its model, so that may exceed 1."""
    length = 1.0
    found = model.moved(now, step, length)
    rounding = ROUNDING * abs(now.objective)
    gain = now.objective - found.objective
    if _SHORTFALL * step.gain - rounding <= gain <= _SURPLUS * step.gain + rounding:
        return found
    factor = _FACTOR if gain > max(step.gain, 0.0) else 1 / _FACTOR
    while length > _SHORTEST:
        length *= factor
        further = model.moved(now, step, length)
        if found.objective <= now.objective + rounding and not further.objective < found.objective:
            return found
        found = further
    return None
