"""A peer: SciPy's L-BFGS on the factors w and r, for the logistic loss at a free rank.

    wgi bench fox --problem loss=logistic,heads=free --solver benchmarks/lbfgs.py:Lbfgs

With enough heads, the factors' squared norms stand for the nuclear norm (Burer and Monteiro 2003). The script
proves nothing: `run.record` finds its duality gap, off the clock, and says when to stop.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from wgi.solvers import JointProblem, Run, UnsupportedProblemError

# Up to this rank every head is kept. On a path, larger matrices get a few more heads than they have used.
_FULL_RANK = 32
_SPARE_HEADS = 3
# The biases curve less than the factors do, so they move in larger units.
_BIAS_UNIT = 3.0
# A product with the stored matrices waits on memory, so it takes as long for one score as for this many.
_FREE_SCORES = 8
# A record costs more than a step, though off the clock, so records lie 2 steps or 3% apart.
_RECORD_STEPS = 2
_RECORD_GROWTH = 1.03


class ByMatrices:
    """The scores and their gradient, by products with the stored matrices. It suits narrow bags."""

    def __init__(self, problem: JointProblem) -> None:
        self.rows = problem.matrices.reshape(problem.n_bags, -1)

    def scores(self, w: Any, r: Any) -> Any:
        return self.rows @ (w @ r.T).reshape(len(w), -1).T

    def gradient(self, w: Any, r: Any, slopes: Any) -> tuple[Any, Any]:
        stacked = (slopes.T @ self.rows).reshape(-1, len(r))
        return stacked @ r, stacked.T @ w.reshape(len(stacked), -1)


class ByInstances:
    """The same by products with the instances. `gradient` is at the point last given to `scores`."""

    def __init__(self, problem: JointProblem) -> None:
        self.instances = np.asarray(problem.bags.instances, np.float64)
        self.starts = problem.bags.offsets[:-1]
        self.sizes = problem.bags.sizes

    def scores(self, w: Any, r: Any) -> Any:
        n_scores, _, n_heads = w.shape
        products = self.instances @ np.hstack([r[:-1], *w])
        self.weights = products[:, :n_heads] + r[-1]
        self.values = products[:, n_heads:].reshape(-1, n_scores, n_heads)
        shares = np.einsum("ilk,ik->il", self.values, self.weights)
        return np.add.reduceat(shares, self.starts) / self.sizes[:, None]

    def gradient(self, w: Any, r: Any, slopes: Any) -> tuple[Any, Any]:
        n_scores, _, n_heads = w.shape
        slopes = np.repeat(slopes / self.sizes[:, None], self.sizes, axis=0)
        by_weight = np.einsum("ilk,il->ik", self.values, slopes)
        by_value = (slopes[:, :, None] * self.weights[:, None]).reshape(len(slopes), -1)
        products = np.hstack([by_weight, by_value]).T @ self.instances
        in_w = products[n_heads:].reshape(n_scores, n_heads, -1).transpose(0, 2, 1)
        in_r = np.vstack([products[:n_heads].T, by_weight.sum(axis=0)])
        return in_w, in_r


class Lbfgs:
    """`centre` subtracts the mean score, which the bias absorbs. That helps on some data and not on others.

    `heads` is the least number of heads for large matrices, and must be no less than the optimum's rank.
    """

    def __init__(self, centre: bool = True, heads: int = 10, memory: int = 10) -> None:
        self.centre = centre
        self.heads = heads
        self.memory = memory
        self.targets: Any = None

    def __call__(self, problem: JointProblem, run: Run) -> tuple[Any, Any, Any]:
        if problem.loss.name != "logistic" or problem.n_heads or problem.terms:
            raise UnsupportedProblemError("it takes the logistic loss at a free rank, with no other term")
        w, r = starting_factors(run, self.heads)
        # The problems of one path share their targets, and their data.
        if problem.y is not self.targets:
            self.targets = problem.y
            self.oracle = cheaper_oracle(problem, n_heads=r.shape[1])
        self.problem = problem
        self.shapes = (w.shape, r.shape)
        biases = run.init.b - self.offsets(self.oracle.scores(w, r))
        start = np.concatenate([w.ravel(), r.ravel(), biases / _BIAS_UNIT])
        n_steps = 0
        next_record = 0.0

        def watch(x: Any) -> None:
            nonlocal n_steps, next_record
            n_steps += 1
            if n_steps >= next_record:
                next_record = max(n_steps + _RECORD_STEPS, n_steps * _RECORD_GROWTH)
                if run.record(*self.point(x)):
                    raise StopIteration

        options = {"maxcor": self.memory, "maxiter": 10**6, "maxfun": 10**6, "ftol": 0, "gtol": 0}
        found = minimize(self.objective, start, jac=True, method="L-BFGS-B", callback=watch, options=options)
        return self.point(found.x)

    def offsets(self, columns: Any) -> Any:
        return columns.mean(axis=0) if self.centre else 0.0

    def split(self, x: Any) -> tuple[Any, Any, Any]:
        w_shape, r_shape = self.shapes
        n_scores = w_shape[0]
        r_start = len(x) - n_scores - r_shape[0] * r_shape[1]
        return x[:r_start].reshape(w_shape), x[r_start:-n_scores].reshape(r_shape), _BIAS_UNIT * x[-n_scores:]

    def point(self, x: Any) -> tuple[Any, Any, Any]:
        w, r, biases = self.split(x)
        return w, r, biases + self.offsets(self.oracle.scores(w, r))

    def objective(self, x: Any) -> tuple[float, Any]:
        y = self.problem.y
        costs = self.problem.costs
        w, r, biases = self.split(x)
        scores = self.oracle.scores(w, r)
        margins = y * (scores - (biases + self.offsets(scores)))
        # One exponential serves the loss and its slope.
        small = np.exp(-np.abs(margins))
        loss = np.vdot(costs, np.log1p(small) - np.minimum(margins, 0))
        slopes = -costs * y * np.where(margins < 0, 1.0, small) / (1 + small)
        in_w, in_r = self.oracle.gradient(w, r, slopes - self.offsets(slopes))
        factors = x[: -len(biases)]
        in_factors = factors + np.concatenate([in_w.ravel(), in_r.ravel()])
        return loss + factors @ factors / 2, np.concatenate([in_factors, -_BIAS_UNIT * slopes.sum(axis=0)])


def starting_factors(run: Run, fewest_heads: int) -> tuple[Any, Any]:
    """The heads of `run.init` that count, and small random ones, since a head of zeros would never move."""
    w = run.init.w
    r = run.init.r
    # The SVD of w rᵀ, from that of a small core.
    left, left_core = np.linalg.qr(w.reshape(-1, w.shape[2]))
    right, right_core = np.linalg.qr(r)
    left_turn, values, right_turn = np.linalg.svd(left_core @ right_core.T, full_matrices=False)
    used = values > 1e-3 * values[0]
    roots = np.sqrt(values[used])
    most = min(len(left), len(right))
    n_heads = most if most <= _FULL_RANK else max(fewest_heads, len(roots) + _SPARE_HEADS)
    spread = 0.001 if used.any() else 0.01
    new_left = run.rng.normal(0, spread, (len(left), n_heads - len(roots)))
    new_right = run.rng.normal(0, spread, (len(right), n_heads - len(roots)))
    stacked = np.hstack([left @ left_turn[:, used] * roots, new_left])
    return stacked.reshape(*w.shape[:2], n_heads), np.hstack([right @ right_turn[used].T * roots, new_right])


def cheaper_oracle(problem: JointProblem, n_heads: int) -> ByMatrices | ByInstances:
    if not hasattr(problem, "bags"):
        return ByMatrices(problem)
    by_instances = problem.bags.n_instances * n_heads * (problem.n_scores + 1)
    by_matrices = problem.n_bags * (problem.n_features + 1) * max(problem.n_scores, _FREE_SCORES)
    return ByMatrices(problem) if by_matrices < by_instances else ByInstances(problem)
