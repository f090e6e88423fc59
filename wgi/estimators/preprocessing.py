"""Transformers from bags to bags. Large or on-disk bags are transformed lazily, block by block."""

import operator
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin, clone
from sklearn.utils import get_tags

from wgi.core.bags import Bags, BagsLike, as_bags
from wgi.core.labels import encode_labels
from wgi.core.lazy import EAGER_VALUES, map_instances
from wgi.core.limits import require_memory
from wgi.core.parameters import check_count
from wgi.core.passes import accumulate
from wgi.core.scaling import instance_spread, shift_and_scale
from wgi.core.types import Floats
from wgi.estimators.base import BagEstimator


class PerInstance(TransformerMixin, BagEstimator):
    """Apply any scikit-learn `transformer` (a scaler, PCA, Nystroem) to the instances.

    A supervised transformer sees each instance with its bag's label. For bags on disk,
    a transformer with `partial_fit` is fitted by streaming.
    """

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    def fit(self, X: BagsLike, y: Any = None) -> Self:
        bags = self._fit_bags(X)
        fitted = clone(self.transformer)
        if bags.in_memory or not hasattr(fitted, "partial_fit"):
            needs_labels = y is not None and (len(np.unique(y)) > 1 or get_tags(fitted).target_tags.required)
            labels = np.repeat(encode_labels(y, len(bags))[1], bags.sizes) if needs_labels else None
            fitted.fit(bags.load().instances, labels)
        else:
            n_parts = min(len(bags), 1 + bags.n_instances * bags.n_features // EAGER_VALUES)
            for part in np.array_split(np.arange(len(bags)), n_parts):
                fitted.partial_fit(bags[part].load().instances)
        self.transformer_ = fitted
        return self

    def transform(self, X: BagsLike) -> Bags:
        bags = self._new_bags(X)
        function = partial(_transformed, self.transformer_)
        transformed = map_instances(bags, function, function(bags[:1].load()).shape[1])
        transformed.check_finite()
        return transformed


def _transformed(transformer: Any, block: Bags) -> Floats:
    # A transformer with copy=False would otherwise change the caller's bags.
    values = transformer.transform(block.instances.copy())
    return np.ascontiguousarray(values.toarray() if sparse.issparse(values) else values, dtype=np.float64)


class Standardize(TransformerMixin, BagEstimator):
    """Give each feature zero mean and unit variance over the training instances, in one streaming pass.

    With more than `max_features` features, keep only that many principal components.
    """

    def __init__(self, *, max_features: int | None = None) -> None:
        self.max_features = max_features

    def fit(self, X: BagsLike, y: Any = None) -> Self:
        bags = self._fit_bags(X)
        spread = instance_spread(bags)
        self.mean_, self.scale_ = spread.mean, spread.scale
        self.components_: Floats | None = None
        if self.max_features is not None and check_count("max_features", self.max_features) < bags.n_features:
            require_memory(10.0 * bags.n_features**2, f"PCA of {bags.n_features:,} features", "Use mean-var.")
            gram = accumulate(_gram, operator.add, self.transform(bags), block_scale=16)
            leading = np.linalg.eigh(gram)[1][:, ::-1][:, : self.max_features].T
            largest = leading[np.arange(len(leading)), np.abs(leading).argmax(axis=1)]
            self.components_ = np.ascontiguousarray(leading * np.sign(largest)[:, None])
        return self

    def transform(self, X: BagsLike) -> Bags:
        bags = self._new_bags(X)
        if self.components_ is None:
            return map_instances(bags, partial(shift_and_scale, self.mean_, self.scale_), bags.n_features)
        project = partial(_projected, self.mean_, self.components_ / self.scale_)
        return map_instances(bags, project, len(self.components_))


def _gram(block: Bags) -> Floats:
    return block.instances.T @ block.instances


def _projected(mean: Floats, components: Floats, block: Bags) -> Floats:
    return (block.instances - mean) @ components.T


class AppendPosition(TransformerMixin, BagEstimator):
    """Append cos(jπ(t + ½)/η), j = 1..`n_terms`, to instance t, so that pooling can see the order."""

    def __init__(self, n_terms: int = 3) -> None:
        self.n_terms = n_terms

    def fit(self, X: BagsLike, y: Any = None) -> Self:
        self._fit_bags(X)
        return self

    def transform(self, X: BagsLike) -> Bags:
        bags, n_terms = (
            as_bags(X, getattr(self, "n_features_in_", None)),
            check_count("n_terms", self.n_terms),
        )
        return map_instances(bags, partial(_with_position, n_terms), bags.n_features + n_terms)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def _with_position(n_terms: int, block: Bags) -> Floats:
    sizes = block.sizes
    places = np.arange(block.n_instances) - np.repeat(block.offsets[:-1], sizes)
    angles = np.pi * (places + 0.5) / np.repeat(sizes, sizes)
    return np.hstack([block.instances, np.cos(angles[:, None] * np.arange(1, n_terms + 1))])
