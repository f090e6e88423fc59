"""Distances and the Gaussian kernel between rows and landmarks."""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from wgi.core._engine.segments import cached_spans
from wgi.core.types import Floats


def squared_distances(rows: Floats, landmarks: Floats) -> Floats:
    out = np.empty((len(rows), len(landmarks)))
    for span, distances in _distance_spans(rows, landmarks, 1.0):
        np.maximum(distances, 0.0, out=out[span])
    return out


def gaussian_kernel(rows: Floats, landmarks: Floats, gamma: float) -> Floats:
    out = np.empty((len(rows), len(landmarks)))
    for span, kernel in gaussian_spans(rows, landmarks, gamma):
        out[span] = kernel
    return out


def gaussian_spans(rows: Floats, landmarks: Floats, gamma: float) -> Iterator[tuple[slice, Floats]]:
    """`gaussian_kernel`, a few rows at a time."""
    for span, exponents in _distance_spans(rows, landmarks, -gamma):
        yield span, np.exp(np.minimum(exponents, 0.0, out=exponents), out=exponents)


def _distance_spans(rows: Floats, landmarks: Floats, factor: float) -> Iterator[tuple[slice, Floats]]:
    """`factor` ‖a − z‖², as the one product of [a; ‖a‖²; 1] and `factor` [−2z; 1; ‖z‖²]."""
    right = factor * np.vstack([-2 * landmarks.T, np.ones(len(landmarks)), np.vecdot(landmarks, landmarks)])
    for span in cached_spans(len(rows), len(landmarks)):
        own = rows[span]
        yield span, np.column_stack([own, np.vecdot(own, own), np.ones(len(own))]) @ right


def inverse_root(kernel: Floats) -> Floats:
    """T with Tᵀ (kernel + a little) T = I."""
    factor = linalg.cholesky(kernel + 1e-6 * np.eye(len(kernel)))
    return np.ascontiguousarray(linalg.lapack.dtrtri(factor)[0])
