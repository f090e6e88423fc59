"""Four sets of matrices, and their problem, for `wgi bench`.

wgi bench benchmarks/problems.py:digit_images --problem benchmarks/problems.py:trace_norm
"""

from typing import Any

import numpy as np
from sklearn.datasets import load_digits

import wgi
from wgi.solvers import JointProblem

_FULL_INK = 16


def trace_norm(bags: Any, y: Any, loss: str = "logistic") -> JointProblem:
    """Each bag is a matrix."""
    return JointProblem.from_matrices(np.stack(bags), y, n_heads=None, loss=loss)


def digit_images() -> wgi.Dataset:
    digits = load_digits()
    return wgi.Dataset(wgi.Bags(digits.images / _FULL_INK), digits.target, name="digit images")


def gaussian(n_matrices: int = 1000, height: int = 20, width: int = 30, rank: int = 3) -> wgi.Dataset:
    """Standard normal matrices, labelled by a W of low rank, with some noise."""
    rng = np.random.default_rng(0)
    matrices = rng.standard_normal((n_matrices, height, width))
    W = rng.normal(size=(height, rank)) @ rng.normal(size=(rank, width))
    scores = np.tensordot(matrices, W) / np.linalg.norm(W) + 0.3 * rng.standard_normal(n_matrices)
    return wgi.Dataset(wgi.Bags(matrices), scores > 0, name="Gaussian")


def vowel_covariances() -> wgi.Dataset:
    return _covariances("japanese_vowels")


def arabic_covariances() -> wgi.Dataset:
    return _covariances("arabic_digits")


def _covariances(name: str) -> wgi.Dataset:
    """The covariance of each standardised training bag."""
    data = wgi.read(name).training_part()
    bags = wgi.Standardize().fit_transform(data.bags)
    matrices = np.array([np.cov(bag, rowvar=False, bias=True) for bag in bags])
    return wgi.Dataset(wgi.Bags(matrices), data.labels, name=f"{name} covariances")
