"""The augmented Lagrangian of the joint problem, minimised over all of w, r and b at once.

With z = 1 − y f, costs u and a = clip(α + ρ z, 0, u), it is ½‖w‖² + ½‖r‖² + Σ [a z − (a − α)² / 2ρ],
which is smooth in the factors. A round minimises it roughly, then sets α to a.
"""

from collections.abc import Callable

import numpy as np

from wgi.core._engine.limits import memory_budget, require_memory
from wgi.core.types import Floats
from wgi.solvers._smooth.bfgs import gauss_newton, minimize
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point

_STEPS_A_ROUND = 20
# Margins this near to mattering count in the preconditioner.
_BAND = 0.1


def spare_values(problem: JointProblem, n_heads: int) -> float:
    """How many numbers the preconditioner may hold. Refuses a smooth phase that would not fit without it."""
    L, m, products = problem.n_scores, problem.n_features, problem.products
    search = (2 * _STEPS_A_ROUND + 12) * (L + 1) * m * n_heads
    needed = products.working_values(L, n_heads) + search + (4 * L + 6) * (m + 1) ** 2
    require_memory(
        needed,
        f"Solving for {n_heads} heads at once, with {m:,} features and {L:,} scores,",
        "Use alternating:native with few heads, or reduce the features first with PCA.",
    )
    return memory_budget() / 8 - needed - problem.bags.n_instances * m * problem.bags.in_memory


class Landscape:
    """What every smooth phase on one problem shares: its scales, and its slope at w = 0."""

    def __init__(self, problem: JointProblem, is_late: Callable[[], bool]) -> None:
        self.problem, self.is_late = problem, is_late
        self.alpha_at_zero = problem.balanced(problem.costs)
        self.slope_at_zero = problem.dual_matrix(self.alpha_at_zero)
        # Bags with outlying moments get a softer ρ. Otherwise a few of them set the conditioning.
        pooled = problem.pool(np.random.default_rng(0).standard_normal((problem.n_features + 1, 4)))
        distances = np.square(pooled - np.median(pooled, axis=0)).sum(axis=(1, 2))
        typical = np.quantile(distances, 0.7) or distances.max() or 1.0
        weights = np.where(problem.sample_weight > 0, problem.sample_weight, 1.0)
        self.softness = (weights * np.maximum(distances / typical, 0.3) ** -0.8)[:, None]

    def zero_point(self) -> Point:
        """The best point with w = 0: each score sides with its heavier class."""
        w, r, _ = self.problem.initial_point()
        return Point(w, 0 * r, -np.sign((self.problem.costs * self.problem.signs).sum(axis=0)))

    def start_at(self, r: Floats) -> Point:
        """The heads `r`, with w along the slope at zero, at a size that gives scores below the margin."""
        problem = self.problem
        r = r / np.maximum(np.linalg.norm(r, axis=0), np.finfo(float).tiny)
        w = self.slope_at_zero @ r
        # Where the slope vanishes, any direction will do.
        w += (1e-6 * np.abs(w).max() or 1.0) * np.random.default_rng(0).standard_normal(w.shape)
        w = (w / np.linalg.norm(w, axis=0)).reshape(problem.n_scores, problem.n_features, -1)
        scores = problem.products.scores(w, r)[0]
        size = min(1.0, 0.3 / (scores.std(axis=0).max() or 1.0))
        return Point(w * np.sqrt(size), r * np.sqrt(size), size * scores.mean(axis=0))

    def first_stiffness(self, point: Point) -> float:
        """A ρ at which the first round is well conditioned."""
        spread = self.problem.scores(*point).std(axis=0).max() / np.vdot(point.r, point.r)
        total_weight = self.problem.sample_weight.sum()
        return float(min(self.problem.C, 200 / (spread * total_weight))) if spread > 0 else self.problem.C


class SmoothPhase:
    """`point` and the multipliers `alpha`, improved a round at a time. `stiffness` scales ρ.

    After a round, `best` is the point at its best multiple and `objective` is the true objective there.
    `primal_error` is the share of it that stiffer margins would remove.
    """

    def __init__(self, landscape: Landscape, point: Point) -> None:
        self.landscape, self.problem, self.point = landscape, landscape.problem, point
        self.stiffness = landscape.first_stiffness(point)
        self.alpha = np.zeros_like(self.problem.signs)
        self.best, self.objective = point, np.inf
        self.primal_error = 1.0

    def round(self, accuracy: float, n_steps: int = _STEPS_A_ROUND) -> None:
        problem, (w, r, b) = self.problem, self.point
        signs, costs, alpha, products = problem.signs, problem.costs, self.alpha, problem.products
        rho = self.stiffness * self.landscape.softness
        n_w, n_factors = w.size, w.size + r.size

        def unpack(x: Floats) -> Point:
            return Point(x[:n_w].reshape(w.shape), x[n_w:n_factors].reshape(r.shape), x[n_factors:])

        def augmented(x: Floats) -> tuple[float, Floats]:
            factors = x[:n_factors]
            scores, pullback = products.scores(x[:n_w].reshape(w.shape), x[n_w:n_factors].reshape(r.shape))
            shortfall = 1.0 - signs * (scores - x[n_factors:])
            active = np.minimum(np.maximum(alpha + rho * shortfall, 0.0), costs)
            change = active - alpha
            value = factors @ factors / 2 + np.vdot(active, shortfall) - np.vdot(change, change / rho) / 2
            active *= signs
            w_pull, r_pull = pullback(-active)
            gradient = np.concatenate([w_pull.ravel(), r_pull.ravel(), active.sum(axis=0)])
            gradient[:n_factors] += factors
            return value, gradient

        unclipped = alpha + rho * (1.0 - problem.margins(w, r, b))
        in_play = (unclipped > -_BAND * rho) & (unclipped < costs + _BAND * rho) & (costs > 0)
        x = np.concatenate([w.ravel(), r.ravel(), b])
        size = float(np.linalg.norm(x[:n_factors])) or 1.0
        with np.errstate(over="ignore", invalid="ignore"):
            x = minimize(
                augmented,
                x,
                n_steps,
                accuracy * size,
                gauss_newton(products, self.point, in_play, rho, spare_values(problem, r.shape[1])),
                self.landscape.is_late,
            )
        self.point = unpack(x)

        margins, regularizer = problem.margins(*self.point), float(x[:n_factors] @ x[:n_factors] / 2)
        self.alpha = np.clip(alpha + rho * (1.0 - margins), 0.0, costs)
        multiple = _best_multiple(regularizer, margins.ravel(), costs.ravel())
        self.best = unpack(np.append(np.sqrt(multiple) * x[:n_factors], multiple * x[n_factors:]))
        self.objective = multiple * regularizer + float(np.vdot(costs, np.maximum(1 - multiple * margins, 0)))
        lagrangian = regularizer + np.vdot(self.alpha, 1.0 - margins)
        self.primal_error = abs(self.objective - lagrangian) / self.objective

    def rebalance(self, dual_error: float) -> None:
        """Stiffen while the margins lag, and soften while the rounds cannot keep up."""
        if self.primal_error > dual_error:
            self.stiffness *= 2
        elif dual_error > 10 * self.primal_error:
            self.stiffness /= 1.5


def _best_multiple(regularizer: float, margins: Floats, costs: Floats) -> float:
    """The t near 1 that minimises t · regularizer + Σ costs · max(0, 1 − t · margins).

    When C is large, this removes the loss of margins that fall only just short.
    """
    near = np.flatnonzero((margins > 0.5) & (margins < 2))
    if not len(near):
        return 1.0
    near = near[np.argsort(-margins[near])]
    pulls = costs * margins
    slopes = regularizer - pulls[margins < 2].sum() + np.cumsum(pulls[near])
    kink = (1 + 1e-12) / float(margins[near[min(int(np.searchsorted(slopes, 0.0)), len(near) - 1)]])
    return min((1.0, kink), key=lambda t: t * regularizer + costs @ np.maximum(1 - t * margins, 0.0))
