"""Solvers of the LDA ratio: each is `solver(between, within, run)`, and returns the heads r.

Knyazev, Toward the optimal preconditioned eigensolver: locally optimal block preconditioned conjugate
gradient method (2001).
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.sparse import linalg as sparse_linalg

from wgi.core._engine.process_state import ignoring_warnings
from wgi.core.types import Floats
from wgi.solvers.ratio_run import RatioRun
from wgi.solvers.result import Status

RatioSolver = Callable[[Floats, Floats, RatioRun], Floats]

# LOBPCG's tolerances on the residual, as shares of the ratio. The ratio's error is about their square.
_RESIDUALS = 10.0 ** -np.arange(1, 13)


def generalized_eigenpairs(a: Floats, b: Floats, first: int, count: int) -> tuple[Floats, Floats]:
    """`count` solutions of a x = λ b x, from the `first` in rising order of λ."""
    try:
        values, vectors = linalg.eigh(a, b, subset_by_index=[first, first + count - 1])
        if len(values) == count:
            return values, vectors
    except linalg.LinAlgError:
        pass
    # The search for a subset is faster, but cannot always split a cluster of equal values.
    values, vectors = linalg.eigh(a, b)
    return values[first : first + count], vectors[:, first : first + count]


def eigh(between: Floats, within: Floats, run: RatioRun) -> Floats:
    """The direct method: SciPy's `eigh`, for the leading eigenvectors alone."""
    size, n_heads = run.init.shape
    r = generalized_eigenpairs(between, within, size - n_heads, n_heads)[1][:, ::-1]
    run.record(r)
    return r


def lobpcg(between: Floats, within: Floats, run: RatioRun) -> Floats:
    """SciPy's LOBPCG, preconditioned by the Cholesky factor of `within`. An iteration is one product.

    SciPy shows no iterates, so it is run to ever smaller residuals, and each answer is recorded.
    """
    factor = linalg.cholesky(within, check_finite=False)

    def heads_of(x: Floats) -> Floats:
        return linalg.solve_triangular(factor, x, check_finite=False)

    def product(x: Floats) -> Floats:
        run.n_iter += 1
        return linalg.solve_triangular(factor, between @ heads_of(x), trans="T", check_finite=False)

    x = np.linalg.qr(factor @ run.init).Q
    # The ratio is at least that of any one coordinate.
    ratio = np.max(np.diag(between) / np.diag(within))
    for residual in _RESIDUALS:
        # The run judges the accuracy, so SciPy's warnings about it add nothing.
        with ignoring_warnings("(?s)Exited|The problem size|Failed at|eigh failed"):
            steps_left = max(run.max_iter - run.n_iter, 1)
            ratios, x = sparse_linalg.lobpcg(product, x, tol=residual * ratio, maxiter=steps_left)
        ratio = ratios.max()
        if run.record(heads_of(x), advance=False):
            break
    else:
        run.status = Status.INEXACT
    return heads_of(x)


RATIO_SOLVERS: dict[str, RatioSolver] = {"eigh": eigh, "lobpcg": lobpcg}
