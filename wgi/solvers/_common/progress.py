"""What every run keeps, whatever its problem: the limits, the clock and the history."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wgi.core.checks import as_array, check_count, check_number
from wgi.core.errors import InputError
from wgi.core.types import Floats
from wgi.solvers._common.clock import Clock
from wgi.solvers.result import Record, Row, Status

Callback = Callable[[Any, Row], Any]


class Progress:
    """The base of `Run` and `RatioRun`, which add the start and say what a record is."""

    def __init__(
        self,
        tol: float,
        max_iter: int,
        rng: np.random.Generator,
        time_limit: float | None,
        callback: Callback | None,
    ) -> None:
        if not (callback is None or callable(callback)):
            raise InputError(f"callback must be a function of (point, row), not {type(callback).__name__}")
        self.tol = check_number("tol", tol, allow_zero=True)
        self.max_iter = check_count("max_iter", max_iter)
        self.rng = rng
        self.status: Status | None = None
        self.n_iter = 0
        self._history: list[Record] = []
        self._logged: list[dict[str, float]] = []
        self._callback = callback
        self._is_cancelled = False
        limit = np.inf if time_limit is None else time_limit
        self._clock = Clock(check_number("time_limit", limit, allow_infinite=True))

    @property
    def seconds(self) -> float:
        """The solver's time so far, without the time spent recording."""
        return self._clock.seconds

    @property
    def cpu_seconds(self) -> float:
        """The processor time of all threads, over the same stretches as `seconds`."""
        return self._clock.cpu_seconds

    @property
    def seconds_left(self) -> float:
        """The time until the limit."""
        return self._clock.limit - self._clock.seconds

    @property
    def is_cancelled(self) -> bool:
        """Whether a callback has stopped the run."""
        return self._is_cancelled

    @property
    def history(self) -> list[Record]:
        """The records so far, as in the result's `history`."""
        return list(self._history)

    @property
    def metrics(self) -> dict[str, Floats]:
        """The numbers recorded so far, as in the result's `metrics`."""
        names = dict.fromkeys(name for row in self._logged for name in row)
        return {name: np.array([row.get(name, np.nan) for row in self._logged]) for name in names}

    def is_late(self) -> bool:
        """Check the clock, in a long stretch between records.

        Returns
        -------
        bool
            True if the time is up, or a callback has stopped the run.
        """
        return self._clock.limit < np.inf and self.seconds_left <= 0

    def _log(self, point: Any, row: Row, metrics: dict[str, Any]) -> None:
        """Keep a row, once the callback has seen it with `point`, which must be a copy."""
        row.metrics = metrics
        if self._callback and not self._is_cancelled and _is_true(self._callback(point, row)):
            # Every solver heeds the clock, even in the middle of another solver's step.
            self._is_cancelled = True
            self._clock.limit = 0.0
        self._logged.append({name: _real(name, value) for name, value in row.metrics.items()})
        self._history.append(Record(*row))

    def _should_stop(self, is_solved: bool, advance: bool) -> bool:
        """Count an iteration if `advance`, and set the status if the run is over."""
        if advance:
            self.n_iter += 1
        if is_solved:
            self.status = Status.CONVERGED
        elif self.is_late():
            self.status = Status.TIME_LIMIT
        elif self.n_iter >= self.max_iter:
            self.status = Status.MAX_ITER
        return self.status is not None


def limit_reached(run: Progress) -> Status | None:
    """Why a run was cut short, if it was. Unlike a claim of success, that needs no check."""
    if run.is_cancelled:
        return Status.STOPPED
    claim = Status(run.status or Status.FINISHED)
    is_stop = claim in (Status.MAX_ITER, Status.TIME_LIMIT, Status.STOPPED, Status.INEXACT, Status.FAILED)
    return claim if is_stop else None


def _is_true(answer: Any) -> bool:
    """Only True itself stops a run: a lambda returns whatever it called, such as `file.write`."""
    answer = as_array(answer)
    return isinstance(answer, bool | np.bool_ | np.ndarray) and np.asarray(answer).tolist() is True


def _real(name: str, value: Any) -> float:
    number = np.asarray(as_array(value))
    if number.ndim or number.dtype.kind not in "biuf":
        raise InputError(f"the metric {name} must be one real number, not {type(value).__name__}")
    return float(number)
