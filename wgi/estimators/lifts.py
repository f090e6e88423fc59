"""Lifts: maps of the instances after which two moments describe a bag that is not Gaussian.

They go from bags to bags, so the problem after them keeps its certificate and its exact shares.
Both are fitted on a sample, and transform large or on-disk bags block by block.
"""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils.extmath import randomized_svd

from wgi.core._engine.lazy import map_instances, project, view_of
from wgi.core._engine.limits import require_memory
from wgi.core._engine.sampling import rows_at, spaced_places
from wgi.core.bags import Bags
from wgi.core.checks import check_count, check_number
from wgi.core.eigen import leading_eigenpairs
from wgi.core.kernels import gaussian_kernel, gaussian_spans, inverse_root
from wgi.core.labels import without_weightless
from wgi.core.types import Array, Floats
from wgi.estimators.base import require_moderate
from wgi.estimators.parameters import parameters
from wgi.estimators.preprocessing import BagTransformer, signed_axes
from wgi.estimators.whitening import are_many_and_wide
from wgi.migrations import former_names

KERNEL_FEATURES = 48
_SAMPLED_INSTANCES = 2048
_SAMPLED_VALUES = 1 << 22
# Distances between wide instances are much alike, and a narrow kernel would see none as near.
_GAMMA_TIMES_FEATURES = 12
_GAMMA_RANGE = (0.05, 1.0)
# A direction with less than this fraction of the leading one's variance is rounding.
_LEAST_FRACTION = 1e-8
# Instances that vary less than this are all alike, and lift to zero.
_LEAST_VARIANCE = 1e-20
# A direction with less than this fraction of the mean variance is scaled as if it had that.
_LEAST_EQUALISED = 0.05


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
    n_components: int = KERNEL_FEATURES
    n_landmarks: int = 512
    random_state: int | None = 0

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        weights, bags = without_weightless(weights, bags)
        self._fit_kernel(bags, weights, self.n_components)

    def _fit_kernel(self, bags: Bags, weights: Floats, n_components: int) -> None:
        usual = float(np.clip(_GAMMA_TIMES_FEATURES / bags.n_features, *_GAMMA_RANGE))
        gamma = check_number("gamma", usual if self.gamma is None else self.gamma)
        n_landmarks = check_count("n_landmarks", self.n_landmarks)
        n_components = check_count("n_components", n_components)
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
        length = np.sqrt(total) if total > _LEAST_VARIANCE else np.inf
        self.components_ = signed_axes((whitening @ directions[:, :count]).T / length)

    def _mapped(self, bags: Bags) -> Bags:
        if not get_config()["assume_finite"]:
            require_moderate(bags)
        return map_instances(bags, self._kernel_map(), len(self.components_))

    def _kernel_map(self) -> Callable[[Bags], Floats]:
        fitted = self.centre_, self.landmarks_, self.gamma_, self.mean_, self.components_
        return partial(_kernel_features, *fitted)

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
    source = view_of(bags, np.isin(np.arange(len(bags)), used))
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
class MixedLift(KernelLift):
    """Replace each instance by kernel features, and beside them its leading principal directions.

    The kernel is flat far from its landmarks, so a rare instance that stands out shows only in the linear
    directions. Each of the two parts has a mean squared norm of 1. If the instances' own features do not all
    fit in `n_leading`, they follow as they are, for steps that take only their mean.

    Parameters
    ----------
    gamma : float, optional
        As for `KernelLift`.
    n_components : int, optional
        The most kernel features. By default 48, but none for 1,000 bags or more of 200 features or more, such
        as an encoder's tokens. The principal directions of those are also scaled halfway to equal variance.
    n_landmarks : int, default=512
        As for `KernelLift`.
    random_state : int or None, default=0
        Seeds the draws of instances.
    n_leading : int, default=128
        The most features of the two parts together.

    Attributes
    ----------
    axes_ : ndarray of shape (n_directions, n_features)
        The map from an instance less `centre_` to the linear part.
    centre_, landmarks_, gamma_, mean_, components_
        As for `KernelLift`. Without kernel features `components_` is None, and only `centre_` is set.
    """

    n_components: int | None = None  # type: ignore[assignment]
    n_leading: int = 128

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        weights, bags = without_weightless(weights, bags)
        room = check_count("n_leading", self.n_leading)
        rng = np.random.default_rng(self.random_state)
        n_sampled = int(np.clip(_SAMPLED_VALUES // bags.n_features, 2 * room, 4 * _SAMPLED_INSTANCES))
        sample, claims = _drawn_instances(bags, weights, n_sampled, rng)
        self.centre_ = sample[0] + claims @ (sample - sample[0])
        self.components_ = None  # type: ignore[assignment]
        if self.n_components is not None or not are_many_and_wide(bags):
            self._fit_kernel(
                bags, weights, KERNEL_FEATURES if self.n_components is None else self.n_components
            )
            room = max(0, room - len(self.components_))
        sample -= self.centre_
        sample *= np.sqrt(claims)[:, None]
        axes = np.eye(bags.n_features) if bags.n_features <= room else _leading_axes(sample, room, rng)
        variances = np.square(sample @ axes.T).sum(axis=0)
        if are_many_and_wide(bags):
            deviations = np.sqrt(np.maximum(variances, _LEAST_EQUALISED * variances.mean()))
            divisors = deviations * deviations.sum()
        else:
            divisors = np.full(len(axes), variances.sum())
        self.axes_ = axes / np.sqrt(np.where(divisors > _LEAST_VARIANCE, divisors, np.inf))[:, None]

    def _mapped(self, bags: Bags) -> Bags:
        if not get_config()["assume_finite"]:
            require_moderate(bags)
        parts: list[Callable[[Bags], Floats]] = [partial(project, self.centre_, self.axes_)]
        if self.components_ is not None:
            parts.insert(0, self._kernel_map())
        if len(self.axes_) < self.n_features_in_:
            parts.append(attrgetter("instances"))
        return map_instances(bags, partial(_side_by_side, parts), len(self.get_feature_names_out()))

    def _names(self, names: list[str]) -> list[str]:
        kernel = [] if self.components_ is None else super()._names(names)
        linear = [f"pca{index}" for index in range(len(self.axes_))]
        return kernel + (linear if len(linear) < len(names) else []) + names


def _leading_axes(rows: Floats, count: int, rng: np.random.Generator) -> Floats:
    """The `count` leading right singular vectors of `rows`, with zeros for any that so few rows lack."""
    axes = np.zeros((count, rows.shape[1]))
    if count:
        found = randomized_svd(rows, count, n_iter=2, random_state=int(rng.integers(2**31)))[2]
        axes[: len(found)] = signed_axes(found)
    return axes


def _side_by_side(parts: list[Callable[[Bags], Floats]], block: Bags) -> Floats:
    return np.hstack([part(block) for part in parts])


# Earlier pickles name the half whitening here.
__getattr__ = former_names(__name__)
