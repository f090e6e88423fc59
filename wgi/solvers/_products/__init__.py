"""The linear map from W to the scores ⟨Wₗ, Āᵢ⟩, which is all that a solver knows of the data.

Only this package knows how the matrices are stored, when float32 pays, and how a dual matrix is estimated.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wgi.core.covariance import Covariance
from wgi.core.errors import InputError
from wgi.core.types import Array, Floats, Ints
from wgi.solvers._products.packed import Packed
from wgi.solvers._products.pullback import Pullback, Scorer

# The relative error of a sum in float32, whose roundings mostly cancel.
FLOAT32_ERROR = 1e-8
# Leverage is measured along this many random heads, from the median of this many bags, against the bag at
# this quantile.
_PROBES = 4
_CENTRE_SAMPLE = 31
_TYPICAL_QUANTILE = 0.7


class Sketch(NamedTuple):
    """A stacked dual matrix M, seen through an orthonormal `basis` V: `matrix` is about M V."""

    matrix: Floats
    basis: Floats


class Products(ABC):
    """Products with n matrices Āᵢ of a rows and b columns, for L scores and rank k.

    `shape` is (n, a, b), and `n_values` is how many numbers a product reads.
    """

    shape: tuple[int, ...]
    n_values: int
    # False where each score has its own matrices, so that there is no `pool`.
    is_shared = True

    @property
    @abstractmethod
    def entry_bounds(self) -> tuple[Floats, Floats]:
        """s (n, a) and t (n, b) with |Āᵢ| ≤ sᵢ tᵢᵀ, which bound the rounding errors."""

    @abstractmethod
    def working_values(self, n_scores: int, n_heads: int) -> float:
        """How many numbers it stores, and holds while it forms the scores and their gradient."""

    @abstractmethod
    def pool(self, r: Floats) -> Floats:
        """Āᵢ r: (n, a, k)."""

    @abstractmethod
    def adjoint(self, w: Floats) -> Floats:
        """Āᵢᵀ w[l]: (n, L, b, k)."""

    @abstractmethod
    def scores(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        """Σⱼ w[l,:,j]ᵀ Āᵢ r[:,j], (n, L), and the function from its gradient to those of w and r."""

    @abstractmethod
    def scores_of(self, bags: Ints, rough: bool) -> Scorer:
        """`scores` for a copy of some of the bags. If `rough`, it may be off by `rough_error`, and faster."""

    @abstractmethod
    def combine(self, coefficients: Floats) -> Floats:
        """Σᵢ coefficients[i, l] Āᵢ: (L, a, b)."""

    @abstractmethod
    def jacobian_rows(self, w: Floats, r: Floats, bags: Ints, scores: Ints) -> tuple[Floats, Floats]:
        """Āᵢ r and Āᵢᵀ w[l] for each pair of a bag and a score: (pairs, a, k) and (pairs, b, k)."""

    @property
    def rough_error(self) -> float:
        """The error of a rough score, for heads of unit length. It is infinite where none is on offer."""
        return np.inf

    def is_wide(self, n_scores: int) -> bool:
        """Whether `combine` costs many gradients, and `sketch` much less."""
        return False

    def sketch(self, bags: Ints, theta: Floats, r: Floats, coarse: bool) -> Sketch:
        """An estimate of `combine` for the multipliers `theta` of some `bags`, which proves nothing.

        Its basis spans the heads `r` and the leading right singular vectors. A `coarse` one serves to find
        new heads, but not to estimate a bound.
        """
        raise NotImplementedError

    def core(self, bags: Ints, left: Floats, right: Floats) -> Array:
        """left[l]ᵀ Āᵢ right for some wide `bags`, roughly: (bags, L, k, k)."""
        raise NotImplementedError

    @property
    def covariance(self) -> Covariance:
        """The second moments of all the instances."""
        raise InputError("a problem of matrices has no instances, and so no covariance of them")

    @property
    def is_symmetric(self) -> bool:
        """Whether each matrix starts with a symmetric square, as augmented moments and covariances do."""
        return False

    @cached_property
    def packed(self) -> Packed:
        """All the matrices, formed. It is for small ones."""
        return Packed.of(self.pool(np.eye(self.shape[2])), self.is_symmetric)

    @cached_property
    def leverage(self) -> Floats:
        """(n, 1): the squared distance of each matrix from the others, beside a typical one's."""
        pooled = self.pool(np.random.default_rng(0).standard_normal((self.shape[2], _PROBES)))
        sample = np.sort(pooled[np.random.default_rng(0).permutation(len(pooled))[:_CENTRE_SAMPLE]], axis=0)
        centre = sample[len(sample) // 2]
        distances = np.square(pooled - centre).sum(axis=(1, 2))
        typical = np.quantile(distances, _TYPICAL_QUANTILE) or distances.max() or 1.0
        return distances[:, None] / typical


def checked_factors(w: Floats, r: Floats, height: int, width: int) -> tuple[Floats, Floats]:
    """Copies that a kernel can trust. A user's solver may score any arrays."""
    w = np.array(w, np.float64, order="C")
    r = np.array(r, np.float64, order="C")
    if w.ndim != 3 or w.shape[1] != height or r.shape != (width, w.shape[2]):
        raise InputError(f"w {w.shape} and r {r.shape} do not fit {height} features")
    return w, r


def moment_bounds(mean_squares: Floats) -> tuple[Floats, Floats]:
    """`entry_bounds` of augmented moments with this diagonal, by the Cauchy–Schwarz inequality."""
    roots = np.sqrt(np.column_stack([mean_squares, np.ones(len(mean_squares))]))
    return roots[:, :-1], roots
