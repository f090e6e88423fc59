"""One run of a solver: its settings, its clock, its history, and the certificates that it has earned."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wgi.core._engine.limits import TooLargeError
from wgi.core.types import Floats
from wgi.solvers._common.infeasibility import is_proved_infeasible
from wgi.solvers._common.progress import Callback, Progress
from wgi.solvers._products.gathered import Gathering
from wgi.solvers.duality import Spectrum
from wgi.solvers.presolve import INVARIANCES, Presolved
from wgi.solvers.problem import FEASIBILITY_TOL, JointProblem
from wgi.solvers.result import Point, Row, relative_gap

Listener = Callable[[Point, Floats | None], None]


class Proof(NamedTuple):
    """What `Run.prove` found: the multipliers' spectrum, and the lower bound that they prove."""

    spectrum: Spectrum
    bound: float


class Run(Progress):
    """What `solve` hands to `solver(problem, run)`: the settings, the clock and the history.

    Parameters
    ----------
    problem : JointProblem
        The problem, by which each recorded point is judged.
    tol : float
        The tolerance.
    max_iter : int
        The limit on `n_iter`.
    init : tuple or None
        The point to start from: (w, r, b), and v if there are covariates. None is replaced by
        `problem.initial_point()`.
    rng : numpy.random.Generator
        The source of the solver's random numbers.
    time_limit : float, optional
        The limit on `seconds`.
    listener : callable, optional
        For a solver that runs another: `listener(point, dual)` is called at each record, on the clock.
    callback : callable, optional
        As for `solve`.

    Attributes
    ----------
    warm : bool
        Whether the caller chose `init`.
    status : Status or None
        A solver whose own test passes sets it to `Status.CONVERGED`, which `solve` then checks. `record`
        sets it at a limit, or when the duality gap closes.
    n_iter : int
        The iterations that `record` has counted.
    """

    def __init__(
        self,
        problem: JointProblem,
        *,
        tol: float,
        max_iter: int,
        init: Point | None,
        rng: np.random.Generator,
        time_limit: float | None = None,
        listener: Listener | None = None,
        callback: Callback | None = None,
    ) -> None:
        self._problem = problem
        self.warm = init is not None
        self.init = problem.initial_point() if init is None else init
        self._bound: float | None = None
        self._dual: Floats | None = None
        self._is_infeasible: bool | None = None
        self._listener = listener
        self._presolves: list[Presolved[JointProblem]] = []
        super().__init__(tol, max_iter, rng, time_limit, callback)

    @property
    def problem(self) -> JointProblem:
        """The problem, by which each recorded point is judged."""
        return self._problem

    @property
    def lower_bound(self) -> float | None:
        """The best bound that multipliers have proved."""
        return self._bound

    @property
    def dual(self) -> Floats | None:
        """The multipliers that prove `lower_bound`."""
        return None if self._dual is None else self._dual.copy()

    def gap(self, objective: float) -> float:
        """The relative duality gap that `lower_bound` leaves.

        Parameters
        ----------
        objective : float
            The objective at some point.

        Returns
        -------
        float
            Infinite while there is no bound.
        """
        return np.inf if self._bound is None else relative_gap(objective, self._bound)

    def record(
        self,
        w: ArrayLike,
        r: ArrayLike,
        b: ArrayLike,
        *fourth: ArrayLike | None,
        alpha: ArrayLike | None = None,
        v: ArrayLike | None = None,
        advance: bool = True,
        certify: bool = True,
        **metrics: float,
    ) -> bool:
        """Add a point to the history, with the objective and the bound there. It takes none of the time.

        Parameters
        ----------
        w, r, b : arrays
            The point, shaped as in `Result`. At a free rank, any number of heads will do.
        *fourth : array, optional
            With covariates it is v, so that `record(*point)` always works. Otherwise, or if `v` is named, it
            is `alpha`.
        alpha : array of shape (n_bags, n_scores), optional
            Any multipliers, as `JointProblem.certificate` takes them. At a free rank, a smooth loss
            supplies its own.
        v : array of shape (n_scores, n_covariates), optional
            Needed with covariates.
        advance : bool, default=True
            Whether this record ends an iteration.
        certify : bool, default=True
            Whether a smooth loss supplies those multipliers. A solver that calls `prove` needs none.
        **metrics : float
            The solver's own numbers, such as `residual=...`. They come back in `Result.metrics`, and
            `wgi bench --y residual` draws them.

        Returns
        -------
        bool
            True if the solver should return: a limit is reached, the gap has closed, a callback has
            stopped the run, or the solver has set `status`.
        """
        problem = self._problem
        if len(fourth) > 1:
            raise TypeError("record takes (w, r, b) and one more array: name the others, as in alpha=...")
        if fourth and problem.covariates is not None and v is None:
            v = fourth[0]
        elif fourth:
            alpha = fourth[0]
        with self._clock.stopped() as seconds:
            point = problem.checked_point((w, r, b) if v is None else (w, r, b, v))
            if certify and alpha is None and problem.n_heads is None and problem.loss.has("gradient"):
                alpha = problem.multipliers(problem.scores(*point))
            self.certify(alpha)
            objective = problem.objective(*point)
            unit = self._unit
            bound = None if self._bound is None else self._bound / unit
            shown = Point(*map(np.copy, self._as_stated(point))) if self._callback else point
            self._log(shown, Row(self.n_iter + 1, seconds, objective / unit, bound), metrics)
            is_certified = self.gap(objective) <= self.tol and problem.violation(*point) <= FEASIBILITY_TOL
        if self._listener is not None:
            self._listener(self._as_stated(point), None if self._dual is None else self._dual / unit)
        return self._should_stop(is_certified, advance)

    @contextmanager
    def presolved(self, invariances: Collection[str] = INVARIANCES) -> Iterator[Presolved[JointProblem]]:
        """A context in which `problem`, `init`, the bounds and what `record` takes are in easier terms.

        The history and the callback stay in the stated ones, in which the solver must also return its point.

        Parameters
        ----------
        invariances : collection of str, optional
            As for `JointProblem.presolved`.

        Yields
        ------
        Presolved
            Its `problem` is the one to solve, and its `restored` gives the point to return.
        """
        presolved = self._problem.presolved(invariances)
        if presolved.problem is presolved.stated:
            yield presolved
            return
        init = self.init
        self.init = presolved.reduced(init) if self.warm else presolved.problem.initial_point()
        self._presolves.append(presolved)
        self._move_to(presolved.problem, presolved.unit)
        try:
            yield presolved
        finally:
            self._move_to(presolved.stated, 1 / presolved.unit)
            self._presolves.pop()
            self.init = init

    def gather(self) -> Gathering | None:
        """Before any record, make `problem` that of `JointProblem.gathered`. `solve` calls this.

        Returns
        -------
        Gathering or None
            As that gives it.
        """
        self._problem, gathering = self._problem.gathered()
        return gathering

    def _move_to(self, problem: JointProblem, factor: float) -> None:
        self._problem = problem
        if self._bound is not None and self._dual is not None:
            self._bound *= factor
            self._dual = self._dual * factor

    @property
    def _unit(self) -> float:
        return math.prod((presolved.unit for presolved in self._presolves), start=1.0)

    def _as_stated(self, point: Point) -> Point:
        for presolved in reversed(self._presolves):
            point = presolved.restored(point)
        return point

    def certify(self, alpha: ArrayLike | None) -> None:
        """Keep the lower bound that some multipliers prove, if it is the best so far. The clock stops.

        Parameters
        ----------
        alpha : array of shape (n_bags, n_scores) or None
            Any multipliers, as `JointProblem.certificate` takes them.
        """
        if alpha is None or not self._problem.has_bound:
            return
        # The bound is optional, so an answer is not refused for the memory that it would take.
        with self._clock.stopped(), suppress(TooLargeError):
            self.prove(alpha)

    def prove(self, alpha: ArrayLike) -> Proof:
        """`certify` on the clock, for a solver that goes on to use the dual matrix.

        Parameters
        ----------
        alpha : array of shape (n_bags, n_scores)
            Any multipliers, as `JointProblem.certificate` takes them.

        Returns
        -------
        spectrum : Spectrum
            As from `JointProblem.spectrum`.
        bound : float
            What these multipliers prove, which is −inf for a problem that has no bound.
        """
        spectrum = self._problem.spectrum(alpha)
        if not self._problem.has_bound:
            return Proof(spectrum, -np.inf)
        dual, bound = self._problem.certificate(spectrum)
        if np.isfinite(bound) and (self._bound is None or bound > self._bound):
            self._bound = bound
            self._dual = dual.copy()
        return Proof(spectrum, bound)

    def proves_infeasible(self) -> bool:
        """Seek Farkas' certificate that no W, of any rank, meets the hard margin.

        Returns
        -------
        bool
            True if one was found and checked.
        """
        if self._is_infeasible is None:
            self._is_infeasible = is_proved_infeasible(self._problem, self.seconds_left)
        return self._is_infeasible

    def inner(
        self,
        problem: JointProblem,
        init: Point | None,
        *,
        tol: float | None = None,
        max_iter: int | None = None,
        listener: Listener | None = None,
    ) -> Run:
        """A run for one solver inside another, on the same clock and with the same `rng`.

        Parameters
        ----------
        problem : JointProblem
            The inner solver's problem.
        init : tuple or None
            Its start.
        tol, max_iter : optional
            By default, this run's.
        listener : callable, optional
            As for `Run`.

        Returns
        -------
        Run
            A run with a history of its own.
        """
        run = Run(
            problem,
            tol=self.tol if tol is None else tol,
            max_iter=self.max_iter if max_iter is None else max_iter,
            init=init,
            rng=self.rng,
            listener=listener,
        )
        run._clock = self._clock
        return run
