"""One run of a solver of the LDA ratio, and the measure by which its heads are judged."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from wgi.core.checks import as_numbers, check_count
from wgi.core.errors import InputError
from wgi.core.types import Floats
from wgi.solvers._common.progress import Callback, Progress
from wgi.solvers.duality import EPSILON
from wgi.solvers.result import InvalidPointError, Row


class Ratio:
    """The ratio of two checked matrices for `n_heads` heads, and its `optimum`."""

    def __init__(self, between: ArrayLike, within: ArrayLike, n_heads: int) -> None:
        self.between = _symmetric("between", between)
        self.within = _symmetric("within", within)
        if self.between.shape != self.within.shape:
            raise InputError(f"between has shape {self.between.shape}, but within has {self.within.shape}")
        check_definite(self.within)
        self.shape = (len(self.within), check_count("n_heads", n_heads))
        if n_heads > len(self.within):
            raise InputError(f"n_heads is {n_heads}, but these matrices allow at most {len(self.within)}")
        # In the coordinates R r, with within = RᵀR, the ratio is an ordinary Rayleigh quotient.
        self._factor = linalg.cholesky(self.within)
        values = linalg.eigh(self.between, self.within, eigvals_only=True)
        self.optimum = float(values[-n_heads:].sum())
        # A head that repeats others adds nothing, and must not gain by that where eigenvalues are negative.
        self._of_repeated_head = min(float(values[0]), 0.0)

    def checked(self, r: Any) -> Floats:
        """A copy of the heads, as columns."""
        try:
            heads = np.array(r, dtype=np.float64)
        except (TypeError, ValueError):
            raise InvalidPointError(f"expected the array r, not {type(r).__name__}") from None
        if heads.ndim == 1:
            heads = heads[:, None]
        if heads.shape != self.shape:
            raise InvalidPointError(f"r must have shape {self.shape}, not {np.shape(r)}")
        return heads

    def value(self, r: Floats) -> float:
        """The trace of (rᵀ within r)⁻¹ rᵀ between r, or NaN. A repeated head counts once."""
        if not (np.isfinite(r).all() and r.any()):
            return np.nan
        r = r[:, r.any(axis=0)]
        whitened = self._factor @ (r / np.abs(r).max(axis=0))
        basis = linalg.orth(whitened / np.linalg.norm(whitened, axis=0))
        heads = linalg.solve_triangular(self._factor, basis)
        n_repeated = self.shape[1] - basis.shape[1]
        return float(np.vdot(heads, self.between @ heads)) + n_repeated * self._of_repeated_head


class RatioRun(Progress):
    """What `solve_ratio` hands to `solver(between, within, run)`. It works as a `Run` does.

    Parameters
    ----------
    ratio : Ratio
        What judges each record.
    tol : float
        The relative distance from the highest ratio at which `record` ends the run.
    max_iter : int
        The limit on `n_iter`.
    init : ndarray of shape (n_features + 1, n_heads)
        The heads to start from.
    rng : numpy.random.Generator
        The source of the solver's random numbers.
    time_limit : float, optional
        The limit on `seconds`.
    callback : callable, optional
        As for `solve_ratio`.

    Attributes
    ----------
    status : Status or None
        `record` sets it at a limit, or within `tol` of the highest ratio.
    n_iter : int
        The iterations that `record` has counted.
    """

    def __init__(
        self,
        ratio: Ratio,
        *,
        tol: float,
        max_iter: int,
        init: Floats,
        rng: np.random.Generator,
        time_limit: float | None = None,
        callback: Callback | None = None,
    ) -> None:
        self._ratio = ratio
        self.init = init
        super().__init__(tol, max_iter, rng, time_limit, callback)

    def record(self, r: ArrayLike, *, advance: bool = True, **metrics: float) -> bool:
        """Add heads to the history, with their ratio. It takes none of the time.

        Parameters
        ----------
        r : array of shape (n_features + 1, n_heads)
            The heads, of any length. A single one may be a vector.
        advance : bool, default=True
            Whether this record ends an iteration.
        **metrics : float
            The solver's own numbers, as for `Run.record`.

        Returns
        -------
        bool
            True if the solver should return: a limit is reached, the ratio is within `tol` of the highest,
            a callback has stopped the run, or the solver has set `status`.
        """
        with self._clock.stopped() as seconds:
            heads = self._ratio.checked(r)
            value = self._ratio.value(heads)
            self._log(heads, Row(self.n_iter + 1, seconds, value, self._ratio.optimum), metrics)
        return self._should_stop(shortfall(value, self._ratio.optimum) <= self.tol, advance)


def shortfall(ratio: float, optimum: float) -> float:
    """How far a ratio is below the optimum, relatively. Rounding may put it a little above."""
    if np.isnan(ratio):
        return np.inf
    return max(optimum - ratio, 0.0) / (abs(optimum) or 1.0)


def check_definite(within: Floats) -> None:
    """Refuse a denominator that is singular to rounding, whatever the features' units."""
    diagonal = np.diag(within)
    if diagonal.min() > 0:
        units = diagonal**-0.5
        values = np.linalg.eigvalsh(within * units * units[:, None])
        if values[0] > 4 * len(within) * EPSILON * values[-1]:
            return
    raise InputError(
        "the within-class scatter is not positive definite, as happens with few bags or with constant or "
        "repeated features. Set shrinkage, such as 1e-3"
    )


def _symmetric(name: str, given: ArrayLike) -> Floats:
    matrix = np.asarray(as_numbers(given, name), dtype=np.float64)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError(f"{name} must be a square matrix, not of shape {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise InputError(f"{name} contains NaN or infinity")
    if np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max():
        raise InputError(f"{name} must be symmetric")
    return (matrix + matrix.T) / 2
