"""One row of a solver benchmark, measured in a child process."""

import faulthandler
import multiprocessing
import os
import platform
import re
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from statistics import median
from typing import Any

import numpy as np
from joblib.externals import loky
from threadpoolctl import threadpool_info

from wgi import __version__
from wgi.core._engine.compiled import compiling_seconds, working_seconds
from wgi.core._engine.limits import TooLargeError
from wgi.core._engine.process_state import blas_threads, recording_warnings
from wgi.core.errors import InputError
from wgi.experiments.bench.entrants import SETTINGS, Entrant
from wgi.experiments.bench.problems import RaceData, Recipe
from wgi.experiments.children import POLL_SECONDS, end_with_parent
from wgi.solvers import JointProblem, Result, Run, Status, UnsupportedProblemError, solve
from wgi.solvers.result import InvalidPointError, Point

Row = dict[str, Any]

_LOAD_SECONDS = 60.0
_WARM_UP_SECONDS = 1.0
_COMPILE_SECONDS = 300.0
_PACKAGES = ("numpy", "scipy", "numba", "cvxpy", "osqp", "clarabel", "scs")
_FIGURES = ("objective", "lower_bound", "gap", "violation", "seconds", "n_iter")
_BLANK: Row = dict.fromkeys(["status", *_FIGURES, "heads_found", "metrics"])
_warmed_up: set[tuple[Any, ...]] = set()


@dataclass(frozen=True, eq=False)
class Job:
    """`row` is what is known before the run: among other things its C, heads, seed and settings."""

    row: Row
    data: RaceData
    recipe: Recipe
    entrant: Entrant
    repeats: int

    def problem(self) -> JointProblem:
        heads = None if self.row["heads"] == "free" else self.row["heads"]
        return self.recipe.build(self.data, {"C": self.row["C"], "n_heads": heads})


class Runner:
    """Measures jobs in one child process, which is replaced whenever a solver takes it down."""

    def __init__(self) -> None:
        self._pool: Any = None

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None

    def check(self, entrant: Entrant) -> None:
        """Raise unless the entrant's file runs, and has a function that takes its options."""
        if fault := self._in_child(partial(_check, entrant), _LOAD_SECONDS).get("message"):
            raise InputError(f"cannot load the solver {entrant.solver}: {fault}")

    def measure(self, job: Job) -> Row:
        row = job.row | _BLANK | {"repeats": 0, "message": "", "history": []}
        # Asked first, so that a solver that takes the process down has it too.
        environment = self._in_child(partial(_environment, job), np.inf)
        return row | environment | self._in_child(partial(_measure, job), job.row["time_limit"])

    def _in_child(self, work: Callable[[], Row], time_limit: float) -> Row:
        if self._pool is None:
            # A Dask worker is a daemon, and so is forbidden children lest they be orphaned. These cannot be.
            multiprocessing.current_process().daemon = False
            self._pool = loky.ProcessPoolExecutor(1, initializer=_start_child, initargs=(os.getpid(),))
        started = time.perf_counter()
        try:
            return self._pool.submit(_faults_as_fields, work).result()
        except loky.BrokenProcessPool as error:
            self.close()
            ending = "".join(re.findall(r"\{(.*)\}", str(error)))
            if time.perf_counter() - started > _allowed(time_limit) and ending in ("EXIT(1)", ""):
                message = f"killed: it ran past the limit of {time_limit:g} s without returning"
                return _outcome(Status.TIME_LIMIT, message) | {"seconds": time_limit}
            return _outcome(Status.CRASHED, f"its process ended: {ending or error}")


def measure_alone(job: Job) -> Row:
    with closing(Runner()) as runner:
        return runner.measure(job)


def _start_child(parent_id: int) -> None:
    end_with_parent(parent_id)
    # Ctrl-C is for the parent. A solver's prints go to standard error, and its reads find nothing.
    if os.name == "posix":
        os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    warnings.simplefilter("ignore")
    # Imported before any clock starts.
    import cvxpy  # noqa: F401


def _allowed(time_limit: float) -> float:
    """A solver that heeds the limit gets a little longer to return its point."""
    return min(1.25 * time_limit + 2, 1e6)


@contextmanager
def _ending_after(time_limit: float, runs: list[Run]) -> Iterator[None]:
    """End this process with status 1 if the block overruns, by the clock of a run once there is one."""
    is_done = threading.Event()
    started = working_seconds()
    compiled_before = compiling_seconds()

    def follow_clock() -> None:
        while not is_done.wait(POLL_SECONDS):
            used = runs[0].seconds if runs else working_seconds() - started
            used += max(0.0, compiling_seconds() - compiled_before - _COMPILE_SECONDS)
            if (left := _allowed(time_limit) - used) > 0:
                end_in(left)

    with open(os.devnull, "w") as nowhere:
        # This timer needs no interpreter lock, so it also ends a solver that hangs in compiled code.
        end_in = partial(faulthandler.dump_traceback_later, file=nowhere, exit=True)
        end_in(_allowed(time_limit))
        follower = threading.Thread(target=follow_clock)
        follower.start()
        try:
            yield
        finally:
            is_done.set()
            follower.join()
            faulthandler.cancel_dump_traceback_later()


def _solve_in_time(problem: JointProblem, loaded: tuple[Any, Row], limit: float, **options: Any) -> Result:
    solver, keywords = loaded
    runs = list[Run]()

    def sharing_its_run(problem: JointProblem, run: Run) -> Any:
        runs.append(run)
        return solver(problem, run, **keywords)

    # A user's solver may spend most of its time recording, which is not counted against it.
    is_ours = type(solver).__module__.startswith("wgi.")
    vars(sharing_its_run).update({n: getattr(solver, n, None) for n in dir(solver) if not n.startswith("_")})
    with _ending_after(limit, runs):
        return solve(problem, solver if is_ours else sharing_its_run, **options)


def _check(entrant: Entrant) -> Row:
    with _ending_after(_LOAD_SECONDS, []):
        entrant.load()
    return {}


def _measure(job: Job) -> Row:
    problem = job.problem()
    limit = job.row["time_limit"]
    settings = {key: job.row[key] for key in SETTINGS} | {"random_state": job.row["seed"]}
    run = partial(_solve_in_time, problem, job.entrant.load(), limit, **settings)
    if (kind := tuple(job.row[key] for key in ("solver", "problem_id", "heads"))) not in _warmed_up:
        run(max_iter=1, time_limit=min(limit, _WARM_UP_SECONDS))
        _warmed_up.add(kind)
    try:
        held_out = job.data.judge_of(problem, job.recipe)
        message = ""
    except InputError as error:
        held_out = None
        message = f"there is no held-out figure: {error}"

    def score(point: Point, row: Any) -> None:
        # A point that has diverged cannot be scored.
        with suppress(ValueError):
            row.metrics |= {"holdout": held_out(point)} if held_out and np.isfinite(row.objective) else {}

    results = [run(callback=score)]
    while len(results) < job.repeats and sum(result.seconds for result in results) < limit / 2:
        results.append(run())
    first = results[0]
    seconds = median(result.seconds for result in results)
    fields: Row = {"seconds": seconds, "repeats": len(results)}
    if not all(np.isfinite(part).all() for part in first.point):
        return fields | _outcome(Status.INVALID, "its point holds NaN or infinity")
    # By this a report knows a run that has diverged, even before its first record.
    with recording_warnings():
        start = solve(problem, lambda _, run: run.init, **settings)
    last = (first.n_iter, first.seconds, first.objective, first.lower_bound)
    fields = {name: getattr(first, name) for name in _FIGURES} | fields | _outcome(first.status, message)
    fields["heads_found"] = first.n_heads
    fields["history"] = list(map(list, [*first.history, last]))
    fields["metrics"] = {name: values.tolist() for name, values in first.metrics.items()}
    for name, result in {"objective": first, "start_objective": start}.items():
        fields[name] = result.objective if np.isfinite(result.objective) else None
    return fields | ({f"held_out_{job.data.metric}": held_out(first.point)} if held_out else {})


def _outcome(status: Status, message: object) -> Row:
    return {"status": status.value, "message": str(message)}


def _faults_as_fields(work: Callable[[], Row]) -> Row:
    try:
        return work()
    except (UnsupportedProblemError, TooLargeError, InvalidPointError) as error:
        return _outcome(Status.INVALID if isinstance(error, InvalidPointError) else Status.REFUSED, error)
    except BaseException as error:
        return _outcome(Status.CRASHED, " ".join(f"{type(error).__name__}: {error}".split()))


def _environment(job: Job) -> Row:
    with blas_threads(job.problem().products.n_values):
        libraries = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    packages = {name: version(name) for name in _PACKAGES}
    return {
        "versions": {"wgi": __version__, "python": platform.python_version(), **packages},
        "blas": ", ".join(sorted({f"{pool['internal_api']} {pool['version']}" for pool in libraries})),
        # threadpoolctl does not see every BLAS, such as Apple's Accelerate.
        "threads": max((pool["num_threads"] for pool in libraries), default=None),
        "cores": os.cpu_count(),
        "machine": platform.machine(),
    }
