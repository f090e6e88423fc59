"""Weights trained through the weighted mean and variance, under the targets' likelihood."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from wgi.core._engine.limits import require_memory
from wgi.core._engine.process_state import blas_threads
from wgi.core._engine.segments import summing_matrix
from wgi.core.bags import Bags
from wgi.core.integration import integrate, spread_factor
from wgi.core.scaling import Spread, instance_spread, rounding_noise
from wgi.core.targets import Targets
from wgi.core.types import Floats
from wgi.core.weights import softmax_within_bags
from wgi.solvers.losses import Logistic, Loss, Multinomial, Squared
from wgi.solvers.result import Status


class Likelihood:
    """Σᵢ costsᵢ ℓ(yᵢ, fᵢ) for the loss that suits the targets: squared, multinomial or logistic."""

    def __init__(self, targets: Targets, costs: Floats) -> None:
        is_exclusive = targets.task == "classification" and targets.n_scores > 1
        self.loss: Loss = (
            Squared() if targets.task == "regression" else Multinomial() if is_exclusive else Logistic()
        )
        self.y, self.costs = targets.matrix, costs

    def value_and_gradient(self, scores: Floats) -> tuple[float, Floats]:
        value = np.sum(self.costs @ self.loss.value(self.y, scores))
        return float(value), self.costs[:, None] * self.loss.gradient(self.y, scores)


class PoolingModel(NamedTuple):
    """The heads q (m, k) and c (k,), and a linear model on the pooled vectors, in the bags' units."""

    q: Floats
    c: Floats
    coef: Floats
    intercept: Floats


@dataclass(frozen=True, eq=False)
class PoolingResult:
    model: PoolingModel
    objective: float
    status: Status
    n_iter: int


class PoolingProblem:
    """minimise C Σᵢ sᵢ ℓ(yᵢ, β φᵢ + β₀) + ½‖β‖² + ½ anchor ‖r − [0; 1]‖², with `Likelihood`'s ℓ.

    φᵢ is each head's weighted statistic, in units of the unweighted statistic's spread over the bags,
    and q is in units of the features' spread, so neither penalty depends on the features' units.
    The unknowns are one vector: r (m+1, k), β (scores, k·d), β₀ (scores,). A softmax ignores c.
    `costs` are the C sᵢ, and the positive `sample_weight` weighs the bags in those spreads.
    """

    def __init__(
        self,
        bags: Bags,
        targets: Targets,
        costs: Floats,
        *,
        statistic: str,
        link: str,
        n_heads: int,
        anchor: float,
        sample_weight: Floats | None = None,
    ) -> None:
        if statistic not in ("mean", "var", "mean_var"):
            raise ValueError(f"weights are trained through mean, var or mean_var, not {statistic!r}")
        if link not in ("softmax", "linear"):
            raise ValueError(f"link must be softmax or linear, not {link!r}")
        n, m = len(bags), bags.n_features
        require_memory(
            bags.n_instances * (5.0 * m + 6 * n_heads),
            f"Training weights on {bags.n_instances:,} instances",
            "The lda and joint methods stream the instances instead.",
        )
        self.bags, self.likelihood = bags.load(), Likelihood(targets, costs)
        self.statistic, self.link, self.n_heads, self.anchor = statistic, link, n_heads, anchor
        self.n_scores = targets.n_scores
        self._sizes, self._factor = bags.sizes, spread_factor(bags)
        self._owners = np.repeat(np.arange(n), self._sizes)
        self._units = instance_spread(self.bags, sample_weight).scale
        pooled = Spread.of(integrate(self.bags, statistic), sample_weight)
        natural = np.concatenate([self._units ** (1 + (part == "var")) for part in statistic.split("_")])
        # A statistic that is the same in every unweighted bag can still vary once it is weighted.
        noise = np.maximum(
            rounding_noise(self.bags, partial(integrate, statistic=statistic))[1], 1e-9 * natural
        )
        scale = np.where(pooled.squares > pooled.count * noise**2, pooled.scale, natural)
        self._centre, self._scale = np.tile(pooled.mean, n_heads), np.tile(scale, n_heads)

        # Deviations from each bag's plain mean can be squared without losing the variance.
        self._means = integrate(self.bags, "mean")
        self._powers = np.empty((bags.n_instances, m if statistic == "mean" else 2 * m))
        self._deviations = self._powers[:, :m]
        np.subtract(self.bags.instances, self._means[self._owners], out=self._deviations)
        if statistic != "mean":
            np.square(self._deviations, out=self._powers[:, m:])
        # Its product with a vector for each bag is each instance's dot product with its own bag's vector.
        self._by_bag = sparse.bsr_array(
            (self._powers[:, None], self._owners, np.arange(bags.n_instances + 1)),
            shape=(bags.n_instances, n * self._powers.shape[1]),
        )

    def initial_vector(self, rng: np.random.Generator) -> Floats:
        """The first head is unweighted. The others start apart, since identical heads stay identical."""
        m = self.bags.n_features
        r = np.vstack([rng.standard_normal((m, self.n_heads)) / np.sqrt(m), np.ones(self.n_heads)])
        r[:-1, 0] = 0.0
        return np.concatenate([r.ravel(), np.zeros(self.n_scores * (len(self._scale) + 1))])

    def vector_of(self, model: PoolingModel) -> Floats:
        r = np.vstack([model.q * self._units[:, None], model.c])
        intercept = model.intercept + model.coef @ self._centre
        return np.concatenate([r.ravel(), (model.coef * self._scale).ravel(), intercept])

    def model_of(self, vector: Floats) -> PoolingModel:
        r, beta, intercept = self._split(vector)
        coef = beta / self._scale
        return PoolingModel(r[:-1] / self._units[:, None], r[-1], coef, intercept - coef @ self._centre)

    def _split(self, vector: Floats) -> tuple[Floats, Floats, Floats]:
        n_r = (self.bags.n_features + 1) * self.n_heads
        beta = vector[n_r : -self.n_scores].reshape(self.n_scores, -1)
        return vector[:n_r].reshape(-1, self.n_heads), beta, vector[-self.n_scores :]

    def value_and_gradient(self, vector: Floats) -> tuple[float, Floats]:
        r, beta, intercept = self._split(vector)
        q, starts = r[:-1] / self._units[:, None], self.bags.offsets[:-1]
        if self.link == "softmax":
            weights = softmax_within_bags(self.bags, self._deviations @ q)
        else:
            weights = (self.bags.instances @ q + r[-1]) / self._sizes[self._owners, None]
        totals = np.add.reduceat(weights, starts)
        sums = [summing_matrix(self.bags, column) @ self._powers for column in weights.T]
        pooled = np.hstack([self._pooled(s, totals[:, [head]]) for head, s in enumerate(sums)])
        features = (pooled - self._centre) / self._scale
        loss, slopes = self.likelihood.value_and_gradient(features @ beta.T + intercept)

        pulls = np.hsplit(slopes @ (beta / self._scale), self.n_heads)
        by_weight = np.column_stack(
            [self._pull_back(pulls[head], s, totals[:, [head]]) for head, s in enumerate(sums)]
        )
        if self.link == "softmax":
            by_weight -= np.add.reduceat(by_weight * weights, starts)[self._owners]
            q_slope, c_slope = self._deviations.T @ (by_weight * weights), np.zeros(self.n_heads)
        else:
            by_weight /= self._sizes[self._owners, None]
            q_slope, c_slope = self.bags.instances.T @ by_weight, by_weight.sum(axis=0)
        departure = np.vstack([r[:-1], r[-1] - 1.0])
        r_slope = np.vstack([q_slope / self._units[:, None], c_slope]) + self.anchor * departure
        value = loss + (np.vdot(beta, beta) + self.anchor * np.vdot(departure, departure)) / 2
        return float(value), np.concatenate(
            [r_slope.ravel(), (slopes.T @ features + beta).ravel(), slopes.sum(0)]
        )

    def _pooled(self, sums: Floats, total: Floats) -> Floats:
        """One head's statistic, from its weighted sums of the deviations' powers and its total weight."""
        m = self.bags.n_features
        shift = (total - 1) * self._means + sums[:, :m]
        if self.statistic == "mean":
            return self._means + shift
        variance = self._factor * (sums[:, m:] + shift * (total * shift - 2 * sums[:, :m]))
        return variance if self.statistic == "var" else np.hstack([self._means + shift, variance])

    def _pull_back(self, pull: Floats, sums: Floats, total: Floats) -> Floats:
        """The gradient in one head's weights, from the gradient `pull` in its statistic."""
        m = self.bags.n_features
        if self.statistic == "mean":
            by_sums, by_total = pull, pull * self._means
        else:
            shift = (total - 1) * self._means + sums[:, :m]
            by_squares = self._factor * pull[:, -m:]
            by_shift = 2 * by_squares * (total * shift - sums[:, :m])
            if self.statistic == "mean_var":
                by_shift += pull[:, :m]
            by_sums = np.hstack([by_shift - 2 * by_squares * shift, by_squares])
            by_total = by_shift * self._means + by_squares * shift**2
        return self._by_bag @ by_sums.ravel() + by_total.sum(axis=1)[self._owners]


def solve_pooling(problem: PoolingProblem, start: Floats, *, tol: float, max_iter: int) -> PoolingResult:
    """A local optimum by L-BFGS, which stops when a step gains less than `tol` of the objective."""
    options = {"maxiter": max_iter, "maxfun": 5 * max_iter + 20, "ftol": tol, "gtol": 1e-8}
    with blas_threads(problem.bags.n_instances * problem.bags.n_features):
        answer = optimize.minimize(
            problem.value_and_gradient, start, jac=True, method="L-BFGS-B", options=options
        )
    status = (Status.CONVERGED, Status.MAX_ITER, Status.INEXACT)[answer.status]
    return PoolingResult(problem.model_of(answer.x), float(answer.fun), status, int(answer.nit))
