"""Products with the augmented moments, taken straight from the instances."""

import operator
from collections.abc import Iterator
from functools import cached_property, partial, reduce

import numpy as np

from wgi.core._engine.lazy import view_of
from wgi.core._engine.limits import memory_budget
from wgi.core._engine.passes import BLOCK_VALUES
from wgi.core.bags import Bags, for_kernel
from wgi.core.integration import integrate
from wgi.core.types import Floats, Ints
from wgi.solvers._products import Pullback, Scorer, checked_factors, kernels, moment_bounds
from wgi.solvers._products.rows import Rows

# From this many features, products run at the speed of BLAS, and the dual matrix costs several of them.
WIDE_FEATURES = 200
_COMBINED_VALUES = 32 * BLOCK_VALUES
# Up to this many numbers are held in float64. More are scaled or widened again on each exact pass.
_MOST_HELD = 1 << 27


class InstanceProducts:
    """O(mη) a bag and head; Ā is never formed."""

    def __init__(self, bags: Bags) -> None:
        self.n_values = bags.n_instances * bags.n_features
        self.is_held = self.n_values <= min(_MOST_HELD, memory_budget() / 16)
        self.bags = bags.load() if self.is_held else bags
        # A solver, its record and its judge all score the same point.
        self._latest: tuple[Floats, Floats, Floats] | None = None
        self._pooled: tuple[Floats, Floats] | None = None

    def _blocks(self) -> Iterator[tuple[slice, Bags]]:
        """Runs of bags in float64, and their places."""
        for start, block in [(0, self.bags)] if self.is_held else self.bags._blocks(_COMBINED_VALUES):
            yield slice(start, start + len(block)), block.load()

    @cached_property
    def entry_bounds(self) -> tuple[Floats, Floats]:
        means, variances = np.hsplit(integrate(self.bags, "mean_var"), 2)
        return moment_bounds(np.square(means) + variances)

    def working_values(self, n_scores: int, n_heads: int) -> float:
        products = 3.0 * self.bags.n_instances * (n_scores + 1) * n_heads
        return (
            products + 3 * min(self.n_values, _COMBINED_VALUES // 4) + self.n_values * (not self.is_held) / 2
        )

    def _times(self, vectors: Floats) -> Floats:
        """[Āᵢ; μᵢᵀ 1] v for each row v: (n, k, m+1)."""
        out = np.empty((len(self.bags), *vectors.shape))
        for place, block in self._blocks():
            kernels.moment_products(for_kernel(block.instances), block.offsets, vectors.copy(), out[place])
        return out

    def pool(self, r: Floats) -> Floats:
        # A point is scored, and then a step pools with the same r.
        if (latest := self._pooled) is None or not np.array_equal(r, latest[0]):
            latest = self._pooled = r.copy(), self._times(r.T)[:, :, :-1].mT
        return latest[1].copy()

    def adjoint(self, w: Floats) -> Floats:
        n_scores, m, k = w.shape
        vectors = np.zeros((n_scores * k, m + 1))
        vectors[:, :m] = w.mT.reshape(-1, m)
        return self._times(vectors).reshape(-1, n_scores, k, m + 1).mT

    def scores(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        w, r = checked_factors(w, r, self.bags.n_features, self.bags.n_features + 1)
        latest = self._latest if w.any() else (w, r, np.zeros((len(self.bags), len(w))))
        if latest is not None and np.array_equal(w, latest[0]) and np.array_equal(r, latest[1]):
            return latest[2].copy(), partial(self._pullback, w, r)
        if w.shape[0] == w.shape[2] == 1:
            scores, pullback = self._one_score(w, r)
        elif self.is_held:
            scores, pullback = Rows(self.bags.instances, self.bags.offsets)(w, r)
        else:
            scores = np.vstack([Rows(b.instances, b.offsets)(w, r)[0] for _, b in self._blocks()])
            pullback = partial(self._pullback, w, r)
        self._latest = w, r, scores.copy()
        return scores, pullback

    def _pullback(self, w: Floats, r: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
        in_w = np.zeros(w.shape)
        in_r = np.zeros(r.shape)
        for place, block in self._blocks():
            own_w, own_r = Rows(block.instances, block.offsets)(w, r)[1](coefficients[place])
            in_w = in_w + own_w
            in_r = in_r + own_r
        return in_w, in_r

    def scores_of(self, bags: Ints, rough: bool) -> Scorer:
        if rough:
            return Rows.rounded(self.bags, bags)
        return InstanceProducts(view_of(self.bags, np.isin(np.arange(len(self.bags)), bags))).scores

    def _one_score(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        """With so few vectors, one compiled read beats the matrix products."""
        pooled = self.pool(r)[:, :, 0]

        def pullback(coefficients: Floats) -> tuple[Floats, Floats]:
            return (pooled.T @ coefficients)[None], self.adjoint(w)[:, 0, :, 0].T @ coefficients

        return pooled @ w[0], pullback

    def combine(self, coefficients: Floats) -> Floats:
        parts = (Rows(b.instances, b.offsets).combine(coefficients[place]) for place, b in self._blocks())
        return reduce(operator.iadd, parts)

    def jacobian_rows(self, w: Floats, r: Floats, bags: Ints, scores: Ints) -> tuple[Floats, Floats]:
        found = np.empty((len(bags), *w.shape[1:])), np.empty((len(bags), *r.shape))
        held, bags = (self.bags, bags) if self.is_held else (self.bags[bags].load(), np.arange(len(bags)))
        kernels.instance_jacobian(
            for_kernel(held.instances), held.offsets, w.copy(), r.copy(), bags, scores, *found
        )
        return found
