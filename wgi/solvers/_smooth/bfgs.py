"""BFGS for a few dozen steps, and its preconditioner.

That is (I + JᵀρJ)⁻¹, with J the Jacobian of the scores in play. Each score's w and b meet the others only
through r, so the matrix is an arrow of blocks.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, block_diag, lapack

from wgi.core.moments import Products
from wgi.core.types import Array, Floats
from wgi.solvers.result import Point, never_late

Objective = Callable[[Floats], tuple[float, Floats]]
Preconditioner = Callable[[Floats], Floats]


def minimize(
    objective: Objective,
    x: Floats,
    n_steps: int,
    gradient_tol: float,
    precondition: Preconditioner | None = None,
    is_late: Callable[[], bool] = never_late,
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
            scale = triangle[-1, -1] / yy[count - 1, count - 1]
            if precondition:
                # The guess is trusted, unless the last step met far more curvature than it foresaw.
                scale = min(1.0, 2 * scale)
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


_MOST_JACOBIAN_VALUES = 1e7
_LARGEST_SYSTEM = 2000
# The bias has no curvature of its own, so it is lent that of this share of one margin.
_BIAS_CURVATURE = 0.3


def gauss_newton(
    products: Products, point: Point, in_play: Array, rho: Floats, spare_values: float = np.inf
) -> Preconditioner | None:
    """For vectors laid out as (w, r, b), and ρ for each bag or each score.

    None where it would cost more time than it saves, or more memory than is spare.
    """
    w, r, _ = point
    n_rows = int(in_play.sum())
    by_rows = n_rows < 1.5 * r.size
    if min(n_rows, r.size) > _LARGEST_SYSTEM or (not by_rows and w.size * r.size > _MOST_JACOBIAN_VALUES):
        return None
    stride = 1 if by_rows else 1 + int(n_rows * r.size / _MOST_JACOBIAN_VALUES)
    n_kept = n_rows / stride + len(w)
    systems = 5 * n_rows**2 if by_rows else 2 * (len(w) * w[0].size ** 2 + w.size * r.size) + 5 * r.size**2
    n_values = (
        3 * n_kept * (w[0].size + r.size) + systems + products.n_values * in_play.mean(axis=0).max() / stride
    )
    if n_values > spare_values:
        return None
    bias_unit = 1 / np.sqrt(_BIAS_CURVATURE * rho.mean())
    own, shared = [], []
    for score, column in enumerate(in_play.T):
        bags = np.flatnonzero(column)[::stride]
        roots = np.sqrt(stride * np.broadcast_to(rho, in_play.shape)[bags, score, None])
        own.append(np.full((len(bags), w[0].size + 1), -bias_unit))
        shared.append(np.empty((len(bags), r.size)))
        if len(bags):
            subset = products.subset(bags)
            own[-1][:, :-1] = subset.pool(r).reshape(len(bags), -1)
            shared[-1][:] = subset.adjoint(w[score : score + 1]).reshape(len(bags), -1)
        own[-1] *= roots
        shared[-1] *= roots
    try:
        solve = _RowForm(own, shared) if by_rows else _BlockForm(own, shared)
    except np.linalg.LinAlgError:
        return None

    def precondition(vector: Floats) -> Floats:
        by_score = np.empty((len(w), w[0].size + 1))
        by_score[:, :-1], by_score[:, -1] = (
            vector[: w.size].reshape(len(w), -1),
            bias_unit * vector[-len(w) :],
        )
        by_score, for_r = solve(by_score, vector[w.size : -len(w)])
        return np.concatenate([by_score[:, :-1].ravel(), for_r, bias_unit * by_score[:, -1]])

    return precondition


class _RowForm:
    """Woodbury's identity, for fewer margins than unknowns."""

    def __init__(self, own: list[Floats], shared: list[Floats]) -> None:
        self.own, self.shared = own, np.concatenate(shared)
        ends = np.cumsum([len(block) for block in own])
        self.rows = [slice(end - len(block), end) for block, end in zip(own, ends, strict=True)]
        self.inverse = _inverse_of_one_plus(self.shared @ self.shared.T + block_diag(*(p @ p.T for p in own)))

    def __call__(self, by_score: Floats, for_r: Floats) -> tuple[Floats, Floats]:
        pushed = np.concatenate([block @ part for block, part in zip(self.own, by_score, strict=True)])
        y = self.inverse @ (pushed + self.shared @ for_r)
        pulled = [y[rows] @ block for block, rows in zip(self.own, self.rows, strict=True)]
        return by_score - pulled, for_r - y @ self.shared


class _BlockForm:
    """Each score's block eliminated, leaving the Schur complement in r."""

    def __init__(self, own: list[Floats], shared: list[Floats]) -> None:
        self.inverses = np.array([_inverse_of_one_plus(block.T @ block) for block in own])
        coupling = np.array([p.T @ q for p, q in zip(own, shared, strict=True)])
        self.response = (self.inverses @ coupling).reshape(-1, coupling.shape[2])
        eliminated = coupling.reshape(self.response.shape).T @ self.response
        self.schur_inverse = _inverse_of_one_plus(sum(q.T @ q for q in shared) - eliminated)

    def __call__(self, by_score: Floats, for_r: Floats) -> tuple[Floats, Floats]:
        r_step = self.schur_inverse @ (for_r - by_score.ravel() @ self.response)
        alone = (self.inverses @ by_score[:, :, None])[:, :, 0]
        return alone - (self.response @ r_step).reshape(by_score.shape), r_step


def _inverse_of_one_plus(matrix: Floats) -> Floats:
    if not len(matrix):
        return matrix
    factor, failed = lapack.dpotrf(matrix + np.eye(len(matrix)))
    if failed:
        raise np.linalg.LinAlgError
    root = lapack.dtrtri(factor)[0]
    return root @ root.T
