"""The child process in which solvers run, so that one that crashes or hangs costs only its own row."""

import faulthandler
import gc
import multiprocessing
import os
import re
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from joblib.externals import loky

from wgi.core._engine.compiled import compiling_seconds, working_seconds
from wgi.core._engine.limits import TooLargeError
from wgi.experiments.bench.timing.usage import environment
from wgi.experiments.children import POLL_SECONDS, end_with_parent, results
from wgi.experiments.row_store import Row
from wgi.solvers import Status, UnsupportedProblemError
from wgi.solvers.result import InvalidPointError

# Some work, and its time limit.
Step = tuple[Callable[[], Row], float]

_LONGEST_COMPILING = 300.0
# A solver that heeds its time limit may overrun it by this share and these seconds, to return its point.
_GRACE_SHARE = 0.25
_GRACE_SECONDS = 2.0
# faulthandler's timer takes no infinity.
_LONGEST_WAIT = 1e6


class Worker:
    """One child process, which is replaced whenever a solver takes it down."""

    def __init__(self) -> None:
        self._pool: Any = None

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None

    def each(self, jobs: list[list[Step]], client: Any) -> Iterator[tuple[int, Row]]:
        """Each job's position, and the fields of all its steps. On a cluster, each has a child of its own."""
        if client is None:
            return enumerate(map(self.run_steps, jobs))
        return results([partial(_with_own_worker, steps) for steps in jobs], 1, client)

    def run_steps(self, steps: list[Step]) -> Row:
        return {name: value for step in steps for name, value in self.run(*step).items()}

    def run(self, work: Callable[[], Row], time_limit: float) -> Row:
        """The fields that `work` returns, or else a status and a message that say how it failed."""
        if self._pool is None:
            # A Dask worker is a daemon, and so is forbidden children lest they be orphaned. These cannot be.
            multiprocessing.current_process().daemon = False
            self._pool = loky.ProcessPoolExecutor(1, initializer=_start_child, initargs=(os.getpid(),))
        started = time.perf_counter()
        try:
            return self._pool.submit(faults_as_fields, work).result()
        except loky.BrokenProcessPool as error:
            self.close()
            ending = "".join(re.findall(r"\{(.*)\}", str(error)))
            if time.perf_counter() - started > _allowed(time_limit) and ending in ("EXIT(1)", ""):
                message = f"killed: it ran past the limit of {time_limit:g} s without returning"
                return _failure(Status.TIME_LIMIT, message) | {"seconds": time_limit}
            return _failure(Status.CRASHED, f"its process ended: {ending or error}")


def _with_own_worker(steps: list[Step]) -> Row:
    with closing(Worker()) as worker:
        return worker.run_steps(steps)


def _failure(status: Status, message: object) -> Row:
    return {"status": status.value, "message": str(message)}


def faults_as_fields(work: Callable[[], Row]) -> Row:
    try:
        return work()
    except InvalidPointError as error:
        return _failure(Status.INVALID, error)
    except (UnsupportedProblemError, TooLargeError) as error:
        return _failure(Status.REFUSED, error)
    except BaseException as error:
        return _failure(Status.CRASHED, " ".join(f"{type(error).__name__}: {error}".split()))


def _start_child(parent_id: int) -> None:
    end_with_parent(parent_id)
    # Ctrl-C is for the parent. A solver's prints go to standard error, and its reads find nothing.
    if os.name == "posix":
        os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    warnings.simplefilter("ignore")
    # Before any clock starts, cvxpy imports its solvers, and they load their own BLAS.
    import cvxpy

    cvxpy.installed_solvers()
    environment()
    # Otherwise each collection would go through the libraries' objects, perhaps on a solver's clock.
    gc.freeze()


def _allowed(time_limit: float) -> float:
    return min((1 + _GRACE_SHARE) * time_limit + _GRACE_SECONDS, _LONGEST_WAIT)


@contextmanager
def ending_after(time_limit: float, runs: list[Any]) -> Iterator[None]:
    """End this process with status 1 if the block overruns, by the clock of a run once `runs` holds one."""
    is_done = threading.Event()
    started = working_seconds()
    compiled_before = compiling_seconds()

    def follow_clock() -> None:
        while not is_done.wait(POLL_SECONDS):
            used = runs[-1].seconds if runs else working_seconds() - started
            used += max(0.0, compiling_seconds() - compiled_before - _LONGEST_COMPILING)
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
