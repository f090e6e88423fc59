"""Judging a solver's answer. Its status is a claim, and stands only where it can be checked."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from wgi.core._engine.limits import TooLargeError
from wgi.core.errors import InputError
from wgi.core.types import Floats
from wgi.solvers._common.algorithm import SOLVERS, is_registered, preferred
from wgi.solvers._common.blocks import STEP_ACCURACY
from wgi.solvers._common.factors import zero_heads
from wgi.solvers._common.hard_margin import ample_cost
from wgi.solvers._common.progress import limit_reached
from wgi.solvers.duality import EPSILON
from wgi.solvers.presolve import Presolved
from wgi.solvers.problem import FEASIBILITY_TOL, JointProblem
from wgi.solvers.result import REMEDIES, Point, Result, Status
from wgi.solvers.run import Run

# A round that gained `tol` can be followed by a step that gains somewhat more.
_GAIN_ALLOWANCE = 3.0
# A wider gap at a converged point is explained in the result's repr.
_LOOSE_GAP = 1e-2
_LOOSE = ' (the bound is loose: the solver "{}" tightens it)'
_TIGHTEST = " (the bound is for any rank, without penalties or constraints)"
# Within this gap, w = 0 counts as proved optimal.
_ZERO_GAP = 2e-3
_NO_SIGNAL = "The matrices are uncorrelated with the targets."
# Numeric targets of a greater spread are a likely cause of slow convergence.
_LARGE_SPREAD = 100


def judge(
    point: Point, run: Run, tol: float, solver: Any, name: str, certify: bool
) -> tuple[Result, str | None]:
    """The result, and what to warn of. `tol` is the caller's, since a solver can change the run's."""
    problem = run.problem
    seconds = run.seconds
    cpu_seconds = run.cpu_seconds
    # Whatever the solver worked on, its point is scored on centred data, which lose no digits to an offset.
    with run.presolved({"offset", *getattr(solver, "invariances", ())}) as presolved:
        verdict = _verdict(point, presolved, run, tol, solver, certify)
    status = verdict.status
    gap = run.gap(verdict.objective)
    warning = _remedy(problem, status, name)
    lost = verdict.lost_precision
    if lost:
        status = Status.INEXACT if warning is None else status
        warning = f"lost precision: {lost}. It claims no convergence or bound. Standardise the features."
    elif gap < -STEP_ACCURACY and verdict.violation <= FEASIBILITY_TOL:
        raise InputError(
            f"the conjugate of {problem.loss.name} is wrong: its bound {run.lower_bound:g} is too high"
        )
    elif verdict.is_constant:
        warning = _why_constant(run, gap, presolved)

    result = Result(
        w=point.w,
        r=point.r,
        b=point.b,
        v=point.v,
        objective=verdict.objective,
        lower_bound=None if lost else run.lower_bound,
        dual=None if lost else run.dual,
        status=status,
        n_iter=run.n_iter,
        seconds=seconds,
        cpu_seconds=cpu_seconds,
        history=run.history,
        violation=verdict.violation,
        solver=name,
        _metrics=run.metrics or None,
        _of_matrices=None if problem.has_bags else True,
    )
    if status is Status.CONVERGED and max(tol, _LOOSE_GAP) < gap < np.inf:
        is_free_bound = getattr(solver, "solves_free_rank", False) or problem.n_heads is None
        vars(result).update(_gap_note=_TIGHTEST if is_free_bound else _LOOSE.format(_searcher()))
    return result, warning and f"{name} {warning}"


class _Verdict(NamedTuple):
    status: Status
    objective: float
    violation: float
    lost_precision: str | None
    is_constant: bool


def _verdict(
    given: Point, presolved: Presolved[JointProblem], run: Run, tol: float, solver: Any, certify: bool
) -> _Verdict:
    """On the `given` point of the stated problem, while `run` is that of the `presolved` one."""
    problem = presolved.problem
    point = given
    objective = np.nan
    violation = np.nan
    if all(np.isfinite(part).all() for part in given):
        with np.errstate(over="ignore", invalid="ignore"):
            point = presolved.reduced(given)
            objective = problem.objective(*point)
            if list(map(np.shape, point)) != list(map(np.shape, given)):
                # What lies outside the span adds to no score, but it does to the norms.
                objective += presolved.unit * presolved.stated.regularizer(given.w, given.r, given.v)
                objective -= problem.regularizer(point.w, point.r, point.v)
            violation = problem.violation(*point)
    if certify and problem.loss.has("gradient") and np.isfinite(objective) and run.gap(objective) > tol:
        # A smooth loss has multipliers at every point, whether or not the solver gave any.
        run.certify(problem.multipliers(problem.scores(*point)))
    # What a solver has proved on raw data may be the work of rounding.
    is_sound = "offset" in getattr(solver, "invariances", ()) or not presolved.is_centred
    status = _status(point, run, objective, violation, tol, solver if is_sound else None)
    has_claim = status is Status.CONVERGED or run.lower_bound is not None
    lost = _lost_precision(problem, point, given.b, objective, tol) if certify or has_claim else None
    is_constant = certify and status is Status.CONVERGED and _is_constant(problem, point)
    return _Verdict(status, objective / presolved.unit, violation, lost, is_constant)


def _status(point: Point, run: Run, objective: float, violation: float, tol: float, solver: Any) -> Status:
    stopped = limit_reached(run)
    claim = stopped or Status(run.status or Status.FINISHED)
    if violation > FEASIBILITY_TOL:
        if claim is Status.INFEASIBLE and run.proves_infeasible():
            return Status.INFEASIBLE
        return stopped or Status.NO_FEASIBLE_POINT
    if not np.isfinite(objective):
        return Status.FAILED
    gap = run.gap(objective)
    if gap <= tol or (claim is Status.CONVERGED and _bears_out(run.problem, point, tol, gap, solver)):
        return Status.CONVERGED
    return stopped or Status.FINISHED


def _remedy(problem: JointProblem, status: Status, name: str) -> str | None:
    remedy = REMEDIES.get(status)
    if status in (Status.INEXACT, Status.FAILED):
        able = [*preferred(problem), *(item for item in SOLVERS.values() if item.objection(problem) is None)]
        if others := [item.name for item in able if item.name != name]:
            remedy = f"{remedy} Or try the solver {others[0]}."
    if remedy and problem.score_unit > _LARGE_SPREAD:
        remedy += f" Standardise the targets too: their spread of {problem.score_unit:.1g} acts as a large C."
    return remedy


def _searcher() -> str:
    """The name of a solver that tries many starts, and bounds them by the free problem."""
    return next(name for name, solver in SOLVERS.items() if solver.solves_free_rank)


def _why_constant(run: Run, gap: float, presolved: Presolved[JointProblem]) -> str:
    """The warning for a converged w = 0, with the C at which that changes, as far as it is known."""
    problem = run.problem
    same = "so every bag gets the same score"
    if problem.is_plain and problem.loss.has("gradient"):
        with suppress(TooLargeError):
            critical = problem.critical_C()
            if np.isinf(critical):
                return f"found that w = 0 is optimal at every C, {same}. {_NO_SIGNAL}"
            if critical >= problem.C:
                return f"found that w = 0 is optimal, {same}. C is too small: raise it above {critical:.3g}."
    if not problem.is_plain and gap > _ZERO_GAP:
        return f"ended at w = 0, {same}. Raise C, or weaken the problem's {' or '.join(problem.terms)}."
    if gap > _ZERO_GAP:
        remedy = f"raise it, balance the classes, or try {_searcher()}"
        return f"ended at w = 0, {same}. C may be too small: {remedy}."
    # The multipliers that prove w = 0 still do when they grow with C, until their dual matrix has norm 1.
    remedy = "raise it"
    if problem.is_plain and problem.covariates is None and run.dual is not None:
        norm = presolved.problem.spectrum(presolved.unit * run.dual).values[0]
        if 0 < norm < 1:
            remedy += f" above {problem.C / norm:.3g} at least"
    return f"found that w = 0 is optimal, {same}. C is too small: {remedy}."


def _is_constant(problem: JointProblem, point: Point) -> bool:
    """Whether all the bags get the same scores, although their targets differ."""
    spread = np.ptp(problem.scores(*point), axis=0).max()
    return bool(spread <= 1e-4 * problem.score_unit and np.ptp(problem.y, axis=0).any())


def _bears_out(problem: JointProblem, point: Point, tol: float, gap: float, solver: Any) -> bool:
    """Whether a claim of convergence holds although the gap is open."""
    if problem.n_heads is None:
        if not (is_registered(solver) and solver.trusted_gap):
            return False
        # Terms in W leave no bound here, so such a solver has measured its own gap.
        return gap <= solver.trusted_gap or problem.has_matrix_terms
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
    if steps is None:
        return False
    steps.sharpen()
    least = objective - _GAIN_ALLOWANCE * accuracy * abs(objective)
    return all(
        step and soft.objective(*step.point) - step.error() >= least
        for step in (steps("w", point), steps("r", point))
    )


def _lost_precision(
    problem: JointProblem, point: Point, stated_bias: Floats, objective: float, tol: float
) -> str | None:
    """Why float64 cannot vouch for the objective, if it cannot."""
    if np.isnan(objective):
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        share = _rounding_error(problem, point, stated_bias) / abs(objective or 1.0)
    if share > max(tol, STEP_ACCURACY):
        return f"rounding alone may change the objective by {100 * min(share, 1.0):.2g}%"
    return None


def _rounding_error(problem: JointProblem, point: Point, stated_bias: Floats) -> float:
    """How far rounding can move the objective, which is far where the scores' terms nearly cancel."""
    w, r, b = point[:3]
    b = np.maximum(np.abs(b), np.abs(stated_bias))
    rows, columns = problem.products.entry_bounds
    y = problem.y
    errors = EPSILON * (np.einsum("lik,ik->il", rows @ np.abs(w), columns @ np.abs(r)) + b)
    if problem.covariate_products is not None and point.v is not None:
        errors += EPSILON * np.outer(problem.covariate_products.norms, np.linalg.norm(point.v, axis=1))
    if problem.is_hard_margin:
        return float(errors[problem.costs > 0].max() * (np.vdot(w, w) + np.vdot(r, r)) / 2)
    # Each bag's own label is pushed against, so that a loss of score differences moves too.
    scores = problem.scores(*point)
    push = errors * (y if problem.loss.task == "classification" else 1)
    change = problem.loss.value(y, scores + push) - problem.loss.value(y, scores - push)
    return problem.total(np.abs(change)) / 2
