"""Products with matrices that are held in memory."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wgi.core._engine.passes import BLOCK_VALUES
from wgi.core.covariance import Covariance
from wgi.core.errors import InputError
from wgi.core.types import Floats, Ints
from wgi.migrations import former_names
from wgi.solvers._products import Products, Pullback, Scorer, checked_factors, moment_bounds

# A second copy of very many bags' moments is not worth its memory, unless they have this many features.
_VERY_MANY_VALUES = 1 << 22
_LEAST_HALVED = 13


@dataclass(frozen=True, eq=False)
class _Flat:
    """Matrices of one `shape`, each a row of `values`."""

    values: Floats
    shape: tuple[int, ...]

    def scores(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        w, r = checked_factors(w, r, *self.shape)
        stacked = w.reshape(-1, r.shape[1])

        def pullback(coefficients: Floats) -> tuple[Floats, Floats]:
            combined = self._unfolded(coefficients.T.dot(self.values)).reshape(-1, len(r))
            return combined.dot(r).reshape(w.shape), combined.T.dot(stacked)

        W = stacked.dot(r.T).reshape(len(w), -1)
        return self.values.dot(self._folded(W).T), pullback

    def combine(self, coefficients: Floats) -> Floats:
        if coefficients.shape[:-1] != (len(self.values),):
            raise InputError(f"multipliers {coefficients.shape} do not fit {len(self.values)} bags")
        return self._unfolded(coefficients.T.dot(self.values)).reshape(-1, *self.shape)

    def _folded(self, W: Floats) -> Floats:
        """From each score's flattened W, its coefficient on each column of `values`."""
        return W

    def _unfolded(self, rows: Floats) -> Floats:
        """From rows like those of `values`, all the entries of their matrices."""
        return rows


@dataclass(frozen=True, eq=False)
class _Halved(_Flat):
    """The upper triangles of augmented moments. Ā[a, b] is in the column `places[a, b]` of `values`.

    Each column stands for the flattened entry `upper`, and if it `is_mirrored` for `lower` too.
    """

    places: Ints
    upper: Ints
    lower: Ints
    is_mirrored: Floats

    @staticmethod
    def of(moments: Floats) -> "_Halved":
        n, m, width = moments.shape
        rows, columns = np.triu_indices(m, m=width)
        is_mirrored = (rows < columns) & (columns < m)
        upper = rows * width + columns
        lower = np.where(is_mirrored, columns * width + rows, upper)
        places = np.empty(m * width, np.int64)
        places[upper] = np.arange(len(upper))
        places[lower] = np.arange(len(upper))
        values = moments.reshape(n, -1).take(upper, axis=1)
        return _Halved(values, (m, width), places.reshape(m, width), upper, lower, is_mirrored.astype(float))

    def _folded(self, W: Floats) -> Floats:
        return W.take(self.upper, axis=1) + self.is_mirrored * W.take(self.lower, axis=1)

    def _unfolded(self, rows: Floats) -> Floats:
        return rows.take(self.places, axis=1)


class StoredMatrices(Products):
    """Any `matrices`, (n, a, b), at O(ab) each."""

    def __init__(self, matrices: Floats) -> None:
        self.matrices = matrices
        self.shape = matrices.shape
        self.n_values = matrices.size

    @cached_property
    def entry_bounds(self) -> tuple[Floats, Floats]:
        # An entry is no larger than the largest of its row, nor than that of its column.
        sizes = np.abs(self.matrices)
        return np.sqrt(sizes.max(axis=2)), np.sqrt(sizes.max(axis=1))

    @cached_property
    def _flat(self) -> _Flat:
        return _Flat(self.matrices.reshape(len(self.matrices), -1), self.shape[1:])

    def working_values(self, n_scores: int, n_heads: int) -> float:
        n, height, _ = self.shape
        return 1.5 * self.n_values + 8.0 * n * (n_scores + height)

    def pool(self, r: Floats) -> Floats:
        n, height, width = self.shape
        return (self.matrices.reshape(-1, width) @ r).reshape(n, height, -1)

    def adjoint(self, w: Floats) -> Floats:
        return self.matrices.mT[:, None] @ w

    def scores(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        return self._flat.scores(w, r)

    def scores_of(self, bags: Ints, rough: bool) -> Scorer:
        return replace(self._flat, values=self._flat.values[bags]).scores

    def combine(self, coefficients: Floats) -> Floats:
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
    def _flat(self) -> _Flat:
        # For moments that fit in the cache, folding W takes longer than reading the other half.
        is_small = self.n_values <= BLOCK_VALUES
        is_too_large = self.n_values > _VERY_MANY_VALUES and self.shape[1] < _LEAST_HALVED
        return super()._flat if is_small or is_too_large else _Halved.of(self.matrices)

    def adjoint(self, w: Floats) -> Floats:
        n_scores, m, k = w.shape
        columns = np.zeros((m + 1, n_scores * k))
        columns[:m] = w.transpose(1, 0, 2).reshape(m, -1)
        # By symmetry, one large product replaces a small one for each bag.
        both = np.concatenate([self.pool(columns), self._means.dot(columns[:m])[:, None]], axis=1)
        return both.reshape(-1, m + 1, n_scores, k).transpose(0, 2, 1, 3)


# Earlier pickles name a class that is gone.
__getattr__ = former_names(__name__)
