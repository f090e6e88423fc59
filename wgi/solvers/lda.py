"""The clustering heuristic: the weighting that best separates the classes' weighted means.

It maximises the generalized Rayleigh quotient rᵀ between r / rᵀ within r of the scatter matrices of Ā. There
is no iteration: the heads are the leading solutions of one generalized symmetric eigenproblem.

Fisher, The use of multiple measurements in taxonomic problems (1936).
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from wgi.core._engine.lazy import view_of
from wgi.core.bags import Bags, BagsLike, as_bags
from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.core.integration import integrate
from wgi.core.labels import checked_weights
from wgi.core.scaling import rounding_noise
from wgi.core.scatter import total_scatter
from wgi.core.types import Array, Floats
from wgi.core.weights import canonical_heads
from wgi.solvers.ratio_run import check_definite
from wgi.solvers.ratio_solvers import generalized_eigenpairs


@dataclass(frozen=True, eq=False)
class LDAResult:
    """The heads that `solve_lda` finds.

    Parameters
    ----------
    r : ndarray of shape (n_features + 1, n_heads)
        The heads [q; c], each of unit length.
    ratios : ndarray of shape (n_heads,)
        Their ratios of scatter, largest first.
    """

    r: Floats
    ratios: Floats

    @property
    def q(self) -> Floats:
        """All of r but its last row, of shape (n_features, n_heads)."""
        return self.r[:-1]

    @property
    def c(self) -> Floats:
        """The last row of r, of shape (n_heads,)."""
        return self.r[-1]


def solve_lda(
    bags: BagsLike,
    y: Any,
    n_heads: int = 1,
    shrinkage: float = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
) -> LDAResult:
    r"""The weighting that best separates the classes' weighted means, by one generalized eigenproblem.

    .. math:: \max_r \ \frac{r^\top S_\text{between}\, r}{r^\top S_\text{within}\, r}

    The matrices are those of `wgi.scatter_matrices`.

    Parameters
    ----------
    bags : Bags, or sequence of arrays of shape (n_instances, n_features)
        They are used as given.
    y : array of shape (n_bags,) or (n_bags, n_labels)
        Classes, or a 0/1 matrix, over whose labels both scatters are summed.
    n_heads : int, default=1
        The number of leading eigenvectors.
    shrinkage : float, default=0.0
        The share s, up to 1, by which the within-class scatter S becomes (1 − s) S + s · mean(diag S) · I.
        At 0 the ratio is exact, over the directions in which the bags differ at all, and a `ValueError` says
        if it is unbounded.
    sample_weight : array of shape (n_bags,), optional
        Each pair of bags counts by the product of their weights.

    Returns
    -------
    LDAResult
        The heads `r` and their `ratios`.

    References
    ----------
    Fisher, The use of multiple measurements in taxonomic problems (1936).
    """
    n_heads = check_count("n_heads", n_heads)
    between, within, varies, mean_instance = _scatter(as_bags(bags), y, shrinkage, sample_weight)
    total = between + within
    basis = _informative_basis(total, varies)
    if n_heads > basis.shape[1]:
        raise InputError(f"n_heads is {n_heads}, but these bags allow at most {basis.shape[1]} heads")
    # Against the total, which is positive definite here, the eigenvalue is 1 / (1 + ratio).
    shares, vectors = generalized_eigenpairs(basis.T @ within @ basis, basis.T @ total @ basis, 0, n_heads)
    r = canonical_heads(basis @ vectors, mean_instance)
    denominators = np.einsum("ij,ij->j", r, within @ r)
    noise = 1e-15 * np.square(np.sqrt(np.diag(within)) @ np.abs(r))
    if not shrinkage and (shares[0] < 1e-12 or denominators[0] <= noise[0]):
        raise InputError(
            "the ratio is unbounded: some weighting leaves no scatter within the classes, as happens with "
            "few bags or many features. Set shrinkage, such as 1e-3"
        )
    return LDAResult(r, np.einsum("ij,ij->j", r, between @ r) / denominators)


def ratio_matrices(
    bags: BagsLike, y: Any, shrinkage: float = 1e-3, *, sample_weight: ArrayLike | None = None
) -> tuple[Floats, Floats]:
    """The two matrices of the ratio that `solve_lda` maximises, for `solve_ratio`.

    Parameters
    ----------
    bags : Bags, or sequence of arrays of shape (n_instances, n_features)
        They are used as given.
    y : array of shape (n_bags,) or (n_bags, n_labels)
        Classes, or a 0/1 matrix.
    shrinkage : float, default=1e-3
        As for `solve_lda`. At 0, a `ValueError` says if `within` is singular.
    sample_weight : array of shape (n_bags,), optional
        Each pair of bags counts by the product of their weights.

    Returns
    -------
    between : ndarray of shape (n_features + 1, n_features + 1)
        That of `wgi.scatter_matrices`.
    within : ndarray of shape (n_features + 1, n_features + 1)
        That of `wgi.scatter_matrices`, shrunk, and positive definite.
    """
    scatter = _scatter(as_bags(bags), y, shrinkage, sample_weight)
    # What varies only by rounding is zero.
    check_definite(scatter.within * scatter.varies)
    return scatter.between, scatter.within


class _Scatter(NamedTuple):
    """The shrunk matrices, which of their rows hold more than rounding, and the mean of the bags' means."""

    between: Floats
    within: Floats
    varies: Array
    mean_instance: Floats


def _scatter(bags: Bags, y: Any, shrinkage: float, sample_weight: ArrayLike | None) -> _Scatter:
    shrinkage = check_number("shrinkage", shrinkage, allow_zero=True, at_most=1.0)
    between, within, mean = total_scatter(bags, y, sample_weight)
    if not np.isfinite(between + within).all():
        raise InputError("the scatter overflows float64: standardise the features")
    # The last column of Ā is the bag's mean. In centred bags it is noise, and must set neither c nor a sign.
    weights = checked_weights(sample_weight, len(bags))
    mean_noise = rounding_noise(view_of(bags, weights > 0), partial(integrate, statistic="mean"))[1]
    if between[-1, -1] + within[-1, -1] < np.square(weights.sum() * mean_noise).sum():
        for matrix in (between, within):
            matrix[-1] = 0.0
            matrix[:, -1] = 0.0
    mean_instance = np.where(np.abs(mean[:, -1]) < mean_noise, 0.0, mean[:, -1])
    # A column of Ā that varies only by rounding is constant.
    rounding = weights.sum() ** 2 * 1e-29 * np.square(mean).sum(axis=0)
    varies = np.diag(between + within) > rounding
    if not varies.any():
        raise InputError("all bags have the same moments, so no weighting can tell their classes apart")
    if shrinkage:
        # Where each class is a single point there is no within-class scatter to set the scale.
        trace = np.trace(within) if np.trace(within) > rounding.sum() else np.trace(between)
        within = (1 - shrinkage) * within + shrinkage * trace / len(within) * np.eye(len(within))
        varies[:] = True
    return _Scatter(between, within, varies, mean_instance)


def _informative_basis(total: Floats, varies: Array) -> Floats:
    """Columns that span the complement of `total`'s null space, whatever the features' units."""
    units = np.where(varies, 1 / np.sqrt(np.where(varies, np.diag(total), 1.0)), 0.0)
    values, vectors = linalg.eigh(total * units * units[:, None])
    kept = values > 4 * len(total) * np.finfo(float).eps * values[-1]
    return units[:, None] * vectors[:, kept] / np.sqrt(values[kept])
