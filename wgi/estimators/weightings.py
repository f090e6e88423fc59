"""Weightings for `GaussianIntegrator`: anything with `fit` and `instance_weights`."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wgi.core.bags import BagsLike, as_bags
from wgi.core.parameters import check_number
from wgi.core.types import Floats
from wgi.core.weights import checked_head, linear_weights, unweighted_head
from wgi.estimators.base import BagEstimator
from wgi.solvers.lda import solve_lda


class LinearWeighting(BagEstimator):
    """The fixed weights (Aᵀq + c) / η, exactly as given. `q` is (m,) or (m, k), and None means zero."""

    def __init__(self, q: ArrayLike | None = None, c: ArrayLike = 1.0) -> None:
        self.q, self.c = q, c

    def _head(self, n_features: int) -> tuple[Floats, Floats]:
        q, c = checked_head(np.zeros(n_features) if self.q is None else self.q, self.c, n_features)
        q = q.reshape(n_features, -1)
        return q, np.broadcast_to(c, q.shape[1]).copy()

    def fit(self, X: BagsLike, y: Any = None) -> Self:
        self.q_, self.c_ = self._head(self._fit_bags(X).n_features)
        return self

    def instance_weights(self, X: BagsLike) -> Floats:
        """(N, k)."""
        bags = as_bags(X)
        return linear_weights(bags, *self._head(bags.n_features))


class LDAWeighting(BagEstimator):
    """The linear weights that maximise the ratio of between-class to within-class scatter.

    `shrinkage` regularises the within-class scatter; wide data wants more of it. `anchor` moves each
    unit-length head toward no weighting: r ∝ r + anchor · [0; 1].
    Fitted: `q_` (m, k), `c_` (k,), and `ratios_` (k,) before any anchoring.
    """

    def __init__(self, n_heads: int = 1, shrinkage: float = 1e-3, *, anchor: float = 0.0) -> None:
        self.n_heads, self.shrinkage, self.anchor = n_heads, shrinkage, anchor

    def fit(self, X: BagsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        anchor = check_number("anchor", self.anchor, allow_zero=True)
        bags = self._fit_bags(X)
        found = solve_lda(bags, y, self.n_heads, self.shrinkage, sample_weight=sample_weight)
        r = found.r + anchor * unweighted_head(bags.n_features)[:, None]
        r /= np.linalg.norm(r, axis=0)
        self.q_, self.c_, self.ratios_ = r[:-1], r[-1], found.ratios
        return self

    def instance_weights(self, X: BagsLike) -> Floats:
        """(N, k)."""
        return linear_weights(self._new_bags(X), self.q_, self.c_)
