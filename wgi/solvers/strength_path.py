"""Superseded by `continuation`."""

from wgi.solvers.continuation import Continuation, critical_point
from wgi.solvers.driver import solve
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point


class StrengthPath:
    def __init__(self, problem: JointProblem, guess: Point | None = None, tol: float | None = None) -> None:
        found = critical_point(problem, guess, tol)
        self.start = found.point
        self.critical = found.factor
        self.least_sigma = found.least_sigma
        self.problem_at = found.problem_at

    def point_at(self, strength: float, before: Point) -> Point:
        return solve(self.problem_at(strength), Continuation(), init=before, certify=False).point
