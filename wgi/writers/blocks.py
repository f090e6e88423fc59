"""Bags a few at a time, so that those on disk are never held whole."""

from collections.abc import Iterator

import numpy as np

from wgi.core.bags import Bags
from wgi.core.passes import block_spans
from wgi.readers.stream import Piece

BLOCK_VALUES = 1 << 20


def pieces_of(bags: Bags) -> Iterator[Piece]:
    """Blocks of instances, with the number of each one's bag."""
    for start, stop in block_spans(bags, BLOCK_VALUES):
        block = bags[start:stop].load()
        yield np.repeat(np.arange(start, stop), block.sizes), block.instances
