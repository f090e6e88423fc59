"""Work within each bag of a block, with no Python loop over bags."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from wgi.core.bags import Bags
from wgi.core.types import Floats, Ints

_BATCH_VALUES = 1 << 16


def uniform_weights(bags: Bags) -> Floats:
    """1/η for every instance."""
    sizes = bags.sizes
    return np.repeat(1.0 / sizes, sizes)


def equal_size_batches(bags: Bags) -> Iterator[tuple[Ints, Ints]]:
    """Cache-sized batches of bags of one size: their indices (b,) and their instances' rows (b, η)."""
    sizes = bags.sizes
    m = bags.n_features
    order = np.argsort(sizes, kind="stable")
    edges = np.flatnonzero(np.diff(sizes[order], prepend=0, append=0))
    for first, last in pairwise(edges.tolist()):
        size = int(sizes[order[first]])
        step = max(1, _BATCH_VALUES // (m * max(size, m)))
        within = np.arange(size)
        for start in range(first, last, step):
            members = order[start : min(start + step, last)]
            yield members, bags.offsets[members, None] + within


def cached_spans(n_rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that stay in cache from one operation to the next, yet fill a matrix product."""
    step = max(128, _BATCH_VALUES // width)
    return (slice(start, start + step) for start in range(0, n_rows, step))
