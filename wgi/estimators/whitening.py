"""Steps that keep the directions of most variance from ruling the moments: in all bags, and in each."""

from functools import partial
from typing import Any

import numpy as np

from wgi.core._engine.lazy import MappedBags, map_instances, scaled, view_of
from wgi.core._engine.limits import require_memory
from wgi.core._engine.sampling import spaced_bags
from wgi.core._engine.segments import equal_size_batches
from wgi.core.bags import Bags
from wgi.core.checks import check_count, check_number
from wgi.core.covariance import Covariance
from wgi.core.integration import integrate
from wgi.core.labels import without_weightless
from wgi.core.scaling import instance_spread
from wgi.core.types import Array, Floats
from wgi.estimators.base import require_moderate
from wgi.estimators.joint_model import leading_features
from wgi.estimators.parameters import parameters
from wgi.estimators.preprocessing import BagTransformer

# A penalty favours directions of large variance. Fewer bags than this gain by that, and more lose.
_MANY_BAGS = 1000
_WIDE_FEATURES = 200
_FEWEST_BAGS = 8
_FEWEST_SPREAD_BAGS = 64
_SAMPLED_BAGS = 256
_SAMPLED_VALUES = 1 << 22
# A squared size below this fraction of its like is rounding.
_ROUNDING = 1e-12
# A feature may be constant but for rounding, or in the sample alone. So none is scaled as if it had less than
# this fraction of the mean variance.
_LEAST_VARIANCE = 0.05
# The median bag's distance from the mean, in the features that are not whitened.
_CARRIED_DISTANCE = 0.5


def are_many_and_wide(bags: Bags) -> bool:
    """Whether the bags are enough to do without a preference for their leading directions."""
    return len(bags) >= _MANY_BAGS and bags.n_features >= _WIDE_FEATURES


@parameters()
class ShrinkLeading(BagTransformer):
    """Shrink the instances' 64 leading principal directions to about equal variance.

    It acts on 1,000 bags or more, of 200 features or more. Others gain by a penalty's preference for those
    directions, and are left as they are. Standardise the instances first.

    Attributes
    ----------
    axes_ : ndarray of shape (n_features, n_directions)
        The directions, of which there may be none.
    factors_ : ndarray of shape (n_directions,)
        What each is multiplied by.
    """

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        _, bags = without_weightless(weights, bags)
        self.axes_ = np.empty((bags.n_features, 0))
        self.factors_ = np.empty(0)
        if are_many_and_wide(bags):
            self.axes_, variances, rest = Covariance.of(bags)
            # Where the instances have a low rank, the least is rounding, and nothing would be left of them.
            mean = rest + (variances - rest).sum() / bags.n_features
            floor = max(variances[0], rest, mean / 2, np.finfo(float).tiny)
            self.factors_ = np.sqrt(floor / np.maximum(variances, floor))

    def _mapped(self, bags: Bags) -> Bags:
        if not self.factors_.size:
            return bags
        return map_instances(bags, partial(_shrunk, self.axes_, self.factors_), bags.n_features)

    def _names(self, names: list[str]) -> list[str]:
        return names


def _shrunk(axes: Floats, factors: Floats, block: Bags) -> Floats:
    return block.instances + block.instances @ axes * (factors - 1) @ axes.T


@parameters()
class HalfWhiten(BagTransformer):
    r"""Whiten each bag halfway by its own moments, so that repeated instances count for less.

    .. math:: \tilde a \mapsto s (M + \varepsilon I)^{-1/4} \tilde a, \qquad
        \tilde a = [a; \kappa], \qquad M = \frac1\eta \sum_t \tilde a_t \tilde a_t^\top

    The bag's moments become about the square root of M, in which rare instances count for more.

    Parameters
    ----------
    constant : float, default=0.6
        The constant κ, in units of the instances' root mean squared norm.
    epsilon : float, default=1e-4
        The ridge ε, in units of their mean squared norm.
    standardize : bool, default=False
        In place of the factor s, give each new feature zero mean and unit variance, on a sample of large
        data. One with less than 5% of their mean variance is scaled as if it had that.
    n_whitened : int, optional
        Whiten only the first so many features. The others follow the constant, times min(η, `n_whitened`)^¼
        and a factor that puts the median bag's mean at distance ½ from the mean's.

    Attributes
    ----------
    constant_ : float
        κ in the features' units.
    epsilon_ : float
        ε in the square of those units.
    scale_ : float
        The factor s, which puts the median bag's moments at distance 1 from the mean's.
    carried_scale_ : float
        The factor on the features that are not whitened.
    mean_, deviation_ : ndarray of shape (n_features + 1,) or None
        What `standardize` subtracts, and then divides by.

    References
    ----------
    Li, Xie, Wang and Zuo, Is second-order information helpful for large-scale visual recognition? (2017).
    """

    constant: float = 0.6
    epsilon: float = 1e-4
    standardize: bool = False
    n_whitened: int | None = None

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        weights, bags = without_weightless(weights, bags)
        constant = check_number("constant", self.constant, allow_zero=True)
        if self.n_whitened is not None:
            check_count("n_whitened", self.n_whitened)
        side = min(self._count, int(bags.sizes.max())) if self.standardize else self._count
        require_memory(4.0 * side**2, f"Whitening {self._count:,} features", "Reduce the features.")
        chosen = spaced_bags(bags, _FEWEST_BAGS, _SAMPLED_BAGS, _SAMPLED_VALUES)
        sample = bags[chosen].load()
        masses = weights[chosen] / weights[chosen].sum()
        require_moderate(sample)
        unit = _mean_square(leading_features(sample, self._count).load(), masses) or 1.0
        self.constant_ = constant * np.sqrt(unit)
        self.epsilon_ = check_number("epsilon", self.epsilon) * unit
        self.scale_ = 1.0
        self.carried_scale_ = 1.0
        self.mean_: Floats | None = None
        self.deviation_: Floats | None = None
        if self.standardize:
            self._fit_deviations(bags, weights)
        else:
            self._fit_scales(self._whitened(sample).load(), masses)

    def _fit_deviations(self, bags: Bags, weights: Floats) -> None:
        chosen = spaced_bags(bags, _FEWEST_SPREAD_BAGS, len(bags), _SAMPLED_VALUES)
        sample = view_of(bags, np.isin(np.arange(len(bags)), chosen))
        spread = instance_spread(self._whitened(sample), weights[chosen])
        variances = spread.squares / spread.count
        is_constant = variances.sum() <= _ROUNDING * np.square(spread.mean).sum()
        least = 1.0 if is_constant else _LEAST_VARIANCE * variances.mean()
        self.mean_ = spread.mean
        self.deviation_ = np.sqrt(np.maximum(variances, least))

    def _fit_scales(self, whitened: Bags, masses: Floats) -> None:
        squares, size = _moment_distances(leading_features(whitened, self._count + 1).load(), masses)
        self.scale_ = _median_square(squares, size, masses) ** -0.25
        means = integrate(whitened, "mean")[:, self._count + 1 :]
        squares = np.square(means - masses @ means).sum(axis=1)
        median = _median_square(squares, _mean_square(whitened, masses), masses)
        self.carried_scale_ = _CARRIED_DISTANCE / np.sqrt(median)

    @property
    def _count(self) -> int:
        """How many features are whitened."""
        return min(self.n_features_in_, self.n_whitened or self.n_features_in_)

    def _mapped(self, bags: Bags) -> Bags:
        if not isinstance(bags, MappedBags):
            # For bags that are computed on demand, this pass would compute them twice.
            require_moderate(bags)
        whitened = self._whitened(bags)
        if self.mean_ is None or self.deviation_ is None:
            return whitened
        return scaled(whitened, self.mean_, self.deviation_)

    def _whitened(self, bags: Bags) -> Bags:
        fitted = self.constant_, self.epsilon_, self.scale_
        whiten = partial(_half_whitened, *fitted, count=self._count, carried_scale=self.carried_scale_)
        return map_instances(bags, whiten, bags.n_features + 1)

    def _names(self, names: list[str]) -> list[str]:
        return [*names[: self._count], "constant", *names[self._count :]]


def _mean_square(bags: Bags, masses: Floats) -> float:
    """The instances' mean squared norm, where each bag counts by its mass."""
    return float(np.repeat(masses / bags.sizes, bags.sizes) @ np.vecdot(bags.instances, bags.instances))


def _moment_distances(bags: Bags, masses: Floats) -> tuple[Floats, float]:
    """The squared distance of each bag's second moments from their mean, and that mean's squared norm."""
    rows = bags.instances
    mean = (rows * np.repeat(masses / bags.sizes, bags.sizes)[:, None]).T @ rows
    own = [np.square(bag @ bag.T if len(bag) < len(mean) else bag.T @ bag).sum() for bag in bags]
    shared = np.add.reduceat(np.vecdot(rows @ mean, rows), bags.offsets[:-1])
    size = float(np.vdot(mean, mean))
    return (own / bags.sizes - 2 * shared) / bags.sizes + size, size


def _median_square(squares: Floats, size: float, masses: Floats) -> float:
    """Where most bags are alike the median is rounding beside `size`, and the largest serves, or else 1."""
    median = np.quantile(squares, 0.5, weights=masses, method="inverted_cdf")
    return next((float(square) for square in (median, squares.max()) if square > _ROUNDING * size), 1.0)


def _half_whitened(
    constant: float,
    epsilon: float,
    scale: float,
    block: Bags,
    count: int | None = None,
    carried_scale: float = 1.0,
) -> Floats:
    """The first `count` features and the constant, and then the others."""
    count = count or block.n_features
    out = np.empty((block.n_instances, block.n_features + 1))
    whitened = out[:, : count + 1]
    whitened[:, :-1] = block.instances[:, :count]
    whitened[:, -1] = constant
    for _, rows in equal_size_batches(leading_features(block, count)):
        batch = whitened[rows]
        # X f(XᵀX) = f(XXᵀ) X, so the smaller Gram matrix serves.
        is_small = rows.shape[1] <= count + 1
        gram = (batch @ batch.mT if is_small else batch.mT @ batch) / rows.shape[1]
        # An overflow would fail the whole batch. Left as large as it is, the bag is named by a later check.
        gram[~np.isfinite(np.einsum("bii->b", gram))] = 0.0
        values, vectors = np.linalg.eigh(gram)
        root = vectors * (scale * (np.maximum(values, 0.0) + epsilon) ** -0.25)[:, None, :] @ vectors.mT
        whitened[rows] = root @ batch if is_small else batch @ root
    # The whitened mean of a short bag grows as the fourth root of its size, so the others' mean should too.
    growth = np.repeat(carried_scale * np.minimum(block.sizes, count) ** 0.25, block.sizes)
    np.multiply(block.instances[:, count:], growth[:, None], out=out[:, count + 1 :])
    return out
