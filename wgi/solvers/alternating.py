"""Block coordinate descent (alternating minimisation) for the joint problem at a fixed rank.

The problem is biconvex. A round minimises exactly over (w, v, b) and then over (r, v, b), gives each head's
factors equal norms, and restarts any zero head along a leading singular vector of the dual matrix. It stops
when a round gains less than `tol` and both steps' duality gaps are small. That is a partial optimum.

Gorski, Pfeuffer and Klamroth, Biconvex sets and optimization with biconvex functions (2007).
Pirsiavash, Ramanan and Fowlkes, Bilinear classifiers for visual recognition (2009).
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from wgi.core.checks import check_number
from wgi.core.errors import InputError
from wgi.core.types import Floats
from wgi.solvers._common.algorithm import Algorithm, Rank, Support, register
from wgi.solvers._common.blocks import STEP_ACCURACY, Step, StepSolver
from wgi.solvers._common.factors import best_rescaled, descent_directions, rescaled, without_heads, zero_heads
from wgi.solvers._common.settings import TERMS
from wgi.solvers._common.starts import starting_point
from wgi.solvers._qp.cvxpy_backend import check_installed, check_size
from wgi.solvers._qp.hinge_qp import QPSolver
from wgi.solvers._qp.steps import DenseSteps
from wgi.solvers.cvxpy_steps import CvxpySteps
from wgi.solvers.penalties import has
from wgi.solvers.problem import FEASIBILITY_TOL, JointProblem
from wgi.solvers.result import Point, Status
from wgi.solvers.run import Run

# The lower bound costs m³, which past this many features would outweigh the solve itself.
WIDEST_CERTIFIED = 2048
# A step's own account of its loss is believed where it shows a gain that rounding could not explain.
_CLEAR_GAIN = 1e-6
# A zero head is restarted along a singular vector whose value is above this, until so many tries have failed.
_WORTH_A_HEAD = 1 + 1e-3
_FAILED_RESTARTS = 8


@dataclass(frozen=True)
class Alternating(Algorithm):
    """Block coordinate descent at a fixed rank: the solvers `alternating:native` and the like.

    A round minimises exactly over w and the bias, and then over r and the bias. It stops at a partial
    optimum, when a round gains less than `tol`, relatively. A step counts as solved when its duality gap is
    within 1e-5 of the objective, or `tol` if that is more. Where a penalty or constraint leaves no formula
    for the gap, the back end's claimed objective is compared with the true one.

    Parameters
    ----------
    qp : str or callable, default="native"
        What solves each step. `native` has wgi's own active-set and interior-point methods for the hinge.
        `libsvm` needs the hinge, two classes and no other terms. Any installed cvxpy solver takes every loss
        and term. Your own function takes a `HingeQP` and gives its x, its b and each row's multiplier, which
        are checked by duality.
    init : str, array, tuple or callable, default="unweighted"
        The start, unless `solve` is given one, and in the same forms.
    rescale : bool, default=True
        Give each head's w and r equal norms after each step.
    proximal : float, default=0.0
        Add ½ proximal ‖x − x_previous‖² to each step.
    qp_options : dict, optional
        Keywords for cvxpy's `solve`.

    References
    ----------
    Gorski, Pfeuffer and Klamroth, Biconvex sets and optimization with biconvex functions (2007).
    """

    qp: str | QPSolver = "native"
    init: Any = "unweighted"
    rescale: bool = True
    proximal: float = 0.0
    qp_options: dict[str, Any] = field(default_factory=dict)

    default_tol: ClassVar[float] = 1e-6
    default_max_iter: ClassVar[int] = 500

    def __post_init__(self) -> None:
        check_number("proximal", self.proximal, allow_zero=True)
        if not (isinstance(self.qp, str) or callable(self.qp)):
            raise InputError(f"qp must be a solver's name or a function, not {self.qp!r}")

    @property
    def name(self) -> str:
        return f"alternating:{self.qp.lower() if isinstance(self.qp, str) else 'custom'}"

    @property
    def _uses_cvxpy(self) -> bool:
        return isinstance(self.qp, str) and self.qp.lower() not in ("native", "libsvm")

    @property
    def supports(self) -> dict[Rank, Support]:
        if self._uses_cvxpy:
            return {"fixed": Support(TERMS, ("cvxpy",), ("__call__",))}
        return {"fixed": Support(("covariates", "ridge", "anchor", "nonnegative"), ("hinge",))}

    @property
    def invariances(self) -> tuple[str, ...]:
        if not isinstance(self.init, str):
            return ()
        # Centring changes no step. A new unit may change the start, which the reference method must keep.
        return ("offset", "units") if self.qp in ("native", "libsvm") else ("offset",)

    @property
    def proves_partial_optimum(self) -> bool:
        return not self.proximal

    def with_back_end(self, back_end: str) -> "Alternating":
        return Alternating(back_end)

    def is_usual_for(self, problem: JointProblem) -> bool:
        return self.qp != "libsvm" and (problem.is_hinge or self.qp != "osqp")

    def objection(self, problem: JointProblem) -> str | None:
        if self.name == "alternating:libsvm" and (problem.n_scores > 1 or self.proximal or problem.terms):
            return "needs both steps to be plain SVMs: two classes, no proximal term and no other terms"
        return super().objection(problem)

    def check_installed(self) -> None:
        if self._uses_cvxpy:
            check_installed(str(self.qp))

    def check_size(self, problem: JointProblem) -> None:
        if self._uses_cvxpy and problem.n_heads:
            n_rows = problem.y.size
            if problem.nonnegative:
                n_rows += problem.bags.n_instances * problem.n_heads
            check_size(
                n_rows, n_rows * max(problem.matrix_shape) * problem.n_heads, "Use alternating:native."
            )

    def minimize(self, problem: JointProblem, run: Run) -> Point:
        start = run.init if run.warm else starting_point(problem, self.init, run.rng)
        return self.continue_from(start, problem, run)

    def continue_from(self, start: Point, problem: JointProblem, run: Run) -> Point:
        """Alternate from a point, as the end of another solver's run.

        Parameters
        ----------
        start : tuple
            The point (w, r, b), with v if there are covariates.
        problem : JointProblem
            A problem with a finite C and a fixed rank.
        run : Run
            The other solver's run, whose history goes on.

        Returns
        -------
        Point
            The best point.
        """
        return alternate(problem, run, start, self.step_solver(problem, run), self.rescale)

    def step_solver(self, problem: JointProblem, run: Run) -> StepSolver:
        if self.name == "alternating:libsvm":
            # scikit-learn is slow to import, and no other solver needs it.
            from wgi.solvers._qp.libsvm import Libsvm

            return DenseSteps(problem, self.proximal, Libsvm(run))
        if not self._uses_cvxpy:
            return DenseSteps(problem, self.proximal, self.qp if callable(self.qp) else None, run.is_late)
        self.check_size(problem)
        return CvxpySteps(problem, self.proximal, str(self.qp).upper(), self.qp_options, run)


def alternate(
    problem: JointProblem, run: Run, start: Point, steps: StepSolver, rescale: bool = True
) -> Point:
    """Rounds of a step in w and a step in r, by any solver of `steps`, until neither gains."""
    best = _Incumbent(problem, start, rescale)
    alpha = None
    while run.status is None:
        before = best.objective if best.is_feasible else np.inf

        w_step = steps("w", best.point)
        if w_step is not None:
            best.offer_step(w_step)
            alpha = _restart_zero_heads(best, w_step, steps)
        if best.is_feasible and run.record(*best.point, advance=False):
            break

        r_step = steps("r", best.point)
        if r_step is not None:
            best.offer_step(r_step)
        if best.is_feasible:
            run.record(*best.point)

        is_stalled = not best.is_feasible or before <= best.objective + run.tol * abs(best.objective)
        if is_stalled:
            run.status = _verdict(best, [w_step, r_step], steps, run) or run.status
    if problem.matrix_shape[1] - 1 <= WIDEST_CERTIFIED:
        run.certify(alpha)
    return best.point


class _Incumbent:
    """The best point so far. A step that an inexact answer made worse never replaces it."""

    def __init__(self, problem: JointProblem, start: Point, rescale: bool) -> None:
        self.problem = problem
        self.point = start
        self.rescale = rescale
        # A penalty can be undefined at the start, which any other point then improves on.
        self.objective = float(np.fmin(problem.objective(*start), np.inf))
        self.violation = problem.violation(*start)
        self.restarts_left = _FAILED_RESTARTS

    @property
    def is_feasible(self) -> bool:
        return self.violation <= FEASIBILITY_TOL

    def offer(self, point: Point, loss: float | None = None) -> bool:
        """Move to `point` if it is no worse. Until a feasible point is known, feasibility comes first."""
        problem = self.problem
        objective = np.inf if loss is None else problem.regularizer(point.w, point.r, point.v) + loss
        if not objective < (1 - _CLEAR_GAIN) * self.objective:
            objective = problem.objective(*point)
        violation = problem.violation(*point)
        if self.is_feasible:
            is_better = violation <= FEASIBILITY_TOL and objective <= self.objective
        else:
            is_better = violation <= self.violation + FEASIBILITY_TOL and np.isfinite(objective)
        if is_better:
            self.point = point
            self.objective = objective
            self.violation = violation
        return is_better

    def offer_step(self, step: Step) -> bool:
        """Offer its point with equal norms of w and r. With extra terms that may be worse, so try both."""
        if not self.rescale:
            return self.offer(step.point)
        problem = self.problem
        is_zero = zero_heads(problem, step.point)
        if problem.is_plain and not is_zero.any():
            return self.offer(rescaled(step.point), step.loss)
        live = without_heads(problem, step.point, is_zero) if is_zero.any() else step.point
        balanced = best_rescaled(problem, live) if has(problem.penalty, "value") else rescaled(live)
        is_taken = self.offer(step.point)
        return (self.is_feasible and self.offer(balanced)) or is_taken


def _restart_zero_heads(best: _Incumbent, step: Step, steps: StepSolver) -> Floats:
    """Point zero heads along the dual matrix's top singular vectors. Returns the latest multipliers."""
    problem = best.problem
    is_zero = zero_heads(problem, step.point)
    if not (best.restarts_left and is_zero.any()):
        return step.alpha
    heads = np.flatnonzero(is_zero)

    def guide(step: Step) -> Floats:
        return step.central_alpha() if step.central_alpha and is_zero.all() else step.alpha

    def are_still_zero(trial: Step) -> bool:
        return bool(zero_heads(problem, trial.point)[heads].all())

    guides = [guide(step)]
    length = 1.0
    while best.restarts_left:
        # With w = 0 the multipliers are not unique, and their average is the better guide.
        alpha = problem.balanced(np.mean(guides, axis=0))
        values, vectors = descent_directions(problem.dual_matrix(alpha), len(heads))
        count = np.count_nonzero(values > _WORTH_A_HEAD)
        if count == 0:
            break
        r = np.where(is_zero, 0.0, step.point.r)
        r[:, heads[:count]] = length * problem.lift(vectors[:, :count])
        trial = steps("w", step.point._replace(w=np.where(is_zero, 0.0, step.point.w), r=r))
        if trial is None:
            break
        if problem.constraints is not None and not are_still_zero(trial):
            # The new direction knows nothing of the constraints, so an r step brings it within them.
            trial = steps("r", trial.point) or trial
        if are_still_zero(trial):
            guides.append(guide(trial))
        elif best.offer_step(trial):
            return trial.alpha
        else:
            length /= 4
        best.restarts_left -= 1
    return alpha


def _verdict(best: _Incumbent, last: list[Step | None], steps: StepSolver, run: Run) -> Status | None:
    """Why a round brought no progress, or None if another is worth trying."""
    allowed = max(run.tol, STEP_ACCURACY) * abs(best.objective)
    # An answer that breaks the constraints proves nothing, however low its objective.
    if best.is_feasible and all(
        step and step.error() <= allowed and best.problem.violation(*step.point) <= FEASIBILITY_TOL
        for step in last
    ):
        return Status.CONVERGED
    if run.is_late():
        return Status.TIME_LIMIT
    if steps.sharpen():
        return None
    if not best.is_feasible:
        return Status.NO_FEASIBLE_POINT
    return Status.INEXACT if all(last) else Status.FAILED


register(Alternating("native"), preference=0)
register(Alternating("libsvm"))
register(Alternating("osqp"))
register(Alternating("clarabel"), preference=3)
