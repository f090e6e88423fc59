"""Probabilities from scores. Two classes have one score, for the later class."""

import numpy as np
from scipy.special import expit

from wgi.core.types import Floats


def probabilities(scores: Floats) -> Floats:
    """(n, classes) from (n, scores)."""
    if scores.shape[1] == 1:
        return expit(np.hstack([-scores, scores]))
    raised = np.exp(scores - scores.max(axis=1, keepdims=True))
    return raised / raised.sum(axis=1, keepdims=True)
