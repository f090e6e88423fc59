"""The critical C, up to which W = 0 is optimal.

At W = 0 only b and any v are fitted. That point is optimal for the whole problem just where the dual matrix
of its multipliers has a spectral norm of at most 1.
"""

import numpy as np
from scipy import optimize

from wgi.core.types import Floats
from wgi.solvers.duality import Duality
from wgi.solvers.losses import weighted_sum

# With covariates the search doubles C this often, before it concludes that they alone explain the targets.
_MOST_DOUBLINGS = 40


def find_critical_C(problem: Duality) -> float:
    """For a smooth loss, and no penalty, constraints or anchor."""

    def spectral_norm(C: float, covariates: Floats | None = problem.covariates) -> float:
        at_C = problem.replace(C=C)
        spectrum = at_C.spectrum(at_C.multipliers(_best_scores_at_rank_zero(at_C, covariates)))
        norm = float(spectrum.values[0])
        return norm if norm > at_C.rounding_allowance(spectrum.alpha) else 0.0

    # Without covariates the norm is proportional to C. With them it starts so, while v is near 0.
    slope = spectral_norm(1.0, covariates=None)
    if problem.covariates is None:
        return 1 / slope if slope else np.inf

    low = 1 / (slope or problem.n_bags)
    while spectral_norm(low) > 1:
        low /= 2
    for _ in range(_MOST_DOUBLINGS):
        if spectral_norm(2 * low) > 1:
            break
        low *= 2
    else:
        return np.inf
    return low * optimize.brentq(lambda factor: spectral_norm(factor * low) - 1, 1, 2, xtol=1e-10)


def _best_scores_at_rank_zero(problem: Duality, covariates: Floats | None) -> Floats:
    """The scores Z vᵀ − b of least objective, by L-BFGS in units in which its Hessian is about round."""
    y = problem.y
    total = problem.costs.sum(axis=0).max()
    shares = problem.costs / total
    centre = np.zeros(y.shape[1])
    unit = 1.0
    if problem.loss.task == "regression":
        centre = np.average(y, axis=0, weights=shares)
        unit = float(np.sqrt(np.vdot(shares, np.square(y - centre)))) or 1.0

    # Each column of `design` has one coefficient for each score. The first is the bias, and is free.
    design = np.ones((len(y), 1))
    penalties = np.zeros(1)
    if covariates is not None:
        left, values, _ = np.linalg.svd(covariates - covariates.mean(axis=0), full_matrices=False)
        ridge = problem.covariate_ridge / total
        curvatures = values**2 / len(y) + ridge
        design = np.column_stack([design, left * values / np.sqrt(curvatures)])
        penalties = np.append(penalties, ridge / curvatures)

    def scores_at(x: Floats) -> Floats:
        return centre + unit * design @ x.reshape(len(penalties), -1)

    def objective(x: Floats) -> tuple[float, Floats]:
        values, gradients = problem.loss.value_and_gradient(y, scores_at(x))
        shrinking = penalties[:, None] * x.reshape(len(penalties), -1)
        value = weighted_sum(shares, values) / unit**2 + np.vdot(x, shrinking) / 2
        return value, (design.T @ (shares * gradients) / unit + shrinking).ravel()

    start = np.zeros(len(penalties) * y.shape[1])
    # Where the covariates nearly separate the classes, the gradient is tiny long before it is accurate.
    options = {"ftol": 0.0, "gtol": 0.0, "maxiter": 2000}
    return scores_at(optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)
