"""`Stream`: a source's instances, piece by piece, for memory or for the disk."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from wgi.core._engine.limits import require_memory
from wgi.core.bags import BLOCK_VALUES, Bags, LazyBags, StoredBags, offsets_of, unchecked_bags
from wgi.core.errors import InputError
from wgi.core.types import Array, Ints
from wgi.datasets.dataset import Dataset
from wgi.io.faults import flag

Piece = tuple[Ints, Array]


@dataclass(frozen=True)
class Stream:
    """Each piece gives its rows' bag numbers, counted in order of first appearance, and their features.

    Once the pieces are used up, `describe` adds the labels and the rest to the bags made of them.
    `n_values` estimates how many numbers the pieces hold. `columns` is what an option calls each feature.
    """

    source: str
    pieces: Iterator[Piece]
    describe: Callable[[Bags], Dataset]
    n_values: float = 0
    columns: list[str] | None = None

    def gather(self) -> Dataset:
        """All bags in memory."""
        # The pieces and the array that joins them exist together for a moment.
        require_room(2 * self.n_values, self.source)
        pieces = []
        n_values = 0
        for piece in self.pieces:
            pieces.append(piece)
            n_values += piece[1].size
            # The size of a compressed file says too little.
            if n_values > self.n_values:
                require_room(2 * n_values, self.source)
        owners, instances = sorted_by_bag(pieces, np.float64)
        return self.describe(unchecked_bags(instances, offsets_of(np.bincount(owners))))


def sorted_by_bag(pieces: list[Piece], dtype: DTypeLike | None = None) -> tuple[Ints, Array]:
    """Join `pieces`, and empty the list to free their memory."""
    owners = np.concatenate([owners for owners, _ in pieces])
    # Pieces may be in column order, but a bag is read as a range of rows.
    dtype = dtype or np.result_type(*{rows.dtype for _, rows in pieces})
    rows = np.empty((len(owners), pieces[0][1].shape[1]), dtype=dtype)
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


def require_room_for(path: Path) -> None:
    """For a file that is read whole. A number takes about four bytes there, as float32 or as short text."""
    require_room(path.stat().st_size / 4, path)


def pieces_of(bags: Bags, n_values: int = BLOCK_VALUES) -> Iterator[Piece]:
    """Blocks of instances, with the number of each one's bag."""
    for start, block in bags._blocks(n_values):
        yield np.repeat(start + np.arange(len(block)), block.sizes), block.load().instances


def float_type(dtype: np.dtype) -> str:
    """The type in which numbers of `dtype` are written."""
    return "float32" if dtype.kind == "f" and dtype.itemsize <= 4 else "float64"


def own_type(bags: Bags) -> str:
    """The type that `bags` have on disk. Memory mostly holds float64, so there the values tell of float32."""
    if isinstance(bags, StoredBags):
        return float_type(bags.storage[0:1].dtype)
    if bags.in_memory:
        with np.errstate(over="ignore"):
            is_exact = all(np.array_equal(rows, rows.astype(np.float32)) for _, rows in pieces_of(bags))
        return "float32" if is_exact else "float64"
    return "float64" if isinstance(bags, LazyBags) else float_type(bags.instances.dtype)


def as_type(pieces: Iterable[Piece], dtype: str | None) -> Iterator[Piece]:
    """The pieces in `dtype`, or else each in its own `float_type`."""
    for owners, values in pieces:
        with np.errstate(over="ignore"):
            rows = values.astype(dtype or float_type(values.dtype), copy=False)
        if rows is not values and not np.isfinite(rows).all():
            row, feature = np.argwhere(~np.isfinite(rows))[0]
            raise InputError(
                f"bag {owners[row]}, feature {feature} (from 0): {values[row, feature]} is too large for "
                f"{dtype}: choose another {flag('dtype')}"
            )
        yield owners, rows
