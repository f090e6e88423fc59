"""The convex problem in W, with its nuclear norm, as a semidefinite program for a cvxpy solver.

The iteration and the stopping rule are that solver's. It is the reference for the other solvers at a free
rank.

Recht, Fazel and Parrilo, Guaranteed minimum-rank solutions of linear matrix equations via nuclear norm
minimization (2010).
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from wgi.core.errors import InputError
from wgi.core.types import Floats
from wgi.solvers._common import lazy_cvxpy as cp
from wgi.solvers._common.algorithm import Algorithm, Rank, Support, register
from wgi.solvers._common.factors import refactored
from wgi.solvers._common.settings import MATRIX_TERMS
from wgi.solvers._qp.cvxpy_backend import check_installed, check_size, run_cvxpy
from wgi.solvers.cvxpy_steps import loss_terms, matrix_terms, solved_point
from wgi.solvers.duality import Spectrum
from wgi.solvers.presolve import INVARIANCES
from wgi.solvers.problem import FEASIBILITY_TOL, JointProblem
from wgi.solvers.result import Point, Status, relative_gap
from wgi.solvers.run import Run

# With terms in W, SCS goes on at a tenth of its tolerance while the gap is open, down to this one.
_FINEST_TOL = 1e-10
# For the small programs in W alone, which hold no data.
_ACCURATE = {"eps_abs": 1e-9, "eps_rel": 1e-9}
# Singular values below this share of the largest are the back end's noise.
_NOISE = 1e-8


@dataclass(frozen=True)
class Nuclear(Algorithm):
    r"""The free-rank problem as a semidefinite program, for a cvxpy solver: `nuclear:scs` and the like.

    .. math:: \min_{W, b} \ \|W\|_* + \tfrac{\text{ridge}}{2} \|W\|^2 + C \sum_i s_i\, \ell(y_i, f_i)

    Its answer counts as converged only if its multipliers also prove a gap of 1%. For that, a
    `matrix_penalty` and `matrix_constraints` are replaced by a tangent from below, which a small program
    finds, and SCS goes on with smaller tolerances until the gap closes. The result does not report that
    bound, since it rests on the back end's accuracy.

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
    invariances = INVARIANCES

    @property
    def name(self) -> str:
        return f"nuclear:{self.back_end.lower()}"

    def with_back_end(self, back_end: str) -> "Nuclear":
        return Nuclear(back_end)

    def is_usual_for(self, problem: JointProblem) -> bool:
        return self.back_end == "scs"

    def check_installed(self) -> None:
        check_installed(self.back_end)

    def check_size(self, problem: JointProblem) -> None:
        height, width = problem.matrix_shape
        n_values = problem.y.size * (height * width + problem.n_covariates)
        if self.back_end.upper() != "SCS":
            # An interior-point method factors a dense block with a row for each entry of the cone.
            n_values += (problem.n_scores * height + width) ** 4 // 40
        check_size(problem.y.size, n_values, "Use lagrangian.")

    def minimize(self, problem: JointProblem, run: Run) -> Point:
        # Trying the penalty on numbers first names any fault in it.
        problem.objective(*run.init)
        program = _program(problem)
        best = run.init
        least = (True, np.inf)
        tol = run.tol
        while run.status is None:
            if not run_cvxpy(program.whole, self.back_end.upper(), run, self._options(tol, run)):
                run.status = _failure(problem, program, run)
                break
            point = _point(problem, program, run)
            # Recording counts one iteration itself.
            run.n_iter += (program.whole.solver_stats.num_iters or 1) - 1
            run.record(*point, alpha=program.margins.dual_value)
            objective = problem.objective(*point)
            rank = (problem.violation(*point) > FEASIBILITY_TOL, objective)
            if rank <= least:
                best = point
                least = rank
            run.status = self._verdict(program, least[1], tol, run)
            tol /= 10
        return best

    def _verdict(self, program: "_Program", objective: float, tol: float, run: Run) -> Status | None:
        """How the run ends, or None if SCS should go on from its answer at a smaller tolerance."""
        problem = run.problem
        if program.whole.status != cp.OPTIMAL:
            return run.status or Status.INEXACT
        if not problem.loss.has("conjugate"):
            return run.status or Status.FINISHED
        bound = _bound_by_tangent(problem, program, run) if problem.has_matrix_terms else run.lower_bound
        if bound is not None and abs(relative_gap(objective, bound)) <= self.trusted_gap:
            return Status.CONVERGED
        has_own_limits = bool({"eps_abs", "eps_rel", "max_iters"} & set(self.options))
        can_sharpen = self.back_end.upper() == "SCS" and not has_own_limits and tol > _FINEST_TOL
        # Without terms in W, `lagrangian` is the quicker way to an accurate answer.
        if problem.has_matrix_terms and can_sharpen:
            return run.status
        return run.status or Status.INEXACT

    def _options(self, tol: float, run: Run) -> dict[str, Any]:
        iterations_left = run.max_iter - run.n_iter
        match self.back_end.upper():
            case "SCS":
                return {"eps_abs": tol, "eps_rel": tol, "max_iters": iterations_left} | self.options
            case "CLARABEL":
                return {"max_iter": iterations_left} | self.options
        return self.options


class _Program(NamedTuple):
    """The `whole` program, and its variables.

    The constraint `margins` has the loss's multipliers. Any terms in W act on a copy of it, so that the
    constraint `link` has their slope.
    """

    whole: Any
    stacked: Any
    b: Any
    margins: Any
    link: Any


def _program(problem: JointProblem) -> _Program:
    height, width = problem.matrix_shape
    stacked = cp.Variable((problem.n_scores * height, width))
    by_score = cp.reshape(stacked, (problem.n_scores, -1), order="C")
    b, loss, margins = loss_terms(problem, problem.matrices.reshape(problem.n_bags, -1) @ by_score.T)
    if problem.ridge:
        loss += problem.ridge / 2 * cp.sum_squares(stacked)
    objective = cp.normNuc(stacked) + loss
    if not problem.has_matrix_terms:
        return _Program(cp.Problem(cp.Minimize(objective), [margins]), stacked, b, margins, None)
    copy = cp.Variable(stacked.shape)
    link = stacked == copy
    penalty, constraints = matrix_terms(problem, copy)
    whole = cp.Problem(cp.Minimize(objective + penalty), [margins, link, *constraints])
    return _Program(whole, stacked, b, margins, link)


def _failure(problem: JointProblem, program: _Program, run: Run) -> Status:
    """Why the back end gave no answer."""
    if program.whole.status == cp.UNBOUNDED and problem.matrix_penalty is not None:
        raise InputError("with this matrix_penalty the objective is unbounded below")
    if run.is_late():
        return Status.TIME_LIMIT
    return Status.NO_FEASIBLE_POINT if "infeasible" in str(program.whole.status) else Status.FAILED


def _point(problem: JointProblem, program: _Program, run: Run) -> Point:
    """The solved program's W as factors, within any constraints."""
    W = program.stacked.value
    if problem.matrix_constraints is not None:
        # A first-order solver meets constraints only roughly. The projection has no data, so is quick.
        nearest = cp.Variable(W.shape, value=W)
        constraints = matrix_terms(problem, nearest)[1]
        if any(np.max(item.violation()) > FEASIBILITY_TOL / 10 for item in constraints):
            projection = cp.Problem(cp.Minimize(cp.sum_squares(nearest - W)), constraints)
            if run_cvxpy(projection, "SCS", run, _ACCURATE):
                W = nearest.value
    w = W.reshape(problem.n_scores, *problem.matrix_shape)
    return refactored(solved_point(program.whole, w, np.eye(W.shape[1]), program.b), cutoff=_NOISE)


def _bound_by_tangent(problem: JointProblem, program: _Program, run: Run) -> float | None:
    """The lower bound that the solved program's multipliers give, for a problem with terms in W."""
    tangent = _tangent(problem, program, run)
    if tangent is None:
        return None
    alpha = problem.balanced(program.margins.dual_value)
    # With the tangent in the terms' place, the dual is the usual one for the dual matrix less the slope.
    spectrum = Spectrum.of(alpha, problem.dual_matrix(alpha) - tangent.slope)
    dual, bound = problem.certificate(spectrum)
    # The certificate may shrink the multipliers, and with them the slope. That mixes the tangent with a
    # level one: zero, or for a negative penalty its value here, which is only an estimate.
    share = np.abs(dual).max() / np.abs(alpha).max() if alpha.any() else 1 / max(spectrum.values[0], 1.0)
    return bound + share * tangent.intercept + (1 - share) * min(tangent.value, 0.0)


class _Tangent(NamedTuple):
    """intercept + ⟨slope, W⟩ is below the penalty within the constraints, and touches it at `value`."""

    intercept: float
    slope: Floats
    value: float


def _tangent(problem: JointProblem, program: _Program, run: Run) -> _Tangent | None:
    """One near the solved W and its rough slope: by Moreau's identity, a proximal step is exact in both."""
    W = program.stacked.value
    slope = program.link.dual_value
    steepness = max(float(np.linalg.norm(slope)), 1.0)
    # The unit of W is its own size or, if that is less, the size at which the slope would matter.
    size = max(float(np.linalg.norm(W)), abs(program.whole.value) / steepness) or 1.0
    scaled = cp.Variable(W.shape)
    penalty, constraints = matrix_terms(problem, size * scaled)
    target = W / size + slope / steepness
    objective = penalty / (size * steepness) + cp.sum_squares(scaled - target) / 2
    step = cp.Problem(cp.Minimize(objective), constraints)
    if not run_cvxpy(step, "SCS", run, _ACCURATE) or step.status != cp.OPTIMAL:
        return None
    slope = steepness * (target - scaled.value)
    value = float(np.sum(getattr(penalty, "value", penalty)))
    return _Tangent(value - size * float(np.vdot(slope, scaled.value)), slope, value)


register(Nuclear("scs"), preference=4)
register(Nuclear("clarabel"))
