"""The second moments of wide instances, as a few principal axes over a multiple of the identity."""

from typing import NamedTuple

import numpy as np

from wgi.core.bags import Bags
from wgi.core.types import Floats

_AXES = 64
_SAMPLED_VALUES = 1 << 22


class Covariance(NamedTuple):
    """A sample's second moments: the leading `axes` and `variances`, and the mean variance of the `rest`."""

    axes: Floats
    variances: Floats
    rest: float

    @staticmethod
    def of(bags: Bags) -> "Covariance":
        """By randomised subspace iteration (Halko, Martinsson and Tropp, 2011)."""
        stride = 1 + bags.n_instances * bags.n_features // _SAMPLED_VALUES
        rows = bags[::stride].load().instances
        axes = np.random.default_rng(0).standard_normal((bags.n_features, _AXES))
        for _ in range(2):
            axes = np.linalg.qr(rows.T @ (rows @ axes)).Q
        projected = rows @ axes
        variances, rotation = np.linalg.eigh(projected.T @ projected / len(rows))
        n_others = max(1, bags.n_features - _AXES)
        rest = (np.vdot(rows, rows) / len(rows) - variances.sum()) / n_others
        return Covariance(axes @ rotation, np.abs(variances), abs(float(rest)))

    def form(self, vectors: Floats) -> Floats:
        """Σₗ vectors[l]ᵀ Σ vectors[l]: (k, k)."""
        along = self.axes.T @ vectors
        extra = along.mT * (self.variances - self.rest) @ along
        return (self.rest * vectors.mT @ vectors + extra).sum(axis=0)

    def solve(self, form: Floats, vectors: Floats) -> Floats:
        """(I + Σ ⊗ `form`)⁻¹ `vectors`."""
        sizes, rotation = np.linalg.eigh(form)
        vectors = vectors @ rotation
        outside = 1 / (1 + self.rest * sizes)
        inside = self.axes.T @ vectors * (1 / (1 + np.outer(self.variances, sizes)) - outside)
        return (vectors * outside + self.axes @ inside) @ rotation.T
