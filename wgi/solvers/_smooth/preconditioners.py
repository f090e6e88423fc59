"""Guesses at the inverse of a `Subproblem`'s Hessian."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from wgi.core._engine.limits import memory_budget
from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.core.types import Array, Floats, Ints
from wgi.solvers._smooth.kernels import solve_by_blocks, solve_by_rows
from wgi.solvers._smooth.rank_zero import covariates_of, total_curvatures
from wgi.solvers._smooth.smoothing import MoreauEnvelope
from wgi.solvers._smooth.subproblem import InverseHessian, Subproblem, flattened
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point

# The bias has no curvature of its own, so it is lent that of this share of one score.
_BIAS_CURVATURE = 0.3
# Even a bag at the centre of the others moves the bias, as if it had this leverage.
_BIAS_LEVERAGE = 0.1
# Woodbury's identity is the cheaper form while the rows are fewer than this many times the entries of r.
_WOODBURY_ROWS = 1.5
# Rows are made, and widened from float32, in pieces that stay in the cache.
_PIECE_VALUES = 1 << 17
_PIECE_COLUMNS = 1024
# An inner method is allowed this many copies of the factors: three for each step of L-BFGS, and a few more.
_INNER_VECTORS = 102


def no_preconditioner(subproblem: Subproblem) -> None:
    """What `preconditioner=None` stands for."""


def round_values(problem: JointProblem, n_heads: int) -> float:
    """How many numbers a round holds, without its preconditioner."""
    n_scores = problem.n_scores
    longest = max(problem.matrix_shape)
    inner = _INNER_VECTORS * (n_scores + 1) * (longest - 1) * n_heads + 8 * n_heads**2
    dual_matrix = (4 * n_scores + 6) * longest**2
    return problem.products.working_values(n_scores, n_heads) + inner + dual_matrix


@dataclass(frozen=True)
class Kronecker:
    """A Kronecker-factored preconditioner, for bags of many features.

    Were the instances independent, with covariance Σ, the Hessian in each score's w would be about
    I + κ Σ ⊗ rᵀΣr, and likewise in r. Σ is taken to be a few principal axes over a multiple of the identity,
    so that the inverse costs much less than a gradient.

    Parameters
    ----------
    dependence : float, default=6.0
        A bag's instances resemble one another, so its moments vary this many times more than independent
        ones' would.

    References
    ----------
    Martens and Grosse, Optimizing neural networks with Kronecker-factored approximate curvature (2015).
    """

    dependence: float = 6.0

    def __post_init__(self) -> None:
        check_number("dependence", self.dependence)

    def __call__(self, subproblem: Subproblem) -> InverseHessian:
        problem = subproblem.problem
        covariance = problem.products.covariance
        covariates = covariates_of(problem)
        ridge = problem.covariate_ridge
        curvatures = total_curvatures(subproblem.term, subproblem.scores)
        kappa = self.dependence * curvatures.mean() / problem.bags.sizes.mean()
        q = subproblem.point.r[:-1]
        c = subproblem.point.r[-1]
        form_in_w = kappa * (covariance.form(q[None]) + np.outer(c, c))
        form_in_r = kappa * covariance.form(subproblem.point.w)

        def inverse_hessian(vector: Floats) -> Floats:
            given = subproblem.point_of(vector)
            in_w = covariance.solve(form_in_w, given.w)
            in_q = covariance.solve(form_in_r, given.r[:-1])
            in_c = np.linalg.solve(np.eye(len(c)) + form_in_r, given.r[-1])
            # `point_of` changes the units of v as for a point. A gradient's change the other way.
            given_v = np.empty((len(given.b), 0)) if given.v is None else ridge * given.v
            in_v, in_b = covariates.solve(ridge, curvatures, given_v, given.b)
            found = Point(in_w, np.vstack([in_q, in_c]), in_b, None if given.v is None else in_v)
            return subproblem.vector_of(found)

        return inverse_hessian


class _Rows(NamedTuple):
    """Rows of √D J, by their parts in their own score's w and v, in r, and in their own score's b."""

    in_w: Floats
    in_r: Floats
    in_b: Floats


@dataclass(frozen=True)
class GaussNewton:
    """The Gauss–Newton preconditioner (I + Jᵀ D J)⁻¹, for the scores' Jacobian J and curvatures D.

    Each score's w and b meet the others only through r, so the matrix is an arrow of blocks. With few curved
    scores it is inverted by Woodbury's identity instead. A round goes without it where it would cost more
    time than it saves, or more memory than is spare.

    Parameters
    ----------
    neglected : float, default=0.05
        It leaves out the flattest scores, which together hold this share of the curvature.
    largest_system : int, default=2000
        The order of the largest matrix that it will factorise.
    most_values : float, default=1e7
        The most entries of J to use. Beyond, its rows are sampled.
    """

    neglected: float = 0.05
    largest_system: int = 2000
    most_values: float = 1e7

    def __post_init__(self) -> None:
        if check_number("neglected", self.neglected, allow_zero=True) >= 1:
            raise InputError(f"neglected is a share, so it must be below 1, not {self.neglected}")
        check_count("largest_system", self.largest_system)
        check_number("most_values", self.most_values)

    def __call__(self, subproblem: Subproblem) -> InverseHessian | None:
        problem = subproblem.problem
        point = subproblem.point
        curvatures = subproblem.term.curvatures(subproblem.scores)
        if not curvatures.any():
            return None
        term = subproblem.term
        usual = term.rho if isinstance(term, MoreauEnvelope) else curvatures
        bias_curvature = _BIAS_CURVATURE * float(usual.mean())
        if not problem.ridge:
            return self._inverse(problem, point, curvatures, bias_curvature)

        # The ridge raises each factor's curvature by the other's squared norm. A change of units undoes that.
        w_unit = (1 + problem.ridge * np.square(point.r).sum(axis=0)) ** -0.5
        r_unit = (1 + problem.ridge * np.square(point.w).sum(axis=(0, 1))) ** -0.5
        scaled = Point(point.w * r_unit, point.r * w_unit, point.b)
        inverse = self._inverse(problem, scaled, curvatures, bias_curvature)
        if inverse is None:
            return None
        ones = Point(*map(np.ones_like, point))
        units = flattened(ones.w * w_unit, ones.r * r_unit, ones.b, ones.v)
        return lambda vector: units * inverse(units * vector)

    def _is_kept(self, problem: JointProblem, curvatures: Floats) -> Array:
        influence = curvatures * (problem.products.leverage + _BIAS_LEVERAGE)
        ordered = np.sort(influence, axis=None)
        totals = np.cumsum(ordered)
        least = ordered[np.searchsorted(totals, self.neglected * totals[-1])]
        return influence > least * (1 - 1e-9)

    def _stride(self, problem: JointProblem, r: Floats, n_rows: int, by_rows: bool) -> int | None:
        """Every how many rows of J to use, or None if even a sample would cost too much."""
        n_own = problem.n_features * r.shape[1] + problem.n_covariates
        row_size = n_own + r.size
        if min(n_rows, r.size) > self.largest_system:
            return None
        if by_rows:
            stride = 1
            needed = n_rows * row_size + 3.0 * n_rows**2
        elif problem.n_scores * n_own * r.size <= self.most_values:
            stride = 1 + int(n_rows * r.size / self.most_values)
            needed = 2 * n_rows / stride * row_size + problem.n_scores * n_own * row_size + 5 * r.size**2
        else:
            return None
        needed += round_values(problem, r.shape[1])
        if problem.has_bags and problem.bags.in_memory:
            needed += problem.bags.n_instances * problem.n_features
        return stride if 8 * needed <= memory_budget() else None

    def _inverse(
        self, problem: JointProblem, point: Point, curvatures: Floats, bias_curvature: float
    ) -> InverseHessian | None:
        w = point.w
        r = point.r
        scores, bags = np.nonzero(self._is_kept(problem, curvatures).T)
        by_rows = len(bags) < _WOODBURY_ROWS * r.size
        stride = self._stride(problem, r, len(bags), by_rows)
        if stride is None:
            return None
        scores = scores[::stride].copy()
        bags = bags[::stride].copy()
        roots = np.sqrt(stride * curvatures[bags, scores])
        bias_unit = bias_curvature**-0.5
        row_size = w[0].size + problem.n_covariates + r.size
        starts = np.searchsorted(scores, np.arange(len(w) + 1)).tolist()
        by_score = [slice(start, stop) for start, stop in pairwise(starts)]

        def rows_of(span: slice) -> _Rows:
            in_w, in_r = problem.products.jacobian_rows(w, r, bags[span], scores[span])
            in_w = in_w.reshape(-1, w[0].size)
            if problem.covariates is not None:
                in_w = np.hstack([in_w, problem.covariates[bags[span]] * problem.covariate_ridge**-0.5])
            in_w *= roots[span, None]
            in_r *= roots[span, None, None]
            return _Rows(in_w, in_r.reshape(-1, r.size), -bias_unit * roots[span])

        # The factors are worked out in float64 and kept in float32: applying them is bound by memory.
        try:
            if by_rows:
                step = 1 + _PIECE_VALUES // row_size
                pieces = (rows_of(slice(first, first + step)) for first in range(0, len(bags), step))
                solve_in_place = _row_form(pieces, scores, by_score)
            else:
                solve_in_place = _block_form(map(rows_of, by_score))
        except np.linalg.LinAlgError:
            return None

        units = np.ones(len(w) * (w[0].size + problem.n_covariates + 1) + r.size)
        units[-len(w) :] = bias_unit

        def inverse_hessian(vector: Floats) -> Floats:
            solved = units * vector
            solve_in_place(solved)
            return units * solved

        return inverse_hessian


def _row_form(pieces: Iterable[_Rows], scores: Ints, spans: list[slice]) -> Callable[[Floats], None]:
    """Woodbury's identity, for fewer rows than unknowns. It is exact for the rounded rows."""
    rounded = ([part.astype(np.float32) for part in piece] for piece in pieces)
    in_w, in_r, in_b = (np.concatenate(parts) for parts in zip(*rounded, strict=True))
    gram = _gram(in_r)
    for span in spans:
        gram[span, span] += _gram(in_w[span]) + _gram(in_b[span, None])
    return partial(solve_by_rows, in_w, in_r, in_b, scores, _factor_of_one_plus(gram), np.empty(len(gram)))


def _gram(rows: Array) -> Floats:
    firsts = range(0, rows.shape[1], _PIECE_COLUMNS)
    pieces = (rows[:, first : first + _PIECE_COLUMNS].astype(np.float64) for first in firsts)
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
        if len(in_r):
            schur = blas.dsyrk(1.0, in_r.T, 1.0, schur, overwrite_c=True)
        factors.append(factor.astype(np.float32))
        couplings.append(coupling.T.astype(np.float32))
    last = _factor_of_one_plus(schur.T).astype(np.float32)
    room = np.empty((len(factors), len(factors[0])))
    return partial(solve_by_blocks, np.array(factors), np.array(couplings), last, room)


def _factor_of_one_plus(matrix: Floats) -> Floats:
    """The Cholesky factor of I + `matrix`, in its lower triangle."""
    matrix.reshape(-1)[:: len(matrix) + 1] += 1.0
    factor, failed = lapack.dpotrf(matrix.T, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError
    return factor.T
