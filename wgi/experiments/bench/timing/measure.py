"""Timing one solver on one problem: a warm-up, a search for the tolerance that it needs, and repeats."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from wgi.core._engine.process_state import recording_warnings
from wgi.experiments.bench.jobs import Job
from wgi.experiments.bench.judging import suboptimality
from wgi.experiments.bench.timing.fresh import FreshState
from wgi.experiments.bench.timing.tasks import Solved, task_of
from wgi.experiments.bench.timing.usage import PeakMemory, blas_threads_now, environment
from wgi.experiments.bench.timing.worker import ending_after
from wgi.experiments.identity import fingerprint
from wgi.experiments.row_store import Row
from wgi.solvers import Status
from wgi.solvers.result import InvalidPointError, relative_gap
from wgi.solvers.user_code import loaded

LOAD_SECONDS = 60.0

_WARM_UP_SECONDS = 1.0
_LOOSEST_TOL = 0.1
# The search for a tolerance goes in these steps, and this many of them to either side of the threshold.
_TOL_STEP = 10
_STEPS_LOOSER = 2
_STEPS_TIGHTER = 4
# A solver that ends at one objective for this many tolerances does not heed them.
_MOST_ALIKE = 3
# A tighter tolerance cannot help after these.
_FINAL = (Status.MAX_ITER, Status.TIME_LIMIT, Status.FAILED, Status.INFEASIBLE)
_BYTES_A_MEGABYTE = 1e6

# For each solver and problem that this process has warmed up, whether the solver keeps a history.
_keeps_history: dict[tuple[Any, ...], bool] = {}


@dataclass(frozen=True)
class _Attempt:
    """One run from fresh state: a solve for each C that it got to."""

    tol: float | None
    solves: list[Solved]
    peak_bytes: int | None
    message: str

    @property
    def seconds(self) -> float:
        return sum(solved.seconds for solved in self.solves)

    @property
    def has_history(self) -> bool:
        return any(len(solved.history) > 1 for solved in self.solves)


def check_loads(job: Job) -> Row:
    """Raise unless the job's files run, and have a solver that takes its options, and its start."""
    with ending_after(LOAD_SECONDS, []), FreshState(job.entry).unpickled() as entry:
        entry.entrant.load()
        loaded(entry.init)
    return {}


def describe_start(job: Job) -> Row:
    """What a row says whatever becomes of its solver. The start's objective tells a run that diverges."""
    found = dict(environment())

    def stay(*arguments: Any) -> Any:
        found["threads"] = blas_threads_now()
        return arguments[-1].init

    with FreshState(job.entry).unpickled() as entry, recording_warnings():
        settings = {"init": loaded(entry.init), "random_state": job.row["seed"]}
        start = next(task_of(job.row, job.data, entry.recipe).solves(stay, settings))
    return found | {"start_objective": start.objective}


def measure(job: Job) -> Row:
    """The figures of a row, which are all those of its run of median time."""
    timer = _Timer(job)
    bags_before = _bags_id(job)
    *looser, first = timer.search()
    repeats = [first]
    while len(repeats) < job.repeats and sum(one.seconds for one in repeats) < job.row["time_limit"] / 2:
        repeats.append(timer.attempt(job.row, first.tol))
    if _bags_id(job) != bags_before:
        raise InvalidPointError(
            "it changed the bags in place, and so solved another problem: copy them first"
        )
    median = sorted(repeats, key=lambda attempt: attempt.seconds)[(len(repeats) - 1) // 2]
    fields = timer.path_fields(median) if job.row["path"] else _single_fields(median, looser)
    last = median.solves[-1]
    fields["upper_bound" if job.row["maximize"] else "lower_bound"] = fields["history"][-1][-1]
    fields["objective"] = last.objective if np.isfinite(last.objective) else None
    fields["violation"] = max(solved.violation for solved in median.solves)
    fields["heads_found"] = last.heads_found
    fields["n_iter"] = sum(solved.n_iter for solved in median.solves)
    fields["seconds"] = median.seconds
    fields["cpu_seconds"] = sum(solved.cpu_seconds for solved in median.solves)
    if median.peak_bytes is not None:
        fields["peak_mb"] = (job.data.n_bytes + median.peak_bytes) / _BYTES_A_MEGABYTE
    if last.held_out is not None:
        fields[f"held_out_{job.data.metric}"] = last.held_out
    return fields | {"message": median.message, "tol_used": median.tol, "repeats": len(repeats)}


def _bags_id(job: Job) -> str | None:
    """The runs of a job share its bags with their judge. Bags on disk cannot be written to."""
    return fingerprint(job.data.bags) if job.data.bags.in_memory else None


class _Timer:
    """Runs a job's solver, each time from fresh state."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.row = job.row
        self._state = FreshState(job.entry)
        self._optima = [objective if bound is None else bound for objective, bound in job.row["reference"]]
        # Unless the user has set a tolerance, the race looks for one that meets its threshold.
        self._is_tol_open = job.row["tol"] is None and bool(self._optima)

    def search(self) -> list[_Attempt]:
        """Runs at ever tighter tolerances, up to the first that reaches the threshold or cannot be bettered.

        The history of a solver tells when it got there. One that keeps none can only be timed to its end,
        so it starts at a loose tolerance, lest it be charged for more accuracy than was asked.
        """
        keeps_history = self._warm_up()
        if not self._is_tol_open:
            return [self.attempt(self.row, self.row["tol"])]
        threshold = self.row["threshold"]
        loosest = max(threshold, min(threshold * _TOL_STEP**_STEPS_LOOSER, _LOOSEST_TOL))
        tol = threshold if keeps_history else loosest
        attempts = [self.attempt(self.row, tol)]
        while tol > threshold / _TOL_STEP**_STEPS_TIGHTER and self._may_gain(attempts):
            tol = float(f"{tol / _TOL_STEP:.6g}")
            if attempts[-1].has_history:
                tol = min(tol, threshold)
            attempts.append(self.attempt(self.row, tol))
        return attempts

    def _warm_up(self) -> bool:
        """Two iterations, which load what the solver needs. Returns whether it kept a history of them."""
        kind = tuple(self.row[key] for key in ("solver_id", "problem_id", "heads"))
        if kind not in _keeps_history:
            brief = {"max_iter": 2, "time_limit": min(self.row["time_limit"], _WARM_UP_SECONDS)}
            last_cost = self.row | {"Cs": self.row["Cs"][-1:], "path": None}
            tol = _LOOSEST_TOL if self._is_tol_open else self.row["tol"]
            _keeps_history[kind] = self.attempt(last_cost | brief, tol).has_history
        return _keeps_history[kind]

    def _may_gain(self, attempts: list[_Attempt]) -> bool:
        latest = attempts[-1]
        is_final = any(solved.status in _FINAL for solved in latest.solves)
        if is_final or latest.seconds >= self.row["time_limit"]:
            return False
        if latest.has_history and latest.tol > self.row["threshold"]:
            # It does keep a history, which its warm-up was too short to show.
            return True
        if all(
            one.is_feasible and self._is_near(place, one.objective) for place, one in enumerate(latest.solves)
        ):
            return False
        endings = [tuple(solved.objective for solved in attempt.solves) for attempt in attempts]
        return endings.count(endings[-1]) < _MOST_ALIKE

    def _is_near(self, position: int, objective: float) -> bool:
        excess = suboptimality(objective, self._optima[position], self.row["maximize"])
        return bool(excess <= self.row["threshold"])

    def attempt(self, row: Row, tol: float | None) -> _Attempt:
        # A path is timed whole, so for equal work each of its solves ends at the threshold.
        stop = self._is_near if row["path"] and self._is_tol_open else None
        limit = self.row["time_limit"]
        with self._state.unpickled() as entry:
            task = task_of(row, self.job.data, entry.recipe)
            solver = entry.entrant.load()
            self._state.keep_compiled()
            settings = {"tol": tol, "max_iter": row["max_iter"], "time_limit": row["time_limit"]}
            settings |= {"init": loaded(entry.init), "random_state": row["seed"]}
            waiting = task.solves(solver, settings, stop)
            solves: list[Solved] = []
            memory = PeakMemory()
            while len(solves) < max(1, len(row["Cs"])) and sum(one.seconds for one in solves) < limit:
                task.runs.clear()
                with ending_after(limit, task.runs):
                    solves.append(next(waiting))
            return _Attempt(tol, solves, memory.n_bytes, task.message)

    def path_fields(self, attempt: _Attempt) -> Row:
        """A path's history has a record for each C, with the iterations and the seconds so far."""
        solves = attempt.solves
        statuses = [solved.status for solved in solves]
        bounds = [solved.bound for solved in solves]
        for position, status in enumerate(statuses):
            if status is Status.STOPPED:
                # The race has stopped it, on the evidence of the reference.
                bounds[position] = self.row["reference"][position][1]
                statuses[position] = Status.FINISHED if bounds[position] is None else Status.CONVERGED
        if len(solves) < len(self.row["Cs"]):
            statuses.append(Status.TIME_LIMIT)
        worst = max(statuses, key=list(Status).index)
        iterations = accumulate(solved.n_iter for solved in solves)
        seconds = accumulate(solved.seconds for solved in solves)
        objectives = [solved.objective if solved.is_feasible else None for solved in solves]
        history = [list(record) for record in zip(iterations, seconds, objectives, bounds, strict=True)]
        ends = np.array(history, dtype=float)[:, 2:]
        gap = float(np.max([relative_gap(objective, bound) for objective, bound in ends]))
        return {"status": worst.value, "gap": gap, "history": history, "metrics": _last_metrics(solves)}


def _single_fields(attempt: _Attempt, looser: list[_Attempt]) -> Row:
    """The history ends in the answer. Without one of its own, a solver gets those of its quicker runs."""
    (solved,) = attempt.solves
    history = [*solved.history, _ending(solved)]
    metrics = solved.metrics
    if not attempt.has_history:
        ends = [one.solves[0] for one in looser if one.seconds < attempt.seconds]
        ends = [*sorted(ends, key=lambda end: end.seconds), solved]
        history = [_ending(end) for end in ends]
        metrics = _last_metrics(ends)
    return {"status": solved.status.value, "gap": solved.gap, "history": history, "metrics": metrics}


def _ending(solved: Solved) -> list[Any]:
    return [solved.n_iter, solved.seconds, solved.objective if solved.is_feasible else None, solved.bound]


def _last_metrics(solves: list[Solved]) -> dict[str, list[float]]:
    """Each metric at the end of each solve."""
    names = dict.fromkeys(name for solved in solves for name in solved.metrics)
    return {name: [solved.metrics.get(name, [np.nan])[-1] for solved in solves] for name in names}
