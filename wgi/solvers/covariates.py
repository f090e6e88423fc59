"""Covariates: a vector zᵢ for each bag, which enters the scores as vₗᵀzᵢ, under its own ridge penalty."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wgi.core._engine.limits import require_memory
from wgi.core._engine.segments import cached_spans
from wgi.core.checks import as_numbers
from wgi.core.errors import InputError
from wgi.core.types import Array, Floats

_LARGEST = 1e100
# From this many values, products in float32 are the faster.
_ROUNDED_VALUES = 1 << 18
_BLOCK_ROWS = 96
# With more bags and more covariates than this, only so many leading axes are worth finding.
_MOST_DECOMPOSED = 1200
_LEADING = 32


class Covariates:
    """The `values`, (n, p). Problems that differ only in their settings share them.

    A user's are copied to float64. wgi's own may be in float32, if they are centred.
    """

    # The latest v, and its exact scores.
    _scored: tuple[Floats, Floats] | None = None

    def __init__(self, values: Floats) -> None:
        self.values = values
        self.mean = values.mean(axis=0, dtype=np.float64)
        self.values.flags.writeable = False

    def __reduce__(self) -> tuple[type, tuple[Floats]]:
        """A pickle holds the values, and nothing that was made of them."""
        return Covariates, (self.values,)

    @staticmethod
    def checked(given: "ArrayLike | Covariates", n_bags: int) -> "Covariates":
        if isinstance(given, Covariates):
            return given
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

    def times(self, v: Floats, is_rough: bool = False) -> Floats:
        """Z vᵀ, (n, scores). If `is_rough`, large products are taken in float32."""
        if is_rough and self.values.size >= _ROUNDED_VALUES:
            rounded = v.astype(np.float32).T
            blocks, others, centre = self._rounded
            return np.vstack([*(blocks @ rounded), others @ rounded]) + v @ centre
        # A solver, its record and its judge all score the same point.
        latest = self._scored
        if latest is None or not np.array_equal(v, latest[0]):
            latest = v.copy(), np.vstack([self.values[span] @ v.T for span in self._spans()])
            self._scored = latest
        return latest[1].copy()

    def transposed_times(self, coefficients: Floats, is_rough: bool = False) -> Floats:
        """coefficientsᵀ Z, (scores, p)."""
        if not is_rough or self.values.size < _ROUNDED_VALUES:
            return np.asarray(sum(coefficients[span].T @ self.values[span] for span in self._spans()))
        blocks, others, centre = self._rounded
        by_block, of_others = _in_blocks(coefficients.astype(np.float32))
        centred = (by_block.mT @ blocks).sum(axis=0) + of_others.T @ others
        return centred + np.outer(np.einsum("il->l", coefficients), centre)

    @cached_property
    def reductions(self) -> dict[Any, Any]:
        """What `presolve` has made of them."""
        return {}

    @cached_property
    def norms(self) -> Floats:
        """Each row's length, which bounds what rounding does to its products."""
        return np.sqrt(np.vecdot(self.values, self.values), dtype=np.float64)

    def _spans(self) -> Iterable[slice]:
        """An exact product widens float32 a few rows at a time."""
        return [slice(None)] if self.values.dtype == np.float64 else cached_spans(*self.values.shape)

    @cached_property
    def _rounded(self) -> tuple[Array, Array, Floats]:
        """The rows in float32, `_in_blocks`, and the centre that was taken off them first."""
        if self.values.dtype == np.float32:
            return *_in_blocks(self.values), np.zeros_like(self.mean)
        return *_in_blocks((self.values - self.mean).astype(np.float32)), self.mean

    @cached_property
    def _principal_axes(self) -> tuple[Floats, Floats]:
        """The variances, and the directions as columns, from the smaller of the two Gram matrices."""
        n, p = self.values.shape
        if min(n, p) > _MOST_DECOMPOSED:
            return self._leading_axes()
        centred = self.values - self.mean
        require_memory(2.0 * n * p + 4.0 * min(n, p) ** 2, f"Decomposing {p:,} covariates", "Use fewer.")
        squares, axes = np.linalg.eigh(centred.T @ centred if p <= n else centred @ centred.T)
        kept = squares > 1e-14 * squares.max(initial=0.0)
        squares = squares[kept]
        axes = axes[:, kept]
        if p > n:
            axes = centred.T @ (axes / np.sqrt(squares))
        return squares / n, axes

    def _leading_axes(self) -> tuple[Floats, Floats]:
        """A few of them, by randomised subspace iteration (Halko, Martinsson and Tropp, 2011)."""
        rows = self._rounded[0].reshape(-1, self.values.shape[1])
        mixtures = np.random.default_rng(0).standard_normal((len(rows), _LEADING), np.float32)
        axes = np.linalg.qr(rows.T @ mixtures).Q
        axes = np.linalg.qr(rows.T @ (rows @ axes)).Q
        projected = (rows @ axes).astype(np.float64)
        squares, rotation = np.linalg.eigh(projected.T @ projected)
        return np.abs(squares) / len(rows), axes @ rotation

    def solve(self, ridge: float, curvatures: Floats, v: Floats, b: Floats) -> tuple[Floats, Floats]:
        """H⁻¹ (v, b) for the Hessian in (v, b) that each score would have if all bags shared its curvature.

        `curvatures` (scores,) are the totals over the bags.
        """
        variances, axes = self._principal_axes
        # Where only the leading axes are known, the others vary less than the last of them.
        rest = variances[0] / 2 if min(self.values.shape) > _MOST_DECOMPOSED else 0.0
        v = v + np.outer(b, self.mean)
        along_axes = 1 / (ridge + np.outer(curvatures, variances))
        elsewhere = 1 / (ridge + curvatures[:, None] * rest)
        v = v * elsewhere + (v @ axes * (along_axes - elsewhere)) @ axes.T
        return v, b / curvatures + v @ self.mean


def _in_blocks(rows: Array) -> tuple[Array, Array]:
    """Equal blocks, which BLAS multiplies without repacking them, and the rows that are left over."""
    count = len(rows) // _BLOCK_ROWS
    return rows[: count * _BLOCK_ROWS].reshape(count, _BLOCK_ROWS, rows.shape[1]), rows[count * _BLOCK_ROWS :]
