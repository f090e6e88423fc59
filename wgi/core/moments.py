"""The augmented moments Ā, in which the weighted mean is linear."""

import numpy as np

from wgi.core.bags import Bags, BagsLike, as_bags
from wgi.core.limits import require_memory
from wgi.core.passes import collect
from wgi.core.segments import equal_size_batches
from wgi.core.types import Floats

# Blocks large enough to hold several bags of each size.
MOMENT_BLOCK_SCALE = 64


def augmented_moments(bags: BagsLike) -> Floats:
    """Ā = [A Aᵀ | A 1] / η for every bag: (n, m, m+1). The weighted mean is `Ā @ [q; c]`."""
    bags = as_bags(bags)
    n, m = len(bags), bags.n_features
    require_memory(
        n * m * (m + 1),
        f"Storing the moments of {n:,} bags with {m:,} features",
        "JointProblem.pool and .adjoint give their products without storing them.",
    )
    return collect(fill_moments, bags, (m, m + 1), block_scale=MOMENT_BLOCK_SCALE)


def fill_moments(block: Bags, out: Floats) -> None:
    m = block.n_features
    for members, rows in equal_size_batches(block):
        batch = block.instances.take(rows, axis=0)
        scaled = np.empty((*rows.shape, m + 1))
        np.multiply(batch, 1.0 / rows.shape[1], out=scaled[:, :, :m])
        scaled[:, :, m] = 1.0 / rows.shape[1]
        out[members] = batch.mT @ scaled
