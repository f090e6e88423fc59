"""The augmented moments Ā, in which the weighted mean is linear."""

import numpy as np

from wgi.core._engine.compiled import sums
from wgi.core._engine.limits import require_memory
from wgi.core._engine.passes import collect
from wgi.core.bags import Bags, BagsLike, as_bags, for_kernel
from wgi.core.types import Floats

# From this many products a bag, NumPy's symmetric product, which does half of them, repays its call.
_SYMMETRIC_WORK = 1 << 21


def augmented_moments(bags: BagsLike) -> Floats:
    r"""Each bag's second moments and mean, in which its linearly weighted mean is linear.

    .. math:: \bar A = [A A^\top \mid A 1] / \eta

    A has a column for each of the bag's η instances. Under the weights of `linear_weights`, the weighted
    mean is `Ā @ [q; c]`. The moments are not centred, so they depend on the features' origin and units.

    Parameters
    ----------
    bags : Bags or sequence of arrays of shape (bag_size, n_features)
        The bags.

    Returns
    -------
    ndarray of shape (n_bags, n_features, n_features + 1)
        Ā for every bag. `TooLargeError` is raised where they would not fit in memory.

    References
    ----------
    On Weighted Gaussian Integration of Feature Bags (2015).
    """
    bags = as_bags(bags)
    n = len(bags)
    m = bags.n_features
    require_memory(
        n * m * (m + 1),
        f"Storing the moments of {n:,} bags with {m:,} features",
        "JointProblem.pool and .adjoint give their products without storing them.",
    )
    return collect(fill_moments, bags, (m, m + 1), block_scale=16, as_stored=True)


def fill_moments(block: Bags, out: Floats) -> None:
    m = block.n_features
    if block.n_instances * m * m < _SYMMETRIC_WORK * len(block):
        return sums.moments(for_kernel(block.instances), block.offsets, out)
    for bag, moments in zip(block, out, strict=True):
        np.multiply(bag.T @ bag, 1.0 / len(bag), out=moments[:, :m])
        moments[:, m] = bag.mean(axis=0)
