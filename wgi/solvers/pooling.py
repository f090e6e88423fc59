"""Weights trained through the weighted mean and variance, under the targets' likelihood."""

import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from wgi.core._engine.compiled.pooling import pull_back, weigh_and_sum
from wgi.core._engine.lazy import ScaledBags, held_if_small
from wgi.core._engine.limits import require_memory
from wgi.core._engine.passes import accumulate, running_on
from wgi.core._engine.process_state import one_blas_thread
from wgi.core._engine.segments import uniform_weights
from wgi.core._engine.threads import in_lockstep
from wgi.core.bags import Bags
from wgi.core.integration import integrate, spread_factor
from wgi.core.scaling import Spread, instance_spread, rounding_noise
from wgi.core.targets import Targets
from wgi.core.types import Floats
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
        require_memory(
            6.0 * len(bags) * (bags.n_features + targets.n_scores),
            f"Training weights on {len(bags):,} bags of {bags.n_features:,} features",
            "Use fewer bags, or reduce the features first with PCA.",
        )
        self.bags, self.likelihood = held_if_small(bags), Likelihood(targets, costs)
        self.statistic, self.link, self.n_heads, self.anchor = statistic, link, n_heads, anchor
        self.n_scores = targets.n_scores
        self._units = instance_spread(self.bags, sample_weight).scale
        self.means, variances = np.hsplit(integrate(self.bags, "mean_var"), 2)
        parts = statistic.split("_")
        pooled = Spread.of(np.hstack([variances if p == "var" else self.means for p in parts]), sample_weight)
        natural = np.concatenate([self._units ** (1 + (part == "var")) for part in parts])
        # A statistic that is the same in every unweighted bag can still vary once it is weighted.
        noise = np.maximum(
            rounding_noise(self.bags, partial(integrate, statistic=statistic))[1], 1e-9 * natural
        )
        scale = np.where(pooled.squares > pooled.count * noise**2, pooled.scale, natural)
        self._centre, self._scale = np.tile(pooled.mean, n_heads), np.tile(scale, n_heads)

        self._stored, m = self.bags, bags.n_features
        self._pass = _Pass(statistic, link, self.likelihood.loss, np.zeros(m), np.ones(m))
        if isinstance(self.bags, ScaledBags):
            self._stored = self.bags.source
            self._pass = self._pass._replace(origin=self.bags.mean, unit=self.bags.scale)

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
        return self.evaluated([(vector, self.likelihood.costs)])[0]

    def evaluated(self, requests: Sequence[tuple[Floats, Floats]]) -> list[tuple[float, Floats]]:
        """The value and gradient at each vector, under the costs that come with it, from one pass."""
        models = [self.model_of(vector) for vector, _ in requests]
        by_bag = np.column_stack([self.means, self.likelihood.y, *(costs for _, costs in requests)])
        # Sending bags from memory to a cluster would cost more than each pass over them.
        with running_on(None) if self._stored.in_memory else nullcontext():
            kernel = partial(self._pass.losses, models, self._centre)
            totals = accumulate(
                kernel, operator.add, self._stored, by_bag=by_bag, block_scale=16, as_stored=True
            )
        return [self._penalized(vector, total) for (vector, _), total in zip(requests, totals, strict=True)]

    def _penalized(self, vector: Floats, total: Floats) -> tuple[float, Floats]:
        """From the loss and its gradient in the bags' units, the objective and its gradient in `vector`."""
        (r, beta, _), (r_slope, coef_slope, intercept_slope) = self._split(vector), self._split(total[1:])
        departure = np.vstack([r[:-1], r[-1] - 1.0])
        r_slope = r_slope / np.append(self._units, 1.0)[:, None] + self.anchor * departure
        value = total[0] + (np.vdot(beta, beta) + self.anchor * np.vdot(departure, departure)) / 2
        beta_slope = coef_slope / self._scale + beta
        return float(value), np.concatenate([r_slope.ravel(), beta_slope.ravel(), intercept_slope])


class _Pass(NamedTuple):
    """The loss of a block of bags. They are read as they are stored, which is `origin` + `unit` · a."""

    statistic: str
    link: str
    loss: Loss
    origin: Floats
    unit: Floats

    def losses(self, models: list[PoolingModel], centre: Floats, block: Bags, by_bag: Floats) -> Floats:
        """A row a model: its loss, then the gradient in r, in the coef on φ − `centre`, and the intercept."""
        means, y, costs = np.hsplit(by_bag, [block.n_features, -len(models)])
        rows = []
        for model, own_costs in zip(models, costs.T, strict=True):
            heads = [_Head(self, block, means, q, c) for q, c in zip(model.q.T, model.c, strict=True)]
            pooled = np.hstack([head.pooled() for head in heads])
            values, slopes = self.loss._value_and_gradient(y, pooled @ model.coef.T + model.intercept)
            slopes *= own_costs[:, None]
            pulls = (slopes @ model.coef).reshape(len(y), len(heads), -1)
            r_slope = np.array([head.gradient(pulls[:, place]) for place, head in enumerate(heads)]).T
            parts = (np.sum(own_costs @ values), r_slope, slopes.T @ (pooled - centre), slopes.sum(axis=0))
            rows.append(np.concatenate(parts, axis=None))
        return np.array(rows)


class _Head:
    """One head on one block: its weights, and the weighted sums of the deviations from each bag's mean."""

    def __init__(self, setting: _Pass, block: Bags, means: Floats, q: Floats, c: float) -> None:
        self.statistic, self.is_softmax = setting.statistic, setting.link == "softmax"
        self.block, self.means, self.unit = block, means, setting.unit
        self.bags = (block.instances, block.offsets, setting.origin + self.unit * means)
        self.sum_units = self.unit if self.statistic == "mean" else np.append(self.unit, self.unit**2)
        self.weights, self.sums = np.empty(block.n_instances), np.empty((len(block), len(self.sum_units)))
        totals = np.empty(0) if self.is_softmax else means @ q + c
        weigh_and_sum(*self.bags, q / self.unit, totals, self.weights, self.sums)
        self.sums /= self.sum_units
        self.total = 1.0 if self.is_softmax else totals[:, None]
        # The weighted mean less the plain one.
        self.shift = (self.total - 1) * means + self.sums[:, : len(q)]

    def pooled(self) -> Floats:
        m, sums, shift = self.block.n_features, self.sums, self.shift
        if self.statistic == "mean":
            return self.means + shift
        variance = spread_factor(self.block) * (sums[:, m:] + shift * (self.total * shift - 2 * sums[:, :m]))
        return variance if self.statistic == "var" else np.hstack([self.means + shift, variance])

    def gradient(self, pull: Floats) -> Floats:
        """The gradient in [q; c], from the gradient `pull` in the statistic."""
        m, sums, shift = self.block.n_features, self.sums, self.shift
        if self.statistic == "mean":
            by_sums, by_total = pull, pull * self.means
        else:
            by_squares = spread_factor(self.block) * pull[:, -m:]
            by_shift = 2 * by_squares * (self.total * shift - sums[:, :m])
            if self.statistic == "mean_var":
                by_shift += pull[:, :m]
            by_sums = np.hstack([by_shift - 2 * by_squares * shift, by_squares])
            by_total = by_shift * self.means + by_squares * shift**2
        if self.is_softmax:
            weights, constants = self.weights, -np.einsum("ij,ij->i", by_sums, sums)
        else:
            weights, constants = uniform_weights(self.block), by_total.sum(axis=1)
        by_bag = np.empty((len(sums), m + 1))
        pull_back(*self.bags, weights, by_sums / self.sum_units, constants, by_bag)
        q_slope, c_slopes = by_bag[:, :m].sum(axis=0) / self.unit, by_bag[:, m] * (not self.is_softmax)
        return np.append(q_slope + c_slopes @ self.means, c_slopes.sum())


def solve_pooling(
    problem: PoolingProblem, starts: Sequence[tuple[Floats, Floats]], *, tol: float, max_iter: int
) -> list[PoolingResult]:
    """A local optimum from each start, under the costs that come with it. All share each pass.

    L-BFGS stops when a step gains less than `tol` of the objective.
    """
    options = {"maxiter": max_iter, "maxfun": 5 * max_iter + 20, "ftol": tol, "gtol": 1e-8}

    def search(start: Floats, costs: Floats, ask: Callable[[Any], Any]) -> PoolingResult:
        answer = optimize.minimize(
            lambda vector: ask((vector, costs)), start, jac=True, method="L-BFGS-B", options=options
        )
        status = (Status.CONVERGED, Status.MAX_ITER, Status.INEXACT)[answer.status]
        return PoolingResult(problem.model_of(answer.x), float(answer.fun), status, int(answer.nit))

    with one_blas_thread:
        return in_lockstep([partial(search, *start) for start in starts], problem.evaluated)
