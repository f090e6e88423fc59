"""Regularisation paths: problems solved in turn, each from the answer to the one before.

Friedman, Hastie and Tibshirani, Regularization paths for generalized linear models via coordinate descent
(2010).
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from wgi.core._engine.process_state import ignoring_warnings
from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.core.types import Floats
from wgi.solvers.driver import Solver, solve
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Result


def follow_path(
    problems: Iterable[JointProblem], solver: str | Solver | None = None, *, init: Any = None, **options: Any
) -> Iterator[Result]:
    """Solve problems in turn, each from the answer to the one before, and only when its result is asked for.

    So a search can stop as soon as its held-out loss rises. A path often begins where W = 0 is optimal, so
    such an answer brings no warning here.

    Parameters
    ----------
    problems : iterable of JointProblem
        Those made by `JointProblem.replace` share their data.
    solver : str or callable, optional
        As for `solve`. Your own finds the point before in `run.init`.
    init : Result, tuple, array, str or callable, optional
        The first start, as for `solve`.
    **options
        For each call of `solve`.

    Yields
    ------
    Result
        One for each problem.
    """
    for problem in problems:
        # At a fixed rank a solver may also be stuck there, which is worth its warning.
        expected = ".*w = 0" if problem.n_heads is None else ".*w = 0 is optimal"
        with ignoring_warnings(expected):
            result = solve(problem, solver, init=init, **options)
        yield result
        # Heads cannot leave zero by their gradient, so such a point is a start only for its covariates.
        is_useful = result.w.any() or result.v is not None
        if is_useful and all(np.isfinite(part).all() for part in result.point):
            init = result


def solve_path(
    problem: JointProblem,
    Cs: Iterable[float] | None = None,
    solver: str | Solver | None = None,
    *,
    strengths: Iterable[float] | None = None,
    **options: Any,
) -> list[Result]:
    """Solve along a regularisation path. The solves share the data, and each starts from the one before.

    Parameters
    ----------
    problem : JointProblem
        What to solve, but for the setting that varies.
    Cs : iterable of float, optional
        The values of C, in the order in which to solve them. Rising is quickest. By default they are
        `path_values(problem)`: 20, from the critical C to 1,000 times it.
    solver : str or callable, optional
        As for `solve`.
    strengths : iterable of float, optional
        Instead of `Cs`: strengths for the problem's penalty, such as `L1` or `GroupL1`.
    **options
        For `solve`. An `init` is the first solve's.

    Returns
    -------
    list of Result
        `[result.decision_function(X) for result in path]` gives held-out scores along the path.

    See Also
    --------
    follow_path : The same, lazily, for any settings.
    """
    if strengths is None:
        problems = (problem.replace(C=C) for C in (path_values(problem) if Cs is None else Cs))
    elif Cs is not None:
        raise InputError("solve_path takes either Cs or strengths, not both")
    elif not hasattr(problem.penalty, "strength"):
        raise InputError("a path over strengths needs a problem whose penalty has one, as L1 or GroupL1 do")
    else:
        problems = (problem.replace(penalty=replace(problem.penalty, strength=value)) for value in strengths)
    return list(follow_path(problems, solver, **options))


def path_values(problem: JointProblem, n_values: int = 20, ratio: float = 1000.0) -> Floats:
    """Values of C in geometric progression, from the critical C, up to which W = 0 is optimal.

    Parameters
    ----------
    problem : JointProblem
        One that has a `critical_C`.
    n_values : int, default=20
        How many.
    ratio : float, default=1000
        The last over the first.

    Returns
    -------
    ndarray of shape (n_values,)
        The values.
    """
    factors = np.geomspace(1.0, check_number("ratio", ratio), check_count("n_values", n_values))
    critical = problem.critical_C()
    if not np.isfinite(critical):
        raise InputError("W = 0 is optimal at every C, so this problem has no path to follow")
    return critical * factors
