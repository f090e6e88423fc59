"""Several files as one read-only array, which refuses to read a file that has changed."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np

from wgi.core.bags import offsets_of
from wgi.core.errors import InputError
from wgi.core.types import Array, Ints
from wgi.migrations import Versioned

Stamp = tuple[int, ...]
# A file's stamp, and the checksum of its content. Pickles hold these.
Fingerprint = tuple[Stamp, int]


def stamp_of(path: Path) -> Stamp:
    """What the file system changes when a file is written or replaced."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def fingerprint_of(path: Path) -> Fingerprint:
    stamp = stamp_of(path)
    return stamp, _file_checksum(path.resolve(), stamp)


@lru_cache(maxsize=1 << 14)
def _file_checksum(path: Path, stamp: Stamp) -> int:
    """`stamp` is part of the cache's key, so that each version of a file is read once."""
    with path.open("rb") as file:
        total = 0
        while piece := file.read(1 << 20):
            total = zlib.crc32(piece, total)
        return total


class ShardedArray(Versioned):
    """The rows of several 2-D .npy files, as one read-only array. It pickles as its paths and fingerprints.

    Reading a file whose content has changed is an error. A copy of it, as on another machine, will do.
    """

    # The type in which scattered rows are gathered.
    dtype: np.dtype = np.dtype(np.float64)

    def __init__(self, paths: Sequence[Path], fingerprints: Iterable[Fingerprint] | None = None) -> None:
        """The `fingerprints` are taken now unless given; a file without one gets it when first read."""
        self.paths = [Path(path).resolve() for path in paths]
        taken = map(fingerprint_of, self.paths) if fingerprints is None else fingerprints
        self._fingerprints = dict(enumerate(taken))
        shapes = [np.load(path, mmap_mode="r").shape for path in self.paths]
        self.boundaries = offsets_of(np.array([shape[0] for shape in shapes]))
        self.shape = (int(self.boundaries[-1]), shapes[0][1])
        self._latest: tuple[int, Array] | None = None

    def _shard(self, index: int) -> Array:
        self._require_unchanged(index)
        # Only the latest map is kept, so the number of open files does not grow with the shards.
        latest_index, rows = self._latest or (None, None)
        if rows is not None and latest_index == index:
            return rows
        rows = self._load(index)
        # The file could have been replaced between the check and the mapping.
        self._require_unchanged(index)
        if rows.shape != (self.boundaries[index + 1] - self.boundaries[index], *self.shape[1:]):
            raise changed(self.paths[index])
        self._latest = (index, rows)
        _mapping.add(self)
        return rows

    def _load(self, index: int) -> Array:
        return np.asarray(np.load(self.paths[index], mmap_mode="r"))

    def _require_unchanged(self, index: int) -> None:
        path = self.paths[index]
        stamp, known_checksum = self._fingerprints.get(index, (None, None))
        try:
            if stamp == stamp_of(path):
                return
            stamp, found_checksum = fingerprint_of(path)
        except FileNotFoundError:
            raise InputError(f"{path} was there when its bags were opened, but is missing") from None
        if known_checksum not in (None, found_checksum):
            raise changed(path)
        self._fingerprints[index] = (stamp, found_checksum)

    def __getitem__(self, rows: slice | Ints) -> Array:
        return self._run(rows) if isinstance(rows, slice) else self._gathered(rows)

    def _run(self, rows: slice) -> Array:
        first = int(np.searchsorted(self.boundaries, rows.start, side="right")) - 1
        end = max(first + 1, int(np.searchsorted(self.boundaries[:-1], rows.stop)))
        pieces = [
            self._shard(index)[max(0, rows.start - start) : rows.stop - start]
            for index, start in enumerate(self.boundaries[first:end].tolist(), first)
        ]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def _gathered(self, rows: Ints) -> Array:
        """Each file is opened once, in whatever order the rows come."""
        owners = np.searchsorted(self.boundaries, rows, side="right") - 1
        values = np.empty((len(rows), *self.shape[1:]), self.dtype)
        order = np.argsort(owners, kind="stable")
        indices, firsts = np.unique(owners[order], return_index=True)
        for index, owned in zip(indices, np.split(order, firsts[1:]), strict=False):
            values[owned] = self._shard(index)[rows[owned] - self.boundaries[index]]
        return values

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_latest": None}


_mapping: WeakSet[ShardedArray] = WeakSet()


@contextmanager
def releasing_maps() -> Iterator[None]:
    """Close every shard's map at the end, since Windows moves and removes no file that is mapped."""
    try:
        yield
    finally:
        for shards in list(_mapping):
            shards._latest = None


def changed(source: object) -> InputError:
    return InputError(f"{source} has changed since its bags were opened: read the data again")
