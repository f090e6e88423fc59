"""The pooling problem's loss and gradient on one block of bags."""

from typing import NamedTuple

import numpy as np

from wgi.core._engine.compiled.sums import mean_and_squares
from wgi.core._engine.segments import uniform_weights
from wgi.core.bags import Bags
from wgi.core.integration import spread_factor, weighted_means
from wgi.core.types import Floats
from wgi.solvers._weighting.kernels import pull_back, weigh_and_sum
from wgi.solvers.losses import Loss


class PoolingModel(NamedTuple):
    """The heads q (m, k) and c (k,), and a linear model on the pooled vectors, in the bags' units."""

    q: Floats
    c: Floats
    coef: Floats
    intercept: Floats


class BlockLoss(NamedTuple):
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
            values, gradients = self.loss.value_and_gradient(y, pooled @ model.coef.T + model.intercept)
            gradients *= own_costs[:, None]
            cotangents = (gradients @ model.coef).reshape(len(y), len(heads), -1)
            r_gradient = np.array([head.gradient(cotangents[:, place]) for place, head in enumerate(heads)]).T
            loss = np.sum(own_costs @ values)
            coef_gradient = gradients.T @ (pooled - centre)
            rows.append(np.concatenate([loss, r_gradient, coef_gradient, gradients.sum(axis=0)], axis=None))
        return np.array(rows)

    def fill_unweighted(self, block: Bags, out: Floats) -> None:
        """Each bag's mean and its sum of squared deviations: (n, 2, m)."""
        # Measuring from an instance leaves a constant feature with no deviation at all.
        first = block.instances[0].astype(np.float64)
        sizes = block.sizes.astype(np.float64)
        both = out.reshape(len(block), -1)
        mean_and_squares(block.instances, block.offsets, uniform_weights(block), first, sizes, both)
        out[:, 0] = (out[:, 0] - self.origin) / self.unit
        out[:, 1] /= self.unit**2

    def fill_pooled(self, r: Floats, block: Bags, out: Floats) -> None:
        """The statistic under each column of `r`: (n, k, d)."""
        means = (weighted_means(block, uniform_weights(block)) - self.origin) / self.unit
        for place, head in enumerate(r.T):
            out[:, place] = _Head(self, block, means, head[:-1], head[-1]).pooled()


class _Head:
    """One head on one block: its weights, and the weighted sums of the deviations from each bag's mean."""

    def __init__(self, setting: BlockLoss, block: Bags, means: Floats, q: Floats, c: float) -> None:
        self.statistic = setting.statistic
        self.is_softmax = setting.link == "softmax"
        self.block = block
        self.means = means
        self.unit = setting.unit
        self.bags = (block.instances, block.offsets, setting.origin + self.unit * means)
        self.sum_units = self.unit if self.statistic == "mean" else np.append(self.unit, self.unit**2)
        self.weights = np.empty(block.n_instances)
        self.sums = np.empty((len(block), len(self.sum_units)))
        totals = np.empty(0) if self.is_softmax else means @ q + c
        weigh_and_sum(*self.bags, q / self.unit, totals, self.weights, self.sums)
        self.sums /= self.sum_units
        self.total = 1.0 if self.is_softmax else totals[:, None]
        # The weighted mean less the plain one.
        self.shift = (self.total - 1) * means + self.sums[:, : len(q)]

    def pooled(self) -> Floats:
        m = self.block.n_features
        sums = self.sums
        shift = self.shift
        if self.statistic == "mean":
            return self.means + shift
        variance = spread_factor(self.block) * (sums[:, m:] + shift * (self.total * shift - 2 * sums[:, :m]))
        return variance if self.statistic == "var" else np.hstack([self.means + shift, variance])

    def gradient(self, cotangent: Floats) -> Floats:
        """The gradient in [q; c], from the gradient `cotangent` in the statistic."""
        m = self.block.n_features
        sums = self.sums
        shift = self.shift
        if self.statistic == "mean":
            by_sums = cotangent
            by_total = cotangent * self.means
        else:
            by_squares = spread_factor(self.block) * cotangent[:, -m:]
            by_shift = 2 * by_squares * (self.total * shift - sums[:, :m])
            if self.statistic == "mean_var":
                by_shift += cotangent[:, :m]
            by_sums = np.hstack([by_shift - 2 * by_squares * shift, by_squares])
            by_total = by_shift * self.means + by_squares * shift**2
        if self.is_softmax:
            weights = self.weights
            constants = -np.einsum("ij,ij->i", by_sums, sums)
        else:
            weights = uniform_weights(self.block)
            constants = by_total.sum(axis=1)
        by_bag = np.empty((len(sums), m + 1))
        pull_back(*self.bags, weights, by_sums / self.sum_units, constants, by_bag)
        q_gradient = by_bag[:, :m].sum(axis=0) / self.unit
        # A softmax ignores c.
        c_gradients = np.zeros(len(by_bag)) if self.is_softmax else by_bag[:, m]
        return np.append(q_gradient + c_gradients @ self.means, c_gradients.sum())
