"""Farkas' certificate that no W, of any rank, meets a hard margin.

It is a weighting α ≥ 0 of the bags under which the two sides of a score have the same mean moments:
Σ αᵢ yᵢ [Āᵢ, 1] = 0. A linear program proposes α, and only arithmetic on the moments accepts it.
"""

import numpy as np
from scipy import optimize

from wgi.core.augmented_moments import augmented_moments
from wgi.core.bags import unchecked_bags
from wgi.core.integration import integrate
from wgi.core.types import Floats, Ints
from wgi.solvers.problem import JointProblem

_MOST_LP_VALUES = 2e7
_MOST_SECONDS = 60.0
# The two sides count as equal where they differ by this share of their size: float64's rounding.
_ROUNDING = 1e-13


def is_proved_infeasible(problem: JointProblem, seconds_left: float) -> bool:
    used = np.flatnonzero(problem.costs.any(axis=1))
    n_values = len(used) * np.prod(problem.matrix_shape)
    if problem.has_bags:
        n_values += problem.bags.n_instances * problem.n_features
    if not problem.is_hard_margin or n_values > _MOST_LP_VALUES:
        return False
    linear = np.ones((len(used), 1))
    if problem.covariates is not None:
        linear = np.hstack([linear, problem.covariates[used] - np.median(problem.covariates[used], axis=0)])
    entries, bounds = _distinct_entries(problem, used)
    features = np.hstack([entries, linear])
    sizes = np.hstack([bounds, np.abs(linear)])
    seconds = float(np.clip(seconds_left, 1.0, _MOST_SECONDS)) / problem.n_scores
    return any(
        _has_certificate((signs[:, None] * features)[seen], sizes[seen], seconds)
        for signs, seen in zip(problem.signs[used].T, problem.costs[used].T > 0, strict=True)
    )


def _distinct_entries(problem: JointProblem, used: Ints) -> tuple[Floats, Floats]:
    """A row for each of the `used` matrices, as separable as they are, and a bound on each entry."""
    # Separability does not depend on the origin, and a central one keeps the entries' digits.
    if not problem.has_bags:
        entries = problem.matrices[used].reshape(len(used), -1)
        entries = entries - np.median(entries, axis=0)
        return entries, np.abs(entries)
    bags = problem.bags[used].load()
    centre = np.median(integrate(bags, "mean"), axis=0)
    moments = augmented_moments(unchecked_bags(bags.instances - centre, bags.offsets))
    rows, columns = np.triu_indices(problem.n_features, m=problem.n_features + 1)
    # By the Cauchy–Schwarz inequality.
    roots = np.sqrt(np.column_stack([np.diagonal(moments, axis1=1, axis2=2), np.ones(len(used))]))
    return moments[:, rows, columns], roots[:, rows] * roots[:, columns]


def _has_certificate(signed: Floats, sizes: Floats, seconds: float) -> bool:
    """Whether some α ≥ 0, not all zero, has |αᵀ signed| within rounding of zero beside αᵀ sizes."""
    typical = np.quantile(sizes, 0.75, axis=0)
    units = np.where(typical > 0, typical, np.where(sizes.any(axis=0), sizes.max(axis=0), 1.0))
    lengths = (sizes / units).max(axis=1, keepdims=True)
    signed = signed / units / lengths
    sizes = sizes / units / lengths
    equations = np.vstack([signed.T, np.ones(len(signed))])
    totals = np.eye(1, len(units) + 1, len(units))[0]
    alpha = optimize.linprog(
        np.zeros(len(signed)), A_eq=equations, b_eq=totals, options={"time_limit": seconds}
    ).x
    if alpha is None:
        return False
    # The program's own tolerance is far above rounding, so solve its equations again on its support.
    support = alpha > 1e-11
    alpha = alpha[support]
    alpha += np.linalg.lstsq(equations[:, support], totals - equations[:, support] @ alpha)[0]
    alpha = np.maximum(alpha, 0.0)
    return bool(alpha.any() and np.all(np.abs(alpha @ signed[support]) <= _ROUNDING * alpha @ sizes[support]))
