"""L-BFGS from a preconditioner, for a few dozen steps, all of which it remembers.

Each step follows the two-loop recursion's direction with Armijo backtracking. It stops at a small gradient.

Nocedal, Updating quasi-Newton matrices with limited storage (1980). Hager and Zhang, A new conjugate gradient
method with guaranteed descent and an efficient line search (2005).
"""

from collections.abc import Callable

import numpy as np

from wgi.core.types import Floats
from wgi.solvers._smooth.kernels import bfgs_direction, bfgs_remember
from wgi.solvers.result import never_late

Objective = Callable[[Floats], tuple[float, Floats]]
Preconditioner = Callable[[Floats], Floats]


def minimize(
    objective: Objective,
    x: Floats,
    n_steps: int,
    gradient_tol: float,
    precondition: Preconditioner | None = None,
    is_late: Callable[[], bool] = never_late,
    shift: Callable[[int], bool] = lambda n_taken: False,
    noise: float = 0.0,
) -> Floats:
    """The point after at most `n_steps` steps.

    `precondition` applies a guess at the inverse Hessian, which SciPy's L-BFGS cannot take.
    `shift` may change the objective a little before a step, and says so. The curvature seen so far is kept.
    Where the value changes by less than the fraction `noise`, the slope judges a step instead.
    """
    past = np.empty((3, n_steps, len(x)))
    direction = np.empty(len(x))
    count = 0
    scale = 1.0
    for n_taken in range(n_steps):
        if shift(n_taken) or not n_taken:
            value, gradient = objective(x)
            guess = precondition(gradient) if precondition else gradient
        if not gradient.dot(gradient) > gradient_tol**2 or is_late():
            break
        scale = scale if count else min(1.0, abs(value / gradient.dot(guess)))
        slope = bfgs_direction(past, count, gradient, guess, scale, direction)
        if (found := _backtrack(objective, x, value, direction, slope, noise)) is None:
            break
        before = (x, gradient, guess)
        x, value, gradient = found
        guess = precondition(gradient) if precondition else gradient
        if latest := bfgs_remember(past, count, before, (x, gradient, guess)):
            # A preconditioner is trusted, unless the step met far more curvature than it foresaw.
            scale = min(1.0, 2 * latest) if precondition else latest
            count = count + 1
    return x


def _backtrack(
    objective: Objective, x: Floats, value: float, direction: Floats, slope: float, noise: float
) -> tuple[Floats, float, Floats] | None:
    length = 1.0
    for _ in range(30 if slope < 0 else 0):
        new = x + (direction if length == 1 else length * direction)
        new_value, new_gradient = objective(new)
        if abs(change := new_value - value) < noise * abs(value):
            # That of a quadratic with the slopes at both ends.
            change = length * (slope + new_gradient.dot(direction)) / 2
        if change <= 1e-4 * length * slope:
            return new, new_value, new_gradient
        excess = change - length * slope
        length *= min(0.5, max(0.05, -length * slope / (2 * excess))) if excess > 0 else 0.05
    return None
