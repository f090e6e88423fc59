"""Distances and the Gaussian kernel between rows and landmarks."""

import numpy as np
from scipy import linalg

from wgi.core.types import Floats


def squared_distances(rows: Floats, landmarks: Floats) -> Floats:
    distances = rows @ (-2 * landmarks.T)
    distances += np.einsum("ij,ij->i", rows, rows)[:, None]
    distances += np.einsum("ij,ij->i", landmarks, landmarks)
    return np.maximum(distances, 0.0, out=distances)


def gaussian_kernel(rows: Floats, landmarks: Floats, gamma: float) -> Floats:
    kernel = squared_distances(rows, landmarks)
    kernel *= -gamma
    return np.exp(kernel, out=kernel)


def inverse_root(kernel: Floats) -> Floats:
    """T with Tᵀ (kernel + a little) T = I."""
    factor = linalg.cholesky(kernel + 1e-6 * np.eye(len(kernel)))
    return np.ascontiguousarray(linalg.lapack.dtrtri(factor)[0])
