"""A dense Mehrotra predictor-corrector method for a `HingeQP`.

Each row has a surplus s ≥ 0 with multiplier α, and a slack ξ ≥ 0 with multiplier β = cost − α.
Eliminating all four leaves one Cholesky factorisation an iteration, of the size of the unknowns. It stops
at a relative duality gap of 1e-9.

Mehrotra, On the implementation of a primal-dual interior point method (1992). Jung, O'Leary and Tits,
Adaptive constraint reduction for training support vector machines (2008).
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, qr

from wgi.core.types import Array, Floats
from wgi.solvers._qp.hinge_qp import HingeQP, QPAnswer

_TOL = 1e-9
_MAX_ITER = 400
# Iterations past a small complementarity, after which the residuals will not shrink further.
_PATIENCE = 6
# The share of the way to the boundary that a step may take.
_TO_BOUNDARY = 0.995
# Rough normal equations omit this fraction of the identity's trace, and are in float32 down to this gap.
_DROPPED_TRACE = 1e-2
_FLOAT32_GAP = 1e-4
# A constraint is a row whose cost is this many times the others'.
_CONSTRAINT_COST = 1e18


def interior_point(
    qp: HingeQP,
    is_late: Callable[[], bool],
    guess: tuple[Floats, Floats] | None = None,
    spread: float = 1.0,
    *,
    is_rough: bool = False,
) -> QPAnswer:
    """Solve `qp` from the point (x, b) `guess`, whose margins are thought to be right to about `spread`.

    If `is_rough`, the normal equations are approximated. The residuals and the stopping rule stay exact.
    """
    x, b = guess or (np.zeros(qp.rows.shape[1]), np.zeros(qp.n_biases))
    if len(qp.rows) >= qp.rows.shape[1]:
        return _solve(qp, x, b, spread, is_late, is_rough)
    # The answer lies in the span of the rows, which is the smaller space.
    basis, triangle = qr(qp.rows.T, mode="economic", check_finite=False)
    answer = _solve(replace(qp, rows=triangle.T), x @ basis, b, spread, is_late, False)
    return answer._replace(x=basis @ answer.x)


def _solve(
    qp: HingeQP, x: Floats, b: Floats, spread: float, is_late: Callable[[], bool], is_rough: bool
) -> QPAnswer:
    n, d = qp.rows.shape
    curvature = np.repeat([1.0, 0.0], [d, qp.n_biases])
    point = np.concatenate([x, b])
    rounded = qp.rows.astype(np.float32) if is_rough else qp.rows
    squares = np.vecdot(qp.rows, qp.rows) + 1

    def times(point: Floats) -> Floats:
        return qp.rows @ point[:d] - qp.signs * point[d:][qp.scores]

    def transposed_times(values: Floats) -> Floats:
        return np.concatenate([values @ qp.rows, -np.bincount(qp.scores, qp.signs * values, qp.n_biases)])

    state = _centred_start(qp, qp.targets - times(point), spread)
    step = np.empty((4, n))
    primal = state[:2]
    dual = state[2:]
    primal_step = step[:2]
    dual_step = step[2:]
    surplus, slack, alpha = state[:3]
    alpha_step, beta_step = dual_step
    soft_costs = np.where(np.isfinite(qp.costs), qp.costs, 0.0)
    best_gap = np.inf
    best = QPAnswer(point[:d], point[d:], alpha.copy())
    overtime = 0

    with np.errstate(all="ignore"):
        for _ in range(_MAX_ITER):
            violation = qp.targets - times(point)
            residual = transposed_times(alpha) - curvature * point
            complementarity = np.vdot(primal, dual)
            objective = point[:d] @ point[:d] / 2 + soft_costs @ slack
            gap = complementarity + residual[:d] @ residual[:d] / 2 + abs(residual[d:] @ point[d:])
            gap += alpha @ np.abs(violation - slack + surplus)
            if complementarity <= _TOL * objective:
                overtime += 1
            if gap < best_gap:
                best_gap = gap
                best = QPAnswer(point[:d], point[d:], alpha.copy())
            if gap <= _TOL * objective or overtime > _PATIENCE or not np.isfinite(gap) or is_late():
                break

            ratios = primal / dual
            weights = 1.0 / (ratios[0] + ratios[1])
            kept = _influential(weights * squares, d) if is_rough else slice(None)
            is_early = is_rough and complementarity > _FLOAT32_GAP * objective
            factor = _cholesky(_gram(qp, (rounded if is_early else qp.rows)[kept], kept, weights), curvature)

            right_side = violation
            drift = -primal
            for is_corrector in (False, True):
                point_step = lapack.dpotrs(factor, residual + transposed_times(weights * right_side))[0]
                np.multiply(weights, right_side - times(point_step), out=alpha_step)
                np.negative(alpha_step, out=beta_step)
                np.subtract(drift, ratios * dual_step, out=primal_step)
                length = 1.0 / max(-(step / state).min(), 1e-3)
                if not is_corrector:
                    length = min(1.0, length)
                    second_order = primal_step * dual_step
                    predicted = max(0.0, 1 - length + length**2 * second_order.sum() / complementarity)
                    centring = (min(1.0, predicted) ** 3 * complementarity / (2 * n) - second_order) / dual
                    right_side = violation + centring[0] - centring[1]
                    drift = centring - primal
            length = min(1.0, _TO_BOUNDARY * length)
            point = point + length * point_step
            step *= length
            state += step
    return best


def _influential(traces: Floats, n_unknowns: int) -> Array:
    """All rows but those whose `traces` add little to the identity's; at least as many as the unknowns."""
    ordered = np.sort(traces)
    n_dropped = np.searchsorted(np.cumsum(ordered), _DROPPED_TRACE * n_unknowns)
    return traces >= ordered[min(int(n_dropped), max(0, len(traces) - n_unknowns - 1))]


def _gram(qp: HingeQP, rows: Array, kept: Array | slice, weights: Floats) -> Floats:
    """The upper triangle of Σᵢ weightsᵢ aᵢ aᵢᵀ over the `kept` `rows`, each extended by its bias's sign."""
    n, d = rows.shape
    roots = np.sqrt(weights[kept]).astype(rows.dtype)
    # Each row has one bias, so with many scores a dense matrix would be mostly zeros.
    entries = (-qp.signs[kept] * roots).astype(rows.dtype), qp.scores[kept], np.arange(n + 1)
    scaled = rows * roots[:, None]
    in_biases = sparse.csc_array(entries, (qp.n_biases, n))
    gram: Floats = np.diag(np.append(np.zeros(d), np.bincount(qp.scores, weights * qp.signs**2, qp.n_biases)))
    gram[:d, :d] = scaled.T @ scaled
    gram[:d, d:] = (in_biases @ scaled).T
    return gram


def _centred_start(qp: HingeQP, violation: Floats, spread: float) -> Floats:
    """s, ξ, α and β at the given violations, with all of the products sα and ξβ about equal."""
    is_soft = np.isfinite(qp.costs)
    typical = np.exp(np.log(qp.costs[is_soft]).mean())
    costs = np.where(is_soft, qp.costs, _CONSTRAINT_COST * typical)
    room = spread * typical / costs
    surplus = np.maximum(-violation, 0.0) + np.where(is_soft, room, spread)
    slack = np.where(is_soft, np.maximum(violation, 0.0), 0.0) + room
    share = costs / (surplus + slack)
    return np.array([surplus, slack, share * slack, share * surplus])


def _cholesky(gram: Floats, curvature: Floats) -> Floats:
    """From the upper triangle."""
    diagonal = gram.reshape(-1)[:: len(gram) + 1]
    diagonal += curvature
    factor, failed = lapack.dpotrf(gram, clean=False)
    # With large dependent features, rounding can swamp the curvature. A little more only damps the step.
    for jitter in (1e-14, 1e-12, 1e-9, 1e-6):
        if not failed:
            break
        diagonal *= 1 + jitter
        factor, failed = lapack.dpotrf(gram, clean=False)
    return factor
