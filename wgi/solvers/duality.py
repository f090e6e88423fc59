"""The Fenchel dual of the joint problem, and the lower bound that any multipliers prove.

Multipliers θ (n, scores) stand for −u ∂ℓ/∂f, with u the costs. Here they are passed as `alpha`, in the form
that users see: θ y for a loss of the margin, and else θ. Balanced ones lie in the conjugate's domain and sum
to zero over the bags. With d(θ) = −u ℓ*(−θ/u), and σ the singular values of the stacked Σᵢ θᵢₗ Āᵢ,

    Σ d(θ) − Σ max(σ − 1, 0)² / (2 ridge) − ‖Zᵀθ‖² / (2 covariate_ridge)

is below the objective at every rank; Z holds any covariates. Without a ridge, the second sum is the
constraint σ ≤ 1.
"""

from typing import NamedTuple

import numpy as np

from wgi.core.types import Floats
from wgi.solvers.losses import Loss, weighted_sum

EPSILON = float(np.finfo(float).eps)


class Certificate(NamedTuple):
    """Multipliers that are feasible for the dual, and the lower bound that they prove."""

    dual: Floats
    bound: float


class Spectrum(NamedTuple):
    """Multipliers, their dual matrix and its singular values, as `JointProblem.spectrum` gives them.

    Parameters
    ----------
    alpha : ndarray of shape (n_bags, n_scores)
        Balanced multipliers.
    matrix : ndarray of shape (n_scores · n_features, n_features + 1)
        Their dual matrix. An estimate has instead that matrix times `basis`.
    values : ndarray
        The singular values of `matrix`, largest first.
    basis : ndarray of shape (n_features + 1, n_directions), optional
        Only for an estimate: the orthonormal directions that it has looked in.
    """

    alpha: Floats
    matrix: Floats
    values: Floats
    basis: Floats | None = None

    @staticmethod
    def of(alpha: Floats, matrix: Floats, basis: Floats | None = None) -> "Spectrum":
        squares = np.linalg.eigvalsh(matrix.T @ matrix)[::-1]
        return Spectrum(alpha, matrix, np.sqrt(np.abs(squares)), basis)

    def in_basis(self, r: Floats) -> Floats:
        return r if self.basis is None else self.basis.T @ r

    def in_full(self, vectors: Floats) -> Floats:
        """Right vectors of `matrix` as those of the dual matrix itself."""
        return vectors if self.basis is None else self.basis @ vectors


class Dual(NamedTuple):
    """The dual of a problem with this `loss`, targets `y` and `costs`, both (n, scores)."""

    loss: Loss
    y: Floats
    costs: Floats
    is_hard_margin: bool
    covariates: Floats | None
    ridge: float
    covariate_ridge: float

    @property
    def signs(self) -> Floats | float:
        """What turns `alpha` into θ."""
        return self.y if self.loss.is_of_margin else 1.0

    def multipliers_at(self, scores: Floats) -> Floats:
        """Those that a smooth loss has at `scores`."""
        return -self.costs * self.loss.gradient(self.y, scores) * self.signs

    def _loss_gradients(self, alpha: Floats) -> Floats:
        """−θ/u, within the conjugate's domain."""
        return self.loss.within_domain(self.y, -alpha * self.signs / np.where(self.costs > 0, self.costs, 1))

    def balanced(self, alpha: Floats) -> Floats:
        if self.is_hard_margin:
            theta = np.maximum(alpha, 0.0) * (self.costs > 0) * self.y
        else:
            theta = -self.costs * self._loss_gradients(alpha)
        return self.loss.balanced(self.y, theta) * self.signs

    def loss_term(self, alpha: Floats) -> float:
        """Σ d(θ), for multipliers in the domain."""
        if self.is_hard_margin:
            return float(alpha.sum())
        return -weighted_sum(self.costs, self.loss.conjugate(self.y, self._loss_gradients(alpha)))

    def _value_at_rank_zero(self, alpha: Floats) -> float:
        if self.covariates is None:
            return self.loss_term(alpha)
        theta = alpha * self.signs
        sums = np.abs(theta.T @ self.covariates) + EPSILON * np.abs(theta).T @ np.abs(self.covariates)
        return self.loss_term(alpha) - float(np.vdot(sums, sums)) / (2 * self.covariate_ridge)

    def certificate(self, spectrum: Spectrum, bounds: tuple[Floats, Floats]) -> Certificate:
        """The better of scaling into σ ≤ 1 and of paying the ridge's term. `bounds` allow for rounding."""
        alpha = spectrum.alpha
        values = spectrum.values * (1 + 1e-12) + rounding_allowance(alpha, bounds)
        shrunk = alpha / max(1.0, values.max())
        found = [Certificate(shrunk, self._value_at_rank_zero(shrunk))]
        if self.ridge:
            excess = np.square(np.maximum(values - 1, 0.0)).sum() / (2 * self.ridge)
            found.append(Certificate(alpha, self._value_at_rank_zero(alpha) - excess))
        return max(found, key=lambda item: item.bound)


def rounding_allowance(alpha: Floats, bounds: tuple[Floats, Floats]) -> float:
    """How far rounding can move a singular value of the dual matrix, given `Products.entry_bounds`."""
    rows, columns = bounds
    sizes = np.sqrt(np.vecdot(rows, rows) * np.vecdot(columns, columns))
    return EPSILON * float(np.linalg.norm(sizes @ np.abs(alpha)))
