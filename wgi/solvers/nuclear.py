"""The convex problem in W, with its nuclear norm, as a semidefinite program for a cvxpy solver.

The iteration and the stopping rule are that solver's. It is the reference for the other solvers at a free
rank.

Recht, Fazel and Parrilo, Guaranteed minimum-rank solutions of linear matrix equations via nuclear norm
minimization (2010).
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from wgi.core.errors import InputError
from wgi.solvers._common import lazy_cvxpy as cp
from wgi.solvers._common.algorithm import Algorithm, Rank, Support, register
from wgi.solvers._common.factors import refactored
from wgi.solvers._common.settings import MATRIX_TERMS
from wgi.solvers._qp.cvxpy_backend import check_size, installed_solver, run_cvxpy
from wgi.solvers.cvxpy_steps import loss_terms, matrix_terms, solved_point
from wgi.solvers.problem import FEASIBILITY_TOL, JointProblem
from wgi.solvers.result import Point, Status, relative_gap
from wgi.solvers.run import Run


@dataclass(frozen=True)
class Nuclear(Algorithm):
    r"""The free-rank problem as a semidefinite program, for a cvxpy solver: `nuclear:scs` and the like.

    .. math:: \min_{W, b} \ \|W\|_* + \tfrac{\text{ridge}}{2} \|W\|^2 + C \sum_i s_i\, \ell(y_i, f_i)

    Its answer counts as converged only if its multipliers also prove a gap of 1%. No dual formula covers
    a `matrix_penalty` or `matrix_constraints`. With them, converged means that the solver says so, that the
    point is feasible, and that its true objective is within 1% of the solver's own figure.

    Parameters
    ----------
    back_end : str, default="scs"
        An installed cvxpy solver of semidefinite programs. It keeps its own tolerances, except that SCS
        takes `tol` as its `eps_abs` and `eps_rel`.
    options : dict, optional
        Keywords for cvxpy's `solve`, which prevail over those.

    References
    ----------
    Recht, Fazel and Parrilo, Guaranteed minimum-rank solutions of linear matrix equations via nuclear norm
    minimization (2010).
    """

    back_end: str = "scs"
    options: dict[str, Any] = field(default_factory=dict)

    default_tol: ClassVar[float] = 1e-4
    default_max_iter: ClassVar[int] = 100_000
    supports: ClassVar[dict[Rank, Support]] = {
        "free": Support(("covariates", "ridge", *MATRIX_TERMS), ("cvxpy",))
    }
    # A solver's multipliers are rougher than its point, so the gap that they prove overstates its error.
    trusted_gap: ClassVar[float] = 1e-2

    @property
    def name(self) -> str:
        return f"nuclear:{self.back_end.lower()}"

    def with_back_end(self, back_end: str) -> "Nuclear":
        return Nuclear(back_end)

    def is_usual_for(self, problem: JointProblem) -> bool:
        return self.back_end == "scs"

    def check_installed(self) -> None:
        installed_solver(self.back_end)

    def check_size(self, problem: JointProblem) -> None:
        m, width = problem.matrix_shape
        n_values = problem.y.size * (m * width + problem.n_covariates)
        if self.back_end.upper() != "SCS":
            # An interior-point method factors a dense block with a row for each entry of the cone.
            n_values += (problem.n_scores * m + width) ** 4 // 40
        check_size(problem.y.size, n_values, "Use lagrangian.")

    def minimize(self, problem: JointProblem, run: Run) -> Point:
        n_scores = problem.n_scores
        m, width = problem.matrix_shape
        moments = problem.matrices.reshape(problem.n_bags, -1)
        stacked = cp.Variable((n_scores * m, width))
        b, loss, margins = loss_terms(problem, moments @ cp.reshape(stacked, (n_scores, -1), order="C").T)
        if problem.ridge:
            loss += problem.ridge / 2 * cp.sum_squares(stacked)
        # Trying the penalty on numbers first names any fault in it.
        problem.objective(*run.init)
        penalty, constraints = matrix_terms(problem, stacked)
        program = cp.Problem(cp.Minimize(cp.normNuc(stacked) + loss + penalty), [margins, *constraints])

        solver = self.back_end.upper()
        limits: dict[str, dict[str, Any]] = {
            "SCS": {"eps_abs": run.tol, "eps_rel": run.tol, "max_iters": run.max_iter},
            "CLARABEL": {"max_iter": run.max_iter},
        }
        if not run_cvxpy(program, solver, run, limits.get(solver, {}) | self.options):
            if program.status == cp.UNBOUNDED and problem.matrix_penalty is not None:
                raise InputError("with this matrix_penalty the objective is unbounded below")
            failure = Status.NO_FEASIBLE_POINT if "infeasible" in str(program.status) else Status.FAILED
            run.status = Status.TIME_LIMIT if run.is_late() else failure
            return run.init
        if constraints and max(np.max(item.violation()) for item in constraints) > FEASIBILITY_TOL / 10:
            # A first-order solver meets constraints only roughly. The projection has no data, so is quick.
            rough = stacked.value
            nearest = cp.Problem(cp.Minimize(cp.sum_squares(stacked - rough)), constraints)
            if not run_cvxpy(nearest, "SCS", run, {"eps_abs": 1e-9, "eps_rel": 1e-9}):
                stacked.value = rough
        W = stacked.value.reshape(n_scores, m, width)
        point = refactored(solved_point(program, W, np.eye(width), b), cutoff=1e-8)
        run.n_iter = (program.solver_stats.num_iters or 1) - 1
        run.record(point.w, point.r, point.b, margins.dual_value, v=point.v)
        least = run.lower_bound if problem.is_plain else program.value
        is_near = least is None or abs(relative_gap(problem.objective(*point), least)) <= self.trusted_gap
        if program.status == cp.OPTIMAL and is_near:
            run.status = Status.CONVERGED
        run.status = run.status or Status.INEXACT
        return point


register(Nuclear("scs"), preference=4)
register(Nuclear("clarabel"))
