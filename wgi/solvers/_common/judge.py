"""Judging a solver's answer. Its status is a claim, and stands only where it can be checked."""

from typing import Any

import numpy as np

from wgi.core._engine.limits import TooLargeError
from wgi.core.errors import InputError
from wgi.solvers._common.algorithm import SOLVERS, is_registered, preferred
from wgi.solvers._common.blocks import STEP_ACCURACY
from wgi.solvers._common.factors import zero_heads
from wgi.solvers._common.hard_margin import ample_cost
from wgi.solvers.duality import EPSILON
from wgi.solvers.problem import FEASIBILITY_TOL, JointProblem
from wgi.solvers.result import REMEDIES, Point, Result, Status
from wgi.solvers.run import Run

# A round that gained `tol` can be followed by a step that gains somewhat more.
_GAIN_ALLOWANCE = 3.0
# A wider gap at a converged point is explained in the result's repr.
_LOOSE_GAP = 1e-2
_LOOSE = ' (the bound is loose: the solver "{}" tightens it)'
_TIGHTEST = " (the bound is for any rank, without penalties or constraints)"
_ZERO_IS_OPTIMAL = "found that w = 0 is optimal, so every bag gets the same score. C is too small: raise it."
_ENDED_AT_ZERO = (
    "ended at w = 0, so every bag gets the same score. C may be too small: raise it, "
    "balance the classes, or try {}."
)
_STOPS = (Status.MAX_ITER, Status.TIME_LIMIT, Status.STOPPED, Status.INEXACT, Status.FAILED)


def judge(
    problem: JointProblem, point: Point, run: Run, tol: float, solver: Any, name: str
) -> tuple[Result, str | None]:
    """The result, and what to warn of."""
    seconds = run.seconds
    objective = violation = rounding = np.nan
    if all(np.isfinite(part).all() for part in point):
        with np.errstate(over="ignore", invalid="ignore"):
            objective = problem.objective(*point)
            violation = problem.violation(*point)
            rounding = _rounding_error(problem, point) / abs(objective or 1.0)
    if problem.loss.has("gradient") and np.isfinite(objective) and run._gap(objective) > tol:
        # A smooth loss has multipliers at every point, whether or not the solver gave any.
        run.certify(problem._dual.multipliers_at(problem.scores(*point)))
    bound = run.lower_bound
    dual = run.dual
    gap = run._gap(objective)
    claim = Status.STOPPED if run._is_cancelled else Status(run.status or Status.FINISHED)
    stopped = claim if claim in _STOPS else None

    status: Status
    if violation > FEASIBILITY_TOL:
        is_proved = claim is Status.INFEASIBLE and run.proves_infeasible()
        status = Status.INFEASIBLE if is_proved else stopped or Status.NO_FEASIBLE_POINT
    elif not np.isfinite(objective):
        status = Status.FAILED
    elif gap <= tol or (claim is Status.CONVERGED and _bears_out(problem, point, tol, gap, solver)):
        status = Status.CONVERGED
    else:
        status = stopped or Status.FINISHED

    warning = REMEDIES.get(status)
    searcher = next(key for key in SOLVERS if SOLVERS[key].solves_free_rank)
    if warning and (unit := problem.score_unit) > 100:
        warning += f" Standardise the targets too: their spread of {unit:.1g} acts as a large C."
    lost = problem._source.lost_precision(problem.products, problem.sample_weight > 0)
    if lost or rounding > max(tol, STEP_ACCURACY):
        status = Status.INEXACT if warning is None else status
        bound = None
        dual = None
        lost = lost or f"rounding alone may change the objective by {100 * min(rounding, 1.0):.2g}%"
        warning = f"lost precision: {lost}. It claims no convergence or bound. Standardise the features."
    elif gap < -STEP_ACCURACY and violation <= FEASIBILITY_TOL:
        raise InputError(f"the conjugate of {problem.loss.name} is wrong: its bound {bound:g} is too high")
    elif status is Status.CONVERGED and _is_constant(problem, point):
        warning = _ZERO_IS_OPTIMAL if gap <= 2e-3 else _ENDED_AT_ZERO.format(searcher)
    figures = objective, bound, dual, status, run.n_iter, seconds, run.history, violation
    optional = point.v, run._metrics(), not hasattr(problem, "bags") or None
    result = Result(point.w, point.r, point.b, *figures, name, *optional)
    if status is Status.CONVERGED and max(tol, _LOOSE_GAP) < gap < np.inf:
        is_free_bound = getattr(solver, "solves_free_rank", False) or problem.n_heads is None
        vars(result).update(_gap_note=_TIGHTEST if is_free_bound else _LOOSE.format(searcher))
    return result, warning and f"{name} {warning}"


def _is_constant(problem: JointProblem, point: Point) -> bool:
    """Whether all the bags get the same scores, although their targets differ."""
    spread = np.ptp(problem.scores(*point), axis=0).max()
    return bool(spread <= 1e-4 * problem.score_unit and np.ptp(problem.y, axis=0).any())


def _bears_out(problem: JointProblem, point: Point, tol: float, gap: float, solver: Any) -> bool:
    """Whether a claim of convergence holds although the gap is open."""
    if problem.n_heads is None:
        return is_registered(solver) and (gap <= solver.trusted_gap or problem.has_matrix_terms)
    if is_registered(solver) and solver.proves_partial_optimum:
        return True
    if zero_heads(problem, point).all():
        # Neither step alone can leave the origin, however much a restart would gain.
        return False
    # Both steps are taken from the point, and what their errors could hide counts as gained.
    objective = problem.objective(*point)
    accuracy = max(tol, STEP_ACCURACY)
    soft = problem.replace(C=ample_cost(problem, point)) if problem.is_hard_margin else problem
    unhurried = Run(soft, tol=accuracy, max_iter=1, init=point, rng=np.random.default_rng(0))
    try:
        steps = next(filter(None, (method.step_solver(soft, unhurried) for method in preferred(soft))), None)
    except TooLargeError:
        return False
    if steps is None or problem.is_redefined:
        return False
    steps.sharpen()
    least = objective - _GAIN_ALLOWANCE * accuracy * abs(objective)
    return all(
        step and soft.objective(*step.point) - step.error() >= least
        for step in (steps("w", point), steps("r", point))
    )


def _rounding_error(problem: JointProblem, point: Point) -> float:
    """How far rounding can move the objective, which is far where the scores' terms nearly cancel."""
    w, r, b = point[:3]
    rows, columns = problem.products.entry_bounds
    y = problem.y
    errors = EPSILON * (np.einsum("lik,ik->il", rows @ np.abs(w), columns @ np.abs(r)) + np.abs(b))
    if problem.covariates is not None:
        errors += EPSILON * np.abs(problem.covariates) @ np.abs(point.v).T
    if problem.is_hard_margin:
        return float(errors[problem.costs > 0].max() * (np.vdot(w, w) + np.vdot(r, r)) / 2)
    # Each bag's own label is pushed against, so that a loss of score differences moves too.
    scores = problem.scores(*point)
    push = errors * (y if problem.loss.task == "classification" else 1)
    change = problem.loss.value(y, scores + push) - problem.loss.value(y, scores - push)
    return problem.total(np.abs(change)) / 2
