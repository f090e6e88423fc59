"""`Stream`: a source's instances, piece by piece, for memory or for the disk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from wgi.core._engine.limits import require_memory
from wgi.core._engine.threads import threaded_map
from wgi.core.bags import Bags, offsets_of, unchecked_bags
from wgi.core.types import Floats, Ints
from wgi.datasets.dataset import Dataset

Piece = tuple[Ints, Floats]

_THREADED_VALUES = 100_000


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
        places = None
        if not is_sorted(owners):
            places = np.empty_like(owners)
            places[np.argsort(owners, kind="stable")] = np.arange(len(owners))
        ends = np.cumsum([len(values) for _, values in pieces])

        def place(index: int) -> None:
            values = pieces[index][1]
            rows = slice(ends[index] - len(values), ends[index])
            if places is None:
                instances[rows] = values
            else:
                instances[places[rows]] = np.ascontiguousarray(values)

        # Tables arrive column by column, so this copy transposes, which is worth threads for large pieces.
        is_large = instances.size > _THREADED_VALUES * len(pieces)
        list(threaded_map(place, range(len(pieces)), len(pieces) if is_large else 1))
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
