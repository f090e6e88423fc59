"""`Stream`: a source's instances, piece by piece, for memory or for the disk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from wgi.core._engine.limits import require_memory
from wgi.core.bags import Bags, offsets_of, unchecked_bags
from wgi.core.types import Array, Floats, Ints
from wgi.datasets.dataset import Dataset

Piece = tuple[Ints, Floats]

BLOCK_VALUES = 1 << 20


@dataclass(frozen=True)
class Stream:
    """Each piece gives its rows' bag numbers, counted in order of first appearance, and their features.

    Once the pieces are used up, `describe` adds the labels and the rest to the bags made of them.
    `n_values` estimates how many numbers the pieces hold.
    """

    source: str
    pieces: Iterator[Piece]
    describe: Callable[[Bags], Dataset]
    n_values: float

    def gather(self) -> Dataset:
        """All bags in memory."""
        # The pieces and the array that joins them exist together for a moment.
        require_room(2 * self.n_values, self.source)
        owners, instances = sorted_by_bag(list(self.pieces))
        return self.describe(unchecked_bags(instances, offsets_of(np.bincount(owners))))


def sorted_by_bag(pieces: list[tuple[Ints, Array]]) -> tuple[Ints, Array]:
    """Join `pieces`, and empty the list to free their memory."""
    owners = np.concatenate([owners for owners, _ in pieces])
    # Pieces may be in column order, but a bag is read as a range of rows.
    rows = np.empty((len(owners), pieces[0][1].shape[1]), dtype=pieces[0][1].dtype)
    np.concatenate([rows for _, rows in pieces], out=rows)
    pieces.clear()
    if np.all(owners[1:] >= owners[:-1]):
        return owners, rows
    order = np.argsort(owners, kind="stable")
    return owners[order], rows.take(order, axis=0)


def require_room(n_values: float, source: object) -> None:
    require_memory(
        n_values,
        f"Reading {source} whole",
        "`wgi convert DATA OUT.shards` streams a CSV or Parquet file, or a folder of bags, "
        "into shards that are read block by block.",
    )


def pieces_of(bags: Bags) -> Iterator[Piece]:
    """Blocks of instances, with the number of each one's bag."""
    for start, block in bags._blocks(BLOCK_VALUES):
        yield np.repeat(start + np.arange(len(block)), block.sizes), block.load().instances
