"""Kernel least squares on pooled vectors that tunes itself in closed form."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from wgi.core.kernels import gaussian_kernel, inverse_root, squared_distances
from wgi.core.types import Array, Floats
from wgi.estimators.base import Model, ScoringClassifier, ScoringRegressor
from wgi.estimators.held_out import HeldOut, best_on_path
from wgi.estimators.parameters import parameters
from wgi.estimators.training import Training

# In units of one over the mean squared distance between vectors.
_GAMMAS = (0.25, 1.0, 4.0)
_RIDGES = 10.0 ** np.arange(-3, 1.1, 0.5)
_ROWS_A_BLOCK = 4096


class _Fit(NamedTuple):
    gamma: float
    ridge: float
    dual_coef: Floats
    intercept: Floats


@parameters()
class _KernelRidge(Model):
    """Least squares with a Gaussian kernel, whose width and ridge are chosen by exact leave-one-out error.

    Given `groups`, it leaves out a group at a time. Above `n_landmarks` rows it uses that many as centres.
    `held_out_scores_` are the chosen model's scores for the rows of some weight, had it not seen them.
    """

    _takes_bags = False
    _holds_out = True

    n_landmarks: int = 1000
    random_state: int | None = 0

    def _train(self, data: Training) -> Floats:
        data = data.normalized()
        order = np.random.default_rng(self.random_state).permutation(len(data.X))
        chosen = np.sort(order[: self.n_landmarks])
        self.landmarks_ = data.X[chosen]
        best, _ = best_on_path(_candidates(data, chosen), _squared_error)
        assert best is not None
        (fit,) = best.models
        self.gamma_ = fit.gamma
        self.ridge_ = fit.ridge
        coef, self.intercept_ = data.units.restored(fit.dual_coef.T, fit.intercept)
        self.dual_coef_ = np.ascontiguousarray(coef.T)
        self.held_out_scores_ = data.in_given_units(best.scores)
        return self.held_out_scores_

    def _scores(self, rows: Floats) -> Floats:
        parts = np.array_split(rows, 1 + len(rows) // _ROWS_A_BLOCK)
        scores = [gaussian_kernel(part, self.landmarks_, self.gamma_) @ self.dual_coef_ for part in parts]
        return np.concatenate(scores) + self.intercept_


class KernelRidgeClassifier(ScoringClassifier, _KernelRidge):
    """Fits ±1 for each class or label."""


class KernelRidgeRegressor(ScoringRegressor, _KernelRidge):
    """Fits numbers."""


def _candidates(data: Training, chosen: Array) -> Iterator[HeldOut]:
    """Each width and ridge, with the `chosen` rows as centres. One fit gives all its held-out scores."""
    rows = data.X
    targets = data.targets.matrix
    weights = data.weights
    masses = weights / weights.sum()
    roots = np.sqrt(weights)[:, None]
    distances = squared_distances(rows, rows[chosen])
    typical = float(masses @ distances @ weights[chosen] / weights[chosen].sum())
    # The distances between equal rows are the rounding errors of their squared lengths.
    if typical <= 1e-13 * (1 + masses @ np.einsum("ij,ij->i", rows, rows)):
        typical = 1.0
    blocks = _group_members(data.groups)
    mean_target = masses @ targets
    centred = roots * (targets - mean_target)
    places = count()
    for gamma in np.array(_GAMMAS) / typical:
        kernel = np.exp(-gamma * distances)
        mean_kernel = masses @ kernel
        values, vectors, to_coef = _spectrum(kernel, chosen, weights)
        projected = vectors.T @ centred
        squares = np.square(vectors)
        for ridge in _RIDGES:
            kept = values / (values + ridge)
            residuals = centred - vectors @ (kept[:, None] * projected)
            errors = _held_out_errors(residuals, vectors, squares, kept, masses, blocks)
            coef = to_coef @ (projected / (values + ridge)[:, None])
            fit = _Fit(float(gamma), float(ridge), coef, mean_target - mean_kernel @ coef)
            yield HeldOut(next(places), (fit,), targets - errors / roots, data)


def _squared_error(candidate: HeldOut) -> float:
    targets = candidate.data.targets
    errors = targets.matrix - candidate.scores
    if targets.task != "regression":
        # A classifier's score beyond its target is no mistake.
        errors = np.maximum(errors * targets.matrix, 0.0)
    return float(np.sum(candidate.data.weights @ np.square(errors)))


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
