"""A round of the Burer–Monteiro method: smooth the loss, minimise that, and measure the result.

A round turns one `Iterate` into the next, and changes nothing else. The caller decides when to stop.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wgi.core.types import Floats, Ints
from wgi.solvers._common.factors import grown, widened
from wgi.solvers._smooth.inner import LBFGS, VariableProjection, minimize_core
from wgi.solvers._smooth.newton import ProximalNewton, suits_newton
from wgi.solvers._smooth.preconditioners import GaussNewton, Kronecker
from wgi.solvers._smooth.rank_zero import loss_term
from wgi.solvers._smooth.smoothing import BAND, AugmentedLagrangian, Smoothing, SmoothLoss
from wgi.solvers._smooth.spectra import bags_of_some_cost, is_wide
from wgi.solvers._smooth.subproblem import InnerMethod, Preconditioner, Subproblem
from wgi.solvers.duality import Spectrum
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import InvalidPointError, Point

SCREENING = 0.7
FIXED_RANK_SMOOTHING = AugmentedLagrangian(first=1.0, band=BAND, period=None)
# Where rounds in the core follow, one on all the unknowns need only turn the heads, in this many steps.
_STEPS_BEFORE_CORE = 12
# The core's linear model pays while it has at most this many numbers for each of the instances'.
_LARGEST_CORE = 2


class Iterate(NamedTuple):
    """What a round leaves, and the next one starts from."""

    point: Point
    # The loss term to minimise, and the multipliers at `point`.
    term: SmoothLoss
    alpha: Floats
    # `point` at its best multiple, and the true objective there.
    best: Point
    objective: float
    # The share of that objective which a larger ρ would remove.
    primal_error: float
    # How far each score moved.
    moves: Floats | None = None
    # Set once rough products can show no more gain.
    needs_exact_products: bool = False
    # Whether the round that left it kept within the spans of the heads, and whether the next one is to.
    was_in_core: bool = False
    is_for_core: bool = False


@dataclass(frozen=True)
class Rounds:
    """The rounds on one problem, with the parts of `Lagrangian`. Where one is None, each round chooses it."""

    problem: JointProblem
    is_late: Callable[[], bool]
    smoothing: Smoothing = FIXED_RANK_SMOOTHING
    inner: InnerMethod | None = None
    preconditioner: Preconditioner | None = None
    screening: float = SCREENING
    record: Callable[[Point], bool] | None = None
    # Whether every other round on wide bags is by `minimize_core`. The caller must then use `with_heads`.
    uses_core: bool = False

    @property
    def is_smooth(self) -> bool:
        return self.problem.loss.has("gradient")

    @cached_property
    def newton(self) -> ProximalNewton | None:
        """The inner method, if it is of the second order. It then adds and drops heads by itself."""
        if self.inner is None and self.preconditioner is None:
            return ProximalNewton() if suits_newton(self.problem) else None
        return self.inner if isinstance(self.inner, ProximalNewton) and self.is_smooth else None

    def without_newton(self) -> "Rounds":
        """These rounds, with L-BFGS in place of a Newton method that the caller did not ask for."""
        return replace(self, inner=LBFGS()) if self.newton and self.inner is None else self

    def first(self, point: Point) -> Iterate:
        """The state before any round."""
        alpha = np.zeros_like(self.problem.y)
        if self.is_smooth:
            return Iterate(point, loss_term(self.problem), alpha, point, np.inf, primal_error=0.0)
        return Iterate(
            point, self.smoothing.start(self.problem, point), alpha, point, np.inf, primal_error=1.0
        )

    def next(self, last: Iterate, accuracy: float) -> Iterate:
        """The state after one more round, which ends at a gradient of `accuracy` times the factors' norm."""
        problem = self.problem
        rough_error = problem.products.rough_error / problem.score_unit
        noise = rough_error * (1 + problem.regularizer(last.point.w, last.point.r))
        is_rough = noise < accuracy and not (last.needs_exact_products or self.newton)
        with np.errstate(over="ignore", invalid="ignore"):
            subproblem = self._subproblem(last, accuracy, is_rough)
            point = self._minimize(subproblem, last.is_for_core)

        scores = problem.scores(*point)
        alpha = subproblem.theta_at(scores) * problem.dual_signs
        regularizer = problem.regularizer(point.w, point.r, point.v)
        best = point
        objective = regularizer + problem.total(problem.loss.value(problem.y, scores))
        if problem.is_hinge:
            best, objective = _best_multiple(problem, point, scores, regularizer, objective)
        primal_error = 0.0
        if not self.is_smooth:
            lagrangian = regularizer + problem.dual_loss(alpha) - np.vdot(alpha * problem.dual_signs, scores)
            primal_error = abs(objective - lagrangian) / abs(objective)

        # A line search on rough scores cannot see gains this small, and the bound may still need them.
        is_hidden = is_rough and abs(last.objective - objective) < noise * abs(objective)
        moves = np.abs(scores - subproblem.scores)
        needs_exact = last.needs_exact_products or (is_hidden and not last.is_for_core)
        return Iterate(
            point, last.term, alpha, best, objective, primal_error, moves, needs_exact, last.is_for_core
        )

    def with_heads(self, last: Iterate, spectrum: Spectrum, tol: float) -> Iterate:
        """`last` with the heads that the next round needs, by the dual matrix's `spectrum`."""
        problem = self.problem
        if self.newton:
            return last
        if self.uses_core and not (last.was_in_core or last.needs_exact_products):
            point = widened(last.point, spectrum)
            if problem.y.size * point.r.shape[1] ** 2 <= _LARGEST_CORE * problem.products.n_values:
                return last._replace(point=point, is_for_core=True)
        return last._replace(point=grown(problem, last.point, spectrum, tol))

    def updated(self, last: Iterate, dual_error: float = -np.inf) -> Iterate:
        """`last` with the next round's smoothing. Without a `dual_error`, that only grows sharper."""
        if self.is_smooth:
            return last
        theta = last.alpha * self.problem.dual_signs
        return last._replace(term=self.smoothing.update(last.term, theta, last.primal_error, dual_error))

    def _subproblem(self, last: Iterate, accuracy: float, is_rough: bool) -> Subproblem:
        scores = self.problem.scores(*last.point)
        bags = None if self.newton else self._screened_bags(last, scores)
        if bags is None and is_rough:
            bags = bags_of_some_cost(self.problem)
        return Subproblem(
            self.problem, last.point, scores, last.term, accuracy, bags, is_rough, self.is_late, self.record
        )

    def _screened_bags(self, last: Iterate, scores: Floats) -> Ints | None:
        """The bags that could be active if their scores moved a little more than last round, if few.

        Leaving out the others can only spoil a round, which is judged on all the bags.
        """
        most = self.screening * len(scores)
        if last.moves is None or np.count_nonzero(last.alpha.any(axis=1)) > most:
            return None
        typical = np.sqrt(np.vdot(last.moves, last.moves) / scores.size)
        reach = last.moves + typical + last.term.band
        below = last.term(scores - reach)[1]
        above = last.term(scores + reach)[1]
        activity = np.abs(last.alpha) + np.abs(below) + np.abs(above)
        bags = np.flatnonzero(activity.dot(np.ones(scores.shape[1])))
        return bags if 0 < len(bags) <= most else None

    def _minimize(self, subproblem: Subproblem, in_core: bool) -> Point:
        inner: InnerMethod
        preconditioner: Preconditioner
        if not self.is_smooth:
            # A round is three of the multipliers' usual periods, and no curved score of an envelope is flat.
            inner = LBFGS(n_steps=21)
            preconditioner = GaussNewton(neglected=0.0)
        elif subproblem.is_rough and is_wide(self.problem):
            inner = VariableProjection(_STEPS_BEFORE_CORE) if self.uses_core else VariableProjection()
            if in_core:
                inner = minimize_core
            preconditioner = Kronecker()
        else:
            inner = LBFGS()
            preconditioner = GaussNewton()
        found = (self.inner or self.newton or inner)(subproblem, self.preconditioner or preconditioner)
        try:
            point = self.problem.checked_point(found)
        except InvalidPointError as error:
            remedy = "the inner method must return a point, such as subproblem.point_of(x)"
            raise InvalidPointError(f"{remedy}: {error}") from None
        if not all(np.isfinite(part).all() for part in point) and np.isfinite(subproblem.start).all():
            raise InvalidPointError("the inner method returned a point with NaN or infinity in it")
        return point


def _best_multiple(
    problem: JointProblem, point: Point, scores: Floats, regularizer: float, objective: float
) -> tuple[Point, float]:
    """For the hinge: `point` with its scores times the best t near 1, and the objective there.

    When C is large, that removes the loss of margins that are only just violated.
    """
    margins = (problem.y * scores).ravel()
    near = np.flatnonzero((margins > 0.5) & (margins < 2))
    if not len(near):
        return point, objective
    # The factors' norms grow as t, and the ridges as t².
    linear = float(np.vdot(point.w, point.w) + np.vdot(point.r, point.r)) / 2
    quadratic = regularizer - linear
    # The objective's slope in t rises as each margin passes 1. The best t is where it turns positive.
    near = near[np.argsort(-margins[near])]
    rates = problem.costs.ravel() * margins
    slopes = linear + 2 * quadratic - rates[margins < 2].sum() + np.cumsum(rates[near])
    turning = min(int(np.searchsorted(slopes, 0.0)), len(near) - 1)
    t = (1 + 1e-12) / float(margins[near[turning]])
    scaled = t * linear + t * t * quadratic + problem.total(problem.loss.value(problem.y, t * scores))
    return (point.scaled(t), scaled) if scaled < objective else (point, objective)
