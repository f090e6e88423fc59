"""One run of a solver: its settings, its clock and its history."""

from __future__ import annotations

from collections.abc import Callable
from time import perf_counter

import numpy as np
from numpy.typing import ArrayLike

from wgi.core.types import Floats
from wgi.solvers.problem import FEASIBILITY_TOL, JointProblem
from wgi.solvers.result import Point, Record, Status, relative_gap

Listener = Callable[[Point, Floats | None], None]


class Run:
    """What `solve` hands to `solver(problem, run)`.

    `tol`, `max_iter` and `rng` are the settings. `init` is the (w, r, b) to start from: the caller's if
    `warm` is true, else `problem.initial_point()`. A solver whose own test passes sets `status` to
    `Status.CONVERGED`; `record` sets it when a limit is reached or the duality gap closes.
    """

    def __init__(
        self,
        problem: JointProblem,
        *,
        tol: float,
        max_iter: int,
        init: Point | None,
        rng: np.random.Generator,
        time_limit: float = np.inf,
        listener: Listener | None = None,
    ) -> None:
        self.problem, self.tol, self.max_iter, self.rng = problem, tol, max_iter, rng
        self.warm = init is not None
        self.init = problem.initial_point() if init is None else init
        self.status: Status | None = None
        self.n_iter = 0
        self.history: list[Record] = []
        self.lower_bound: float | None = None
        self.dual: Floats | None = None
        self._listener = listener
        self._started = perf_counter()
        self._deadline = self._started + time_limit
        self._recording_seconds = 0.0

    @property
    def seconds(self) -> float:
        """The solver's time so far, without the time spent recording."""
        return perf_counter() - self._started - self._recording_seconds

    @property
    def seconds_left(self) -> float:
        return self._deadline - perf_counter()

    def record(
        self,
        w: ArrayLike,
        r: ArrayLike,
        b: ArrayLike,
        alpha: ArrayLike | None = None,
        *,
        advance: bool = True,
    ) -> bool:
        """Add a point, and multipliers (n, scores) if there are any, to the history. True means stop.

        Each call ends an iteration unless `advance` is false.
        """
        point = self.problem.checked_point((w, r, b))
        is_certified = False
        if self._listener is not None:
            self._listener(point, None if alpha is None else np.asarray(alpha, dtype=np.float64))
        else:
            seconds = self.seconds
            self.certify(alpha)
            objective = self.problem.objective(*point)
            self.history.append(Record(self.n_iter + 1, seconds, objective, self.lower_bound))
            is_certified = (
                self.lower_bound is not None
                and relative_gap(objective, self.lower_bound) <= self.tol
                and self.problem.violation(*point) <= FEASIBILITY_TOL
            )
            self._recording_seconds += self.seconds - seconds
        self.n_iter += advance
        if is_certified:
            self.status = Status.CONVERGED
        elif self.seconds_left <= 0:
            self.status = Status.TIME_LIMIT
        elif self.n_iter >= self.max_iter:
            self.status = Status.MAX_ITER
        return self.status is not None

    def certify(self, alpha: ArrayLike | None) -> None:
        """Keep the lower bound that `alpha` proves, if it is the best so far."""
        if alpha is None or self.problem.penalty is not None:
            return
        if self._listener is not None:
            self.dual = np.asarray(alpha, dtype=np.float64)
            return
        seconds = self.seconds
        dual = self.problem.feasible_dual(alpha)
        if self.lower_bound is None or dual.sum() > self.lower_bound:
            self.lower_bound, self.dual = float(dual.sum()), dual
        self._recording_seconds += self.seconds - seconds

    def inner(
        self,
        problem: JointProblem,
        init: Point | None,
        *,
        tol: float | None = None,
        max_iter: int | None = None,
        listener: Listener = lambda point, alpha: None,
    ) -> Run:
        """A run for one solver inside another. It shares the deadline, and tells `listener` of its points
        instead of keeping a history.
        """
        return Run(
            problem,
            tol=self.tol if tol is None else tol,
            max_iter=max_iter or self.max_iter,
            init=init,
            rng=self.rng,
            time_limit=self.seconds_left,
            listener=listener,
        )
