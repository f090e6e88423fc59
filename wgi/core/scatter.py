"""The between- and within-class scatter of the augmented moments, in time linear in the bags."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wgi.core._engine.lazy import view_of
from wgi.core._engine.limits import require_memory
from wgi.core._engine.passes import accumulate
from wgi.core.augmented_moments import fill_moments
from wgi.core.bags import Bags, BagsLike, as_bags
from wgi.core.errors import InputError
from wgi.core.labels import without_weightless
from wgi.core.targets import Targets
from wgi.core.types import Floats, Ints

# Below this width a bag's whole Ā costs less than a call to factor it.
_LEAST_FEATURES_TO_FACTOR = 128
# The fraction of a sum of squares that must survive its centring, so that at most one digit is lost.
_LEAST_SURVIVING = 0.1


def scatter_matrices(bags: BagsLike, y: ArrayLike) -> tuple[Floats, Floats]:
    r"""The scatter of the bags' augmented moments between classes and within them.

    .. math:: S_\text{between} = \sum_{y_i \ne y_j} D_{ij}^\top D_{ij}, \qquad
        S_\text{within} = \sum_{y_i = y_j} D_{ij}^\top D_{ij}, \qquad D_{ij} = \bar A_i - \bar A_j

    The sums run over unordered pairs of bags, but take time linear in their number. For r = [q; c], rᵀSr
    is the sum of the squared distances between the pairs' weighted means.

    Parameters
    ----------
    bags : Bags or sequence of arrays of shape (bag_size, n_features)
        The bags.
    y : array-like of shape (n_bags,) or (n_bags, n_labels)
        Each bag's class, or a 0/1 matrix. Each of its columns parts the bags in two, and the scatters add up.

    Returns
    -------
    between : ndarray of shape (n_features + 1, n_features + 1)
        The sum over pairs with different labels.
    within : ndarray of shape (n_features + 1, n_features + 1)
        The sum over pairs with the same label.

    References
    ----------
    On Weighted Gaussian Integration of Feature Bags (2015).
    """
    return total_scatter(as_bags(bags), y)[:2]


def total_scatter(
    bags: Bags, y: Any, sample_weight: ArrayLike | None = None
) -> tuple[Floats, Floats, Floats]:
    """`between`, `within` and the mean Ā. Each label that varies parts the bags in two classes."""
    targets = Targets.of(y, len(bags))
    if targets.task == "regression":
        raise InputError("the scatter of lda is between classes or labels, and has no meaning for regression")
    weights = targets.checked_weights(sample_weight)
    bags = view_of(bags, weights > 0)
    weights, targets = without_weightless(weights, targets)
    if not targets.varying.any():
        raise InputError("every bag has the same labels, so there is nothing to learn")
    between = np.zeros(())
    within = np.zeros(())
    partitions = targets.values.T[targets.varying] if targets.task == "multilabel" else [targets.values]
    for codes in partitions:
        scatter = _class_scatter(bags, codes, weights)
        own_between, own_within = scatter.matrices()
        between = between + own_between
        within = within + own_within
    return between, within, scatter.mean


@dataclass(frozen=True)
class ClassScatter:
    """For each class: its total weight n_c, its mean Ā, M_c, and S_c = Σ sᵢ (Āᵢ − M_c)ᵀ(Āᵢ − M_c)."""

    counts: Floats
    means: Floats
    sums: Floats

    def merge(self, other: ClassScatter) -> ClassScatter:
        counts = self.counts + other.counts
        fraction = (other.counts / np.where(counts > 0, counts, 1))[:, None, None]
        shift = other.means - self.means
        sums = self.sums + other.sums
        both = self.counts * other.counts > 0
        sums[both] += (self.counts[:, None, None] * fraction)[both] * (shift[both].mT @ shift[both])
        return ClassScatter(counts, self.means + fraction * shift, sums)

    @property
    def mean(self) -> Floats:
        """The mean Ā over all bags."""
        return np.tensordot(self.counts, self.means, axes=1) / self.counts.sum()

    def matrices(self) -> tuple[Floats, Floats]:
        n = self.counts.sum()
        shifts = self.means - self.mean
        within = np.tensordot(self.counts, self.sums, axes=1)
        between = np.tensordot(n - self.counts, self.sums, axes=1)
        between += n * np.tensordot(self.counts, shifts.mT @ shifts, axes=1)
        return (between + between.T) / 2, (within + within.T) / 2


def _class_scatter(bags: Bags, codes: Ints, weights: Floats) -> ClassScatter:
    m = bags.n_features
    n_classes = int(codes.max()) + 1
    require_memory(
        16 * n_classes * (m + 1) ** 2,
        f"The scatter of {m:,} features in {n_classes:,} classes",
        "Reduce the features first with PCA, or use the joint method.",
    )
    is_short = m >= _LEAST_FEATURES_TO_FACTOR and 4 * bags.n_instances <= m * len(bags)
    if is_short and (scatter := _scatter_from_factors(bags, codes, weights)):
        return scatter
    on_block = partial(_block_scatter, n_classes)
    # Wide blocks hold several bags, so that merging costs less than the blocks themselves.
    scale = max(16, m * m // 8192)
    by_bag = np.column_stack([codes, weights])
    return accumulate(
        on_block, ClassScatter.merge, bags, by_bag=by_bag, values_a_bag=m * m, block_scale=scale
    )


def _block_scatter(n_classes: int, block: Bags, by_bag: Floats) -> ClassScatter:
    m = block.n_features
    codes = by_bag[:, 0].astype(np.int64)
    weights = by_bag[:, 1]
    moments = np.empty((len(block), m, m + 1))
    fill_moments(block, moments)
    means = np.zeros((n_classes, m, m + 1))
    sums = np.zeros((n_classes, m + 1, m + 1))
    for code in np.unique(codes):
        members = moments[codes == code]
        own = weights[codes == code]
        means[code] = np.einsum("i,ijk->jk", own, members) / own.sum()
        members -= means[code]
        if (own != 1).any():
            members *= np.sqrt(own)[:, None, None]
        stacked = members.reshape(-1, m + 1)
        sums[code] = stacked.T @ stacked
    return ClassScatter(np.bincount(codes, weights, n_classes).astype(np.float64), means, sums)


def _scatter_from_factors(bags: Bags, codes: Ints, weights: Floats) -> ClassScatter | None:
    """In m²η steps a bag instead of m³, by centring last. None where that would cancel digits."""
    m = bags.n_features
    counts = np.bincount(codes, weights).astype(np.float64)
    means = np.zeros((len(counts), m, m + 1))
    squares = np.zeros((len(counts), m + 1, m + 1))
    scale = max(4, m * m // 65536)
    for code in np.unique(codes):
        members = view_of(bags, codes == code)
        own = weights[codes == code]
        found = accumulate(_uncentred_sums, operator.add, members, by_bag=own, block_scale=scale)
        means[code] = found[:m] / counts[code]
        squares[code] = found[m:]
    sums = squares - counts[:, None, None] * (means.mT @ means)
    before, after = (counts @ part.diagonal(axis1=1, axis2=2) for part in (squares, sums))
    return ClassScatter(counts, means, sums) if (after >= _LEAST_SURVIVING * before).all() else None


def _uncentred_sums(block: Bags, weights: Floats) -> Floats:
    """Σ sᵢ Āᵢ above Σ sᵢ ĀᵢᵀĀᵢ. With A = QR, Ā = Q F for F = R [Aᵀ | 1] / η, and so ĀᵀĀ = FᵀF."""
    rows = np.column_stack([block.instances, np.ones(block.n_instances)])
    total = (block.instances * np.repeat(weights / block.sizes, block.sizes)[:, None]).T @ rows
    factors = np.concatenate(
        [
            np.sqrt(weight) / len(bag) * np.linalg.qr(bag[:, :-1].T, mode="r") @ bag
            for bag, weight in zip(np.split(rows, block.offsets[1:-1]), weights, strict=True)
        ]
    )
    return np.concatenate([total, factors.T @ factors])
