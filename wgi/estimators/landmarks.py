"""Pooling a bag by how its instances lie among landmarks drawn from the training instances."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin

from wgi.core._engine.lazy import MappedBags
from wgi.core._engine.passes import collect
from wgi.core.bags import Bags, BagsLike
from wgi.core.integration import integrate
from wgi.core.kernels import gaussian_kernel, inverse_root, squared_distances
from wgi.core.scaling import instance_spread
from wgi.core.types import Array, Floats
from wgi.estimators.base import Estimator
from wgi.estimators.parameters import parameters


@parameters()
class _LandmarkPooling(TransformerMixin, Estimator):
    n_landmarks: int = 400
    random_state: int | None = 0

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        bags = bags.load()
        # A bag's claim on the landmarks is its weight, whatever its size.
        keys = np.random.default_rng(self.random_state).exponential(size=bags.n_instances)
        keys *= np.repeat(bags.sizes / weights, bags.sizes)
        self.landmarks_ = np.asarray(bags.instances[np.argsort(keys)[: self.n_landmarks]])

    def _against_landmarks(self, X: BagsLike, function: Any, **options: float) -> Bags:
        """Bags, never held whole, whose instances are `function(instances, landmarks)`."""
        mapping = partial(_on_instances, partial(function, landmarks=self.landmarks_, **options))
        return MappedBags(self._new_input(X), mapping, len(self.landmarks_))


class KernelMean(_LandmarkPooling):
    """Each bag's mean of Nyström features of a Gaussian kernel, which sees the whole distribution."""

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        super()._fit(bags, y, weights, groups)
        spread = instance_spread(bags, weights)
        self.gamma_ = float(spread.count / (spread.squares.sum() or 1.0))
        self.whitening_ = inverse_root(gaussian_kernel(self.landmarks_, self.landmarks_, self.gamma_))

    def transform(self, X: BagsLike) -> Floats:
        kernel = self._against_landmarks(X, gaussian_kernel, gamma=self.gamma_)
        return integrate(kernel, "mean") @ self.whitening_


class NearestInstance(_LandmarkPooling):
    """Each landmark's distance to the bag's nearest instance, which sees a single telling instance."""

    def transform(self, X: BagsLike) -> Floats:
        squared = self._against_landmarks(X, squared_distances)
        return np.sqrt(collect(_least, squared, (squared.n_features,)))


def _on_instances(function: Any, block: Bags) -> Floats:
    return function(block.instances)


def _least(block: Bags, out: Floats) -> None:
    np.minimum.reduceat(block.instances, block.offsets[:-1], out=out)
