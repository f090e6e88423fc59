"""The augmented Lagrangian solver, which grows the heads until it proves a duality gap."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from wgi.core.types import Floats
from wgi.solvers._common.algorithm import Algorithm
from wgi.solvers._common.factors import descent_directions, refactored
from wgi.solvers._smooth.phase import Landscape, SmoothPhase, spare_values
from wgi.solvers.alternating import Alternating
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point, Status, UnsupportedProblemError, relative_gap
from wgi.solvers.run import Run

_FIRST_HEADS = 8
_FIXED_HEAD_ROUNDS = 20


@dataclass(frozen=True)
class Lagrangian(Algorithm):
    """All factors at once. With free heads it converges when the relative duality gap is within `tol`.
    With a fixed number the gap need not close, so the alternation finishes at a partial optimum.
    """

    name: ClassVar[str] = "lagrangian"
    default_tol: ClassVar[float] = 1e-3
    default_max_iter: ClassVar[int] = 1000

    def check(self, problem: JointProblem) -> None:
        super().check(problem)
        if not problem.is_plain:
            raise UnsupportedProblemError(
                "lagrangian cannot honour non-negative weights, an anchor, a penalty or constraints: "
                "set n_heads and use an alternating solver"
            )
        spare_values(problem, problem.n_heads or min(2 * _FIRST_HEADS, problem.n_features + 1))

    def _solve(self, problem: JointProblem, run: Run) -> Point:
        landscape = Landscape(problem, run.is_late)
        values, directions = descent_directions(landscape.slope_at_zero)
        best, dual = landscape.zero_point(), problem.within_unit_norm(landscape.alpha_at_zero, values[0])
        objective = problem.objective(*best)
        if run.warm and (warm_objective := problem.objective(*run.init)) < objective:
            best, objective = run.init, warm_objective
        phase = SmoothPhase(landscape, _first_point(landscape, directions, run))
        is_free = problem.n_heads is None

        recorded = objective
        while (gap := relative_gap(objective, dual.sum())) > run.tol:
            if run.record(*best, dual, advance=bool(phase.objective < np.inf)):
                return best
            if not is_free and (run.n_iter >= _FIXED_HEAD_ROUNDS or phase.primal_error <= run.tol / 10):
                return Alternating().continue_from(best, problem, run)
            recorded = objective
            phase.round(0.1 * (gap if is_free else min(phase.primal_error, gap)))
            if phase.objective < objective:
                best, objective = phase.best, phase.objective
            alpha = problem.balanced(phase.alpha)
            matrix = problem.dual_matrix(alpha)
            norm = descent_directions(matrix)[0][0]
            alpha = problem.within_unit_norm(alpha, norm * (1 + 1e-11))
            dual = alpha if alpha.sum() > dual.sum() else dual
            if is_free:
                phase.point = _grown(phase.point, matrix, 1 + max(run.tol, norm - 1) / 2)
                phase.rebalance(relative_gap(phase.objective, alpha.sum()) - phase.primal_error)
            else:
                phase.stiffness *= 1.5
        if is_free:
            best = _fewest_heads(problem, best, min(recorded, dual.sum() * (1 + run.tol)))
        run.record(*best, dual)
        run.status = Status.CONVERGED
        return best


def _first_point(landscape: Landscape, directions: Floats, run: Run) -> Point:
    problem = landscape.problem
    w, r, _ = run.init
    if run.warm and r.any():
        # A head with a zero factor has no gradient, so it would stay at zero.
        is_live = w.any(axis=(0, 1)) & r.any(axis=0)
        return run.init if is_live.all() else landscape.start_at(problem.point_at(r[:, r.any(axis=0)]).r)
    k = problem.n_heads or min(_FIRST_HEADS, problem.n_scores * problem.n_features)
    return landscape.start_at(problem.point_at(directions[:, :k]).r)


def _grown(point: Point, matrix: Floats, threshold: float) -> Point:
    """`point` with a small new head for each singular value above `threshold` that its heads leave out."""
    w, r, b = refactored(point, cutoff=1e-7)
    left, right = np.linalg.qr(w.reshape(len(matrix), -1))[0], np.linalg.qr(r)[0]
    rest = matrix - matrix @ right @ right.T
    rest -= left @ (left.T @ rest)
    values, directions = descent_directions(rest)
    count = min(np.count_nonzero(values > threshold), max(2, r.shape[1]))
    if count == 0:
        return Point(w, r, b)
    new_r = 0.1 * np.linalg.norm(r) / np.sqrt(r.shape[1]) * directions[:, :count]
    new_w = (rest @ new_r / values[:count]).reshape(*w.shape[:2], count)
    return Point(np.concatenate([w, new_w], axis=2), np.hstack([r, new_r]), b)


def _fewest_heads(problem: JointProblem, point: Point, ceiling: float) -> Point:
    """The leading heads of `point`, as few as keep the objective within `ceiling`."""
    for k in range(point.r.shape[1], 0, -1):
        fewer = refactored(point, k)
        if problem.objective(*fewer) > ceiling:
            break
        point = fewer
    return point
