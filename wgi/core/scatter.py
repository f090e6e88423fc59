"""The between- and within-class scatter of the augmented moments, in time linear in the bags."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from wgi.core._engine.limits import require_memory
from wgi.core._engine.passes import accumulate
from wgi.core.bags import Bags, BagsLike, as_bags
from wgi.core.labels import checked_sample_weight, encode_labels, without_weightless
from wgi.core.moments import fill_moments
from wgi.core.types import Floats


def scatter_matrices(bags: BagsLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """`between, within`, each (m+1, m+1): the sums of DᵀD, with D = Āᵢ − Āⱼ, over the unordered pairs
    of bags with different labels and with the same label.
    """
    return class_scatter(as_bags(bags), y).matrices()


@dataclass(frozen=True)
class ClassScatter:
    """For each class: its total weight n_c, its mean Ā, M_c, and S_c = Σ sᵢ (Āᵢ − M_c)ᵀ(Āᵢ − M_c)."""

    counts: Floats
    means: Floats
    sums: Floats

    def merge(self, other: ClassScatter) -> ClassScatter:
        counts = self.counts + other.counts
        share = (other.counts / np.where(counts > 0, counts, 1))[:, None, None]
        shift = other.means - self.means
        sums = self.sums + other.sums
        both = self.counts * other.counts > 0
        sums[both] += (self.counts[:, None, None] * share)[both] * (shift[both].mT @ shift[both])
        return ClassScatter(counts, self.means + share * shift, sums)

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


def class_scatter(bags: Bags, y: ArrayLike, sample_weight: ArrayLike | None = None) -> ClassScatter:
    classes, codes = encode_labels(y, len(bags))
    weights = checked_sample_weight(sample_weight, codes, classes)
    weights, bags, codes = without_weightless(weights, bags, codes)
    m = bags.n_features
    require_memory(
        16 * len(classes) * (m + 1) ** 2,
        f"The scatter of {m:,} features in {len(classes):,} classes",
        "Reduce the features first with PCA, or use the joint method.",
    )
    kernel = partial(_block_scatter, len(classes))
    # Wide blocks hold several bags, so that merging costs less than the blocks themselves.
    scale = max(16, m * m // 8192)
    by_bag = np.column_stack([codes, weights])
    return accumulate(kernel, ClassScatter.merge, bags, by_bag=by_bag, values_a_bag=m * m, block_scale=scale)


def _block_scatter(n_classes: int, block: Bags, by_bag: Floats) -> ClassScatter:
    m, codes, weights = block.n_features, by_bag[:, 0].astype(np.int64), by_bag[:, 1]
    moments = np.empty((len(block), m, m + 1))
    fill_moments(block, moments)
    means, sums = np.zeros((n_classes, m, m + 1)), np.zeros((n_classes, m + 1, m + 1))
    for code in np.unique(codes):
        members, own = moments[codes == code], weights[codes == code]
        means[code] = np.einsum("i,ijk->jk", own, members) / own.sum()
        members -= means[code]
        if (own != 1).any():
            members *= np.sqrt(own)[:, None, None]
        stacked = members.reshape(-1, m + 1)
        sums[code] = stacked.T @ stacked
    return ClassScatter(np.bincount(codes, weights, n_classes).astype(np.float64), means, sums)
