"""The exact penalty method for a hard margin: solve with C = 1, 10, 100, ... until no slack is left.

Past the largest multiplier of the hard problem, the soft solution solves that too. It stops there, or when
Farkas' lemma proves the margin infeasible.

Nocedal and Wright, Numerical Optimization (2006), section 17.2.
"""

from collections.abc import Callable

import numpy as np

from wgi.core.types import Floats
from wgi.solvers.problem import FEASIBILITY_TOL, JointProblem
from wgi.solvers.result import Point, Status
from wgi.solvers.run import Run

_SOFT_COSTS = 10.0 ** np.arange(0, 10)
# If no point separates the classes after this stage, a proof that none can is worth its cost.
_PROOF_STAGE = 2


def ample_cost(problem: JointProblem, feasible: Point) -> float:
    """A C at which slack does not pay near `feasible`: no multiplier there exceeds twice the objective."""
    return 2 * _size(problem, feasible) / problem.sample_weight[problem.sample_weight > 0].min()


def _size(problem: JointProblem, point: Point) -> float:
    """The regulariser, with a negative penalty counted as positive."""
    norms = float(np.vdot(point.w, point.w) + np.vdot(point.r, point.r)) / 2
    return norms + abs(problem.regularizer(point.w, point.r, point.v) - norms)


def approach_hard_margin(
    solver: Callable[[JointProblem, Run], Point], problem: JointProblem, run: Run
) -> Point:
    """Raise C until the soft solution needs no slack, at which point it solves the hard problem too."""
    best = None
    best_objective = np.inf

    def offer(point: Point, alpha: Floats | None = None) -> None:
        nonlocal best, best_objective
        least = problem.margins(*point)[problem.costs > 0].min()
        if least > 0:
            # A point that separates the classes reaches the margin once it is scaled up.
            scaled = point.scaled(1 / least)
            for candidate in (point, scaled):
                objective = problem.objective(*candidate)
                if objective < best_objective and problem.violation(*candidate) <= FEASIBILITY_TOL:
                    best = candidate
                    best_objective = objective
        if best is not None:
            run.record(*best, alpha=alpha, advance=False)

    point = run.init
    if run.warm:
        offer(point)
    first_cost = 1.0 if best is None else ample_cost(problem, best)
    for stage, cost in enumerate(first_cost * _SOFT_COSTS):
        soft = problem.replace(C=cost)
        start = point if run.warm or point.w.any() else None
        # Half of the tolerance is left for scaling the soft point up to the margin.
        inner = run.inner(soft, start, tol=run.tol / 2, listener=offer)
        point = solver(soft, inner)
        offer(point, inner.dual)
        run.n_iter = max(run.n_iter, inner.n_iter)
        if run.status is Status.CONVERGED:
            break
        allowance = max(run.tol / 2, 10 * FEASIBILITY_TOL) * _size(problem, point)
        if best_objective <= soft.objective(*point) + allowance or inner.status is Status.TIME_LIMIT:
            run.status = inner.status
            break
        if best is None and stage == _PROOF_STAGE and run.proves_infeasible():
            run.status = Status.INFEASIBLE
            break
    else:
        run.status = Status.NO_FEASIBLE_POINT if best is None else Status.INEXACT
    return point if best is None else best
