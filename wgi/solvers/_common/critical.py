"""The critical C, up to which W = 0 is optimal.

At W = 0 only b and any v are fitted. That point is optimal for the whole problem just where the dual matrix
of its multipliers has a spectral norm of at most 1.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize

from wgi.core.types import Floats
from wgi.solvers.duality import Dual, Spectrum, rounding_allowance
from wgi.solvers.losses import weighted_sum

# With covariates the search doubles C this often, before it concludes that they alone explain the targets.
_MOST_DOUBLINGS = 60


def critical_multiple(
    dual: Dual, dual_matrix: Callable[[Floats], Floats], entry_bounds: tuple[Floats, Floats]
) -> float:
    """The factor on the costs of a smooth loss at which W = 0 ceases to be optimal."""

    def spectral_norm(multiple: float, covariates: Floats | None = dual.covariates) -> float:
        scaled = dual._replace(costs=multiple * dual.costs, covariates=covariates)
        alpha = scaled.balanced(scaled.multipliers_at(_best_scores_at_rank_zero(scaled)))
        norm = float(Spectrum.of(alpha, dual_matrix(alpha)).values[0])
        return norm if norm > rounding_allowance(alpha, entry_bounds) else 0.0

    # Without covariates the norm is proportional to the costs. With them it starts so, while v is near 0.
    slope = spectral_norm(1.0, covariates=None)
    if dual.covariates is None:
        return 1 / slope if slope else np.inf

    low = 1 / (slope or dual.costs.sum())
    while spectral_norm(low) > 1:
        low /= 2
    for _ in range(_MOST_DOUBLINGS):
        if spectral_norm(2 * low) > 1:
            break
        low *= 2
    else:
        return np.inf
    return low * optimize.brentq(lambda factor: spectral_norm(factor * low) - 1, 1, 2, xtol=1e-10)


def _best_scores_at_rank_zero(dual: Dual) -> Floats:
    """The scores Z vᵀ − b of least objective, by L-BFGS in units in which its Hessian is about round."""
    y = dual.y
    total = dual.costs.sum(axis=0).max()
    shares = dual.costs / total
    centre = np.zeros(y.shape[1])
    unit = 1.0
    if dual.loss.task == "regression":
        centre = np.average(y, axis=0, weights=shares)
        unit = float(np.sqrt(np.vdot(shares, np.square(y - centre)))) or 1.0

    # Each column of `design` has one coefficient for each score. The first is the bias, and is free.
    design = np.ones((len(y), 1))
    penalties = np.zeros(1)
    if dual.covariates is not None:
        left, values, _ = np.linalg.svd(dual.covariates - dual.covariates.mean(axis=0), full_matrices=False)
        ridge = dual.covariate_ridge / total
        curvatures = values**2 / len(y) + ridge
        design = np.column_stack([design, left * values / np.sqrt(curvatures)])
        penalties = np.append(penalties, ridge / curvatures)

    def scores_at(x: Floats) -> Floats:
        return centre + unit * design @ x.reshape(len(penalties), -1)

    def objective(x: Floats) -> tuple[float, Floats]:
        values, gradients = dual.loss.value_and_gradient(y, scores_at(x))
        shrinking = penalties[:, None] * x.reshape(len(penalties), -1)
        value = weighted_sum(shares, values) / unit**2 + np.vdot(x, shrinking) / 2
        return value, (design.T @ (shares * gradients) / unit + shrinking).ravel()

    start = np.zeros(len(penalties) * y.shape[1])
    options = {"ftol": 0.0, "gtol": 1e-12, "maxiter": 2000}
    return scores_at(optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)
