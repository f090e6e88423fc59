"""Products on the seen entries of y alone, where each score has few of the matrices.

Each score's entries move to the top of its column, so y gets shorter. The points and the objective stay as
they are, but a row no longer stands for one matrix: that of entry (i, l) is `bags[i, l]`.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from wgi.core._engine.limits import memory_budget
from wgi.core.types import Array, Floats, Ints
from wgi.solvers._products import Products, checked_factors
from wgi.solvers._products.pullback import Pullback, Scorer
from wgi.solvers._products.sources import DerivedSource, Source

# In multiplications of a dense product: what one of a sparse product costs, and the loss at an entry.
_SPARSE_COST = 10
_ENTRY_COST = 100
# Fewer entries take less time than gathering them.
_LEAST_ENTRIES = 2000
_NOT_SHARED = "a gathered row has a matrix for each score"


class Gathering(NamedTuple):
    """For each entry of the shorter y, its row among the `n_bags` stated ones. Padding is not `is_seen`."""

    bags: Ints
    is_seen: Array
    n_bags: int

    @staticmethod
    def of(is_seen: Array, matrices: Floats) -> "Gathering | None":
        """None unless it should halve the time of a gradient."""
        if is_seen.size < _LEAST_ENTRIES:
            return None
        n_bags, n_scores = is_seen.shape
        bags, scores = np.divmod(np.flatnonzero(is_seen), n_scores)
        counts = np.bincount(scores, minlength=n_scores)
        is_filled = np.arange(counts.max())[:, None] < counts
        n_values = np.count_nonzero(matrices.reshape(n_bags, -1), axis=1)[bags].sum()
        cost = _SPARSE_COST * n_values + _ENTRY_COST * is_filled.size
        # A value and its index are held about three times while the design is made.
        if 2 * cost > (matrices[0].size + _ENTRY_COST) * is_seen.size or 48 * n_values > memory_budget():
            return None
        places = np.zeros(is_filled.shape, np.intp)
        places.T[is_filled.T] = bags[np.argsort(scores, kind="stable")]
        return Gathering(places, is_filled, n_bags)

    def gathered(self, values: Floats) -> Floats:
        return np.take_along_axis(values, self.bags, axis=0)

    def scattered(self, values: Floats) -> Floats:
        """With 0 for the entries that were not seen."""
        full = np.zeros((self.n_bags, values.shape[1]))
        full[self.bags[self.is_seen], np.nonzero(self.is_seen)[1]] = values[self.is_seen]
        return full


class GatheredSource(DerivedSource):
    """The matrices of `stated`, for the entries of a `gathering`."""

    def __init__(self, stated: Source, gathering: Gathering) -> None:
        products = GatheredProducts(stated.products(1), stated.matrices, gathering)
        super().__init__(stated, products, _no_matrices, 1.0)
        self.shape = products.shape
        self.stated = stated
        self.gathering = gathering


def _no_matrices() -> Floats:
    raise NotImplementedError(_NOT_SHARED)


class GatheredProducts(Products):
    """A sparse design has a row for each entry of y, and a column for each entry of W."""

    is_shared = False

    def __init__(self, inner: Products, matrices: Floats, gathering: Gathering) -> None:
        self.inner = inner
        self.bags = gathering.bags
        self.shape = (len(self.bags), *matrices.shape[1:])
        self._matrices = matrices
        self._is_seen = gathering.is_seen
        self.n_values = self.bags.size * matrices[0].size

    @cached_property
    def _design(self) -> sparse.csr_array:
        n_scores = self.bags.shape[1]
        flat = self._matrices.reshape(len(self._matrices), -1)
        size = flat.shape[1]
        rows = sparse.csr_array(flat)[self.bags[self._is_seen]]
        counts = np.zeros(self.bags.size, np.intp)
        counts[self._is_seen.ravel()] = np.diff(rows.indptr)
        columns = rows.indices + np.repeat(np.arange(len(counts)) % n_scores * size, counts)
        starts = np.append(0, counts.cumsum())
        return sparse.csr_array((rows.data, columns, starts), shape=(len(counts), n_scores * size))

    @cached_property
    def _transposed(self) -> sparse.csr_array:
        return self._design.T.tocsr()

    @cached_property
    def entry_bounds(self) -> tuple[Floats, Floats]:
        rows, columns = self.inner.entry_bounds
        return rows[self.bags].max(axis=1), columns[self.bags].max(axis=1)

    @cached_property
    def leverage(self) -> Floats:
        """One for each entry of y."""
        return self.inner.leverage[self.bags, 0]

    def working_values(self, n_scores: int, n_heads: int) -> float:
        return 4.0 * self._design.nnz + 8.0 * self.bags.size

    def pool(self, r: Floats) -> Floats:
        raise NotImplementedError(_NOT_SHARED)

    def adjoint(self, w: Floats) -> Floats:
        return self._matrices[self.bags].mT @ w

    def scores(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        return self._scores(self._design, self._transposed, w, r)

    def scores_of(self, bags: Ints, rough: bool) -> Scorer:
        n_scores = self.bags.shape[1]
        design = self._design[(bags[:, None] * n_scores + np.arange(n_scores)).ravel()]
        return partial(self._scores, design, design.T)

    def _scores(
        self, design: sparse.sparray, transposed: sparse.sparray, w: Floats, r: Floats
    ) -> tuple[Floats, Pullback]:
        w, r = checked_factors(w, r, *self.shape[1:])
        stacked = w.reshape(-1, r.shape[1])

        def pullback(coefficients: Floats) -> tuple[Floats, Floats]:
            combined = (transposed @ coefficients.ravel()).reshape(-1, len(r))
            return combined.dot(r).reshape(w.shape), combined.T.dot(stacked)

        scores = (design @ stacked.dot(r.T).ravel()).reshape(-1, len(w))
        return scores, Pullback.by_scores(partial(self._scores, design, transposed), w, r, pullback)

    def combine(self, coefficients: Floats) -> Floats:
        return (self._transposed @ coefficients.ravel()).reshape(-1, *self.shape[1:])

    def jacobian_rows(self, w: Floats, r: Floats, bags: Ints, scores: Ints) -> tuple[Floats, Floats]:
        return self.inner.jacobian_rows(w, r, self.bags[bags, scores], scores)
