"""Splitting a linear score on a pooled vector exactly among the bag's instances."""

from functools import partial

import numpy as np

from wgi.core._engine.passes import collect
from wgi.core.bags import Bags
from wgi.core.integration import spread_factor, weighted_means
from wgi.core.types import Floats

# The matrix logarithm is not a sum over instances.
ADDITIVE_STATISTICS = ("mean", "var", "cov", "mean_var", "mean_cov")


def instance_shares(
    bags: Bags, statistic: str, weights: Floats, coef: Floats, as_printed: bool = False
) -> Floats:
    """(N, scores) terms that add up, over each bag, to `integrate(bags, statistic, weights) @ coef.T`."""
    kernel = partial(_fill_shares, statistic, coef, as_printed)
    return collect(kernel, bags, (len(coef),), row_an_instance=True, by_instance=weights)


def _fill_shares(
    statistic: str, coef: Floats, as_printed: bool, block: Bags, out: Floats, heads: Floats
) -> None:
    m = block.n_features
    instances = block.instances
    sizes = block.sizes
    factor = np.repeat(spread_factor(block, as_printed), sizes, axis=0)
    out[:] = 0.0
    for weights, own in zip(heads.T, np.hsplit(coef, heads.shape[1]), strict=True):
        if statistic.startswith("mean"):
            out += weights[:, None] * (instances @ own[:, :m].T)
            own = own[:, m:]
        centred = instances - np.repeat(weighted_means(block, weights), sizes, axis=0)
        if statistic.endswith("var"):
            out += weights[:, None] * factor * (np.square(centred) @ own.T)
        elif statistic.endswith("cov"):
            forms = np.zeros((len(own), m, m))
            forms[:, np.tri(m, dtype=bool).T] = own
            out += weights[:, None] * factor * np.einsum("lti,ti->tl", centred @ forms, centred)
