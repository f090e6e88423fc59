"""Bags to vectors, and the weightings for that: anything with `fit` and `instance_weights`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin, clone

from wgi.core._engine.segments import uniform_weights
from wgi.core.bags import Bags, BagsLike, as_bags
from wgi.core.checks import check_number
from wgi.core.errors import InputError
from wgi.core.integration import BLOCK_SCALE, column_names, integrate, output_length
from wgi.core.labels import without_weightless
from wgi.core.scaling import rounding_noise
from wgi.core.types import Array, Floats
from wgi.core.weights import checked_head, linear_weights, unweighted_head
from wgi.estimators.base import Estimator, rows_by_block, without_overflow
from wgi.estimators.parameters import parameters
from wgi.estimators.routing import fit_weighted
from wgi.solvers import solve_lda
from wgi.solvers.user_code import loaded

# The pooled vectors, and the copies that a classifier after this step will make.
_COPIES = 3


@parameters(positional=2)
class GaussianIntegrator(TransformerMixin, Estimator):
    r"""Pool each bag into one vector: its weighted mean, variance or covariance.

    .. math:: \mu = A\omega, \qquad
        \Sigma = \frac{\eta}{\eta - 1} (A - \mu 1^\top) \operatorname{diag}(\omega) (A - \mu 1^\top)^\top

    A has a column for each of the bag's η instances, and ω is their weights. Several heads give their vectors
    one after another.

    Parameters
    ----------
    statistic : {"mean", "var", "cov", "mean_var", "mean_cov", "log_cov"}, default="mean_var"
        What to pool; see `wgi.integrate`.
    weighting : estimator, optional
        `LinearWeighting`, `LDAWeighting`, `JointSVM`, `PoolingClassifier`, or anything with `fit(bags, y)`
        and an `instance_weights(bags)` of shape (n_instances, n_heads). By default ω = 1/η.
    as_printed : bool, default=False
        Use the original note's factor 1/(η − 1), which gives Σ/η.
    epsilon : float, default=0.1
        What `log_cov` adds to the diagonal before it takes the logarithm.

    Attributes
    ----------
    weighting_ : estimator or None
        A fitted copy of `weighting`.
    noise_ : ndarray of shape (2, n_pooled_features) or None
        The range of values that count as equal in each column of noise, and NaN for the other columns.

    Notes
    -----
    A column is noise if the training bags differ in it by less than three times what rounding the instances
    would move it, as in the mean of centred bags. It comes out constant, so that no later step can scale it
    up. A feature's rounding step is the least gap between its values, kept between 0.00001 and 0.03 of its
    spread within bags.

    References
    ----------
    On Weighted Gaussian Integration of Feature Bags (2015).
    """

    statistic: str = "mean_var"
    weighting: Any = None
    as_printed: bool = False
    epsilon: float = 0.1

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        output_length(bags, self.statistic, 1, _COPIES)
        targets = y if y is None or weights.all() else np.asarray(y)
        weights, bags, y, groups = without_weightless(weights, bags, targets, groups)
        self.weighting_ = None
        if self.weighting is not None:
            self.weighting_ = fit_weighted(_unfitted(self.weighting), bags, y, weights, groups)
        self.noise_ = self._noise(bags)

    def _noise(self, bags: Bags) -> Floats | None:
        """The range (2, d) of each column that is noise, and NaN for the others."""
        with np.errstate(over="ignore", invalid="ignore"):
            sampled, noise = rounding_noise(bags, self._integrate)
            if len(bags) < 2 or not (sampled.std(axis=0) < noise).any():
                return None
        pooled = without_overflow(self._pool_all, bags)
        noise = np.tile(noise, pooled.shape[1] // len(noise))
        ranges = np.array([pooled.min(axis=0) - noise, pooled.max(axis=0) + noise])
        is_noise = pooled.std(axis=0) < noise
        return np.where(is_noise, ranges, np.nan) if is_noise.any() else None

    def instance_weights(self, X: BagsLike) -> Floats:
        """Compute the weights that `transform` uses.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_instances, n_heads)
            A row for each instance, bag after bag.
        """
        bags = self._new_input(X)
        weights = uniform_weights(bags) if self.weighting_ is None else self.weighting_.instance_weights(bags)
        return np.asarray(weights, dtype=np.float64).reshape(len(weights), -1)

    def transform(self, X: BagsLike) -> Floats:
        """Pool the bags.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_bags, n_pooled_features)
            Each head's statistic in turn.
        """
        pooled = without_overflow(self._pool_all, self._new_input(X))
        if self.noise_ is not None:
            low, high = self.noise_
            np.copyto(pooled, (low + high) / 2, where=(low <= pooled) & (pooled <= high))
        return pooled

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Name the pooled columns.

        Parameters
        ----------
        input_features : sequence of str, optional
            The input's names. By default those seen in `fit`, or x0, x1 and so on.

        Returns
        -------
        ndarray of shape (n_pooled_features,)
            Names such as `mean(x0)` and `cov(x0,x1)` or, with several heads, `head1:mean(x0)`.
        """
        names = column_names(self.statistic, self._input_names(input_features))
        n_heads = self.instance_weights(np.zeros((1, 1, self.n_features_in_))).shape[1]
        heads = [f"head{head + 1}:" for head in range(n_heads)] if n_heads > 1 else [""]
        return np.array([head + name for head in heads for name in names], dtype=object)

    def _pool_all(self, bags: Bags) -> Floats:
        if bags.in_memory or self.weighting_ is None:
            return self._pool(bags)
        # Weigh and pool each block while it is at hand, so that the weights are never held whole.
        length = output_length(bags, self.statistic, self.instance_weights(bags[:1].load()).shape[1])
        return rows_by_block(self._pool, bags, length, block_scale=BLOCK_SCALE)

    def _pool(self, bags: Bags) -> Floats:
        return self._integrate(bags, None if self.weighting_ is None else self.instance_weights(bags))

    def _integrate(self, bags: Bags, weights: Floats | None = None) -> Floats:
        return integrate(bags, self.statistic, weights, self.as_printed, epsilon=self.epsilon)


def _unfitted(weighting: Any) -> Any:
    """A copy to fit, or what a user's file defines."""
    found = clone(loaded(weighting), safe=False)
    if not (hasattr(found, "fit") and hasattr(found, "instance_weights")):
        raise InputError(
            f"the weighting {weighting!r} needs the methods fit(bags, y) and instance_weights(bags)"
        )
    return found


@parameters(positional=2)
class LinearWeighting(Estimator):
    r"""Fixed linear weights, used exactly as given.

    .. math:: \omega = (A^\top q + c 1) / \eta

    Parameters
    ----------
    q : array of shape (n_features,) or (n_features, n_heads), optional
        The heads' directions. By default zero, which with c = 1 is no weighting.
    c : float or array of shape (n_heads,), default=1.0
        The heads' constants.

    Attributes
    ----------
    q_ : ndarray of shape (n_features, n_heads)
        The checked directions.
    c_ : ndarray of shape (n_heads,)
        The checked constants.
    """

    q: ArrayLike | None = None
    c: ArrayLike = 1.0

    def _head(self, n_features: int) -> tuple[Floats, Floats]:
        q, c = checked_head(np.zeros(n_features) if self.q is None else self.q, self.c, n_features)
        q = q.reshape(n_features, -1)
        return q, np.broadcast_to(c, q.shape[1]).copy()

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        self.q_, self.c_ = self._head(bags.n_features)

    def instance_weights(self, X: BagsLike) -> Floats:
        """Compute each head's weights. This needs no `fit`.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_instances, n_heads)
            A row for each instance, bag after bag.
        """
        bags = self._new_input(X) if hasattr(self, "q_") else as_bags(X)
        return linear_weights(bags, *self._head(bags.n_features))


@parameters(positional=2)
class LDAWeighting(Estimator):
    r"""The linear weights that best separate the classes' weighted means, by Fisher's criterion.

    .. math:: r = [q; c] = \arg\max_r \frac{r^\top S_\text{between}\, r}{r^\top S_\text{within}\, r}

    The matrices are those of `wgi.scatter_matrices`. With several labels, each is summed over the labels.

    Parameters
    ----------
    n_heads : int, default=1
        The number of leading eigenvectors to keep.
    shrinkage : float, default=1e-3
        The fraction by which the within-class scatter moves toward a multiple of the identity. Wide data
        needs more.
    anchor : float, default=0.0
        Moves each head of unit length toward no weighting, r ∝ r + anchor · [0; 1], which limits its harm
        where bags are few.

    Attributes
    ----------
    q_ : ndarray of shape (n_features, n_heads)
        The heads' directions. Each head [q; c] has unit length.
    c_ : ndarray of shape (n_heads,)
        The heads' constants.
    ratios_ : ndarray of shape (n_heads,)
        The ratio that each head reaches, before any anchoring.

    References
    ----------
    - On Weighted Gaussian Integration of Feature Bags (2015).
    - Fisher, The use of multiple measurements in taxonomic problems (1936).
    """

    n_heads: int = 1
    shrinkage: float = 1e-3
    anchor: float = 0.0

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        anchor = check_number("anchor", self.anchor, allow_zero=True)
        found = solve_lda(bags, y, self.n_heads, self.shrinkage, sample_weight=weights)
        r = found.r + anchor * unweighted_head(bags.n_features)[:, None]
        r /= np.linalg.norm(r, axis=0)
        self.q_ = r[:-1]
        self.c_ = r[-1]
        self.ratios_ = found.ratios

    def instance_weights(self, X: BagsLike) -> Floats:
        """Compute each head's weights, (Aᵀq + c)/η.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_instances, n_heads)
            A row for each instance, bag after bag.
        """
        return linear_weights(self._new_input(X), self.q_, self.c_)
