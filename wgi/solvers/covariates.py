"""Covariates: a vector zᵢ for each bag, which enters the scores as vₗᵀzᵢ, under its own ridge penalty."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wgi.core._engine.limits import require_memory
from wgi.core.checks import as_numbers
from wgi.core.errors import InputError
from wgi.core.types import Array, Floats

_LARGEST = 1e100
# From this many values, products in float32 are the faster.
_ROUNDED_VALUES = 1 << 18
_BLOCK_ROWS = 96


class Covariates:
    """The `values`, (n, p). Problems that differ only in their settings share them."""

    def __init__(self, values: Floats) -> None:
        self.values = values
        self.mean = values.mean(axis=0)
        self.values.flags.writeable = False

    def __reduce__(self) -> tuple[type, tuple[Floats]]:
        """A pickle holds the values, and nothing that was made of them."""
        return Covariates, (self.values,)

    @staticmethod
    def checked(given: ArrayLike, n_bags: int) -> "Covariates":
        values = np.array(as_numbers(given, "covariates"), dtype=np.float64, order="C")
        if values.ndim not in (1, 2) or len(values) != n_bags or not values.size:
            raise InputError(
                f"covariates must have a row for each of {n_bags} bags, not shape {values.shape}"
            )
        values = values.reshape(n_bags, -1)
        is_bad = ~(np.abs(values) < _LARGEST)
        if is_bad.any():
            bag, column = np.argwhere(is_bad)[0]
            raise InputError(f"covariate {column} of bag {bag} is NaN, infinite or too large to square")
        return Covariates(values)

    def times(self, v: Floats, is_rough: bool) -> Floats:
        """Z vᵀ, (n, scores). If `is_rough`, large products are taken in float32."""
        if not is_rough or self.values.size < _ROUNDED_VALUES:
            return self.values @ v.T
        centred = (self._blocks @ v.astype(np.float32).T).reshape(-1, len(v))
        return centred[: len(self.values)] + v @ self.mean

    def transposed_times(self, coefficients: Floats, is_rough: bool) -> Floats:
        """coefficientsᵀ Z, (scores, p)."""
        if not is_rough or self.values.size < _ROUNDED_VALUES:
            return coefficients.T @ self.values
        centred = (_in_blocks(coefficients).mT @ self._blocks).sum(axis=0)
        return centred + np.outer(np.einsum("il->l", coefficients), self.mean)

    @cached_property
    def reductions(self) -> dict[Any, Any]:
        """What `presolve` has made of them."""
        return {}

    @cached_property
    def _blocks(self) -> Array:
        return _in_blocks(self.values - self.mean)

    @cached_property
    def _principal_axes(self) -> tuple[Floats, Floats]:
        """The variances, and the directions as columns, from the smaller of the two Gram matrices."""
        n, p = self.values.shape
        centred = self.values - self.mean
        require_memory(2.0 * n * p + 4.0 * min(n, p) ** 2, f"Decomposing {p:,} covariates", "Use fewer.")
        squares, axes = np.linalg.eigh(centred.T @ centred if p <= n else centred @ centred.T)
        kept = squares > 1e-14 * squares.max(initial=0.0)
        squares = squares[kept]
        axes = axes[:, kept]
        if p > n:
            axes = centred.T @ (axes / np.sqrt(squares))
        return squares / n, axes

    def solve(self, ridge: float, curvatures: Floats, v: Floats, b: Floats) -> tuple[Floats, Floats]:
        """H⁻¹ (v, b) for the Hessian in (v, b) that each score would have if all bags shared its curvature.

        `curvatures` (scores,) are the totals over the bags.
        """
        variances, axes = self._principal_axes
        v = v + np.outer(b, self.mean)
        along_axes = 1 / (ridge + np.outer(curvatures, variances))
        v = v / ridge + (v @ axes * (along_axes - 1 / ridge)) @ axes.T
        return v, b / curvatures + v @ self.mean


def _in_blocks(rows: Floats) -> Array:
    """In float32, filled up with zeros. BLAS multiplies such small matrices without repacking them."""
    blocks = np.zeros((math.ceil(len(rows) / _BLOCK_ROWS), _BLOCK_ROWS, rows.shape[1]), np.float32)
    blocks.reshape(-1, rows.shape[1])[: len(rows)] = rows
    return blocks
