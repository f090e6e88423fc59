"""Probabilities from scores, and their loss. Two classes have one score, for the later class."""

import numpy as np
from scipy.special import expit

from wgi.core.types import Floats, Ints


def probabilities(scores: Floats) -> Floats:
    """(n, classes) from (n, scores)."""
    if scores.shape[1] == 1:
        return expit(np.hstack([-scores, scores]))
    raised = np.exp(scores - scores.max(axis=1, keepdims=True))
    return raised / raised.sum(axis=1, keepdims=True)


def logistic_loss(scores: Floats, codes: Ints, weights: Floats) -> tuple[float, Floats]:
    """−Σᵢ weightsᵢ log pᵢ(codesᵢ), and its gradient in the scores."""
    if scores.shape[1] == 1:
        signs = 2.0 * codes - 1.0
        margins = signs * scores[:, 0]
        return float(weights @ np.logaddexp(0.0, -margins)), (-weights * signs * expit(-margins))[:, None]
    rows, shifted = np.arange(len(codes)), scores - scores.max(axis=1, keepdims=True)
    slopes = np.exp(shifted)
    totals = slopes.sum(axis=1)
    slopes *= (weights / totals)[:, None]
    slopes[rows, codes] -= weights
    return float(weights @ (np.log(totals) - shifted[rows, codes])), slopes
