"""Lifts: maps of the instances after which two moments describe a bag that is not Gaussian.

They go from bags to bags, so the problem after them keeps its certificate and its exact shares.
Both are fitted on a sample, and transform large or on-disk bags block by block.
"""

from functools import partial
from typing import Any

import numpy as np
from sklearn import get_config

from wgi.core._engine.lazy import MappedBags, map_instances
from wgi.core._engine.limits import require_memory
from wgi.core._engine.sampling import rows_at, spaced_bags, spaced_places
from wgi.core._engine.segments import equal_size_batches
from wgi.core.bags import Bags
from wgi.core.checks import check_count, check_number
from wgi.core.eigen import leading_eigenpairs
from wgi.core.kernels import gaussian_kernel, gaussian_spans, inverse_root
from wgi.core.labels import without_weightless
from wgi.core.types import Array, Floats
from wgi.estimators.base import require_moderate
from wgi.estimators.parameters import parameters
from wgi.estimators.preprocessing import BagTransformer, signed_axes

_SAMPLED_INSTANCES = 2048
_FEWEST_BAGS = 8
_SAMPLED_BAGS = 256
_SAMPLED_VALUES = 1 << 22
# Distances between wide instances are much alike, and a narrow kernel would see none as near.
_GAMMA_TIMES_FEATURES = 12
_GAMMA_RANGE = (0.05, 1.0)
# A direction with less than this fraction of the leading one's variance is rounding.
_LEAST_FRACTION = 1e-8


@parameters()
class KernelLift(BagTransformer):
    r"""Replace each instance by Nyström features of a Gaussian kernel.

    .. math:: k(a, z) = \exp(-\gamma \lVert a - z \rVert^2 / v)

    Here v is the instances' total variance, and z is a landmark. The features are centred, and scaled to a
    mean squared norm of 1. Standardise the instances first.

    Parameters
    ----------
    gamma : float, optional
        The kernel's γ. By default 12 / n_features, kept between 0.05 and 1.
    n_components : int, default=48
        The most features to keep, which are the leading principal directions.
    n_landmarks : int, default=512
        The number of training instances to draw as landmarks, evenly across the bags.
    random_state : int or None, default=0
        Seeds that draw.

    Attributes
    ----------
    centre_ : ndarray of shape (n_features,)
        The mean of the sampled instances.
    landmarks_ : ndarray of shape (n_landmarks, n_features)
        The landmarks, less `centre_`.
    gamma_ : float
        γ / v.
    mean_ : ndarray of shape (n_landmarks,)
        The mean kernel value at each landmark.
    components_ : ndarray of shape (n_components, n_landmarks)
        The map from centred kernel values to features.

    References
    ----------
    Williams and Seeger, Using the Nyström method to speed up kernel machines (2001).
    """

    gamma: float | None = None
    n_components: int = 48
    n_landmarks: int = 512
    random_state: int | None = 0

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        weights, bags = without_weightless(weights, bags)
        usual = float(np.clip(_GAMMA_TIMES_FEATURES / bags.n_features, *_GAMMA_RANGE))
        gamma = check_number("gamma", usual if self.gamma is None else self.gamma)
        n_landmarks = check_count("n_landmarks", self.n_landmarks)
        n_components = check_count("n_components", self.n_components)
        n_sampled = max(_SAMPLED_INSTANCES, n_landmarks)
        require_memory(
            6.0 * min(n_sampled, bags.n_instances) * (min(n_landmarks, bags.n_instances) + bags.n_features),
            f"A kernel lift on {n_landmarks:,} landmarks",
            "Use fewer landmarks.",
        )
        sample, claims = _drawn_instances(bags, weights, n_sampled, np.random.default_rng(self.random_state))
        self.centre_ = sample[0] + claims @ (sample - sample[0])
        sample -= self.centre_
        self.landmarks_ = sample[:n_landmarks].copy()
        self.gamma_ = gamma / (float(claims @ np.square(sample).sum(axis=1)) or 1.0)

        whitening = inverse_root(gaussian_kernel(self.landmarks_, self.landmarks_, self.gamma_))
        kernel = gaussian_kernel(sample, self.landmarks_, self.gamma_)
        self.mean_ = claims @ kernel
        kernel -= self.mean_
        kernel *= np.sqrt(claims)[:, None]
        variances, directions = leading_eigenpairs(
            whitening.T @ (kernel.T @ kernel) @ whitening, n_components
        )
        count = int(np.count_nonzero(variances > _LEAST_FRACTION * variances[0])) or 1
        total = variances[:count].sum()
        # Instances that are all alike lift to zero.
        length = np.sqrt(total) if total > 1e-20 else np.inf
        self.components_ = signed_axes((whitening @ directions[:, :count]).T / length)

    def _mapped(self, bags: Bags) -> Bags:
        if not get_config()["assume_finite"]:
            require_moderate(bags)
        fitted = self.centre_, self.landmarks_, self.gamma_, self.mean_, self.components_
        return map_instances(bags, partial(_kernel_features, *fitted), len(self.components_))

    def _names(self, names: list[str]) -> list[str]:
        return [f"kernel{index}" for index in range(len(self.components_))]


def _drawn_instances(
    bags: Bags, weights: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Up to `count` distinct instances, first drawn first, with the part of the bags' weight that each bears.

    A bag's claim is its weight, whatever its size. Only a few evenly spaced instances of each compete.
    """
    owners, places = spaced_places(bags.sizes, 1 + 2 * count // len(bags), rng)
    drawn = np.argsort(rng.exponential(size=len(owners)) * (np.bincount(owners) / weights)[owners])[:count]
    used, positions = np.unique(owners[drawn], return_inverse=True)
    source = bags[used]
    rows = source.offsets[positions] + places[drawn]
    sample = rows_at(source, np.sort(rows))
    claims = weights[used][positions] / np.bincount(positions)[positions]
    return sample[np.argsort(np.argsort(rows))], claims / claims.sum()


def _kernel_features(
    centre: Floats, landmarks: Floats, gamma: float, mean: Floats, components: Floats, block: Bags
) -> Floats:
    features = np.empty((block.n_instances, len(components)))
    for span, kernel in gaussian_spans(block.instances - centre, landmarks, gamma):
        kernel -= mean
        np.matmul(kernel, components.T, out=features[span])
    return features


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

    Attributes
    ----------
    constant_ : float
        κ in the features' units.
    epsilon_ : float
        ε in the square of those units.
    scale_ : float
        The factor s, which puts the median bag's moments at distance 1 from the mean's.
    """

    constant: float = 0.6
    epsilon: float = 1e-4

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        weights, bags = without_weightless(weights, bags)
        constant = check_number("constant", self.constant, allow_zero=True)
        require_memory(
            4.0 * bags.n_features**2, f"Whitening {bags.n_features:,} features", "Use KernelLift first."
        )
        chosen = spaced_bags(bags, _FEWEST_BAGS, _SAMPLED_BAGS, _SAMPLED_VALUES)
        sample = bags[chosen].load()
        masses = weights[chosen] / weights[chosen].sum()
        require_moderate(sample)
        starts = sample.offsets[:-1]
        claims = np.repeat(masses / sample.sizes, sample.sizes)
        unit = float(claims @ np.square(sample.instances).sum(axis=1)) or 1.0
        self.constant_ = constant * np.sqrt(unit)
        self.epsilon_ = check_number("epsilon", self.epsilon) * unit

        rows = _half_whitened(self.constant_, self.epsilon_, 1.0, sample)
        mean = (rows * claims[:, None]).T @ rows
        own = [
            np.square(bag @ bag.T if len(bag) < len(mean) else bag.T @ bag).sum()
            for bag in np.split(rows, starts[1:])
        ]
        shared = np.add.reduceat(np.einsum("ij,ij->i", rows @ mean, rows), starts)
        squares = (own / sample.sizes - 2 * shared) / sample.sizes + np.vdot(mean, mean)
        # Where most bags are alike, the median is rounding, and the farthest bag sets the scale instead.
        median = np.quantile(squares, 0.5, weights=masses, method="inverted_cdf")
        usable = [size for size in (median, squares.max()) if size > 1e-12 * np.vdot(mean, mean)]
        self.scale_ = float(usable[0] ** -0.25) if usable else 1.0

    def _mapped(self, bags: Bags) -> Bags:
        if not isinstance(bags, MappedBags):
            # For bags that are computed on demand, this pass would compute them twice.
            require_moderate(bags)
        whiten = partial(_half_whitened, self.constant_, self.epsilon_, self.scale_)
        return map_instances(bags, whiten, bags.n_features + 1)

    def _names(self, names: list[str]) -> list[str]:
        return [*names, "constant"]


def _half_whitened(constant: float, epsilon: float, scale: float, block: Bags) -> Floats:
    out = np.empty((block.n_instances, block.n_features + 1))
    for _, rows in equal_size_batches(block):
        batch = np.full((*rows.shape, out.shape[1]), constant)
        batch[:, :, :-1] = block.instances.take(rows, axis=0)
        # X f(XᵀX) = f(XXᵀ) X, so the smaller Gram matrix serves.
        is_small = rows.shape[1] <= out.shape[1]
        values, vectors = np.linalg.eigh((batch @ batch.mT if is_small else batch.mT @ batch) / rows.shape[1])
        root = vectors * (scale * (np.maximum(values, 0.0) + epsilon) ** -0.25)[:, None, :] @ vectors.mT
        out[rows] = root @ batch if is_small else batch @ root
    return out
