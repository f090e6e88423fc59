"""Products with matrices that are held in memory."""

from functools import cached_property, partial

import numpy as np

from wgi.core._engine.passes import BLOCK_VALUES
from wgi.core.covariance import Covariance
from wgi.core.errors import InputError
from wgi.core.types import Floats, Ints
from wgi.migrations import former_names
from wgi.solvers._products import FLOAT32_ERROR, Products, checked_factors, kernels, moment_bounds
from wgi.solvers._products.packed import Packed
from wgi.solvers._products.pullback import Gradients, Line, Pullback, Scorer

# A second copy of very many bags' moments is not worth its memory, unless they have this many features.
_VERY_MANY_VALUES = 1 << 22
_LEAST_HALVED = 13
# The size of the entries is judged from about this many matrices.
_SAMPLED = 32


def _scores(packed: Packed, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
    w, r = checked_factors(w, r, *packed.places.shape)
    return packed.scores(np.concatenate(w).dot(r.T)), _pullback(packed, w, r)


def _pullback(packed: Packed, w: Floats, r: Floats) -> Pullback:
    stacked = w.reshape(-1, r.shape[1])

    def gradients(coefficients: Floats) -> Gradients:
        combined = packed.combine(coefficients).reshape(-1, len(r))
        return combined.dot(r).reshape(w.shape), combined.T.dot(stacked)

    def line(dw: Floats, dr: Floats) -> Line:
        moved = dw.reshape(stacked.shape)
        linear = packed.scores(moved.dot(r.T) + stacked.dot(dr.T))
        return Line(
            linear, packed.scores(moved.dot(dr.T)), lambda t: _pullback(packed, w + t * dw, r + t * dr)
        )

    return Pullback(gradients, line)


class StoredMatrices(Products):
    """Any `matrices`, (n, a, b), at O(ab) each."""

    def __init__(self, matrices: Floats) -> None:
        self.matrices = matrices
        self.shape = matrices.shape
        self.n_values = matrices.size

    @cached_property
    def entry_bounds(self) -> tuple[Floats, Floats]:
        # An entry is no larger than the largest of its row, nor than that of its column.
        n, height, width = self.shape
        rows = np.empty((n, height))
        columns = np.zeros((n, width))
        kernels.largest_entries(self.matrices, rows, columns)
        return np.sqrt(rows), np.sqrt(columns)

    @cached_property
    def is_symmetric(self) -> bool:
        _, height, width = self.shape
        squares = self.matrices[:, :, :height]
        return height <= width and all(_is_symmetric(some) for some in (squares[:1], squares))

    @cached_property
    def packed(self) -> Packed:
        return Packed.of(self.matrices, self.is_symmetric)

    @cached_property
    def _flat(self) -> Packed:
        """The form in which products read the matrices."""
        return Packed.of(self.matrices, is_symmetric=False)

    def working_values(self, n_scores: int, n_heads: int) -> float:
        n, height, _ = self.shape
        return 2.0 * self.n_values + 8.0 * n * (n_scores + height)

    def pool(self, r: Floats) -> Floats:
        n, height, width = self.shape
        return (self.matrices.reshape(-1, width) @ r).reshape(n, height, -1)

    def adjoint(self, w: Floats) -> Floats:
        return self.matrices.mT[:, None] @ w

    def scores(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        return _scores(self._flat, w, r)

    def scores_of(self, bags: Ints, rough: bool) -> Scorer:
        packed = self._rounded if rough else self._flat
        is_all = np.array_equal(bags, np.arange(self.shape[0]))
        return partial(_scores, packed if is_all else packed._replace(values=packed.values[bags]))

    @cached_property
    def rough_error(self) -> float:
        if not BLOCK_VALUES < self.n_values <= _VERY_MANY_VALUES:
            return np.inf
        largest = np.abs(self.matrices[:: 1 + self.shape[0] // _SAMPLED]).max(axis=(1, 2))
        return FLOAT32_ERROR * (1 + float(np.quantile(largest, 0.9)))

    @cached_property
    def _rounded(self) -> Packed:
        return self._flat._replace(values=self._flat.values.astype(np.float32))

    def combine(self, coefficients: Floats) -> Floats:
        if coefficients.shape[:-1] != self.shape[:1]:
            raise InputError(f"multipliers {coefficients.shape} do not fit {self.shape[0]} bags")
        return self._flat.combine(coefficients)

    def jacobian_rows(self, w: Floats, r: Floats, bags: Ints, scores: Ints) -> tuple[Floats, Floats]:
        in_w = np.empty((len(bags), *w.shape[1:]))
        in_r = np.empty((len(bags), *r.shape))
        step = 1 + BLOCK_VALUES // self.matrices[0].size
        for first in range(0, len(bags), step):
            pairs = slice(first, first + step)
            gathered = self.matrices[bags[pairs]]
            np.dot(gathered.reshape(-1, len(r)), r, out=in_w[pairs].reshape(-1, r.shape[1]))
            np.matmul(gathered.mT, w[scores[pairs]], out=in_r[pairs])
        return in_w, in_r


class StoredMoments(StoredMatrices):
    """Augmented moments, whose square part is symmetric: O(m²) a bag, whatever its size."""

    is_symmetric = True

    @cached_property
    def entry_bounds(self) -> tuple[Floats, Floats]:
        return moment_bounds(np.einsum("iaa->ia", self.matrices[:, :, :-1]))

    @cached_property
    def covariance(self) -> Covariance:
        variances, axes = np.linalg.eigh(self.matrices[:, :, :-1].mean(axis=0))
        return Covariance(axes, np.abs(variances), rest=0.0)

    @cached_property
    def _means(self) -> Floats:
        return self.matrices[:, :, -1].copy()

    @cached_property
    def _flat(self) -> Packed:
        # For moments that fit in the cache, folding W takes longer than reading the other half.
        is_small = self.n_values <= BLOCK_VALUES
        is_too_large = self.n_values > _VERY_MANY_VALUES and self.shape[1] < _LEAST_HALVED
        return super()._flat if is_small or is_too_large else self.packed

    def adjoint(self, w: Floats) -> Floats:
        n_scores, m, k = w.shape
        columns = np.zeros((m + 1, n_scores * k))
        columns[:m] = w.transpose(1, 0, 2).reshape(m, -1)
        # By symmetry, one large product replaces a small one for each bag.
        both = np.concatenate([self.pool(columns), self._means.dot(columns[:m])[:, None]], axis=1)
        return both.reshape(-1, m + 1, n_scores, k).transpose(0, 2, 1, 3)


def _is_symmetric(squares: Floats) -> bool:
    """To within rounding."""
    differences = squares - squares.mT
    return bool(np.vdot(differences, differences) <= 1e-30 * np.vdot(squares, squares))


# Earlier pickles name a class that is gone.
__getattr__ = former_names(__name__)
