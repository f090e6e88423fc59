"""Bags to vectors."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin, clone

from wgi.core.bags import Bags, BagsLike
from wgi.core.integration import block_scale, integrate, output_length
from wgi.core.passes import collect
from wgi.core.segments import uniform_weights
from wgi.core.types import Floats
from wgi.estimators.base import BagEstimator

# The pooled vectors, and the copies that a classifier after this step will make.
_COPIES = 3


class GaussianIntegrator(TransformerMixin, BagEstimator):
    """Pool each bag into its weighted `statistic`; see `wgi.integrate`.

    `weighting` is None for the plain statistic, or anything with `fit(bags, y)` and
    `instance_weights(bags)` giving (N, k): `LinearWeighting`, `LDAWeighting`, `JointSVM`,
    `PoolingClassifier` or your own. A fitted copy of it is `weighting_`.
    """

    def __init__(
        self,
        statistic: str = "mean_var",
        weighting: Any = None,
        *,
        as_printed: bool = False,
        epsilon: float = 0.1,
    ) -> None:
        self.statistic, self.weighting = statistic, weighting
        self.as_printed, self.epsilon = as_printed, epsilon

    def fit(self, X: BagsLike, y: Any = None) -> Self:
        bags = self._fit_bags(X)
        output_length(bags, self.statistic, 1, _COPIES)
        self.weighting_ = None if self.weighting is None else clone(self.weighting, safe=False)
        if self.weighting_ is not None:
            self.weighting_.fit(bags, y)
        return self

    def instance_weights(self, X: BagsLike) -> Floats:
        """The weights that `transform` uses: (N, k)."""
        bags = self._new_bags(X)
        weights = uniform_weights(bags) if self.weighting_ is None else self.weighting_.instance_weights(bags)
        return np.asarray(weights, dtype=np.float64).reshape(len(weights), -1)

    def transform(self, X: BagsLike) -> Floats:
        bags = self._new_bags(X)
        if bags.in_memory or self.weighting_ is None:
            return self._pool(bags)
        # Weigh and pool each block while it is at hand, so that the weights are never held whole.
        length = output_length(bags, self.statistic, self.instance_weights(bags[:1].load()).shape[1])
        return collect(
            partial(fill_with, self._pool), bags, (length,), block_scale=block_scale(self.statistic)
        )

    def _pool(self, bags: Bags) -> Floats:
        weights = None if self.weighting_ is None else self.instance_weights(bags)
        return integrate(bags, self.statistic, weights, self.as_printed, epsilon=self.epsilon)


def fill_with(function: Callable[[Bags], Floats], block: Bags, out: Floats) -> None:
    """A kernel for `collect`, from a function that returns its block's rows."""
    out[:] = function(block)
