"""Blending several models' held-out scores into calibrated ones."""

import numpy as np
from scipy import optimize

from wgi.core.targets import Targets
from wgi.core.types import Floats
from wgi.estimators.held_out import constant_scores
from wgi.solvers.pooling import Likelihood

# The penalty on the weights' distance from their mean: what a few dozen bags can say about that.
_EVENNESS = 3.0
_RIDGE = 0.1
_INTERCEPT_RIDGE = 1.0
# Held-out scores of a few bags can be worse than chance by accident, which must not silence every part.
_LEAST_TOTAL = 0.05
# Of standardised numbers. It keeps the blend's loss finite where a part makes no error.
_LEAST_NOISE = 1e-4


def blend(scores: Floats, targets: Targets, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Non-negative weights for the parts' `scores` (parts, n, scores), an intercept, and their proportions.

    It minimises the `Likelihood` loss of Σⱼ βⱼ scoresⱼ / spreadⱼ + intercept, plus ½ λ ‖β − mean(β)‖².
    For numbers the spreads are 1, and their loss is divided by the best part's error.
    """
    n_parts, n, n_scores = scores.shape
    if n == 0:
        return np.ones(n_parts) / n_parts, np.zeros(n_scores), np.ones(n_parts) / n_parts
    spreads = np.sqrt(scores.var(axis=1).mean(axis=1))
    spreads[spreads < 1e-9] = 1.0
    if targets.task == "regression":
        noise = np.average(np.square(scores - targets.matrix).mean(axis=2), 1, weights).min()
        spreads[:] = 1.0
        weights = weights / max(noise, _LEAST_NOISE)
    centres = np.zeros((n_parts, n_scores))
    base = np.zeros(n_scores)
    if targets.task == "multilabel":
        # A rare label's intercept is far from zero, so the ridge shrinks it toward the label's frequency.
        centres = np.average(scores, 1, weights)
        base = constant_scores(targets, weights)
    scaled = ((scores - centres[:, None]) / spreads[:, None, None]).reshape(n_parts, -1)
    likelihood = Likelihood(targets, weights)
    ridges = np.append(np.full(n_parts, _RIDGE), np.full(n_scores, _INTERCEPT_RIDGE))

    def objective(x: Floats) -> tuple[float, Floats]:
        beta = x[:n_parts]
        loss, by_score = likelihood.value_and_gradient((beta @ scaled).reshape(n, -1) + base + x[n_parts:])
        uneven = beta - beta.mean()
        gradient = (
            np.append(scaled @ by_score.ravel() + _EVENNESS * uneven, by_score.sum(axis=0)) + ridges * x
        )
        return loss + (_EVENNESS * uneven @ uneven + ridges @ x**2) / 2, gradient

    start = np.append(np.full(n_parts, 1 / n_parts), np.zeros(n_scores))
    bounds = [(0, None)] * n_parts + [(None, None)] * n_scores
    x = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    beta = x[:n_parts] + max(0.0, _LEAST_TOTAL - x[:n_parts].sum()) / n_parts
    return beta / spreads, base + x[n_parts:] - (beta / spreads) @ centres, beta / beta.sum()
