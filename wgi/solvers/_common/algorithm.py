"""What the built-in solvers share: each solves soft margins, and meets a hard one through growing C."""

from collections.abc import Callable

import numpy as np

from wgi.core.types import Floats
from wgi.solvers.problem import FEASIBILITY_TOL, JointProblem
from wgi.solvers.result import Point, Status, UnsupportedProblemError
from wgi.solvers.run import Run

_SOFT_COSTS = 10.0 ** np.arange(0, 10)


class Algorithm:
    """A solver that refuses what it cannot honour, and otherwise needs only `_solve` for a finite C."""

    def check(self, problem: JointProblem) -> None:
        """Raise `UnsupportedProblemError` unless it can solve `problem`."""
        if problem.is_redefined:
            raise UnsupportedProblemError(
                f"wgi's solvers cannot honour {type(problem).__name__}, which overrides what is solved: "
                "give JointProblem a penalty or constraints instead, or write a solver for it"
            )

    def _solve(self, problem: JointProblem, run: Run) -> Point:
        raise NotImplementedError

    def __call__(self, problem: JointProblem, run: Run) -> Point:
        self.check(problem)
        return (
            _approach_hard_margin(self._solve, problem, run)
            if problem.is_hard_margin
            else self._solve(problem, run)
        )


def require_of_loss(solver: str, problem: JointProblem, *methods: str) -> None:
    """Refuse a loss that lacks one of `methods`. "gradient or prox" is met by either."""
    for method in methods:
        if not any(map(problem.loss.has, method.split(" or "))):
            raise UnsupportedProblemError(
                f"{solver} needs a loss with a {method} method, and {problem.loss.name} has none"
            )


def first_that_honours(problem: JointProblem, *solvers: Algorithm) -> Algorithm:
    reasons = []
    for solver in solvers:
        try:
            solver.check(problem)
        except UnsupportedProblemError as error:
            reasons.append(str(error))
        else:
            return solver
    raise UnsupportedProblemError("no solver can honour this problem: " + "; ".join(dict.fromkeys(reasons)))


def ample_cost(problem: JointProblem, feasible: Point) -> float:
    """A C at which slack does not pay near `feasible`: no multiplier there exceeds twice the objective."""
    return 2 * _size(problem, feasible) / problem.sample_weight[problem.sample_weight > 0].min()


def _size(problem: JointProblem, point: Point) -> float:
    """The regulariser, with a negative penalty counted as positive."""
    norms = float(np.vdot(point.w, point.w) + np.vdot(point.r, point.r)) / 2
    return norms + abs(problem.regularizer(point.w, point.r) - norms)


def _approach_hard_margin(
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
        if best is None and stage == 2 and run.proves_infeasible():
            run.status = Status.INFEASIBLE
            break
    else:
        run.status = Status.NO_FEASIBLE_POINT if best is None else Status.INEXACT
    return point if best is None else best
