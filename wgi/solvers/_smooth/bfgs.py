"""L-BFGS from a preconditioner, for a few dozen steps, all of which it remembers.

Each step follows the two-loop recursion's direction, by Armijo backtracking or by the caller's line search.

Nocedal, Updating quasi-Newton matrices with limited storage (1980). Nocedal and Wright, Numerical
Optimization (2006), section 3.5.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from wgi.core.types import Floats
from wgi.solvers._smooth.kernels import bfgs_direction, bfgs_remember
from wgi.solvers.result import never_late

Objective = Callable[[Floats], tuple[float, Floats]]

# A step must gain this share of what its slope promises. Else it shrinks by a factor within these limits.
_ARMIJO = 1e-4
_LEAST_FACTOR = 0.05
_MOST_FACTOR = 0.5
_MOST_TRIALS = 30
# A line's least point is near enough once the slope has fallen to this share. Until one is passed, a step
# grows by at most this factor.
_FLAT_SHARE = 0.2
_MOST_GROWTH = 4.0
# Values that differ by less than this fraction cannot be told apart.
ROUNDING = 1e-14

Found = TypeVar("Found")


class Trial(NamedTuple):
    x: Floats
    value: float
    gradient: Floats


def minimize(
    objective: Objective,
    x: Floats,
    n_steps: int,
    gradient_tol: float,
    inverse_hessian: Callable[[Floats], Floats] | None = None,
    *,
    is_late: Callable[[], bool] = never_late,
    has_changed: Callable[[int], bool] = lambda n_taken: False,
    line_search: Callable[[Floats, float, Floats, float], Trial | None] | None = None,
) -> Floats:
    """The point after at most `n_steps` steps.

    `inverse_hessian` applies a guess to start from, which SciPy's L-BFGS cannot take.
    Before each step, `has_changed` says whether the objective has, a little. The memory is kept.
    A `line_search(x, value, direction, slope)` takes the place of backtracking.
    """
    search = line_search or partial(_backtrack, objective)
    past = np.empty((3, n_steps, len(x)))
    direction = np.empty(len(x))
    count = 0
    scale = 1.0
    for n_taken in range(n_steps):
        if has_changed(n_taken) or not n_taken:
            value, gradient = objective(x)
            guess = inverse_hessian(gradient) if inverse_hessian else gradient
        if not gradient.dot(gradient) > gradient_tol**2 or is_late():
            break
        if not count:
            scale = min(1.0, abs(value / gradient.dot(guess)))
        slope = bfgs_direction(past, count, gradient, guess, scale, direction)
        found = search(x, value, direction, slope) if slope < 0 else None
        if found is None:
            break
        before = (x, gradient, guess)
        x, value, gradient = found
        guess = inverse_hessian(gradient) if inverse_hessian else gradient
        if latest := bfgs_remember(past, count, before, (x, gradient, guess)):
            # A preconditioner is trusted, unless the step met far more curvature than it foresaw.
            scale = min(1.0, 2 * latest) if inverse_hessian else latest
            count += 1
    return x


def _backtrack(
    objective: Objective, x: Floats, value: float, direction: Floats, slope: float
) -> Trial | None:
    length = 1.0
    for _ in range(_MOST_TRIALS):
        new = x + (direction if length == 1 else length * direction)
        new_value, new_gradient = objective(new)
        change = new_value - value
        if change <= _ARMIJO * length * slope:
            return Trial(new, new_value, new_gradient)
        # The least point of the parabola that has this slope and this change.
        excess = change - length * slope
        factor = -length * slope / (2 * excess) if excess > 0 else 0.0
        length *= min(_MOST_FACTOR, max(_LEAST_FACTOR, factor))
    return None


def least_along(
    along: Callable[[float], tuple[float, float, Found]], value: float, slope: float
) -> tuple[float, Found] | None:
    """A length that meets the strong Wolfe conditions, or else the best one that gains.

    `along(length)` gives the value, the slope, and what to return with that length. Cubics interpolate them.
    """
    low = (0.0, value, slope)
    high = None
    best = None
    length = 1.0
    for _ in range(_MOST_TRIALS):
        new_value, new_slope, found = along(length)
        is_lower = new_value <= low[1] + ROUNDING * abs(value)
        if is_lower:
            best = (length, found)
            if abs(new_slope) <= -_FLAT_SHARE * slope:
                break
        if is_lower and new_slope < 0:
            low = (length, new_value, new_slope)
        else:
            high = (length, new_value, new_slope)
        if high is None:
            length *= min(_MOST_GROWTH, slope / min(slope - new_slope, slope / _MOST_GROWTH))
        else:
            length = low[0] + (high[0] - low[0]) * _cubic_share(low, high)
    return best


def _cubic_share(low: tuple[float, float, float], high: tuple[float, float, float]) -> float:
    """How far between two (length, value, slope) the cubic through them is least, away from both ends."""
    first = low[2]
    last = high[2]
    middle = first + last - 3 * (high[1] - low[1]) / (high[0] - low[0] or 1.0)
    root = max(middle * middle - first * last, 0.0) ** 0.5
    share = 1 - (last + root - middle) / (last - first + 2 * root or 1.0)
    return min(share, 1 - _LEAST_FACTOR) if share > _LEAST_FACTOR else _LEAST_FACTOR
