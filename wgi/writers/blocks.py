"""Bags a few at a time, so that those on disk are never held whole."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from wgi.core.bags import Bags
from wgi.readers.stream import Piece

BLOCK_VALUES = 1 << 20


def pieces_of(bags: Bags) -> Iterator[Piece]:
    """Blocks of instances, with the number of each one's bag."""
    first_rows = np.arange(0, bags.n_instances, max(1, BLOCK_VALUES // bags.n_features))
    cuts = np.unique(np.append(np.searchsorted(bags.offsets, first_rows), len(bags)))
    for start, stop in pairwise(cuts.tolist()):
        block = bags[start:stop].load()
        yield np.repeat(np.arange(start, stop), block.sizes), block.instances
