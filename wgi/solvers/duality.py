"""The Fenchel dual of the joint problem, and the lower bound that any multipliers prove.

Multipliers θ (n, scores) stand for −u ∂ℓ/∂f, with u the costs. Here they are passed as `alpha`, in the form
that users see: θ y for a loss of the margin, and else θ. Balanced ones lie in the conjugate's domain and sum
to zero over the bags. With d(θ) = −u ℓ*(−θ/u), and σ the singular values of the stacked Σᵢ θᵢₗ Āᵢ,

    Σ d(θ) − Σ max(σ − 1, 0)² / (2 ridge) − ‖Zᵀθ‖² / (2 covariate_ridge)

is below the objective at every rank; Z holds any covariates. Without a ridge, the second sum is the
constraint σ ≤ 1.
"""

from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wgi.core._engine.limits import require_memory
from wgi.core.types import Floats
from wgi.solvers.losses import weighted_sum
from wgi.solvers.result import InvalidPointError
from wgi.solvers.statement import Statement

EPSILON = float(np.finfo(float).eps)
# Beyond this size of multipliers, the dual matrix could not be squared.
_LARGEST_MULTIPLIER = 1e100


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


class Duality(Statement):
    """The dual side of `JointProblem`."""

    @property
    def has_bound(self) -> bool:
        """False where the dual bounds nothing: the loss has no conjugate, or a penalty may be negative."""
        if self.matrix_penalty is not None or not self.loss.has("conjugate"):
            return False
        return self.penalty is None or getattr(self.penalty, "is_nonnegative", False)

    @property
    def dual_signs(self) -> Floats | float:
        """What turns the multipliers `alpha` into θ."""
        return self.y if self.loss.is_of_margin else 1.0

    def multipliers(self, scores: Floats) -> Floats:
        """The multipliers that a smooth loss has at some scores, from θ = −u ∂ℓ/∂f.

        Parameters
        ----------
        scores : ndarray of shape (n_bags, n_scores)
            What `scores` gives.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            In the form that `certificate` describes.
        """
        return -self.costs * self.loss.gradient(self.y, scores) * self.dual_signs

    def dual_loss(self, alpha: Floats) -> float:
        """The loss's term of the dual objective, −Σᵢ uᵢ ℓ*(yᵢ, −θᵢ / uᵢ).

        Parameters
        ----------
        alpha : ndarray of shape (n_bags, n_scores)
            Multipliers within the loss's domain, such as `balanced` gives.

        Returns
        -------
        float
            The first sum of the formula in `certificate`.
        """
        if self.is_hard_margin:
            return float(alpha.sum())
        return -weighted_sum(self.costs, self.loss.conjugate(self.y, self._slopes(alpha)))

    def dual_matrix(self, alpha: Floats) -> Floats:
        """The stacked sums Σᵢ θᵢₗ Āᵢ, whose singular values above 1 show the heads that would gain.

        Parameters
        ----------
        alpha : array of shape (n_bags, n_scores)
            Any multipliers, in the form that `certificate` describes.

        Returns
        -------
        ndarray of shape (n_scores · n_features, n_features + 1)
            At a smooth loss's own multipliers, it is the loss term's negative gradient in W.
        """
        require_memory(
            4 * self.n_scores * prod(self.matrix_shape) + 6 * max(self.matrix_shape) ** 2,
            f"The dual problem for {self.n_features:,} features",
            "Use alternating:native, or reduce the features first with PCA.",
        )
        return self.products.combine(alpha * self.dual_signs).reshape(-1, self.matrix_shape[1])

    def balanced(self, alpha: ArrayLike) -> Floats:
        """Clip multipliers to the loss's domain, and shrink them until each score's θ sums to zero.

        Parameters
        ----------
        alpha : array of shape (n_bags, n_scores)
            Any multipliers, in the form that `certificate` describes.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            Multipliers that meet the dual's constraints on the loss and the bias.
        """
        given = np.asarray(alpha, dtype=np.float64)
        if given.shape != self.y.shape and not (self.n_scores == 1 and given.shape == (self.n_bags,)):
            raise InvalidPointError(f"alpha must have shape {self.y.shape}, not {given.shape}")
        usable = np.where(np.isfinite(given), given, 0.0).clip(-_LARGEST_MULTIPLIER, _LARGEST_MULTIPLIER)
        usable = usable.reshape(self.y.shape)
        if self.is_hard_margin:
            theta = np.where(self.costs > 0, np.maximum(usable, 0.0), 0.0) * self.y
        else:
            theta = -self.costs * self._slopes(usable)
        return self.loss.balanced(self.y, theta) * self.dual_signs

    def spectrum(self, alpha: ArrayLike) -> Spectrum:
        """Balance any multipliers, and find their `dual_matrix` and its singular values.

        Parameters
        ----------
        alpha : array of shape (n_bags, n_scores)
            Any multipliers, in the form that `certificate` describes.

        Returns
        -------
        Spectrum
            The three, which `certificate` also takes.
        """
        balanced = self.balanced(alpha)
        return Spectrum.of(balanced, self.dual_matrix(balanced))

    def certificate(self, alpha: ArrayLike | Spectrum) -> Certificate:
        r"""Make any multipliers feasible for the Fenchel dual, and find the bound that they then prove.

        .. math:: -\sum_i u_i\, \ell^*(y_i, -\theta_i / u_i)
            - \frac{\sum_j \max(\sigma_j - 1, 0)^2}{2\, \text{ridge}}
            - \frac{\|Z^\top \theta\|^2}{2\, \text{covariate ridge}}

        Here u = C s, and σ are the singular values of `dual_matrix`. Without a ridge, the second term is the
        constraint σ ≤ 1.

        Parameters
        ----------
        alpha : array of shape (n_bags, n_scores), or Spectrum
            The multipliers α = θ y for `hinge`, `squared_hinge` and `logistic`, and θ for other losses. At
            the optimum θ = −u ∂ℓ/∂f. A `Spectrum` is believed, so an estimated one gives an estimate.

        Returns
        -------
        dual : ndarray of shape (n_bags, n_scores)
            The feasible multipliers, in the same form.
        bound : float
            The dual objective there, less an allowance for rounding.
        """
        spectrum = alpha if isinstance(alpha, Spectrum) else self.spectrum(alpha)
        values = spectrum.values * (1 + 1e-12) + self.rounding_allowance(spectrum.alpha)
        # Either scale the multipliers into σ ≤ 1, or pay the ridge's term.
        shrunk = spectrum.alpha / max(1.0, values.max())
        found = [Certificate(shrunk, self._dual_at_rank_zero(shrunk))]
        if self.ridge:
            excess = np.square(np.maximum(values - 1, 0.0)).sum() / (2 * self.ridge)
            found.append(Certificate(spectrum.alpha, self._dual_at_rank_zero(spectrum.alpha) - excess))
        return max(found, key=lambda item: item.bound)

    def feasible_dual(self, alpha: ArrayLike) -> Floats:
        """The multipliers that prove `dual_bound`.

        Parameters
        ----------
        alpha : array of shape (n_bags, n_scores)
            Any multipliers, in the form that `certificate` describes.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            A feasible point of the dual.
        """
        return self.certificate(alpha).dual

    def dual_bound(self, alpha: ArrayLike) -> float | None:
        """A lower bound on the objective, at every rank.

        Parameters
        ----------
        alpha : array of shape (n_bags, n_scores)
            Any multipliers, in the form that `certificate` describes.

        Returns
        -------
        float or None
            None for a penalty that may be negative, or a loss with no conjugate.
        """
        return self.certificate(alpha).bound if self.has_bound else None

    def rounding_allowance(self, alpha: Floats) -> float:
        """How far rounding can move a singular value of `dual_matrix`.

        Parameters
        ----------
        alpha : ndarray of shape (n_bags, n_scores)
            The multipliers.

        Returns
        -------
        float
            What `certificate` adds to each.
        """
        rows, columns = self.products.entry_bounds
        sizes = np.sqrt(np.vecdot(rows, rows) * np.vecdot(columns, columns))
        return EPSILON * float(np.linalg.norm(sizes @ np.abs(alpha)))

    def _slopes(self, alpha: Floats) -> Floats:
        """−θ/u, within the conjugate's domain."""
        divisors = np.where(self.costs > 0, self.costs, 1.0)
        return self.loss.within_domain(self.y, -alpha * self.dual_signs / divisors)

    def _dual_at_rank_zero(self, alpha: Floats) -> float:
        """The dual objective without its term in σ."""
        if self._covariates is None:
            return self.dual_loss(alpha)
        theta = alpha * self.dual_signs
        sums = np.linalg.norm(self._covariates.transposed_times(theta), axis=1)
        sums += EPSILON * self._covariates.norms @ np.abs(theta)
        return self.dual_loss(alpha) - float(np.vdot(sums, sums)) / (2 * self.covariate_ridge)
