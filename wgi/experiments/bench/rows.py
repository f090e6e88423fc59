"""One row of a solver benchmark, measured in a child process."""

import hashlib
import importlib.util
import os
import platform
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from wgi import __version__
from wgi.core._engine.limits import TooLargeError
from wgi.core._engine.process_state import blas_threads
from wgi.core.bags import Bags
from wgi.core.types import Array
from wgi.experiments.worker import Worker, WorkerDiedError
from wgi.solvers import JointProblem, Result, Status, UnsupportedProblemError, solve
from wgi.solvers.result import InvalidPointError

Row = dict[str, Any]

_SETUP_SECONDS = 600
_WARM_UP_SECONDS = 1.0
_BLANK: Row = dict.fromkeys(
    ["objective", "lower_bound", "gap", "violation", "seconds", "n_iter", "heads_found"]
)
_warmed_up: set[str] = set()


@dataclass(frozen=True)
class SolverFile:
    """The function `function` of the Python file `path`, as text, so that it can travel to a cluster."""

    path: Path
    function: str
    source: bytes

    @cache  # noqa: B019 - a file is run once a process
    def load(self) -> Any:
        name = "wgi_solver_" + hashlib.sha256(self.source).hexdigest()[:12]
        module = sys.modules[name] = importlib.util.module_from_spec(
            importlib.machinery.ModuleSpec(name, None)
        )
        module.__file__ = str(self.path)
        sys.path.append(str(self.path.parent))
        exec(compile(self.source, self.path, "exec"), vars(module))
        solver = getattr(module, self.function, None)
        if not callable(solver):
            raise ValueError(f"it defines no function {self.function!r}")
        return solver


@dataclass(frozen=True, eq=False)
class Job:
    data: str
    bags: Bags
    labels: Array
    name: str
    solver: Any
    C: float
    heads: int | None
    seed: int
    repeats: int
    time_limit: float
    options: dict[str, Any]


class Runner:
    """Measures jobs in one child process, which is replaced whenever a solver takes it down."""

    def __init__(self) -> None:
        self._worker: Worker | None = None

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._worker is not None:
            self._worker.close()
            self._worker = None

    def check(self, file: SolverFile) -> None:
        """Raise unless `file` runs and has its function."""
        fault = self._supervise(partial(_check, file), 60.0).get("message")
        if fault:
            raise ValueError(f"cannot load the solver {file.path.name}:{file.function}: {fault}")

    def measure(self, job: Job) -> Row:
        row = {
            "data": job.data,
            "solver": job.name,
            "C": job.C,
            "heads": job.heads or "free",
            "seed": job.seed,
        }
        row |= {"status": None} | _BLANK | {"repeats": 0, "message": "", "history": []}
        return row | self._supervise(partial(_measure, job), job.time_limit)

    def _supervise(self, work: Any, time_limit: float) -> Row:
        """Gather the fields that `work` yields. `timed` limits the wait for the next; `done` ends them."""
        worker = self._worker = self._worker or Worker()
        worker.start(work)
        fields: Row = {}
        try:
            while not fields.pop("done", False):
                # A solver that heeds the limit gets a little longer to return its point.
                fields |= worker.receive(
                    1.25 * time_limit + 2 if fields.pop("timed", False) else _SETUP_SECONDS
                )
        except TimeoutError:
            message = f"killed: it ran past the limit of {time_limit:g} s without returning"
            fields |= {"status": Status.TIME_LIMIT.value, "seconds": time_limit, "message": message}
        except WorkerDiedError as error:
            fields |= {"status": Status.CRASHED.value, "message": str(error)}
        else:
            return fields
        self.__exit__()
        return fields


def measure_alone(job: Job) -> Row:
    with Runner() as runner:
        return runner.measure(job)


def _check(file: SolverFile) -> Iterator[Row]:
    yield {"timed": True}
    try:
        file.load()
    except Exception as error:
        yield {"done": True, "message": _described(error)}
    else:
        yield {"done": True}


def _measure(job: Job) -> Iterator[Row]:
    # Imported before any clock starts.
    import cvxpy  # noqa: F401

    warnings.simplefilter("ignore")
    results: list[Result] = []
    try:
        solver = job.solver.load() if isinstance(job.solver, SolverFile) else job.solver
        problem = JointProblem(job.bags, job.labels, job.C, job.heads)
        with blas_threads(problem.products.n_values):
            yield _environment()
        run = partial(solve, problem, solver, random_state=job.seed)
        if job.name not in _warmed_up:
            yield {"timed": True}
            run(max_iter=1, time_limit=min(job.time_limit, _WARM_UP_SECONDS))
            _warmed_up.add(job.name)
        while len(results) < job.repeats and sum(result.seconds for result in results) < job.time_limit / 2:
            yield {"timed": True}
            results.append(run(time_limit=job.time_limit, **job.options))
        outcome = _fields(results)
    except (UnsupportedProblemError, TooLargeError) as error:
        outcome = {"status": Status.REFUSED.value, "message": str(error)}
    except InvalidPointError as error:
        outcome = {"status": Status.INVALID.value, "message": str(error)}
    except (Exception, SystemExit) as error:
        outcome = {"status": Status.CRASHED.value, "message": _described(error)}
    yield outcome | {"done": True}


def _fields(results: list[Result]) -> Row:
    first = results[0]
    timing = {"seconds": median(result.seconds for result in results), "repeats": len(results)}
    if not all(np.isfinite(part).all() for part in first.point):
        return timing | {"status": Status.INVALID.value, "message": "its point holds NaN or infinity"}
    last = (first.n_iter, first.seconds, first.objective, first.lower_bound)
    return timing | {
        "status": first.status.value,
        "objective": first.objective if np.isfinite(first.objective) else None,
        "lower_bound": first.lower_bound,
        "gap": first.gap,
        "violation": first.violation,
        "n_iter": first.n_iter,
        "heads_found": first.n_heads,
        "history": [list(record) for record in (*first.history, last)],
    }


def _described(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())


def _environment() -> Row:
    libraries = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    packages = {name: version(name) for name in ("numpy", "scipy", "cvxpy", "osqp", "clarabel", "scs")}
    return {
        "versions": {"wgi": __version__, "python": platform.python_version(), **packages},
        "blas": ", ".join(sorted({f"{pool['internal_api']} {pool['version']}" for pool in libraries})),
        "threads": max((pool["num_threads"] for pool in libraries), default=1),
        "cores": os.cpu_count(),
        "machine": platform.machine(),
    }
