"""Calling cvxpy's solvers, and checking what they return."""

import re
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import cache
from threading import Thread
from typing import Any

import numpy as np

from wgi.core._engine.limits import TooLargeError, require_memory
from wgi.core._engine.process_state import ignoring_warnings
from wgi.core.errors import InputError
from wgi.solvers._common import lazy_cvxpy as cp
from wgi.solvers.result import UnsupportedProblemError
from wgi.solvers.run import Run

MOST_ROWS = 250_000
_VALUES_A_NONZERO = 50
_WAKING_SECONDS = 0.2
# The keywords of cvxpy's `solve` that are for compiling, and not for the solver.
_COMPILING = ("gp", "enforce_dpp", "ignore_dpp", "canon_backend")
_TIME_OPTION = {
    "OSQP": "time_limit",
    "CLARABEL": "time_limit",
    "SCS": "time_limit_secs",
    "HIGHS": "time_limit",
}


@cache
def _installed() -> list[str]:
    """Looking for them takes milliseconds, which a solver that checks would pay on its clock."""
    return cp.installed_solvers()


def check_installed(name: str) -> None:
    if name.upper() not in _installed():
        installed = ", ".join(_installed()).lower()
        raise UnsupportedProblemError(f"cvxpy has no solver {name!r} installed: choose from {installed}")


def check_size(n_rows: int, n_values: float, alternative: str) -> None:
    """Refuse a problem of `n_rows` constraints and `n_values` coefficients that cvxpy could not finish."""
    needed = _VALUES_A_NONZERO * (n_values + 10.0 * n_rows)
    if n_rows > MOST_ROWS:
        raise TooLargeError(
            f"A cvxpy solver on {n_rows:,} constraints is past the limit of {MOST_ROWS:,}, and would need "
            f"about {8 * needed / 1e9:,.1f} GB. {alternative}"
        )
    require_memory(needed, f"A cvxpy solver on {n_values:,.0f} coefficients", alternative)


def run_cvxpy(program: Any, solver: str, run: Run, options: dict[str, Any]) -> bool:
    """Solve `program`. True if its variables now hold finite values, accurate or not."""
    if not program.is_dcp():
        raise UnsupportedProblemError(
            "the penalty and the constraints must be convex, by cvxpy's rules, in W or in each of w and r"
        )
    timed = dict(options)
    if run.seconds_left < np.inf and solver in _TIME_OPTION:
        timed.setdefault(_TIME_OPTION[solver], max(run.seconds_left, 1e-3))
    # The caller judges accuracy for itself, and warns with a remedy.
    with ignoring_warnings("(?s).*(may be inaccurate|SCIPY backend|infeasible or unbounded)"):
        try:
            interruptibly(lambda: _solve(program, solver, timed))
        except (cp.SolverError, TypeError, ValueError) as error:
            if re.search("cannot solve|could not be reduced", str(error)):
                raise UnsupportedProblemError(f"{solver.lower()} cannot solve this kind of problem") from None
            cause = error.__context__ if isinstance(error, cp.SolverError) else error
            named = [name for name in options if name in str(cause)]
            if options and (named or isinstance(cause, TypeError)):
                listed = ", ".join(f"{name}={options[name]!r}" for name in named or options)
                raise InputError(f"{solver.lower()} does not accept the option {listed}") from error
            if not isinstance(error, cp.SolverError):
                raise
            return False
    return all(item.value is not None and np.isfinite(item.value).all() for item in program.variables())


def _solve(program: Any, solver: str, options: dict[str, Any]) -> None:
    """`program.solve` in its three stages. SCS and OSQP trap Ctrl-C, and only their raw answer shows it."""
    verbose = options.pop("verbose", False)
    warm_start = options.pop("warm_start", True)
    compiling = {name: options.pop(name) for name in _COMPILING if name in options}
    data, chain, inverse = program.get_problem_data(solver, verbose=verbose, solver_opts=options, **compiling)
    raw = chain.solve_via_data(program, data, warm_start, verbose, options)
    if solver == "SCS" and "interrupted" in raw["info"]["status"]:
        raise KeyboardInterrupt
    if solver == "OSQP" and "interrupted" in raw.info.status:
        raise KeyboardInterrupt
    program.unpack_results(raw, chain, inverse)


def interruptibly(call: Callable[[], None]) -> None:
    """Run compiled code that ignores Ctrl-C in a thread, so that this one still hears it."""
    outcome = Future[None]()

    def work() -> None:
        try:
            call()
            outcome.set_result(None)
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=work, daemon=True).start()
    # On Windows, Ctrl-C does not interrupt a wait that has no time-out.
    while not wait([outcome], _WAKING_SECONDS).done:
        pass
    outcome.result()
