"""The method of multipliers for the joint problem, minimised over all of w, r and b at once.

A smooth loss is taken as it is. A nonsmooth one is replaced by its augmented Lagrangian, the least
u ℓ(g) + θ (g − f) + ½ρ (g − f)² over g, which is a Moreau envelope. A round minimises that inexactly by
preconditioned L-BFGS, then moves θ to θ + ρ (g − f). The caller decides when to stop.

Rockafellar, Augmented Lagrangians and applications of the proximal point algorithm in convex programming
(1976).
"""

from typing import NamedTuple

import numpy as np

from wgi.core._engine.limits import memory_budget, require_memory
from wgi.core.types import Array, Floats, Ints
from wgi.solvers._smooth.bfgs import Preconditioner, minimize
from wgi.solvers._smooth.landscape import Landscape
from wgi.solvers._smooth.preconditioner import gauss_newton
from wgi.solvers._smooth.surrogate import Surrogate, flattened
from wgi.solvers._smooth.variable_projection import projected_round
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point

_STEPS_A_ROUND = 21
_SMOOTH_STEPS_A_ROUND = 30
_WIDE_STEPS_A_ROUND = 20
# Margins this near to mattering count in the preconditioner, and a curvature is averaged as widely.
# A convex nonsmooth problem can afford a narrower band.
_BAND = 0.1
_NARROW_BAND = 0.04
# Of a smooth loss, it leaves out the flattest scores, which together hold this share of the curvature.
_NEGLECTED_CURVATURE = 0.05
# A round works on a copy of the bags that matter, if they are no more than this share.
_WORKING_SHARE = 0.7
_FLOAT32_NOISE = 1e-5


class Schedule(NamedTuple):
    """How the penalty parameter ρ moves: its `first` multiple of a well-conditioned value, and its factors.

    It rises faster than it falls, since too small a ρ costs rounds and too large a one only some steps.
    """

    first: float = 1.0
    increase: float = 3.0
    decrease: float = 1.5
    imbalance: float = 10.0


def spare_values(problem: JointProblem, n_heads: int) -> float:
    """How many numbers the preconditioner may hold. Refuses a smooth phase that would not fit without it."""
    L = problem.n_scores
    m = max(problem._source.shape[1:]) - 1
    products = problem.products
    search = (3 * _SMOOTH_STEPS_A_ROUND + 12) * (L + 1) * m * n_heads + 8 * n_heads**2
    needed = products.working_values(L, n_heads) + search + (4 * L + 6) * (m + 1) ** 2
    require_memory(
        needed,
        f"Solving for {n_heads} heads at once, with {m:,} features and {L:,} scores,",
        "Use alternating:native with few heads, or reduce the features first with PCA.",
    )
    return memory_budget() / 8 - needed - problem._source.n_in_memory


class SmoothPhase:
    """`point` and the multipliers `alpha`, improved a round at a time. `rho` is the penalty parameter.

    After a round, `best` is the point at its best multiple and `objective` is the true objective there.
    `primal_error` is the share of it that a larger ρ would remove.
    """

    def __init__(self, landscape: Landscape, point: Point, schedule: Schedule) -> None:
        self.landscape = landscape
        self.problem = landscape.problem
        self.point = point
        self.schedule = schedule
        self.is_smooth = self.problem.loss.has("gradient")
        self.rho = 1.0 if self.is_smooth else schedule.first * landscape.first_rho(point)
        self.alpha = np.zeros_like(self.problem.y)
        self.best = point
        self.objective = np.inf
        self.primal_error = 0.0 if self.is_smooth else 1.0
        self._moves: Floats | None = None
        is_narrow = self.problem.n_heads is None and not self.is_smooth
        self._band = (_NARROW_BAND if is_narrow else _BAND) * self.problem.score_unit
        self._float32_error = landscape.float32_error

    def round(self, accuracy: float, n_steps: int | None = None) -> None:
        problem = self.problem
        landscape = self.landscape
        point = self.point
        loss = problem.loss
        y = problem.y
        costs = problem.costs
        rho = costs if self.is_smooth else self.rho * landscape.rho_scales
        whole = Surrogate(problem, point.r.shape[1], self.alpha * problem.dual_signs, rho)
        before = problem.scores(*point)
        previous = self.objective
        noise = self._float32_error * (1 + problem.regularizer(point.w, point.r))
        rough = noise < accuracy
        with np.errstate(over="ignore", invalid="ignore"):
            if rough and landscape.is_wide and self.is_smooth:
                scorer = landscape.rough_scorer(landscape.used)
                setting = (
                    landscape.covariance,
                    n_steps or _WIDE_STEPS_A_ROUND,
                    accuracy / 300,
                    landscape.is_late,
                )
                point = self.point = projected_round(problem, point, landscape.used, scorer, *setting)
            else:
                point = self.point = self._gauss_newton_round(whole, before, rough, accuracy, n_steps)
        scores = problem.scores(*point)
        self._moves = np.abs(scores - before)
        regularizer = problem._regularizer_at(point)
        self.alpha = whole.smoothed(scores)[1] * problem.dual_signs
        self.best = self.point
        self.objective = regularizer + problem.total(loss.value(y, scores))
        if not self.is_smooth:
            norms = float(np.vdot(point.w, point.w) + np.vdot(point.r, point.r)) / 2
            t = loss._best_multiple(y, scores, costs, 2 * regularizer - norms)
            scaled = t * norms + t * t * (regularizer - norms) + problem.total(loss.value(y, t * scores))
            if scaled < self.objective:
                self.best = self.point.scaled(t)
                self.objective = scaled
            lagrangian = (
                regularizer
                + problem._dual.loss_term(self.alpha)
                - np.vdot(self.alpha * problem.dual_signs, scores)
            )
            self.primal_error = abs(self.objective - lagrangian) / abs(self.objective)
        if rough and abs(previous - self.objective) < noise * abs(self.objective):
            # A line search in float32 cannot see gains this small, and the bound may still need them.
            self._float32_error = np.inf

    def _gauss_newton_round(
        self, whole: Surrogate, scores: Floats, rough: bool, accuracy: float, n_steps: int | None
    ) -> Point:
        problem = self.problem
        landscape = self.landscape
        part = whole
        bags = self._bags_within_reach(whole, scores)
        if (bags := landscape.used if rough and bags is None else bags) is not None:
            scorer = landscape.rough_scorer(bags) if rough else problem.products.scores_of(bags, False)
            part = Surrogate(problem, self.point.r.shape[1], whole.theta, whole.rho, bags, scorer)
        x = whole.vector_of(self.point)
        tol = accuracy * (float(np.linalg.norm(x[: -problem.n_scores])) or 1.0)
        n_steps = n_steps or (_SMOOTH_STEPS_A_ROUND if self.is_smooth else _STEPS_A_ROUND)
        precondition = self._preconditioner(*self._scores_in_play(whole, scores))
        x = minimize(
            part, x, n_steps, tol, precondition, landscape.is_late, part.shift, rough * _FLOAT32_NOISE
        )
        if bags is not None:
            whole.theta[bags] = part.theta
        return whole.point_of(x)

    def _bags_within_reach(self, whole: Surrogate, scores: Floats) -> Ints | None:
        """The bags that could be active if their scores moved a little more than last round; None if most.

        Leaving out the others can only spoil a round, which is judged on all the bags.
        """
        if self._moves is None or np.count_nonzero(self.alpha.any(axis=1)) > _WORKING_SHARE * len(scores):
            return None
        typical = np.sqrt(np.vdot(self._moves, self._moves) / scores.size)
        reach = self._moves + typical + self._band
        below = whole.smoothed(scores - reach)[1]
        above = whole.smoothed(scores + reach)[1]
        activity = np.abs(whole.theta) + np.abs(below) + np.abs(above)
        bags = np.flatnonzero(activity.dot(np.ones(scores.shape[1])))
        return bags if 0 < len(bags) <= _WORKING_SHARE * len(scores) else None

    def _scores_in_play(self, whole: Surrogate, scores: Floats) -> tuple[Array, Floats]:
        """Which scores count in the preconditioner, and the loss's curvature in each."""
        reach = self._band
        if not self.is_smooth:
            change = whole.smoothed(scores - reach)[1] - whole.smoothed(scores + reach)[1]
            return change > 1e-6 * reach * whole.rho, whole.rho
        curvature = whole.costs * whole.loss._curvature(whole.y, scores, reach)
        influence = curvature * (self.landscape.leverage + 0.1)
        ordered = np.sort(influence, axis=None)
        totals = np.cumsum(ordered)
        least = ordered[np.searchsorted(totals, _NEGLECTED_CURVATURE * totals[-1])]
        return influence > least * (1 - 1e-9), curvature

    def _preconditioner(self, in_play: Array, curvature: Floats) -> Preconditioner | None:
        problem = self.problem
        w, r, b = self.point[:3]
        if not curvature.any():
            return None
        spare = spare_values(problem, r.shape[1])
        covariates = (
            None if problem.covariates is None else problem.covariates * problem.covariate_ridge**-0.5
        )
        setting = in_play, curvature, spare, covariates
        if not problem.ridge:
            return gauss_newton(problem.products, self.point, *setting)
        # The ridge raises each factor's curvature by the other's squared norm. A change of units undoes that.
        w_unit, r_unit = (
            1 / np.sqrt(1 + problem.ridge * np.square(other).reshape(-1, r.shape[1]).sum(axis=0))
            for other in (r, w)
        )
        inner = gauss_newton(problem.products, Point(w * r_unit, r * w_unit, b), *setting)
        ones = Point(*map(np.ones_like, self.point))
        units = flattened(ones.w * w_unit, ones.r * r_unit, ones.b, ones.v)
        return inner and (lambda vector: units * inner(units * vector))

    def update_rho(self, dual_error: float = -np.inf) -> None:
        """Residual balancing: raise ρ while the primal error leads, and lower it while that is far behind."""
        if self.primal_error > dual_error:
            self.rho *= self.schedule.increase
        elif dual_error > self.schedule.imbalance * self.primal_error:
            self.rho /= self.schedule.decrease
