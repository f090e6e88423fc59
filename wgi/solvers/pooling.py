"""Attention pooling: weights trained through the weighted mean and variance, under the targets' likelihood.

The objective, which `PoolingProblem` states, is smooth and not convex. SciPy's L-BFGS-B minimises it from
each start, one pass over the instances an evaluation, and stops when a step gains less than `tol` of the
objective.

Byrd, Lu, Nocedal and Zhu, A limited memory algorithm for bound constrained optimization (1995).
"""

import operator
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from wgi.core._engine.lazy import ScaledBags, held_if_small
from wgi.core._engine.limits import require_memory
from wgi.core._engine.passes import accumulate, collect, running_on
from wgi.core._engine.process_state import one_blas_thread
from wgi.core._engine.threads import in_lockstep
from wgi.core.bags import Bags
from wgi.core.errors import InputError
from wgi.core.integration import integrate
from wgi.core.scaling import Spread, rounding_noise
from wgi.core.targets import Targets
from wgi.core.types import Floats
from wgi.solvers._weighting.block_loss import BlockLoss, PoolingModel
from wgi.solvers._weighting.spectral import telling_directions
from wgi.solvers.losses import likelihood_loss
from wgi.solvers.result import Status

# The spread of a spectral start's logits. More would leave a bag with few instances that count.
_SALIENCE = 1.0
# A statistic that varies over the bags by less than this share of its natural unit counts as constant.
_LEAST_SPREAD = 1e-9
_SCIPY_AT_LIMIT = 1


class Likelihood:
    """Σᵢ costsᵢ ℓ(yᵢ, fᵢ) for the loss that suits the targets: squared, multinomial or logistic."""

    def __init__(self, targets: Targets, costs: Floats) -> None:
        self.loss = likelihood_loss(targets)
        self.y = targets.matrix
        self.costs = costs

    def value_and_gradient(self, scores: Floats) -> tuple[float, Floats]:
        value = np.sum(self.costs @ self.loss.value(self.y, scores))
        return float(value), self.costs[:, None] * self.loss.gradient(self.y, scores)


@dataclass(frozen=True, eq=False)
class PoolingResult:
    model: PoolingModel
    objective: float
    status: Status
    n_iter: int


class _Start(NamedTuple):
    vector: Floats
    objective: float


class _Classifier(NamedTuple):
    beta: Floats
    intercept: Floats
    objective: float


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
            raise InputError(f"weights are trained through mean, var or mean_var, not {statistic!r}")
        if link not in ("softmax", "linear"):
            raise InputError(f"link must be softmax or linear, not {link!r}")
        require_memory(
            6.0 * len(bags) * (bags.n_features + targets.n_scores),
            f"Training weights on {len(bags):,} bags of {bags.n_features:,} features",
            "Use fewer bags, or reduce the features first with PCA.",
        )
        self.bags = held_if_small(bags)
        self.likelihood = Likelihood(targets, costs)
        self.statistic = statistic
        self.link = link
        self.n_heads = n_heads
        self.anchor = anchor
        self.n_scores = targets.n_scores
        self._stored = self.bags
        m = bags.n_features
        self._loss = BlockLoss(statistic, link, self.likelihood.loss, np.zeros(m), np.ones(m))
        if isinstance(self.bags, ScaledBags):
            self._stored = self.bags.source
            self._loss = self._loss._replace(origin=self.bags.mean, unit=self.bags.scale)

        plain = collect(self._loss.fill_unweighted, self._stored, (2, m), block_scale=8, as_stored=True)
        weights = np.ones(len(bags)) if sample_weight is None else sample_weight
        sizes = bags.sizes
        self.means = plain[:, 0]
        variances = plain[:, 1] / np.maximum(sizes - 1, 1)[:, None]
        between = Spread.of(self.means, weights * sizes)
        self._units = replace(between, squares=between.squares + weights @ plain[:, 1]).scale
        parts = statistic.split("_")
        pooled = Spread.of(np.hstack([variances if p == "var" else self.means for p in parts]), sample_weight)
        natural = np.concatenate([self._units**2 if part == "var" else self._units for part in parts])
        # A statistic that is the same in every unweighted bag can still vary once it is weighted.
        rounding = rounding_noise(self.bags, partial(integrate, statistic=statistic))[1]
        noise = np.maximum(rounding, _LEAST_SPREAD * natural)
        scale = np.where(pooled.squares > pooled.count * noise**2, pooled.scale, natural)
        self._centre = np.tile(pooled.mean, n_heads)
        self._scale = np.tile(scale, n_heads)

    def initial_vector(self, rng: np.random.Generator) -> Floats:
        """The first head is unweighted. The others start apart, since identical heads stay identical."""
        m = self.bags.n_features
        r = np.vstack([rng.standard_normal((m, self.n_heads)) / np.sqrt(m), np.ones(self.n_heads)])
        r[:-1, 0] = 0.0
        return np.concatenate([r.ravel(), np.zeros(self.n_scores * (len(self._scale) + 1))])

    def spectral_starts(self, plain: Floats, costs: Floats) -> list[Floats]:
        """For each row of `costs`, `plain` with the best of a few first heads, and the classifier for it."""
        d = len(self._scale) // self.n_heads
        centre = self.means.mean(axis=0)
        directions = telling_directions(self.bags, centre, self._units, self.likelihood.y, costs)
        tried = [_heads_along(q) for q in directions]
        heads = np.hstack(tried)
        on_block = partial(self._loss.fill_pooled, heads)
        pooled = collect(on_block, self._stored, (heads.shape[1], d), block_scale=16, as_stored=True)

        def start_at(place: int, own_costs: Floats) -> _Start:
            features = (pooled[:, place] - self._centre[:d]) / self._scale[:d]
            classifier = _fitted_classifier(features, self.likelihood, own_costs)
            q = heads[:-1, place] * self._units
            vector = plain.copy()
            r, beta, intercept = self._split(vector)
            r[:-1, 0] = q
            beta[:, :d] = classifier.beta
            intercept[:] = classifier.intercept
            return _Start(vector, classifier.objective + self.anchor * float(q @ q) / 2)

        starts = []
        first = 0
        for own_heads, own_costs in zip(tried, costs, strict=True):
            places = range(first, first + own_heads.shape[1])
            candidates = [start_at(place, own_costs) for place in places]
            starts.append(min(candidates, key=lambda start: start.objective).vector)
            first = places.stop
        return starts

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
            on_block = partial(self._loss.losses, models, self._centre)
            totals = accumulate(
                on_block, operator.add, self._stored, by_bag=by_bag, block_scale=16, as_stored=True
            )
        return [self._penalized(vector, total) for (vector, _), total in zip(requests, totals, strict=True)]

    def _penalized(self, vector: Floats, total: Floats) -> tuple[float, Floats]:
        """From the loss and its gradient in the bags' units, the objective and its gradient in `vector`."""
        r, beta, _ = self._split(vector)
        r_gradient, coef_gradient, intercept_gradient = self._split(total[1:])
        departure = np.vstack([r[:-1], r[-1] - 1.0])
        r_gradient = r_gradient / np.append(self._units, 1.0)[:, None] + self.anchor * departure
        value = total[0] + (np.vdot(beta, beta) + self.anchor * np.vdot(departure, departure)) / 2
        beta_gradient = coef_gradient / self._scale + beta
        return float(value), np.concatenate([r_gradient.ravel(), beta_gradient.ravel(), intercept_gradient])


def _heads_along(directions: Floats) -> Floats:
    """The unweighted head, and one for each sign of each direction."""
    q = _SALIENCE * np.hstack([np.zeros((len(directions), 1)), directions, -directions])
    return np.vstack([q, np.ones(q.shape[1])])


def _fitted_classifier(features: Floats, likelihood: Likelihood, costs: Floats) -> _Classifier:
    """That of the least loss + ½‖β‖² on fixed features."""
    loss = likelihood.loss
    y = likelihood.y

    def objective(vector: Floats) -> tuple[float, Floats]:
        beta, intercept = np.hsplit(vector.reshape(y.shape[1], -1), [-1])
        values, gradients = loss.value_and_gradient(y, features @ beta.T + intercept.T)
        gradients *= costs[:, None]
        gradient = np.column_stack([gradients.T @ features + beta, gradients.sum(axis=0)])
        return float(np.sum(costs @ values) + np.vdot(beta, beta) / 2), gradient.ravel()

    start = np.zeros(y.shape[1] * (features.shape[1] + 1))
    answer = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6})
    found = answer.x.reshape(y.shape[1], -1)
    return _Classifier(found[:, :-1], found[:, -1], float(answer.fun))


def solve_pooling(
    problem: PoolingProblem, starts: Sequence[Floats], costs: Floats, *, tol: float, max_iter: int
) -> list[PoolingResult]:
    """A local optimum from each start, under its row of `costs`. All share each pass.

    L-BFGS stops when a step gains less than `tol` of the objective.
    """
    options = {"maxiter": max_iter, "maxfun": 5 * max_iter + 20, "ftol": tol, "gtol": 1e-8}

    def search(start: Floats, own_costs: Floats, ask: Callable[[Any], Any]) -> PoolingResult:
        answer = optimize.minimize(
            lambda vector: ask((vector, own_costs)), start, jac=True, method="L-BFGS-B", options=options
        )
        if answer.success:
            status = Status.CONVERGED
        elif answer.status == _SCIPY_AT_LIMIT:
            status = Status.MAX_ITER
        else:
            status = Status.INEXACT
        return PoolingResult(problem.model_of(answer.x), float(answer.fun), status, int(answer.nit))

    with one_blas_thread:
        return in_lockstep(
            [partial(search, *pair) for pair in zip(starts, costs, strict=True)], problem.evaluated
        )
