"""`solve`: run any solver on a problem, and judge its answer independently."""

from collections.abc import Callable
from typing import Any

import numpy as np

from wgi.core._engine.process_state import blas_threads
from wgi.core.errors import InputError, warn
from wgi.solvers._common.algorithm import SOLVERS, Algorithm, default_solver, solver_name
from wgi.solvers._common.judge import judge
from wgi.solvers._common.progress import Callback
from wgi.solvers._common.starts import starting_point
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Result, SolverWarning
from wgi.solvers.run import Run
from wgi.solvers.user_code import loaded

Solver = Callable[[JointProblem, Run], Any]


def solve(
    problem: JointProblem,
    solver: str | Solver | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    init: Any = None,
    random_state: int | np.random.Generator | None = 0,
    time_limit: float | None = None,
    *,
    callback: Callback | None = None,
    certify: bool = True,
) -> Result:
    """Solve `problem`, and check the answer independently of the solver.

    Parameters
    ----------
    problem : JointProblem
        What to solve.
    solver : str or callable, optional
        `hybrid`, `lagrangian`, `alternating:native`, `alternating:libsvm`, `alternating:<cvxpy solver>`,
        `proximal`, `multistart` or `nuclear:<cvxpy solver>`; an instance of one of their classes; or your own
        function `solver(problem, run)`, which gets a `Run` and returns (w, r, b). By default, the best that
        can honour the problem.
    tol : float, optional
        The relative duality gap at a free rank, and the relative gain of a round for the alternation.
        By default the solver's own: 1e-3 for `lagrangian`, 1e-4 for `nuclear` and for yours, else 1e-6.
    max_iter : int, optional
        By default the solver's own, and 1,000 for yours.
    init : Result, tuple, array, str or callable, optional
        The start: a result or a point, of any rank; the heads r alone; `unweighted`, which is
        `problem.initial_point()`, `lda` or `random`; or a function of the problem that gives one of these.
    random_state : int, numpy.random.Generator or None, default=0
        Seeds `Run.rng` and the random start.
    time_limit : float, optional
        In seconds. It and Ctrl-C hold inside a step, to within one iteration of the step's method. But
        cvxpy's compiling is not cut short, SCS drops a Ctrl-C during its first factorisation, and after a
        Ctrl-C Clarabel finishes its program in the background, unless Python exits.
    callback : callable, optional
        `callback(point, row)` is called at each record, off the clock. `point` is a copy, and `row` has
        `iteration`, `seconds`, `objective`, `bound` and the dict `metrics`. Numbers that the callback puts
        in that dict come back in `Result.metrics`. Returning True ends the run with the status `stopped`.
    certify : bool, default=True
        False is for a search that solves many times and wants only the points. The result then has no bound
        but one that the solver proved, and w = 0 brings no warning. Any bound or `converged` is as sound.

    Returns
    -------
    Result
        The solver's point, with the objective and the bound that `solve` computed there.

    Raises
    ------
    UnsupportedProblemError
        If the solver cannot honour the problem. The message names one that can.

    Warns
    -----
    SolverWarning
        With a remedy, if the solver did not converge or ended at w = 0.

    Notes
    -----
    A solver's status is only a claim. Yours of a partial optimum stands if w is not zero, and an exact step
    in neither block then gains three times `tol`, or 3e-5 if that is more. An alternation with a `proximal`
    term is checked likewise.

    wgi's solvers work on centred data, in a unit near 1 and in the span of the instances, where that pays and
    the problem's terms allow it. The result, `init` and the callback are in the terms of the problem as
    stated, which is also what your own solver gets. If rounding could move the objective by more than `tol`
    and 1e-5, `solve` warns and claims neither convergence nor a bound.
    """
    chosen = named_solver(default_solver(problem) if solver is None else solver)
    tol = _or_default(tol, chosen, "default_tol")
    max_iter = _or_default(max_iter, chosen, "default_max_iter")
    if isinstance(chosen, Algorithm):
        # This imports any back end, which is no part of the solver's time. Preparing the data is.
        chosen.check_supported(problem)
    rng = np.random.default_rng(random_state)
    with blas_threads(problem.n_values):
        start = None if init is None else starting_point(problem, init, rng)
        run = Run(
            problem, tol=tol, max_iter=max_iter, init=start, rng=rng, time_limit=time_limit, callback=callback
        )
        gathering = None
        if isinstance(chosen, Algorithm) and chosen.invariances and chosen.takes_gathered:
            gathering = run.gather()
            problem = run.problem
        answer = chosen(problem, run)
        point = problem.checked_point(answer.point if isinstance(answer, Result) else answer)
        result, warning = judge(point, run, tol, chosen, solver_name(chosen), certify)
    if gathering is not None and result.dual is not None:
        vars(result).update(dual=gathering.scattered(result.dual))
    if warning:
        warn(warning, SolverWarning)
    return result


def _or_default(given: Any, solver: Solver, name: str) -> Any:
    return getattr(solver, name, getattr(Algorithm, name)) if given is None else given


def named_solver(solver: str | Solver) -> Solver:
    solver = loaded(solver)
    if isinstance(solver, type) and issubclass(solver, Algorithm):
        return solver()
    if callable(solver):
        return solver
    family, _, back_end = str(solver).lower().partition(":")
    found = next((item for name, item in SOLVERS.items() if name.partition(":")[0] == family), None)
    if found and back_end:
        found = found.with_back_end(back_end)
    if found:
        return found
    raise InputError(f"unknown solver {solver!r}: choose from {', '.join(SOLVERS)}, or any cvxpy back end")
