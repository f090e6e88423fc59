"""Matrices as the rows of one array, in which an entry and its mirror image share a column."""

from typing import NamedTuple

import numpy as np

from wgi.core.types import Floats, Ints


class Packed(NamedTuple):
    """Āᵢ[a, b] is `values[i, places[a, b]]`.

    Each column of `values` stands for the flattened entry `upper`, and if it `is_mirrored` for `lower` too.
    """

    values: Floats
    places: Ints
    upper: Ints
    lower: Ints
    is_mirrored: Floats

    @staticmethod
    def of(matrices: Floats, is_symmetric: bool) -> "Packed":
        """If their leading square `is_symmetric`, only its upper triangle is copied. Else nothing is."""
        n, height, width = matrices.shape
        entries = np.arange(height * width).reshape(height, width)
        mirrors = entries.copy()
        if is_symmetric:
            mirrors[:, :height] = entries[:, :height].T
        upper = entries[entries <= mirrors]
        lower = mirrors[entries <= mirrors]
        places = np.empty(entries.size, np.int64)
        places[upper] = np.arange(len(upper))
        places[lower] = np.arange(len(upper))
        rows = matrices.reshape(n, -1)
        values = rows.take(upper, axis=1) if is_symmetric else rows
        return Packed(values, places.reshape(height, width), upper, lower, (upper != lower).astype(float))

    def folded(self, W: Floats) -> Floats:
        """From each score's flattened W, its coefficient on each column of `values`."""
        if len(self.upper) == self.places.size:
            return W
        return W.take(self.upper, axis=1) + self.is_mirrored * W.take(self.lower, axis=1)

    def scores(self, W: Floats) -> Floats:
        """Those of the stacked W: (n, L)."""
        coefficients = self.folded(W.reshape(-1, self.places.size)).astype(self.values.dtype, copy=False)
        return self.values.dot(coefficients.T).astype(np.float64, copy=False)

    def combine(self, coefficients: Floats) -> Floats:
        """As `Products.combine`."""
        rows = (
            coefficients.T.astype(self.values.dtype, copy=False)
            .dot(self.values)
            .astype(np.float64, copy=False)
        )
        if len(self.upper) == self.places.size:
            return rows.reshape(-1, *self.places.shape)
        return rows.take(self.places, axis=1)
