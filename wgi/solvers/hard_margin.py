"""The hard margin, approached through soft margins of growing C."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, sparse

from wgi.core.types import Floats
from wgi.solvers.problem import FEASIBILITY_TOL, JointProblem
from wgi.solvers.result import Point, Status
from wgi.solvers.run import Run

_SOFT_COSTS = 10.0 ** np.arange(0, 10)
_MOST_LP_VALUES = 2e7


def approach_hard_margin(
    solver: Callable[[JointProblem, Run], Point], problem: JointProblem, run: Run
) -> Point:
    """Raise C until the soft solution needs no slack, at which point it solves the hard problem too."""
    best, best_objective = None, np.inf

    def offer(point: Point, alpha: Floats | None = None) -> None:
        nonlocal best, best_objective
        least = problem.margins(*point)[problem.costs > 0].min()
        if least > 0:
            # A point that separates the classes reaches the margin once it is scaled up.
            scaled = Point(point.w / np.sqrt(least), point.r / np.sqrt(least), point.b / least)
            for candidate in (point, scaled):
                objective = problem.objective(*candidate)
                if objective < best_objective and problem.violation(*candidate) <= FEASIBILITY_TOL:
                    best, best_objective = candidate, objective
        if best is not None:
            run.record(*best, alpha, advance=False)

    point = run.init
    if run.warm:
        offer(point)
    # No multiplier exceeds twice the objective, so from a feasible start this much C never buys slack.
    first_cost = (
        1.0 if best is None else 2 * best_objective / problem.sample_weight[problem.sample_weight > 0].min()
    )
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
        if best_objective <= soft.objective(*point) * (1 + max(run.tol / 2, 10 * FEASIBILITY_TOL)):
            run.status = inner.status
            break
        if inner.status is Status.TIME_LIMIT:
            run.status = inner.status
            break
        if best is None and stage == 2 and _is_infeasible(problem, run):
            run.status = Status.INFEASIBLE
            break
    else:
        run.status = Status.NO_FEASIBLE_POINT if best is None else Status.INEXACT
    return point if best is None else best


def _is_infeasible(problem: JointProblem, run: Run) -> bool:
    """True if a linear program proves that no W, of any rank, separates some score's classes."""
    m, used = problem.n_features, problem.sample_weight > 0
    if problem.n_bags * m * (m + 1) > _MOST_LP_VALUES:
        return False
    rows, columns = np.triu_indices(m, m=m + 1)
    moments = problem.pool(np.eye(m + 1))[used][:, rows, columns]
    moments -= moments.mean(axis=0)
    sizes = np.abs(moments).max(axis=0)
    features = np.column_stack([moments / np.where(sizes > 0, sizes, 1.0), np.ones(len(moments))])
    for signs in problem.signs[used].T:
        answer = optimize.linprog(
            np.zeros(features.shape[1]),
            A_ub=sparse.csr_array(-signs[:, None] * features),
            b_ub=-np.ones(len(signs)),
            bounds=(None, None),
            options={"time_limit": float(np.clip(run.seconds_left, 1e-3, 60.0))},
        )
        if answer.status == 2:
            return True
    return False
