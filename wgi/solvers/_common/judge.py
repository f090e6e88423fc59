"""Judging a solver's answer. Its status is a claim, and stands only where it can be checked."""

import numpy as np

from wgi.core.weights import unweighted_head
from wgi.solvers.alternating import STEP_ACCURACY, Alternating, step_gains
from wgi.solvers.lagrangian import Lagrangian
from wgi.solvers.multistart import Multistart
from wgi.solvers.nuclear import TRUSTED_GAP, Nuclear
from wgi.solvers.problem import FEASIBILITY_TOL, JointProblem
from wgi.solvers.result import REMEDIES, Point, Result, Status, relative_gap
from wgi.solvers.run import Run

# These have measured both steps' errors by duality before they claim a partial optimum.
_SELF_CHECKING = (Alternating, Lagrangian, Multistart)
# A round that gained `tol` can be followed by a step that gains somewhat more.
_GAIN_ALLOWANCE = 3.0
# Below this share of a feature's mean square, its variance keeps only about six digits in Ā.
_LEAST_VARIANCE_SHARE = 5e-10


def judge(
    problem: JointProblem, point: Point, run: Run, tol: float, solver: object, name: str
) -> tuple[Result, str | None]:
    """The result, and what to warn of."""
    seconds, bound, dual = run.seconds, run.lower_bound, run.dual
    objective = violation = rounding = np.nan
    if all(np.isfinite(part).all() for part in point):
        with np.errstate(over="ignore", invalid="ignore"):
            objective, violation = problem.objective(*point), problem.violation(*point)
            rounding = problem.rounding_error(*point) / abs(objective or 1.0)
    gap = np.inf if bound is None else relative_gap(objective, bound)
    claim = Status(run.status or Status.FINISHED)
    stopped = claim if claim in (Status.MAX_ITER, Status.TIME_LIMIT, Status.INEXACT, Status.FAILED) else None

    status: Status
    if violation > FEASIBILITY_TOL:
        is_proved = claim is Status.INFEASIBLE and run.proves_infeasible()
        status = Status.INFEASIBLE if is_proved else stopped or Status.NO_FEASIBLE_POINT
    elif not np.isfinite(objective):
        status = Status.FAILED
    elif gap <= tol or (claim is Status.CONVERGED and _bears_out(problem, point, tol, gap, solver, run)):
        status = Status.CONVERGED
    else:
        status = stopped or Status.FINISHED

    warning = REMEDIES.get(status)
    if loss := _lost_precision(problem, rounding, tol):
        status, bound, dual = Status.INEXACT if warning is None else status, None, None
        warning = (
            f"lost precision: {loss}. It claims neither convergence nor a bound. Standardise the features."
        )
    elif status is Status.CONVERGED and np.ptp(problem.scores(*point), axis=0).max() <= 1e-4:
        warning = _zero_warning(gap)
    result = Result(*point, objective, bound, dual, status, run.n_iter, seconds, run.history, violation, name)
    return result, warning and f"{name} {warning}"


def _bears_out(problem: JointProblem, point: Point, tol: float, gap: float, solver: object, run: Run) -> bool:
    """Whether a claim of convergence holds although the gap is open."""
    if problem.n_heads is None:
        return type(solver) is Nuclear and gap <= TRUSTED_GAP
    if type(solver) in _SELF_CHECKING:
        return True
    if problem.is_redefined:
        return False
    allowed = _GAIN_ALLOWANCE * max(tol, STEP_ACCURACY) * abs(problem.objective(*point))
    return all(gain <= allowed for gain in step_gains(problem, point))


def _lost_precision(problem: JointProblem, rounding: float, tol: float) -> str | None:
    """Why float64 cannot support a claim, given the objective's relative `rounding` error."""
    used = problem.sample_weight > 0
    means = problem.pool(unweighted_head(problem.n_features))[used, :, 0]
    squares = np.square(problem.products.sizes[used]).mean(axis=0)
    varies = np.ptp(means, axis=0) > 1e-13 * np.sqrt(squares)
    is_lost = varies & (squares - np.square(means.mean(axis=0)) < _LEAST_VARIANCE_SHARE * squares)
    if is_lost.any():
        return (
            f"feature {np.argmax(is_lost)} lies so far from zero that its raw moments round away its spread"
        )
    if rounding > max(tol, STEP_ACCURACY):
        return f"rounding alone may change the objective by {100 * min(rounding, 1.0):.2g}%"
    return None


def _zero_warning(gap: float) -> str:
    if gap <= 2e-3:
        return "found that w = 0 is optimal, so every bag gets the same score. C is too small: raise it."
    return (
        "ended at w = 0, so every bag gets the same score. C may be too small: raise it, "
        "balance the classes, or try multistart."
    )
