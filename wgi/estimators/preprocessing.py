"""Transformers from bags to bags. Large or on-disk bags are transformed lazily, block by block."""

import operator
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import TransformerMixin, clone
from sklearn.decomposition import IncrementalPCA
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
from sklearn.utils import gen_batches, get_tags
from sklearn.utils.validation import has_fit_parameter

from wgi.core._engine.lazy import map_instances, projected, scaled, view_of
from wgi.core._engine.limits import require_memory
from wgi.core._engine.passes import accumulate
from wgi.core.bags import EAGER_VALUES, Bags, BagsLike, as_bags, described
from wgi.core.checks import check_count
from wgi.core.extremes import neutralized, within_fences
from wgi.core.labels import distinct_measurements, encode_labels, without_weightless
from wgi.core.scaling import SAMPLED_ROWS, Scaling, clipped
from wgi.core.targets import Targets
from wgi.core.types import Array, Floats
from wgi.estimators.base import Estimator
from wgi.estimators.features import input_description
from wgi.estimators.parameters import parameters
from wgi.estimators.routing import fit_weighted
from wgi.migrations import former_names

# One pass of their `partial_fit` gives what `fit` gives. For others, it is one training step of many.
_STREAMED = (StandardScaler, MinMaxScaler, MaxAbsScaler, IncrementalPCA)


class BagTransformer(TransformerMixin, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A map of the instances. Subclasses give `_mapped(bags)`, and `_names(input names)` for its features."""

    def __init_subclass__(cls, **options: Any) -> None:
        # scikit-learn would otherwise try to put the bags in a DataFrame.
        super().__init_subclass__(**options | {"auto_wrap_output_keys": None})

    def transform(self, X: BagsLike) -> Bags:
        """Map every instance.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        Bags
            Bags of the same sizes. Large or on-disk ones are computed block by block as they are read.
        """
        return self._named(self._mapped(self._new_input(X)))

    def _named(self, mapped: Bags) -> Bags:
        if not hasattr(self, "feature_names_in_"):
            return mapped
        return described(mapped, list(self.get_feature_names_out()), None)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the new features.

        Parameters
        ----------
        input_features : sequence of str, optional
            The input's names. By default those seen in `fit`, or x0, x1 and so on.

        Returns
        -------
        ndarray of shape (n_new_features,)
            The names.
        """
        return np.array(self._names(self._input_names(input_features)), dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing, so that a pipeline can set the output of the step that pools the bags.

        Parameters
        ----------
        transform : str, optional
            Ignored: bags stay `Bags`.

        Returns
        -------
        self
            The estimator.
        """
        return self


@parameters(positional=1)
class PerInstance(BagTransformer):
    """Apply any scikit-learn transformer to the instances.

    Bags on disk are streamed to `StandardScaler`, `MinMaxScaler`, `MaxAbsScaler` and `IncrementalPCA`, and
    loaded for any other.

    Parameters
    ----------
    transformer : estimator
        A transformer of vectors, such as a scaler, `PCA` or `Nystroem`. A supervised one sees each instance
        with its bag's target.

    Attributes
    ----------
    transformer_ : estimator
        A fitted copy of `transformer`.
    """

    transformer: Any

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        fitted = clone(self.transformer)
        needs_labels = y is not None and (len(np.unique(y)) > 1 or get_tags(fitted).target_tags.required)
        y = _as_numbers(y, len(bags)) if needs_labels else None
        weights, bags, y = without_weightless(weights, bags, y)
        if bags.in_memory or not isinstance(fitted, _STREAMED):
            labels = None if y is None else np.repeat(y, bags.sizes, axis=0)
            fit_weighted(fitted, bags.load().instances, labels, np.repeat(weights, bags.sizes))
        else:
            is_weighted = (weights != 1).any() and has_fit_parameter(fitted, "sample_weight")
            for rows, own in _batches(bags, weights, fitted):
                fitted.partial_fit(rows, **({"sample_weight": own} if is_weighted else {}))
        self.transformer_ = fitted

    def transform(self, X: BagsLike) -> Bags:
        bags = self._new_input(X)
        function = partial(_transformed, self.transformer_)
        transformed = map_instances(bags, function, function(bags[:1].load()).shape[1])
        transformed.check_finite()
        return transformed

    def _names(self, names: list[str]) -> Array:
        return self.transformer_.get_feature_names_out(names)


def _as_numbers(y: Any, n_bags: int) -> Array:
    """Measurements, counts and matrices as they are, and other classes by their positions."""
    values = np.asarray(y)
    if values.ndim == 2 and values.shape[1] > 1:
        return Targets.of(y, n_bags, "regression").values
    codes = encode_labels(y, n_bags)[1]
    is_numeric = values.dtype.kind in "iuf" and (distinct_measurements(y) or not (values % 1).any())
    return values.ravel() if is_numeric else codes


def _batches(bags: Bags, weights: Floats, transformer: Any) -> Iterator[tuple[Floats, Floats]]:
    """Copies of runs of instances with their weights, cut where the transformer's own `fit` would cut."""
    size = max(1, EAGER_VALUES // bags.n_features)
    least = 0
    if isinstance(transformer, IncrementalPCA):
        size = transformer.batch_size or 5 * bags.n_features
        least = transformer.n_components or 0
    held = bags[:0]
    offset = 0
    for batch in gen_batches(bags.n_instances, size, min_batch_size=least):
        if batch.stop > offset + held.n_instances:
            first = int(np.searchsorted(bags.offsets, batch.start, side="right")) - 1
            last = int(np.searchsorted(bags.offsets, batch.stop))
            held = bags[first:last].load()
            offset = int(bags.offsets[first])
            by_instance = np.repeat(weights[first:last], held.sizes)
        rows = slice(batch.start - offset, batch.stop - offset)
        yield held.instances[rows].copy(), by_instance[rows]


def _transformed(transformer: Any, block: Bags) -> Floats:
    # A transformer with copy=False would otherwise change the caller's bags.
    values = transformer.transform(block.instances.copy())
    return np.ascontiguousarray(values.toarray() if sparse.issparse(values) else values, dtype=np.float64)


@parameters()
class Standardize(BagTransformer):
    """Give each feature zero mean and unit variance over the training instances, in one streaming pass.

    An isolated extreme, in training or new bags, gets a warning and a usual value: a code such as −9999
    counts as the feature's median, and any other as the nearer end of its usual range. Far values that go
    with the targets, or that most bags have, stay. A feature that varies only in the last digit of float32 is
    made constant.

    Parameters
    ----------
    max_features : int, optional
        With more features than this, keep only that many principal components.
    robust : bool, default=False
        First clip each feature, in new bags too, to twice the range of its central 90%. This takes a second
        pass.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        What is subtracted.
    scale_ : ndarray of shape (n_features,)
        What the result is divided by.
    fences_ : ndarray of shape (5, n_features) or None
        Each feature's lower fence, least usual value, median, greatest usual value and upper fence.
    limits_ : ndarray of shape (2, n_features) or None
        The least and the greatest value that `robust` lets through.
    components_ : ndarray of shape (max_features, n_features) or None
        The principal axes of the scaled instances, if they are projected.
    """

    max_features: int | None = None
    robust: bool = False

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        scaling = Scaling.of(bags, weights, y, self.robust)
        self.fences_ = scaling.fences
        self.limits_ = scaling.limits
        self.mean_ = scaling.spread.mean
        self.scale_ = scaling.spread.scale
        self.components_: Floats | None = None
        self._is_within_fences = scaling.is_within_fences
        if self.max_features is not None and check_count("max_features", self.max_features) < bags.n_features:
            if not scaling.is_within_fences and self.fences_ is not None:
                bags = neutralized(bags, self.fences_)
            self.components_ = _principal_axes(self._scaled(bags), weights, self.max_features)

    def fit_transform(
        self, X: BagsLike, y: Any = None, sample_weight: ArrayLike | None = None, *, groups: Any = None
    ) -> Bags:
        """Fit and transform, without a second look for isolated extremes where the first found none.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.
        y, sample_weight, groups : array-like, optional
            As for `fit`.

        Returns
        -------
        Bags
            The scaled bags.
        """
        bags = as_bags(X)
        self.fit(bags, y, sample_weight, groups=groups)
        return self._named(self._scaled(bags) if self._is_within_fences else self._mapped(bags))

    def _mapped(self, bags: Bags) -> Bags:
        # The warning names the feature.
        named = described(bags, *input_description(self))
        return self._scaled(within_fences(named, self.fences_))

    def _scaled(self, bags: Bags) -> Bags:
        if self.components_ is None:
            return scaled(clipped(bags, self.limits_), self.mean_, self.scale_)
        return projected(clipped(bags, self.limits_), self.mean_, self.components_ / self.scale_)

    def _names(self, names: list[str]) -> list[str]:
        return names if self.components_ is None else [f"pca{i}" for i in range(len(self.components_))]


def _principal_axes(bags: Bags, weights: Floats, count: int) -> Floats:
    """The `count` leading ones of centred instances, a row each."""
    bags = view_of(bags, weights > 0)
    weights = weights[weights > 0]
    n = bags.n_instances
    m = bags.n_features
    require_memory((7.0 * min(n, m) + 3.0 * m) * min(n, m), f"PCA of {m:,} features", "Use mean-var.")
    if n < m:
        # The instances' own Gram matrix is the smaller, and its eigenvectors combine them into the axes.
        rows = bags.load().instances * np.repeat(np.sqrt(weights), bags.sizes)[:, None]
        return signed_axes(np.linalg.qr(rows.T @ np.linalg.eigh(rows @ rows.T)[1][:, ::-1][:, :count])[0].T)
    gram = accumulate(_gram, operator.add, bags, by_bag=weights, block_scale=16)
    return signed_axes(np.linalg.eigh(gram)[1][:, ::-1][:, :count].T)


def signed_axes(axes: Floats) -> Floats:
    """Each row with its largest entry positive, since an eigenvector's sign differs between libraries."""
    return np.ascontiguousarray(axes * np.where(axes.max(axis=1) >= -axes.min(axis=1), 1.0, -1.0)[:, None])


def _gram(block: Bags, weights: Floats) -> Floats:
    rows = block.instances * np.repeat(np.sqrt(weights), block.sizes)[:, None]
    return rows.T @ rows


@parameters(positional=1)
class AppendPosition(BagTransformer):
    r"""Append each instance's position in its bag, so that pooling can see the order.

    Instance t = 0, …, η − 1 of a bag gets the features

    .. math:: \cos\frac{j \pi (t + 1/2)}{\eta}, \qquad j = 1, \dots, n_\text{terms}

    Parameters
    ----------
    n_terms : int, default=3
        The number of features to append.
    """

    n_terms: int = 3

    def _mapped(self, bags: Bags) -> Bags:
        n_terms = check_count("n_terms", self.n_terms)
        # The next step holds at least one bag, and its sample of the instances.
        held = max(int(bags.sizes.max()), min(bags.n_instances, SAMPLED_ROWS))
        require_memory(6.0 * held * n_terms, f"Appending {n_terms:,} positions", "Use a smaller n_terms.")
        return map_instances(bags, partial(_with_position, n_terms), bags.n_features + n_terms)

    def _names(self, names: list[str]) -> list[str]:
        return names + [f"position{term + 1}" for term in range(self.n_terms)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def _with_position(n_terms: int, block: Bags) -> Floats:
    sizes = block.sizes
    places = np.arange(block.n_instances) - np.repeat(block.offsets[:-1], sizes)
    angles = np.pi * (places + 0.5) / np.repeat(sizes, sizes)
    return np.hstack([block.instances, np.cos(angles[:, None] * np.arange(1, n_terms + 1))])


# Earlier pickles name a function that has moved.
__getattr__ = former_names(__name__)
