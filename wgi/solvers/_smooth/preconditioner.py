"""The Gauss–Newton preconditioner (I + JᵀρJ)⁻¹, with J the Jacobian of the scores in play.

Each score's w and b meet the others only through r, so the matrix is an arrow of blocks. The factors are
worked out in float64, and kept in float32: applying them is bound by memory, and they need only be close.
"""

import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from wgi.core.types import Array, Floats, Ints
from wgi.solvers._products import Products
from wgi.solvers._smooth.bfgs import Preconditioner
from wgi.solvers._smooth.kernels import solve_by_blocks, solve_by_rows
from wgi.solvers.result import Point

_MOST_JACOBIAN_VALUES = 1e7
_LARGEST_SYSTEM = 2000
_PIECE_VALUES = 1 << 17
# The bias has no curvature of its own, so it is lent that of this share of one margin.
_BIAS_CURVATURE = 0.3


class _Rows(NamedTuple):
    """Rows of √ρ J, by their parts in their own score's w and v, in r, and in their own score's b."""

    in_w: Floats
    in_r: Floats
    in_b: Floats


def gauss_newton(
    products: Products,
    point: Point,
    in_play: Array,
    rho: Floats,
    spare_values: float = np.inf,
    covariates: Floats | None = None,
) -> Preconditioner | None:
    """For vectors laid out as `Surrogate`'s, and ρ for each score. `covariates` are in those vectors' units.

    None where it would cost more time than it saves, or more memory than is spare.
    """
    w, r = point[:2]
    n_own = w[0].size + (0 if covariates is None else covariates.shape[1])
    scores, bags = np.nonzero(in_play.T)
    n_rows = len(bags)
    row_size = n_own + r.size
    by_rows = n_rows < 1.5 * r.size
    if min(n_rows, r.size) > _LARGEST_SYSTEM or (
        not by_rows and len(w) * n_own * r.size > _MOST_JACOBIAN_VALUES
    ):
        return None
    stride = 1 if by_rows else 1 + int(n_rows * r.size / _MOST_JACOBIAN_VALUES)
    systems = 3 * n_rows**2 if by_rows else len(w) * n_own * row_size + 5 * r.size**2
    if (1 if by_rows else 2) * n_rows / stride * row_size + systems > spare_values:
        return None
    scores = scores[::stride].copy()
    bags = bags[::stride].copy()
    units = np.ones(len(w) * (n_own + 1) + r.size)
    roots = np.sqrt(stride * rho[bags, scores])
    units[-len(w) :] = bias_unit = 1 / np.sqrt(_BIAS_CURVATURE * rho.mean())
    spans = [slice(*ends) for ends in pairwise(np.searchsorted(scores, np.arange(len(w) + 1)).tolist())]

    def rows_of(span: slice) -> _Rows:
        in_w, in_r = products.jacobian_rows(w, r, bags[span], scores[span])
        in_w = in_w.reshape(-1, w[0].size)
        in_w = in_w if covariates is None else np.hstack([in_w, covariates[bags[span]]])
        in_w *= roots[span, None]
        in_r *= roots[span, None, None]
        return _Rows(in_w, in_r.reshape(-1, r.size), -bias_unit * roots[span])

    try:
        if by_rows:
            step = 1 + _PIECE_VALUES // row_size
            pieces = (rows_of(slice(first, first + step)) for first in range(0, n_rows or 1, step))
            solve = _row_form(pieces, scores, spans)
        else:
            solve = _block_form(map(rows_of, spans))
    except np.linalg.LinAlgError:
        return None

    def precondition(vector: Floats) -> Floats:
        solve(solved := units * vector)
        return units * solved

    return precondition


def _row_form(pieces: Iterable[_Rows], scores: Ints, spans: list[slice]) -> Callable[[Floats], None]:
    """Woodbury's identity, for fewer margins than unknowns. It is exact for the rounded rows."""
    rounded = ([part.astype(np.float32) for part in piece] for piece in pieces)
    in_w, in_r, in_b = (np.concatenate(parts) for parts in zip(*rounded, strict=True))
    gram = _gram(in_r)
    for span in spans:
        gram[span, span] += _gram(in_w[span]) + _gram(in_b[span, None])
    return partial(solve_by_rows, in_w, in_r, in_b, scores, _factor_of_one_plus(gram), np.empty(len(gram)))


def _gram(rows: Array) -> Floats:
    pieces = (rows[:, first : first + 1024].astype(np.float64) for first in range(0, rows.shape[1], 1024))
    return reduce(operator.iadd, (piece @ piece.T for piece in pieces))


def _block_form(by_score: Iterable[_Rows]) -> Callable[[Floats], None]:
    """Each score's block eliminated, leaving the Schur complement in r."""
    factors = []
    couplings = []
    # BLAS starts the sum from nothing.
    schur: Any = None
    for in_w, in_r, in_b in by_score:
        own = np.column_stack([in_w, in_b])
        factor = _factor_of_one_plus(own.T @ own)
        coupling = blas.dtrmm(1.0, lapack.dtrtri(factor.T)[0], (own.T @ in_r).T, side=1, overwrite_b=True)
        schur = blas.dsyrk(-1.0, coupling, 1.0, schur, overwrite_c=True)
        schur = blas.dsyrk(1.0, in_r.T, 1.0, schur, overwrite_c=True) if len(in_r) else schur
        factors.append(factor.astype(np.float32))
        couplings.append(coupling.T.astype(np.float32))
    last = _factor_of_one_plus(schur.T).astype(np.float32)
    room = np.empty((len(factors), len(factors[0])))
    return partial(solve_by_blocks, np.array(factors), np.array(couplings), last, room)


def _factor_of_one_plus(matrix: Floats) -> Floats:
    """The Cholesky factor of I + `matrix`, in its lower triangle."""
    if not len(matrix):
        return matrix
    matrix.reshape(-1)[:: len(matrix) + 1] += 1.0
    factor, failed = lapack.dpotrf(matrix.T, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError
    return factor.T
