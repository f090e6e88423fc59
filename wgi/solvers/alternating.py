"""The alternating biconvex scheme: an SVM in w, then a QP in r, until neither improves."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from wgi.core.checks import check_number
from wgi.core.types import Floats
from wgi.solvers._common.factors import descent_directions, rescaled, without_heads, zero_heads
from wgi.solvers._common.hard_margin import ample_cost, approach_hard_margin
from wgi.solvers._common.starts import starting_point
from wgi.solvers._qp.hinge_qp import QPSolver
from wgi.solvers._qp.steps import Block, DenseSteps, Step, StepSolver
from wgi.solvers.problem import FEASIBILITY_TOL, JointProblem, refuse_redefined
from wgi.solvers.result import Point, Status, UnsupportedProblemError
from wgi.solvers.run import Run

# A step counts as solved if its proved relative error is within `tol`, or within this if `tol` is less.
STEP_ACCURACY = 1e-5
_FAILED_RESTARTS = 8
# The lower bound costs m³, which past this many features would outweigh the solve itself.
_WIDEST_CERTIFIED = 2048


@dataclass(frozen=True)
class Alternating:
    """A solver for a fixed number of heads. It converges to a partial optimum.

    `qp`: `native`, `libsvm`, an installed cvxpy solver, or a function from a `HingeQP` to (x, b, alpha).
    `init`: the start, unless `solve` is given one: `unweighted`, `lda`, `random`, heads r, (w, r, b), or
    a function of the problem that gives one of these.
    `rescale`: give each head's w and r equal norms after each step.
    `proximal`: add ½ proximal ‖x − x_previous‖² to each step.
    `qp_options`: keywords for cvxpy's `solve`.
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
            raise ValueError(f"qp must be a solver's name or a function, not {self.qp!r}")

    @property
    def name(self) -> str:
        return f"alternating:{self.qp.lower() if isinstance(self.qp, str) else 'custom'}"

    @property
    def _uses_cvxpy(self) -> bool:
        return isinstance(self.qp, str) and self.qp.lower() not in ("native", "libsvm")

    def check(self, problem: JointProblem) -> None:
        refuse_redefined(problem, self.name)
        if problem.n_heads is None:
            raise UnsupportedProblemError(
                f"{self.name} needs a number of heads: for free heads use lagrangian"
            )
        if self._uses_cvxpy:
            from wgi.solvers._qp.cvxpy_backend import check_size, installed_solver

            installed_solver(str(self.qp))
            n_rows = problem.signs.size + problem.nonnegative * problem.bags.n_instances * problem.n_heads
            check_size(n_rows, n_rows * (problem.n_features + 1) * problem.n_heads, "Use alternating:native.")
        elif problem.has_cvxpy_terms:
            raise UnsupportedProblemError(
                f"{self.name} cannot honour a cvxpy penalty or constraints: use alternating:clarabel"
            )
        elif self.name == "alternating:libsvm" and (
            problem.n_scores > 1 or self.proximal or not problem.is_plain
        ):
            raise UnsupportedProblemError(
                f"{self.name} needs both steps to be plain SVMs: two classes, and no anchor, proximal term "
                "or non-negative weights. Use alternating:native"
            )

    def __call__(self, problem: JointProblem, run: Run) -> Point:
        self.check(problem)
        if problem.is_hard_margin:
            return approach_hard_margin(self, problem, run)
        start = run.init if run.warm else starting_point(problem, self.init, run.rng)
        return self.continue_from(start, problem, run)

    def continue_from(self, start: Point, problem: JointProblem, run: Run) -> Point:
        """Alternate from `start`, as the end of another solver's run on a soft-margin problem."""
        return _Alternation(problem, self._step_solver(problem, run), self.rescale, start).run(run)

    def _step_solver(self, problem: JointProblem, run: Run) -> StepSolver:
        if self.name == "alternating:libsvm":
            from wgi.solvers._qp.libsvm import Libsvm

            return DenseSteps(problem, self.proximal, Libsvm(run))
        if not self._uses_cvxpy:
            return DenseSteps(problem, self.proximal, self.qp if callable(self.qp) else None, run.is_late)
        from wgi.solvers._qp.cvxpy_backend import CvxpySteps

        return CvxpySteps(problem, self.proximal, str(self.qp).upper(), self.qp_options, run)


def polisher(problem: JointProblem) -> Alternating:
    """The fastest alternation that can honour `problem`."""
    return Alternating("clarabel" if problem.has_cvxpy_terms else "native")


def step_gains(problem: JointProblem, point: Point) -> Iterator[float]:
    """How much an exact w step, and an exact r step, would lower the objective at a feasible `point`."""
    soft = problem.replace(C=ample_cost(problem, point)) if problem.is_hard_margin else problem
    run = Run(soft, tol=0.0, max_iter=1, init=point, rng=np.random.default_rng(0))
    steps = polisher(soft)._step_solver(soft, run)
    for step in (steps("w", point), steps("r", point)):
        yield np.inf if step is None else problem.objective(*point) - soft.objective(*step.point)


class _Alternation:
    """The loop's state: the best point so far, which only `_offer` replaces."""

    def __init__(self, problem: JointProblem, steps: StepSolver, rescale: bool, start: Point) -> None:
        self.problem, self.steps, self.rescale = problem, steps, rescale
        # A penalty can be undefined at the start, which any other point then improves on.
        self.point, self.objective = (
            start,
            np.nan_to_num(problem.objective(*start), nan=np.inf, posinf=np.inf),
        )
        self.violation = problem.violation(*start)
        self.alpha: Floats | None = None
        self._restarts_left = _FAILED_RESTARTS

    def run(self, run: Run) -> Point:
        while run.status is None:
            before, was_feasible = self.objective, self._is_feasible
            errors = [self._step("w")]
            if self._is_feasible and run.record(*self.point, advance=False):
                break
            errors.append(self._step("r"))
            if self._is_feasible:
                run.record(*self.point)
            is_stalled = before == self.objective or before - self.objective <= run.tol * abs(self.objective)
            if not self._is_feasible or (is_stalled and was_feasible):
                run.status = self._verdict(errors, run) or run.status
        if self.problem.n_features <= _WIDEST_CERTIFIED:
            run.certify(self.alpha)
        return self.point

    @property
    def _is_feasible(self) -> bool:
        return self.violation <= FEASIBILITY_TOL

    def _verdict(self, errors: list[float | None], run: Run) -> Status | None:
        """Why a round brought no progress, or None if another is worth trying."""
        allowed = max(run.tol, STEP_ACCURACY) * abs(self.objective)
        if self._is_feasible and all(error is not None and error <= allowed for error in errors):
            return Status.CONVERGED
        if run.is_late():
            return Status.TIME_LIMIT
        if self.steps.sharpen():
            return None
        if not self._is_feasible:
            return Status.NO_FEASIBLE_POINT
        return Status.FAILED if None in errors else Status.INEXACT

    def _offer(self, point: Point) -> bool:
        """Move to `point` if it is no worse. Until a feasible point is known, feasibility comes first."""
        objective, violation = self.problem.objective(*point), self.problem.violation(*point)
        if self._is_feasible:
            is_better = violation <= FEASIBILITY_TOL and objective <= self.objective
        else:
            is_better = violation <= self.violation + FEASIBILITY_TOL and np.isfinite(objective)
        if is_better:
            self.point, self.objective, self.violation = point, objective, violation
        return is_better

    def _step(self, block: Block) -> float | None:
        """Take a step, and return its error: None if it failed."""
        step = self.steps(block, self.point)
        if step is None or not all(np.isfinite(part).all() for part in step.point):
            return None
        self.alpha = step.alpha if block == "w" else self.alpha
        is_zero = zero_heads(self.problem, step.point)
        self._offer_rescaled(step.point, is_zero)
        if block == "w" and is_zero.any():
            self._restart(step, is_zero)
        # An answer that breaks the constraints proves nothing, however low its objective.
        return step.error if self.problem.violation(*step.point) <= FEASIBILITY_TOL else np.inf

    def _offer_rescaled(self, point: Point, is_zero: np.ndarray) -> bool:
        if not self.rescale:
            return self._offer(point)
        balanced = rescaled(without_heads(self.problem, point, is_zero) if is_zero.any() else point)
        if self.problem.is_plain and not is_zero.any():
            return self._offer(balanced)
        is_taken = self._offer(point)
        return (self._is_feasible and self._offer(balanced)) or is_taken

    def _restart(self, step: Step, is_zero: np.ndarray) -> None:
        """Point the zero heads along the dual matrix's top singular vectors, if that lowers the objective."""
        problem, heads, length = self.problem, np.flatnonzero(is_zero), 1.0
        alphas = [step.alpha]
        while self._restarts_left:
            # With w = 0 the multipliers are not unique, and their average is the better guide.
            self.alpha = problem.balanced(np.mean(alphas, axis=0))
            values, vectors = descent_directions(problem.dual_matrix(self.alpha))
            count = min(len(heads), np.count_nonzero(values > 1 + 1e-3))
            if count == 0:
                return
            r = step.point.r * ~is_zero
            r[:, heads[:count]] = length * problem.lift(vectors[:, :count])
            trial = self.steps("w", Point(step.point.w * ~is_zero, r, step.point.b))
            if trial is None:
                return
            if problem.constraints is not None and not zero_heads(problem, trial.point)[heads].all():
                # The new direction knows nothing of the constraints, so an r step brings it within them.
                trial = self.steps("r", trial.point) or trial
            still_zero = zero_heads(problem, trial.point)
            if still_zero[heads].all():
                alphas.append(trial.alpha)
            elif self._offer_rescaled(trial.point, still_zero):
                self.alpha = trial.alpha
                return
            else:
                length /= 4
            self._restarts_left -= 1
