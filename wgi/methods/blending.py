"""Blending several classifiers' held-out scores into calibrated ones."""

import numpy as np
from scipy import optimize

from wgi.core.logistic import logistic_loss
from wgi.core.types import Floats, Ints

# The pull of the weights toward their mean: about what a few dozen bags can say about their differences.
_EVENNESS = 3.0
_RIDGE = 0.1
_INTERCEPT_RIDGE = 1.0
# Held-out scores of a few bags can be worse than chance by accident, which must not silence every part.
_LEAST_TOTAL = 0.05


def blend(scores: Floats, codes: Ints, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """Non-negative weights for the parts' `scores` (parts, n, scores), an intercept, and each part's share.

    It minimises the logistic loss of Σⱼ βⱼ scoresⱼ / spreadⱼ + intercept, plus ½ λ ‖β − mean(β)‖².
    """
    n_parts, n, n_scores = scores.shape
    if n == 0:
        return np.ones(n_parts) / n_parts, np.zeros(n_scores), np.ones(n_parts) / n_parts
    spreads = np.sqrt(scores.var(axis=1).mean(axis=1))
    spreads[spreads < 1e-9] = 1.0
    scaled = (scores / spreads[:, None, None]).reshape(n_parts, -1)
    ridges = np.append(np.full(n_parts, _RIDGE), np.full(n_scores, _INTERCEPT_RIDGE))

    def objective(x: Floats) -> tuple[float, Floats]:
        beta = x[:n_parts]
        loss, slopes = logistic_loss((beta @ scaled).reshape(n, -1) + x[n_parts:], codes, weights)
        uneven = beta - beta.mean()
        gradient = np.append(scaled @ slopes.ravel() + _EVENNESS * uneven, slopes.sum(axis=0)) + ridges * x
        return loss + (_EVENNESS * uneven @ uneven + ridges @ x**2) / 2, gradient

    start = np.append(np.full(n_parts, 1 / n_parts), np.zeros(n_scores))
    bounds = [(0, None)] * n_parts + [(None, None)] * n_scores
    x = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    beta = x[:n_parts] + max(0.0, _LEAST_TOTAL - x[:n_parts].sum()) / n_parts
    return beta / spreads, x[n_parts:], beta / beta.sum()
