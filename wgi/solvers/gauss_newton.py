"""The preconditioner of the smooth phase: (I + JᵀρJ)⁻¹, with J the Jacobian of the margins in play.

Each score's w and b meet the others only through r, so the matrix is an arrow of blocks.
"""

import numpy as np
from scipy.linalg import block_diag, lapack

from wgi.core.types import Array, Floats
from wgi.solvers.lbfgs import Preconditioner
from wgi.solvers.products import Products
from wgi.solvers.result import Point

_MOST_JACOBIAN_VALUES = 1e7
_LARGEST_SYSTEM = 2000
# The bias has no curvature of its own, so it is lent that of this share of one margin.
_BIAS_CURVATURE = 0.3


def gauss_newton(
    products: Products, point: Point, in_play: Array, rho: Floats, spare_values: float = np.inf
) -> Preconditioner | None:
    """For vectors laid out as (w, r, b). None where it would cost more than it saves, or than is spare."""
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
        roots = np.sqrt(stride * rho[bags])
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
