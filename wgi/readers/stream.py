"""`Stream`: a source's instances, piece by piece, for memory or for the disk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from wgi.core.bags import Bags, offsets_of, unchecked_bags
from wgi.core.limits import require_memory
from wgi.core.types import Floats, Ints
from wgi.datasets.dataset import Dataset

Piece = tuple[Ints, Floats]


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
        pieces = list(self.pieces)
        owners = np.concatenate([owners for owners, _ in pieces])
        instances = np.empty((len(owners), pieces[0][1].shape[1]))
        if is_sorted(owners):
            np.concatenate([values for _, values in pieces], out=instances)
        else:
            places = np.empty_like(owners)
            places[np.argsort(owners, kind="stable")] = np.arange(len(owners))
            ends = np.cumsum([len(values) for _, values in pieces])
            for end, (_, values) in zip(ends, pieces, strict=True):
                instances[places[end - len(values) : end]] = np.ascontiguousarray(values)
        return self.describe(unchecked_bags(instances, offsets_of(np.bincount(owners))))


def is_sorted(owners: Ints) -> bool:
    return bool(np.all(owners[1:] >= owners[:-1]))


def require_room(n_values: float, source: object) -> None:
    require_memory(
        n_values,
        f"Reading {source} whole",
        "`wgi convert DATA OUT.shards` streams a CSV or Parquet file, or a folder of bags, "
        "into shards that are read block by block.",
    )
