"""Kernel least squares on pooled vectors that tunes itself in closed form."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wgi.core.kernels import gaussian_kernel, inverse_root, squared_distances
from wgi.core.types import Array, Floats
from wgi.estimators.base import ScoringClassifier, ScoringRegressor, VectorModel

# In units of one over the mean squared distance between vectors.
_GAMMAS = (0.25, 1.0, 4.0)
_RIDGES = 10.0 ** np.arange(-3, 1.1, 0.5)
_ROWS_A_BLOCK = 4096


class _KernelRidge(VectorModel):
    """Least squares with a Gaussian kernel, whose width and ridge are chosen by exact leave-one-out error.

    Given `groups`, it leaves out a group at a time. Above `n_landmarks` rows it uses that many as centres.
    `held_out_scores_` are the chosen model's scores for the rows of some weight, had it not seen them.
    """

    def __init__(self, *, n_landmarks: int = 1000, random_state: int | None = 0) -> None:
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def fit(
        self, X: ArrayLike, y: Any, groups: Array | None = None, sample_weight: Floats | None = None
    ) -> Self:
        data = self._fit_rows(X, y, sample_weight, groups)
        rows = data.X
        targets = data.targets.matrix
        weights = data.weights
        masses = weights / weights.sum()
        roots = np.sqrt(weights)[:, None]
        chosen = np.sort(np.random.default_rng(self.random_state).permutation(len(rows))[: self.n_landmarks])
        self.landmarks_ = rows[chosen]
        distances = squared_distances(rows, self.landmarks_)
        typical = float(masses @ distances @ weights[chosen] / weights[chosen].sum())
        # The distances between equal rows are the rounding errors of their squared lengths.
        if typical <= 1e-13 * (1 + masses @ np.einsum("ij,ij->i", rows, rows)):
            typical = 1.0
        blocks = _group_members(data.groups)
        centred = roots * (targets - masses @ targets)
        least = np.inf
        for gamma in np.array(_GAMMAS) / typical:
            kernel = np.exp(-gamma * distances)
            values, vectors, to_coef = _spectrum(kernel, chosen, weights)
            projected = vectors.T @ centred
            squares = np.square(vectors)
            for ridge in _RIDGES:
                kept = values / (values + ridge)
                residuals = centred - vectors @ (kept[:, None] * projected)
                errors = _held_out_errors(residuals, vectors, squares, kept, masses, blocks)
                # A classifier's score beyond its target is no mistake.
                mistakes = errors if self.task_ == "regression" else np.maximum(errors * targets, 0.0)
                if (loss := np.square(mistakes).sum()) < least:
                    least = loss
                    self.gamma_ = float(gamma)
                    self.ridge_ = float(ridge)
                    held_out = targets - errors / roots
                    coef = to_coef @ (projected / (values + ridge)[:, None])
                    intercept = masses @ targets - masses @ kernel @ coef
        coef, self.intercept_ = data.units.restored(coef.T, intercept)
        self.dual_coef_ = np.ascontiguousarray(coef.T)
        self.held_out_scores_ = data.in_given_units(held_out)
        return self

    def _fit_held_out(self, X: ArrayLike, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Floats:
        """Fit, and return `held_out_scores_`; see `SelfValidating`."""
        return self.fit(X, y, groups, sample_weight).held_out_scores_

    def _row_scores(self, rows: Floats) -> Floats:
        parts = np.array_split(rows, 1 + len(rows) // _ROWS_A_BLOCK)
        scores = [gaussian_kernel(part, self.landmarks_, self.gamma_) @ self.dual_coef_ for part in parts]
        return np.concatenate(scores) + self.intercept_


class KernelRidgeClassifier(ScoringClassifier, _KernelRidge):
    """Fits ±1 for each class or label."""


class KernelRidgeRegressor(ScoringRegressor, _KernelRidge):
    """Fits numbers."""


def _spectrum(kernel: Floats, chosen: Array, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The centred kernel's eigenvalues and vectors, and the map from those to the landmarks' coefficients."""
    masses = weights / weights.sum()
    scales = np.sqrt(weights)[:, None]
    centred = scales * (kernel - masses @ kernel)
    if len(chosen) == len(kernel):
        values, vectors = np.linalg.eigh((centred - (centred @ masses)[:, None]) * scales.T)
        return np.maximum(values, 0.0), vectors, scales * vectors
    whitening = inverse_root(kernel[chosen])
    features = centred @ whitening
    values, rotation = np.linalg.eigh(features.T @ features)
    roots = np.sqrt(values[values > 1e-8])
    rotation = rotation[:, values > 1e-8]
    return roots**2, features @ (rotation / roots), whitening @ (rotation * roots)


def _group_members(groups: Array | None) -> list[Array]:
    """The rows of each group of several. If there is only one, none can be held out whole."""
    if groups is None:
        return []
    codes = np.unique(groups, return_inverse=True)[1]
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return [rows for rows in members if 1 < len(rows) < len(codes)]


def _held_out_errors(
    residuals: Floats, vectors: Floats, squares: Floats, kept: Floats, masses: Floats, blocks: list[Array]
) -> Floats:
    """(I − H)⁻¹ times the residuals, over each held-out row or block of rows, for the hat matrix H."""
    errors = residuals / (1 - masses - squares @ kept)[:, None]
    for rows in blocks:
        root = np.column_stack([vectors[rows] * np.sqrt(kept), np.sqrt(masses[rows])])
        own = residuals[rows]
        if len(rows) <= root.shape[1]:
            errors[rows] = np.linalg.solve(np.eye(len(rows)) - root @ root.T, own)
        else:
            # Woodbury's identity, so that the work grows only in proportion to a large group.
            errors[rows] = own + root @ np.linalg.solve(np.eye(root.shape[1]) - root.T @ root, root.T @ own)
    return errors
