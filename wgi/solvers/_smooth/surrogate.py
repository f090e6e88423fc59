"""What one round of the smooth phase minimises.

The vector of unknowns holds each score's w and √covariate_ridge v in turn, then r, then b. So without a ridge
on W, the regulariser is half the squared norm of all but b.
"""

from typing import Any

import numpy as np

from wgi.core.types import Floats, Ints
from wgi.solvers._products import Scorer
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point

# A nonsmooth loss's multipliers want frequent updates. With fixed heads, those would lead to worse partial
# optima.
_STEPS_A_SHIFT = 7


def flattened(w: Floats, r: Floats, b: Floats, v: Floats | None) -> Floats:
    own = w if v is None else np.hstack([w.reshape(len(w), -1), v])
    return np.concatenate([own.ravel(), r.ravel(), b])


class Surrogate:
    """The objective, made smooth about the multipliers `theta`; on `bags`, by their `scorer`, if given."""

    def __init__(
        self,
        problem: JointProblem,
        n_heads: int,
        theta: Floats,
        rho: Floats,
        bags: Ints | None = None,
        scorer: Scorer | None = None,
    ) -> None:
        chosen = slice(None) if bags is None else bags
        self.loss = problem.loss
        self.ridge = problem.ridge
        self.is_smooth = problem.loss.has("gradient")
        self.y = problem.y[chosen].copy()
        self.costs = problem.costs[chosen].copy()
        self.rho = rho[chosen]
        self.theta = self._next_theta = theta[chosen]
        self._shifts = problem.n_heads is None and not self.is_smooth
        self._scores = scorer or problem.products.scores
        self._w_shape, self._ones = (problem.n_scores, problem.n_features, n_heads), np.ones(len(self.y))
        self._n_w = problem.n_features * n_heads
        self._v_unit = problem.covariate_ridge**-0.5
        self._n_own = problem.n_scores * (self._n_w + problem._n_covariates)
        self._covariates = None if problem.covariates is None else problem.covariates[chosen]

    def vector_of(self, point: Point) -> Floats:
        return flattened(point.w, point.r, point.b, None if point.v is None else point.v / self._v_unit)

    def point_of(self, x: Floats) -> Point:
        return Point(*self._parts(x))

    def _parts(self, x: Floats) -> tuple[Floats, Floats, Floats, Any]:
        n_scores, _, n_heads = self._w_shape
        w = x[: self._n_own]
        r = x[self._n_own : -n_scores].reshape(-1, n_heads)
        v = None
        if self._covariates is not None:
            w, v = np.hsplit(w.reshape(n_scores, -1), [self._n_w])
        return w.reshape(self._w_shape), r, x[-n_scores:], None if v is None else v * self._v_unit

    def smoothed(self, scores: Floats) -> tuple[float, Floats]:
        """The loss, and its negative gradient."""
        if not self.is_smooth:
            return self.loss._moreau_envelope(self.y, scores, self.costs, self.theta, self.rho)
        values, gradients = self.loss._value_and_gradient(self.y, scores)
        return float(self.costs[:, 0].dot(values).sum()), -self.costs * gradients

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        w, r, b, v = self._parts(x)
        factors = x[: -self._w_shape[0]]
        covariates = self._covariates
        scores, pullback = self._scores(w, r)
        scores = scores - b if covariates is None else scores + covariates @ v.T - b
        value, theta = self.smoothed(scores)
        # These are negative gradients, of all but the squared norms.
        in_w, in_r = pullback(theta)
        self._next_theta = theta
        if self.ridge:
            stacked = w.reshape(-1, r.shape[1])
            w_gram = stacked.T @ stacked
            r_gram = r.T @ r
            value += self.ridge / 2 * float(np.vdot(w_gram, r_gram))
            in_w = in_w - w @ (self.ridge * r_gram)
            in_r = in_r - r @ (self.ridge * w_gram)
        in_v = None if covariates is None else theta.T @ covariates * self._v_unit
        gradient = flattened(in_w, in_r, self._ones.dot(theta), in_v)
        np.subtract(factors, gradient[: len(factors)], out=gradient[: len(factors)])
        return value + factors.dot(factors) / 2, gradient

    def shift(self, n_taken: int) -> bool:
        """Every few steps, move the multipliers to those of the latest point."""
        is_due = self._shifts and n_taken > 0 and n_taken % _STEPS_A_SHIFT == 0
        self.theta = self._next_theta if is_due else self.theta
        return is_due
