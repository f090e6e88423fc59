"""Calling cvxpy's solvers, and checking what they return. cvxpy takes a second to import, so it is late."""

import re
from concurrent.futures import Future, wait
from threading import Thread
from typing import Any

import numpy as np

from wgi.core._engine.limits import TooLargeError, require_memory
from wgi.core._engine.process_state import ignoring_warnings
from wgi.core.errors import InputError
from wgi.solvers.result import UnsupportedProblemError
from wgi.solvers.run import Run

MOST_ROWS = 250_000
_VALUES_A_NONZERO = 50
_WAKING_SECONDS = 0.2
_TIME_OPTION = {
    "OSQP": "time_limit",
    "CLARABEL": "time_limit",
    "SCS": "time_limit_secs",
    "HIGHS": "time_limit",
}


def installed_solver(name: str) -> str:
    import cvxpy as cp

    if name.upper() not in cp.installed_solvers():
        installed = ", ".join(solver.lower() for solver in cp.installed_solvers())
        raise UnsupportedProblemError(f"cvxpy has no solver {name!r} installed: choose from {installed}")
    return name.upper()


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
    import cvxpy as cp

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
            _solve_interruptibly(program, solver, timed)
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


def _solve_interruptibly(program: Any, solver: str, options: dict[str, Any]) -> None:
    """`program.solve`, which Ctrl-C stops. SCS and OSQP trap the signal, and other solvers ignore it."""
    unpack = program.unpack_results
    outcome = Future[None]()

    def unpack_unless_interrupted(raw: Any, *context: Any) -> None:
        if "interrupted" in (raw["info"]["status"] if solver == "SCS" else raw.info.status):
            raise KeyboardInterrupt
        unpack(raw, *context)

    def solve() -> None:
        try:
            outcome.set_result(program.solve(solver=solver, **options))
        except BaseException as error:
            outcome.set_exception(error)

    if solver in ("SCS", "OSQP"):
        program.unpack_results = unpack_unless_interrupted
    Thread(target=solve, daemon=True).start()
    # On Windows, Ctrl-C does not interrupt a wait that has no time-out.
    while not wait([outcome], _WAKING_SECONDS).done:
        pass
    outcome.result()
