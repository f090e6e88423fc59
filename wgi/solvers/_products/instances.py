"""Products with the augmented moments, taken straight from the instances."""

import operator
from collections.abc import Iterator
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from wgi.core._engine.lazy import view_of
from wgi.core._engine.limits import memory_budget
from wgi.core._engine.passes import BLOCK_VALUES
from wgi.core.bags import Bags, for_kernel
from wgi.core.covariance import Covariance
from wgi.core.integration import integrate
from wgi.core.types import Array, Floats, Ints
from wgi.solvers._products import FLOAT32_ERROR, Products, Sketch, checked_factors, kernels, moment_bounds
from wgi.solvers._products.lanczos import lanczos_sketch
from wgi.solvers._products.pullback import Gradients, Pullback, Scorer
from wgi.solvers._products.rows import Rows

# From this many features, products run at the speed of BLAS, and the dual matrix costs several of them.
WIDE_FEATURES = 200
# A dual matrix of fewer operations is too cheap to be worth estimating.
_WIDE_OPERATIONS = 2e9
# With fewer features, the whole matrix in float32 costs no more than Lanczos steps, and misses no direction.
_LANCZOS_FEATURES = 1200
# A sketch samples the multipliers that are below these shares of their root mean square.
_FINE_SHARE = 0.03
_COARSE_SHARE = 0.5
_COMBINED_VALUES = 32 * BLOCK_VALUES
# Up to this many numbers are held in float64. More are scaled or widened again on each exact pass.
_MOST_HELD = 1 << 27


class _Scored(NamedTuple):
    w: Floats
    r: Floats
    scores: Floats


class _Pooled(NamedTuple):
    r: Floats
    means: Floats


class _Rounded(NamedTuple):
    bags: Ints
    rows: Rows


class InstanceProducts(Products):
    """O(mη) a bag and head; Ā is never formed."""

    is_symmetric = True

    def __init__(self, bags: Bags, most_held: int = _MOST_HELD) -> None:
        self.shape = (len(bags), bags.n_features, bags.n_features + 1)
        self.n_values = bags.n_instances * bags.n_features
        self.is_held = self.n_values <= min(most_held, memory_budget() / 16)
        self.bags = bags.load() if self.is_held else bags
        # A solver, its record and its judge all score the same point.
        self._scored: _Scored | None = None
        # A point is scored, and then a step pools with the same r.
        self._pooled: _Pooled | None = None
        # Round after round, and all along a path, a solver asks for the same bags.
        self._rounded: _Rounded | None = None

    def _blocks(self) -> Iterator[tuple[slice, Bags]]:
        """Runs of bags in float64, and their places."""
        blocks = [(0, self.bags)] if self.is_held else self.bags._blocks(_COMBINED_VALUES)
        for start, block in blocks:
            yield slice(start, start + len(block)), block.load()

    @cached_property
    def entry_bounds(self) -> tuple[Floats, Floats]:
        means, variances = np.hsplit(integrate(self.bags, "mean_var"), 2)
        return moment_bounds(np.square(means) + variances)

    @cached_property
    def rough_error(self) -> float:
        # Instances that fit in the cache gain nothing by float32.
        if self.n_values <= BLOCK_VALUES:
            return np.inf
        large_entry = float(np.quantile(self.entry_bounds[0].max(axis=1), 0.9))
        return FLOAT32_ERROR * (1 + large_entry**2)

    @cached_property
    def covariance(self) -> Covariance:
        return Covariance.of(self.bags)

    def is_wide(self, n_scores: int) -> bool:
        m = self.bags.n_features
        return m >= WIDE_FEATURES and self.n_values * m * n_scores >= _WIDE_OPERATIONS

    def working_values(self, n_scores: int, n_heads: int) -> float:
        projections = 3.0 * self.bags.n_instances * (n_scores + 1) * n_heads
        block = 3 * min(self.n_values, _COMBINED_VALUES // 4)
        rounded_copy = 0.0 if self.is_held else self.n_values / 2
        return projections + block + rounded_copy

    def _times(self, vectors: Floats) -> Floats:
        """[Āᵢ; μᵢᵀ 1] v for each row v: (n, k, m+1)."""
        out = np.empty((len(self.bags), *vectors.shape))
        for place, block in self._blocks():
            kernels.moment_products(for_kernel(block.instances), block.offsets, vectors.copy(), out[place])
        return out

    def pool(self, r: Floats) -> Floats:
        latest = self._pooled
        if latest is None or not np.array_equal(r, latest.r):
            latest = _Pooled(r.copy(), self._times(r.T)[:, :, :-1].mT)
            self._pooled = latest
        return latest.means.copy()

    def adjoint(self, w: Floats) -> Floats:
        n_scores, m, k = w.shape
        vectors = np.zeros((n_scores * k, m + 1))
        vectors[:, :m] = w.mT.reshape(-1, m)
        return self._times(vectors).reshape(-1, n_scores, k, m + 1).mT

    def scores(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        w, r = checked_factors(w, r, self.bags.n_features, self.bags.n_features + 1)
        pullback = Pullback.by_scores(self.scores, w, r, partial(self._gradients, w, r))
        if not w.any():
            return np.zeros((len(self.bags), len(w))), pullback
        latest = self._scored
        if latest is not None and np.array_equal(w, latest.w) and np.array_equal(r, latest.r):
            return latest.scores.copy(), pullback
        if w.shape[0] == w.shape[2] == 1:
            scores, pullback = self._one_score(w, r)
        elif self.is_held:
            scores, pullback = Rows(self.bags.instances, self.bags.offsets)(w, r)
        else:
            scores = np.vstack([Rows(b.instances, b.offsets)(w, r)[0] for _, b in self._blocks()])
        self._scored = _Scored(w, r, scores.copy())
        return scores, pullback

    def _gradients(self, w: Floats, r: Floats, coefficients: Floats) -> Gradients:
        in_w = np.zeros(w.shape)
        in_r = np.zeros(r.shape)
        for place, block in self._blocks():
            own_w, own_r = Rows(block.instances, block.offsets)(w, r)[1](coefficients[place])
            in_w = in_w + own_w
            in_r = in_r + own_r
        return in_w, in_r

    def scores_of(self, bags: Ints, rough: bool) -> Scorer:
        if (np.diff(bags) <= 0).any():
            # The copies below are made by a mask, which would lose a minibatch's order and its repeats.
            return InstanceProducts(self.bags._take(bags)).scores
        if rough:
            return self._rounded_rows(bags)
        return InstanceProducts(view_of(self.bags, np.isin(np.arange(len(self.bags)), bags))).scores

    def _rounded_rows(self, bags: Ints) -> Rows:
        """A float32 copy of `bags`, which is kept until other bags are asked for."""
        latest = self._rounded
        if latest is not None and np.array_equal(latest.bags, bags):
            return latest.rows
        # The old copy goes before the new one comes.
        del latest
        self._rounded = None
        rows = Rows.rounded(self.bags, bags)
        self._rounded = _Rounded(bags.copy(), rows)
        return rows

    def sketch(self, bags: Ints, theta: Floats, r: Floats, coarse: bool) -> Sketch:
        rows = self._rounded_rows(bags)
        if self.bags.n_features >= _LANCZOS_FEATURES:
            return lanczos_sketch(rows, theta, r)
        sampled = _sparsified(theta, _COARSE_SHARE if coarse else _FINE_SHARE)
        return Sketch(rows.combine(sampled).reshape(-1, len(r)), np.eye(len(r)))

    def core(self, bags: Ints, left: Floats, right: Floats) -> Array:
        return self._rounded_rows(bags).core(left, right)

    def _one_score(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        """With so few vectors, one compiled read beats the matrix products."""
        pooled = self.pool(r)[:, :, 0]

        def gradients(coefficients: Floats) -> Gradients:
            return (pooled.T @ coefficients)[None], self.adjoint(w)[:, 0, :, 0].T @ coefficients

        return pooled @ w[0], Pullback.by_scores(self.scores, w, r, gradients)

    def combine(self, coefficients: Floats) -> Floats:
        if self.is_wide(coefficients.shape[1]):
            # This is the proof that ends a solve, and it may need the memory.
            self._rounded = None
        parts = (Rows(b.instances, b.offsets).combine(coefficients[place]) for place, b in self._blocks())
        return reduce(operator.iadd, parts)

    def jacobian_rows(self, w: Floats, r: Floats, bags: Ints, scores: Ints) -> tuple[Floats, Floats]:
        in_w = np.empty((len(bags), *w.shape[1:]))
        in_r = np.empty((len(bags), *r.shape))
        held = self.bags
        if not self.is_held:
            held = self.bags[bags].load()
            bags = np.arange(len(bags))
        instances = for_kernel(held.instances)
        kernels.instance_jacobian(instances, held.offsets, w.copy(), r.copy(), bags, scores, in_w, in_r)
        return in_w, in_r


def _sparsified(theta: Floats, share: float) -> Floats:
    """`theta` with most of its small entries made zero, and the others raised so that each keeps its mean."""
    least = share * np.sqrt(np.mean(theta**2))
    is_kept = np.abs(theta) > least * np.random.default_rng(0).random(theta.shape)
    return np.where(is_kept, np.copysign(np.maximum(np.abs(theta), least), theta), 0.0)
