"""BFGS for a few dozen steps, from a preconditioner."""

from collections.abc import Callable

import numpy as np

from wgi.core._engine.compiled.smooth import bfgs_direction
from wgi.core.types import Floats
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
) -> Floats:
    """The point after at most `n_steps` steps.

    `precondition` applies a guess at the inverse Hessian, which SciPy's L-BFGS cannot take.
    `shift` may change the objective a little before a step, and says so. The curvature seen so far is kept.
    """
    steps, changes, guessed = np.empty((3, n_steps, len(x)))
    work, count, scale = np.empty((2, n_steps)), 0, 1.0
    value, gradient = objective(x)
    guess = precondition(gradient) if precondition else gradient
    for n_taken in range(n_steps):
        if shift(n_taken):
            value, gradient = objective(x)
            guess = precondition(gradient) if precondition else gradient
        if not gradient.dot(gradient) > gradient_tol**2 or is_late():
            break
        scale, direction = scale if count else min(1.0, abs(value / gradient.dot(guess))), -gradient
        bfgs_direction(steps, changes, guessed, count, guess, scale, work, direction)
        found = _backtrack(objective, x, value, direction, gradient.dot(direction))
        if found is None:
            break
        step, value, new_gradient = found
        new_guess = precondition(new_gradient) if precondition else new_gradient
        change = np.subtract(new_gradient, gradient, out=changes[count])
        if (curvature := step.dot(change)) > 1e-8 * abs(step.dot(gradient)):
            steps[count] = step
            scale = curvature / change.dot(np.subtract(new_guess, guess, out=guessed[count]))
            # A preconditioner is trusted, unless the step met far more curvature than it foresaw.
            scale, count = min(1.0, 2 * scale) if precondition else scale, count + 1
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
