"""The two steps of the alternation in cvxpy: the reference for every other solver, and code to copy.

Each step is built anew, with explicit slacks for the hinge. A cvxpy Parameter of the features' size would
need memory quadratic in the bags, and some solvers mishandle `cp.pos`.
"""

from typing import Any, NamedTuple

import numpy as np

from wgi.core.types import Floats
from wgi.solvers._common import lazy_cvxpy as cp
from wgi.solvers._common.blocks import Step, block_errors
from wgi.solvers._qp.cvxpy_backend import run_cvxpy
from wgi.solvers.losses import costs_of
from wgi.solvers.penalties import constraint_list
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Block, Point
from wgi.solvers.run import Run

_V = "covariate_coefficients"
_SHARP_OPTIONS: dict[str, dict[str, Any]] = {
    "OSQP": {"eps_abs": 1e-7, "eps_rel": 1e-7, "max_iter": 100_000},
    "SCS": {"eps_abs": 1e-8, "eps_rel": 1e-8},
    "CLARABEL": {"tol_gap_abs": 1e-13, "tol_gap_rel": 1e-10, "tol_feas": 1e-10},
}


class CvxpyStep(NamedTuple):
    """A cvxpy `problem` in the variables b and one of w and r; the other is a constant.

    After solving, read `w.value`, `r.value`, `b.value` and the multipliers `margins.dual_value`.
    """

    problem: Any
    w: Any
    r: Any
    b: Any
    margins: Any

    @property
    def v(self) -> Any:
        """The covariates' coefficients, which are variables of both steps; None without covariates."""
        return self.problem.var_dict.get(_V)


def w_step(problem: JointProblem, r: Floats, *, proximal: float = 0.0, previous: Any = 0.0) -> CvxpyStep:
    """The convex program in w with r fixed: a linear model for each score, on the pooled bags Ā r.

    Parameters
    ----------
    problem : JointProblem
        A problem at a fixed rank.
    r : ndarray of shape (n_features + 1, n_heads)
        The heads.
    proximal : float, default=0.0
        Add ½ proximal ‖w − previous‖².
    previous : ndarray of shape (n_scores, n_features, n_heads), default=0.0
        The centre of that term.

    Returns
    -------
    CvxpyStep
        Call `step.problem.solve()`. Then read `step.w.value`, `step.b.value`, with covariates
        `step.v.value`, and the multipliers `step.margins.dual_value`.
    """
    pooled = problem.pool(r).reshape(problem.n_bags, -1)
    flat = cp.Variable((problem.n_scores, pooled.shape[1]))
    w = cp.reshape(flat, (problem.n_scores, problem.n_features, r.shape[1]), order="C")
    # cvxpy compiles an expression of three dimensions slowly, and warns of it.
    stacked = cp.reshape(flat, (-1, r.shape[1]), order="C")
    on_w = _on_factor(
        problem, stacked, r, proximal, np.broadcast_to(previous, w.shape).reshape(stacked.shape)
    )
    return _with_loss(problem, w, cp.Constant(r), pooled @ flat.T, on_w)


def r_step(problem: JointProblem, w: Floats, *, proximal: float = 0.0, previous: Any = 0.0) -> CvxpyStep:
    """The convex program in r with w fixed: one for all the scores, on the features Āᵀ w.

    Parameters
    ----------
    problem : JointProblem
        A problem at a fixed rank.
    w : ndarray of shape (n_scores, n_features, n_heads)
        The left factor.
    proximal : float, default=0.0
        Add ½ proximal ‖r − previous‖².
    previous : ndarray of shape (n_features + 1, n_heads), default=0.0
        The centre of that term.

    Returns
    -------
    CvxpyStep
        Call `step.problem.solve()`. Then read `step.r.value`, `step.b.value`, with covariates
        `step.v.value`, and the multipliers `step.margins.dual_value`.
    """
    features = problem.adjoint(w).reshape(problem.y.size, -1)
    r = cp.Variable((problem.matrix_shape[1], w.shape[2]))
    scores = cp.reshape(features @ cp.vec(r, order="C"), problem.y.shape, order="C")
    return _with_loss(problem, cp.Constant(w), r, scores, _on_factor(problem, r, w, proximal, previous))


def _on_factor(problem: JointProblem, own: Any, other: Floats, proximal: float, previous: Any) -> Any:
    """The norms, the ridge and the proximal term, for the unknown factor, stacked, and the `other`."""
    total = cp.sum_squares(own) + np.square(other).sum()
    if problem.ridge:
        total += problem.ridge * cp.sum_squares(own @ np.linalg.qr(other.reshape(-1, own.shape[1])).R.T)
    if proximal:
        total += proximal * cp.sum_squares(own - previous)
    return total / 2


class LossTerms(NamedTuple):
    """The bias `b`, the `loss` with v's penalty, and the constraint `margins`, which has the multipliers."""

    b: Any
    loss: Any
    margins: Any


def loss_terms(problem: JointProblem, scores: Any) -> LossTerms:
    """For an expression of W's part of the `scores`."""
    b = cp.Variable(problem.n_scores)
    on_v = 0.0
    if problem.covariates is not None:
        v = cp.Variable((problem.n_scores, problem.covariates.shape[1]), name=_V)
        scores = scores + problem.covariates @ v.T
        on_v = problem.covariate_ridge / 2 * cp.sum_squares(v)
    biases = np.ones((problem.n_bags, 1)) @ cp.reshape(b, (1, problem.n_scores), order="C")
    margins = cp.multiply(problem.dual_signs, scores - biases)
    if problem.is_hard_margin:
        return LossTerms(b, on_v, cp.multiply(problem.costs > 0, margins - 1) >= 0)
    if problem.is_hinge:
        slack = cp.Variable(problem.y.shape, nonneg=True)
        return LossTerms(b, on_v + cp.sum(cp.multiply(problem.costs, slack)), margins >= 1 - slack)
    copy = cp.Variable(problem.y.shape)
    losses = problem.loss.cvxpy(problem.y, cp.multiply(problem.dual_signs, copy))
    total = cp.sum(cp.multiply(costs_of(problem.costs, losses.shape), losses))
    return LossTerms(b, on_v + total, copy == margins)


def matrix_terms(problem: JointProblem, stacked: Any) -> tuple[Any, list[Any]]:
    """The user's penalty and constraints on an expression for the `stacked` W."""
    penalty = 0.0 if problem.matrix_penalty is None else problem.matrix_penalty(stacked)
    return penalty, constraint_list(problem.matrix_constraints, stacked)


def solved_point(program: Any, w: Floats, r: Floats, b: Any) -> Point:
    """With the values that solving `program` has given b and any v."""
    return Point(w, r, b.value, getattr(program.var_dict.get(_V), "value", None))


def _with_loss(problem: JointProblem, w: Any, r: Any, scores: Any, objective: Any) -> CvxpyStep:
    b, loss, margins = loss_terms(problem, scores)
    if problem.anchor:
        unweighted = np.broadcast_to(problem.first_head[:, None], r.shape)
        objective += problem.anchor / 2 * cp.sum_squares(r - unweighted)
    if problem.penalty is not None:
        objective += problem.penalty(w, r)
    limits = constraint_list(problem.constraints, w, r)
    if problem.nonnegative and r.variables():
        limits.insert(0, np.pad(problem.bags.instances, [(0, 0), (0, 1)], constant_values=1) @ r >= 0)
    if problem.has_matrix_terms:
        penalty, on_matrix = matrix_terms(problem, cp.reshape(w, (-1, r.shape[1]), order="C") @ r.T)
        objective = objective + penalty
        limits = limits + on_matrix
    # A constraint on the fixed block alone is for the other step to satisfy.
    limits = [item for item in limits if item.variables()]
    return CvxpyStep(cp.Problem(cp.Minimize(objective + loss), [margins, *limits]), w, r, b, margins)


class CvxpySteps:
    """Steps by an installed cvxpy solver."""

    def __init__(
        self, problem: JointProblem, proximal: float, solver: str, options: dict[str, Any], run: Run
    ) -> None:
        self.problem = problem
        self.proximal = proximal
        self.solver = solver
        self.run = run
        self._own_options = options
        self._options = options

    def __call__(self, block: Block, point: Point) -> Step | None:
        problem = self.problem
        if block == "w":
            step = w_step(problem, point.r, proximal=self.proximal, previous=point.w)
        else:
            step = r_step(problem, point.w, proximal=self.proximal, previous=point.r)
        if not run_cvxpy(step.problem, self.solver, self.run, self._options):
            return None
        found = solved_point(step.problem, step.w.value, problem.lift(step.r.value), step.b)
        alpha = np.reshape(step.margins.dual_value, problem.y.shape)
        if problem.has_cvxpy_terms or (problem.nonnegative and block == "r") or not problem.has_bound:
            # No dual formula covers these, so hold the solver to its own status and objective.
            distance = np.square(getattr(found, block) - getattr(point, block)).sum()
            error = abs(problem.objective(*found) + self.proximal / 2 * distance - step.problem.value)
            error = error if step.problem.status == cp.OPTIMAL else np.inf
            return Step(found, alpha, lambda: error)
        return Step(found, alpha, lambda: block_errors(problem, found, alpha, self.proximal, point)[block])

    def sharpen(self) -> bool:
        before = self._options
        self._options = _SHARP_OPTIONS.get(self.solver, {}) | self._own_options
        return self._options != before
