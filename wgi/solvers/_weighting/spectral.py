"""Directions in which the spread of a bag's instances goes with its targets.

A few telling instances barely move a bag's mean, so no gradient at equal weights points to them. They do
stretch its covariance Σᵢ. The directions are the leading eigenvectors of T (Σᵢ contrastᵢ Σᵢ) T, where
T = (the mean of (Σᵢ − Σ̄)²)^(−1/4) shrinks those in which the covariances differ whatever the targets.
"""

import operator

import numpy as np

from wgi.core._engine.lazy import ScaledBags
from wgi.core._engine.passes import accumulate
from wgi.core.augmented_moments import fill_moments
from wgi.core.bags import Bags
from wgi.core.types import Floats

# Where the telling instances share one direction and differ by class along another, each of the two leading
# eigenvectors mixes both. So their sum and their difference are tried too.
_MIXTURES = np.array([[1, 0, 1, 1], [0, 1, 1, -1]])
# The covariance sums hold at most this many numbers, so some of many wide scores go unused.
_MOST_VALUES = 1 << 22


def telling_directions(bags: Bags, centre: Floats, units: Floats, y: Floats, costs: Floats) -> list[Floats]:
    """For each row of `costs`, a few columns q along which the instances of a bag have unit variance.

    One pass serves them all, and each sees the targets `y` of its own bags of some cost alone.
    Instances are measured from `centre`, so that their covariances are not lost in their raw moments.
    """
    m = bags.n_features
    y = y[:, : max(1, _MOST_VALUES // (len(costs) * m * m))]
    contrasts = np.hstack([own[:, None] * (y - np.average(y, 0, own)) for own in costs])
    by_bag = np.column_stack([contrasts, np.full(len(bags), 1 / len(bags))])
    bags = ScaledBags.of(bags, centre, units)
    scale = max(16, m * m // 8192)
    sums = accumulate(
        _covariance_sums, operator.add, bags, by_bag=by_bag, values_a_bag=m * m, block_scale=scale
    )
    mean, mean_square = sums[-2:]
    values, vectors = np.linalg.eigh(mean_square - mean @ mean)
    if not values[-1] > 1e-12 * np.trace(mean_square):
        return [np.empty((m, 0))] * len(costs)
    shrinking = vectors * np.maximum(values, 1e-6 * values.clip(0).mean()) ** -0.25

    def leading(by_score: Floats) -> Floats:
        values, vectors = np.linalg.eigh(shrinking.T @ by_score @ shrinking)
        largest = np.hstack(list(vectors))[:, np.argsort(-np.abs(values), axis=None)[:2]]
        found = shrinking @ (largest @ _MIXTURES if largest.shape[1] == 2 else largest)
        variances = np.einsum("jk,jk->k", found, mean @ found)
        varies = variances > 1e-12 * np.square(found).sum(axis=0)
        return found[:, varies] / np.sqrt(variances[varies]) / units[:, None]

    return [leading(by_score) for by_score in np.split(sums[:-2], len(costs))]


def _covariance_sums(block: Bags, by_bag: Floats) -> Floats:
    """Σᵢ by_bag[i, l] Σᵢ for each l, and then the last one's sum of Σᵢ²."""
    m = block.n_features
    moments = np.empty((len(block), m, m + 1))
    fill_moments(block, moments)
    covariances = moments[:, :, :m] - moments[:, :, m:] * moments[:, None, :, m]
    stacked = covariances.reshape(-1, m)
    return np.concatenate([np.tensordot(by_bag.T, covariances, 1), [by_bag[0, -1] * (stacked.T @ stacked)]])
