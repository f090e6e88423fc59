"""Preconditioned BFGS for a few dozen steps."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas

from wgi.core.types import Floats

Objective = Callable[[Floats], tuple[float, Floats]]
Preconditioner = Callable[[Floats], Floats]


def minimize(
    objective: Objective,
    x: Floats,
    n_steps: int,
    gradient_tol: float,
    precondition: Preconditioner | None,
    is_late: Callable[[], bool],
) -> Floats:
    """The point after at most `n_steps` steps.

    `precondition` applies a guess at the inverse Hessian, which SciPy's L-BFGS cannot take. The update
    is in the compact form of Byrd, Nocedal and Schnabel: a few matrix products replace the two loops.
    """
    steps, changes = np.empty((2, n_steps, len(x)))
    sy, yy = np.zeros((2, n_steps, n_steps))
    count = 0
    value, gradient = objective(x)
    guess = precondition(gradient) if precondition else gradient
    for _ in range(n_steps):
        if not gradient @ gradient > gradient_tol**2 or is_late():
            break
        if count:
            triangle = sy[:count, :count]
            scale = 1.0 if precondition else triangle[-1, -1] / yy[count - 1, count - 1]
            inner = blas.dtrsv(triangle, steps[:count] @ gradient)
            middle = scale * (yy[:count, :count] @ inner - changes[:count] @ gradient)
            outer = blas.dtrsv(triangle, triangle.diagonal() * inner + middle, trans=1)
            direction = scale * (inner @ changes[:count] - guess) - outer @ steps[:count]
        else:
            direction = -guess * min(1.0, abs(value / float(gradient @ guess)))
        found = _backtrack(objective, x, value, direction, gradient @ direction)
        if found is None:
            break
        step, value, new_gradient = found
        new_guess = precondition(new_gradient) if precondition else new_gradient
        change = new_gradient - gradient
        if step @ change > 1e-8 * abs(step @ gradient):
            steps[count], changes[count] = step, new_guess - guess
            sy[: count + 1, count] = steps[: count + 1] @ change
            yy[count, : count + 1] = yy[: count + 1, count] = changes[: count + 1] @ change
            count += 1
        x, gradient, guess = x + step, new_gradient, new_guess
    return x


def _backtrack(
    objective: Objective, x: Floats, value: float, direction: Floats, slope: float
) -> tuple[Floats, float, Floats] | None:
    length = 1.0
    for _ in range(30 if slope < 0 else 0):
        step = length * direction
        new_value, new_gradient = objective(x + step)
        if new_value <= value + 1e-4 * length * slope:
            return step, new_value, new_gradient
        excess = new_value - value - length * slope
        length *= min(0.5, max(0.05, -length * slope / (2 * excess))) if excess > 0 else 0.05
    return None
