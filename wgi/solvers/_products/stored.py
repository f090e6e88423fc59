"""Products with matrices that are held in memory."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from wgi.core.bags import for_kernel
from wgi.core.errors import InputError
from wgi.core.types import Floats, Ints
from wgi.solvers._products import Pullback, Scorer, checked_factors, kernels, moment_bounds

# With fewer features, a second copy of many bags' moments is not worth its memory.
_LEAST_HALVED = 13
_ALWAYS_HALVED = 1 << 22


class _Packed(NamedTuple):
    """A row of `values` a bag, in which Ā[a, b] is at `places[a, b]`."""

    values: Floats
    places: Ints

    def scores(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        w, r = checked_factors(w, r, *self.places.shape)
        return kernels.scores(*self, w, r), partial(self._pullback, w, r)

    def _pullback(self, w: Floats, r: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
        found = np.empty(w.shape), np.empty(r.shape)
        kernels.pull_back(*self, np.ascontiguousarray(coefficients), w, r, *found)
        return found

    def combine(self, coefficients: Floats) -> Floats:
        if coefficients.shape[:-1] != (len(self.values),):
            raise InputError(f"multipliers {coefficients.shape} do not fit {len(self.values)} bags")
        return kernels.combine(*self, np.array(coefficients, np.float64, order="C"))


class StoredMatrices:
    """Any matrices, (n, a, b), at O(ab) each. They are kept as `moments`, the name in earlier pickles."""

    def __init__(self, matrices: Floats) -> None:
        self.moments = for_kernel(matrices)
        self.n_values = matrices.size

    @cached_property
    def entry_bounds(self) -> tuple[Floats, Floats]:
        # An entry is no larger than the largest of its row, nor than that of its column.
        sizes = np.abs(self.moments)
        return np.sqrt(sizes.max(axis=2)), np.sqrt(sizes.max(axis=1))

    @cached_property
    def _packed(self) -> _Packed:
        n, height, width = self.moments.shape
        return _Packed(self.moments.reshape(n, -1), np.arange(height * width).reshape(height, width))

    def working_values(self, n_scores: int, n_heads: int) -> float:
        return 1.5 * self.n_values + 8.0 * len(self.moments) * (n_scores + self.moments.shape[1])

    def pool(self, r: Floats) -> Floats:
        n, height, width = self.moments.shape
        return (self.moments.reshape(-1, width) @ r).reshape(n, height, -1)

    def adjoint(self, w: Floats) -> Floats:
        return self.moments.mT[:, None] @ w

    def scores(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        return self._packed.scores(w, r)

    def scores_of(self, bags: Ints, rough: bool) -> Scorer:
        return self._packed._replace(values=for_kernel(self._packed.values[bags])).scores

    def combine(self, coefficients: Floats) -> Floats:
        return self._packed.combine(coefficients)

    def jacobian_rows(self, w: Floats, r: Floats, bags: Ints, scores: Ints) -> tuple[Floats, Floats]:
        found = np.empty((len(bags), *w.shape[1:])), np.empty((len(bags), *r.shape))
        kernels.stored_jacobian(for_kernel(self.moments), w.copy(), r.copy(), bags, scores, *found)
        return found


class StoredMoments(StoredMatrices):
    """Augmented moments, whose square part is symmetric: O(m²) a bag, whatever its size."""

    @cached_property
    def entry_bounds(self) -> tuple[Floats, Floats]:
        return moment_bounds(np.einsum("iaa->ia", self.moments[:, :, :-1]))

    @cached_property
    def _means(self) -> Floats:
        return self.moments[:, :, -1].copy()

    @cached_property
    def _packed(self) -> _Packed:
        """Half of the entries will do."""
        flat, places = super()._packed
        m = self.moments.shape[1]
        if m < _LEAST_HALVED and self.n_values > _ALWAYS_HALVED:
            return _Packed(flat, places)
        rows, columns = np.triu_indices(m, m=m + 1)
        values = flat.take(places[rows, columns], axis=1)
        places[rows, columns] = np.arange(len(rows))
        places[:, :m] = np.where(np.tri(m, dtype=bool), places[:, :m].T, places[:, :m])
        return _Packed(for_kernel(values), places)

    def adjoint(self, w: Floats) -> Floats:
        n_scores, m, k = w.shape
        columns = np.zeros((m + 1, n_scores * k))
        columns[:m] = w.transpose(1, 0, 2).reshape(m, -1)
        # By symmetry, one large product replaces a small one for each bag.
        both = np.concatenate([self.pool(columns), self._means.dot(columns[:m])[:, None]], axis=1)
        return both.reshape(-1, m + 1, n_scores, k).transpose(0, 2, 1, 3)
