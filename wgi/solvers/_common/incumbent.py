"""The best point of several local runs, for a solver that is made of others."""

from typing import NamedTuple

import numpy as np

from wgi.core.types import Floats
from wgi.solvers._common.algorithm import Algorithm
from wgi.solvers.problem import FEASIBILITY_TOL, JointProblem
from wgi.solvers.result import Point
from wgi.solvers.run import Run


class _Merit(NamedTuple):
    """The less the better, and feasibility comes first."""

    is_infeasible: bool
    objective: float


class Incumbent:
    """The best `point` of all the local runs, which `run` records at the count of all their rounds."""

    def __init__(self, problem: JointProblem, run: Run) -> None:
        self.problem = problem
        self.run = run
        self.point = run.init
        self.merit = _Merit(is_infeasible=True, objective=np.inf)

    def descend(self, solver: Algorithm, start: Point | None, tol: float, max_iter: int | None = None) -> Run:
        """Run `solver` from `start`, and return its own run."""
        problem = self.problem
        run = self.run
        rounds_before = run.n_iter

        def offer(point: Point, objective: float) -> None:
            merit = _Merit(problem.violation(*point) > FEASIBILITY_TOL, objective)
            if merit <= self.merit:
                self.point = point
                self.merit = merit
            run.n_iter = rounds_before + inner.n_iter
            run.record(*self.point, advance=False, certify=False)

        def offer_recorded(point: Point, alpha: Floats | None) -> None:
            offer(point, inner.history[-1].objective)

        inner = run.inner(problem, start, tol=tol, max_iter=max_iter, listener=offer_recorded)
        answer = solver(problem, inner)
        run.certify(inner.dual)
        offer(answer, problem.objective(*answer))
        return inner
