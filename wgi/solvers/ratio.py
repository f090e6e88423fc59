"""`solve_ratio`: run any solver on the LDA ratio, and judge its answer by the true top eigenvalues."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wgi.core.errors import InputError, warn
from wgi.core.types import Floats
from wgi.core.weights import unweighted_head
from wgi.solvers._common.algorithm import solver_name
from wgi.solvers._common.progress import Callback, limit_reached
from wgi.solvers.ratio_run import Ratio, RatioRun, shortfall
from wgi.solvers.ratio_solvers import RATIO_SOLVERS, RatioSolver
from wgi.solvers.result import InvalidPointError, Record, SolverWarning, Status
from wgi.solvers.user_code import loaded

DEFAULT_TOL = 1e-6
DEFAULT_MAX_ITER = 1000
_REMEDIES = {
    Status.MAX_ITER: "stopped at its iteration limit before converging. Raise max_iter, or loosen tol.",
    Status.TIME_LIMIT: "stopped at its time limit before converging. Raise time_limit, or loosen tol.",
    Status.INEXACT: "could not reach the tolerance. Loosen tol, or use another start or eigh.",
    Status.FAILED: "failed, and gave no heads that have a ratio. Use another start, or eigh.",
}


@dataclass(frozen=True, eq=False, repr=False)
class RatioResult:
    """A solver's heads, with figures that `solve_ratio` computed itself.

    Parameters
    ----------
    r : ndarray of shape (n_features + 1, n_heads)
        The heads, as the solver scaled them.
    ratio : float
        Their ratio. For several heads it is the trace of (rᵀ within r)⁻¹ rᵀ between r.
    upper_bound : float
        The highest ratio: the top eigenvalue, or the sum of one for each head.
    status : Status
        How the run ended. It is `converged` just where `gap` is within `tol`.
    n_iter : int
        The number of the solver's own iterations.
    seconds, cpu_seconds : float
        The solver's wall and processor time, without judging, recording and callbacks.
    history : list of Record
        A named tuple (iteration, seconds, objective, bound) for each record. Its objective is the ratio.
    metrics : dict of ndarray
        The numbers that the solver recorded or a callback added, with an entry for each row of `history`.
    solver : str
        The solver's name.
    """

    r: Floats
    ratio: float
    upper_bound: float
    status: Status
    n_iter: int
    seconds: float
    cpu_seconds: float
    history: list[Record]
    metrics: dict[str, Floats]
    solver: str

    def __repr__(self) -> str:
        return (
            f"RatioResult({self.solver}, {self.status}, ratio={self.ratio:.6g}, gap={self.gap:.2g}, "
            f"n_iter={self.n_iter}, seconds={self.seconds:.2g})"
        )

    @property
    def converged(self) -> bool:
        """Whether the status is `converged`."""
        return self.status is Status.CONVERGED

    @property
    def gap(self) -> float:
        """How far the ratio is below the highest, `(upper_bound − ratio) / upper_bound`."""
        return shortfall(self.ratio, self.upper_bound)


def solve_ratio(
    between: ArrayLike,
    within: ArrayLike,
    solver: str | RatioSolver = "eigh",
    *,
    n_heads: int = 1,
    tol: float | None = None,
    max_iter: int | None = None,
    init: Any = None,
    random_state: int | np.random.Generator | None = 0,
    time_limit: float | None = None,
    callback: Callback | None = None,
) -> RatioResult:
    r"""Maximise the LDA ratio with any solver, and check the answer independently of it.

    .. math:: \max_r \ \frac{r^\top S_\text{between}\, r}{r^\top S_\text{within}\, r}

    The highest ratio is found first, off the clock, from all the eigenvalues. So this is for studying
    solvers: `solve_lda` is the quick way to the heads.

    Parameters
    ----------
    between, within : array of shape (n_features + 1, n_features + 1)
        Symmetric, and `within` positive definite, as from `ratio_matrices`.
    solver : str or callable, default="eigh"
        SciPy's `eigh` or `lobpcg`; or your own function `solver(between, within, run)`, which gets copies of
        the matrices and a `RatioRun`, and returns r.
    n_heads : int, default=1
        With several, the ratio is the trace of (rᵀ within r)⁻¹ rᵀ between r.
    tol : float, optional
        The relative distance from the highest ratio that counts as converged. By default 1e-6.
    max_iter : int, optional
        By default 1,000.
    init : array, RatioResult, str or callable, optional
        The start: heads; `random`, which is the default; `unweighted`, whose first head is [0; 1]; or a
        function of (between, within) that gives one of these.
    random_state : int, numpy.random.Generator or None, default=0
        Seeds `run.rng` and the random start.
    time_limit : float, optional
        In seconds. It is checked at each record.
    callback : callable, optional
        `callback(r, row)`, as for `solve`.

    Returns
    -------
    RatioResult
        The solver's heads, with their ratio and the highest.

    Warns
    -----
    SolverWarning
        With a remedy, if the solver met a limit or failed.
    """
    chosen = named_ratio_solver(solver)
    ratio = Ratio(between, within, n_heads)
    rng = np.random.default_rng(random_state)
    start = _starting_heads(ratio, init, rng)
    matrices = (ratio.between.copy(), ratio.within.copy())
    tol = DEFAULT_TOL if tol is None else tol
    max_iter = DEFAULT_MAX_ITER if max_iter is None else max_iter
    run = RatioRun(
        ratio, tol=tol, max_iter=max_iter, init=start, rng=rng, time_limit=time_limit, callback=callback
    )
    answer = chosen(*matrices, run)
    seconds = run.seconds
    cpu_seconds = run.cpu_seconds

    r = ratio.checked(answer)
    value = ratio.value(r)
    if np.isnan(value):
        status = Status.FAILED
    elif shortfall(value, ratio.optimum) <= tol:
        status = Status.CONVERGED
    else:
        status = limit_reached(run) or Status.FINISHED
    if status in _REMEDIES:
        warn(f"{solver_name(chosen)} {_REMEDIES[status]}", SolverWarning)
    return RatioResult(
        r=r,
        ratio=value,
        upper_bound=ratio.optimum,
        status=status,
        n_iter=run.n_iter,
        seconds=seconds,
        cpu_seconds=cpu_seconds,
        history=run.history,
        metrics=run.metrics,
        solver=solver_name(chosen),
    )


def named_ratio_solver(solver: str | RatioSolver) -> RatioSolver:
    solver = loaded(solver)
    if callable(solver):
        return solver
    if str(solver).lower() not in RATIO_SOLVERS:
        raise InputError(f"unknown solver {solver!r} of the ratio: choose from {', '.join(RATIO_SOLVERS)}")
    return RATIO_SOLVERS[str(solver).lower()]


def _starting_heads(ratio: Ratio, init: Any, rng: np.random.Generator) -> Floats:
    if callable(init):
        init = init(ratio.between.copy(), ratio.within.copy())
    if init is None or isinstance(init, str):
        if init not in (None, "random", "unweighted"):
            raise InputError(f"unknown start {init!r} for the ratio: choose from random, unweighted")
        heads = rng.standard_normal(ratio.shape)
        if init == "unweighted":
            heads[:, 0] = unweighted_head(len(heads) - 1)
        return heads / np.linalg.norm(heads, axis=0)
    heads = ratio.checked(init.r if isinstance(init, RatioResult) else init)
    if not np.isfinite(heads).all():
        raise InvalidPointError("init contains NaN or infinity")
    return heads
