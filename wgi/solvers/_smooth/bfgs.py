"""L-BFGS from a preconditioner, for a few dozen steps, all of which it remembers.

Each step follows the two-loop recursion's direction with Armijo backtracking. It stops at a small gradient.

Nocedal, Updating quasi-Newton matrices with limited storage (1980). Hager and Zhang, A new conjugate gradient
method with guaranteed descent and an efficient line search (2005).
"""

from collections.abc import Callable
from typing import NamedTuple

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


class _Trial(NamedTuple):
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
    noise: float = 0.0,
) -> Floats:
    """The point after at most `n_steps` steps.

    `inverse_hessian` applies a guess to start from, which SciPy's L-BFGS cannot take.
    Before each step, `has_changed` says whether the objective has, a little. The memory is kept.
    Where the value changes by less than the fraction `noise`, the slope judges a step instead.
    """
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
        found = _backtrack(objective, x, value, direction, slope, noise) if slope < 0 else None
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
    objective: Objective, x: Floats, value: float, direction: Floats, slope: float, noise: float
) -> _Trial | None:
    length = 1.0
    for _ in range(_MOST_TRIALS):
        new = x + (direction if length == 1 else length * direction)
        new_value, new_gradient = objective(new)
        change = new_value - value
        if abs(change) < noise * abs(value):
            # That of a quadratic with the slopes at both ends.
            change = length * (slope + new_gradient.dot(direction)) / 2
        if change <= _ARMIJO * length * slope:
            return _Trial(new, new_value, new_gradient)
        # The least point of the parabola that has this slope and this change.
        excess = change - length * slope
        factor = -length * slope / (2 * excess) if excess > 0 else 0.0
        length *= min(_MOST_FACTOR, max(_LEAST_FACTOR, factor))
    return None
