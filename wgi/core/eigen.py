"""The leading part of a symmetric eigendecomposition."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from wgi.core.types import Floats


def leading_eigenpairs(symmetric: Floats, count: int) -> tuple[Floats, Floats]:
    """The `count` largest eigenvalues, largest first, and their vectors as columns; or all, if fewer."""
    size = len(symmetric)
    count = min(count, size)
    values, vectors, n_found, _, failed = lapack.dsyevx(symmetric, range="I", il=size - count + 1, iu=size)
    if not failed and n_found == count:
        return values[:count][::-1], vectors[:, :count][:, ::-1]
    # Bisection takes a half to a third of the time, but cannot always split a cluster of equal values.
    every: Any = np.linalg.eigh(symmetric, UPLO="U")
    return every.eigenvalues[::-1][:count], every.eigenvectors[:, ::-1][:, :count]
