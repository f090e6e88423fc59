"""The linear map from W to the scores ⟨Wₗ, Āᵢ⟩, which is all that a solver knows of the data."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from wgi.core.errors import InputError
from wgi.core.types import Floats, Ints

# From the gradient in the scores to the gradients in w and r: a vector-Jacobian product.
Pullback = Callable[[Floats], tuple[Floats, Floats]]
Scorer = Callable[[Floats, Floats], tuple[Floats, Pullback]]


class Products(Protocol):
    """Products with n matrices Āᵢ of a rows and b columns, for L scores and rank k."""

    @property
    def n_values(self) -> int:
        """How many numbers a product reads."""

    @property
    def entry_bounds(self) -> tuple[Floats, Floats]:
        """s (n, a) and t (n, b) with |Āᵢ| ≤ sᵢ tᵢᵀ, which bound the rounding errors."""

    def working_values(self, n_scores: int, n_heads: int) -> float:
        """How many numbers it stores, and holds while it forms the scores and their gradient."""

    def pool(self, r: Floats) -> Floats:
        """Āᵢ r: (n, a, k)."""

    def adjoint(self, w: Floats) -> Floats:
        """Āᵢᵀ w[l]: (n, L, b, k)."""

    def scores(self, w: Floats, r: Floats) -> tuple[Floats, Pullback]:
        """Σⱼ w[l,:,j]ᵀ Āᵢ r[:,j], (n, L), and the function from its gradient to those of w and r."""

    def scores_of(self, bags: Ints, rough: bool) -> Scorer:
        """`scores` for a copy of some of the bags. If `rough`, it may work in float32."""

    def combine(self, coefficients: Floats) -> Floats:
        """Σᵢ coefficients[i, l] Āᵢ: (L, a, b)."""

    def jacobian_rows(self, w: Floats, r: Floats, bags: Ints, scores: Ints) -> tuple[Floats, Floats]:
        """Āᵢ r and Āᵢᵀ w[l] for each pair of a bag and a score: (pairs, a, k) and (pairs, b, k)."""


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
