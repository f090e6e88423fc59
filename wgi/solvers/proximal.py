"""Accelerated proximal gradient (FISTA), for smooth losses.

At a free rank it solves the convex problem in W itself: a gradient step, then singular value thresholding,
with backtracking and adaptive restarts. It stops at a relative duality gap of `tol`. At a fixed rank it is
block coordinate descent whose steps are FISTA's, so a penalty's proximal map gives exact zeros.

Ji and Ye, An accelerated gradient method for trace norm minimization (2009).
Cai, Candès and Shen, A singular value thresholding algorithm for matrix completion (2010).
"""

from dataclasses import dataclass
from itertools import count
from typing import ClassVar

import numpy as np

from wgi.core._engine.limits import require_memory
from wgi.core.types import Floats
from wgi.solvers._common.algorithm import Algorithm, Rank, Support, register
from wgi.solvers._smooth.proximal_steps import ProximalSteps
from wgi.solvers._smooth.rank_zero import with_best_bias
from wgi.solvers.alternating import Alternating, alternate
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point
from wgi.solvers.run import Run


@dataclass(frozen=True)
class Proximal(Algorithm):
    """Accelerated proximal gradient (FISTA) for a smooth loss: the solver `proximal`.

    At a fixed rank it alternates between w and r until a round gains less than `tol`, relatively. That is a
    partial optimum, where `L1` or `GroupL1` leave exact zeros in q. At a free rank it thresholds the singular
    values of W until it has proved a relative duality gap of `tol`. Each such step costs n_features³
    whatever the rank, so it suits a large `ridge` and few features.

    References
    ----------
    Beck and Teboulle, A fast iterative shrinkage-thresholding algorithm for linear inverse problems (2009).
    """

    name: ClassVar[str] = "proximal"
    default_tol: ClassVar[float] = Alternating.default_tol
    default_max_iter: ClassVar[int] = 5000
    supports: ClassVar[dict[Rank, Support]] = {
        "fixed": Support(("ridge", "anchor", "penalty"), ("gradient",), ("value", "prox")),
        "free": Support(("ridge",), ("gradient", "conjugate")),
    }
    proves_partial_optimum = True

    def is_usual_for(self, problem: JointProblem) -> bool:
        return problem.n_heads is not None

    def check_size(self, problem: JointProblem) -> None:
        if problem.n_heads is None:
            require_memory(
                (12 * problem.n_scores + 6) * max(problem._source.shape[1:]) ** 2,
                f"Holding W for {problem.n_features:,} features",
                "Use lagrangian.",
            )

    def step_solver(self, problem: JointProblem, run: Run) -> ProximalSteps:
        return ProximalSteps(problem, run.tol, run.is_late)

    def _solve(self, problem: JointProblem, run: Run) -> Point:
        start = run.init if run.init.w.any() else with_best_bias(problem, run.init)
        if problem.n_heads is None:
            return _threshold_singular_values(problem, run, start)
        return alternate(problem, run, start, self.step_solver(problem, run))


register(Proximal(), preference=2)


def _threshold_singular_values(problem: JointProblem, run: Run, start: Point) -> Point:
    """FISTA on W, with centred moments, a line search whose step also grows, and adaptive restarts."""
    y = problem.y
    costs = problem.costs
    loss = problem.loss
    products = problem.products
    shares = costs[:, :1] / costs[:, 0].sum()
    mean = products.combine(shares)[0]
    # The bias steps as a feature of this squared size would.
    means = problem.pool(problem._source.first_head)[:, :, 0]
    spread = float(shares[:, 0] @ np.square(means - mean @ problem._source.first_head).sum(axis=1)) or 1.0

    W = start.w @ start.r.T
    now = before = (W, start.b - np.tensordot(W, mean), problem.scores(*start))
    step = 4 / (spread * costs[:, 0].sum())
    momentum = 1.0
    next_look = 2.0
    best = start
    least = problem.objective(*start)
    for iteration in count(1):
        following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        W, b, f = (
            new + (momentum - 1) / following * (new - old) for new, old in zip(now, before, strict=True)
        )
        values, gradients = loss._value_and_gradient(y, f)
        value = problem.total(values)
        gradients = costs * gradients
        gradient = products.combine(gradients) - gradients.sum(axis=0)[:, None, None] * mean
        while True:
            w, r = _shrunk_factors(W - step * gradient, step, problem.ridge)
            new_W = w @ r.T
            new_b = b + step * spread * gradients.sum(axis=0)
            point = Point(w, r, new_b + np.tensordot(new_W, mean))
            new_f = problem.scores(*point)
            new_value = problem.total(loss.value(y, new_f))
            allowed = (np.square(new_W - W).sum() + np.square(new_b - b).sum() / spread) / (2 * step)
            excess = new_value - value - np.vdot(gradients, new_f - f)
            if not excess > allowed + 1e-14 * abs(value):
                break
            step /= 2
        step *= 2.0 if excess < allowed / 8 else 1.1
        momentum = 1.0 if np.vdot(W - new_W, new_W - now[0]) > 0 else following
        before = now
        now = (new_W, new_b, new_f)
        if (objective := new_value + problem.regularizer(w, r)) <= least:
            best = point
            least = objective
        # A certificate costs as much as an iteration, so they come ever more rarely.
        if iteration >= min(next_look, run.max_iter) or run.is_late():
            run.n_iter = iteration - 1
            next_look = 1.05 * iteration + 1.8
            if run._record(best, problem._dual.multipliers_at(new_f)):
                break
    return best


def _shrunk_factors(W: Floats, step: float, ridge: float) -> tuple[Floats, Floats]:
    """w and r of the proximal map of step · (‖W‖_* + ½ ridge ‖W‖²), with one zero head if none survives."""
    stacked = W.reshape(-1, W.shape[2])
    squares, vectors = np.linalg.eigh(stacked.T @ stacked)
    kept = np.flatnonzero(squares >= min(max(step**2, 1e-15 * squares[-1]), squares[-1]))[::-1]
    values = np.sqrt(np.maximum(squares[kept], np.finfo(float).tiny))
    r = vectors[:, kept] * np.sqrt(np.maximum(values - step, 0.0) / (1 + step * ridge))
    return (stacked @ r / values).reshape(*W.shape[:2], -1), r
