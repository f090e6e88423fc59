"""Bags whose instances are read from disk, or computed, only when a block of them is needed."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from wgi.core.bags import Bags, offsets_of, unchecked_bags
from wgi.core.limits import require_memory
from wgi.core.passes import BLOCK_VALUES, collect
from wgi.core.types import Array, Floats, Ints

# A transformed copy of up to this many numbers is made at once; a larger one is never held whole.
EAGER_VALUES = 1 << 23


Stamp = tuple[int, ...]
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
        return _checksum(iter(partial(file.read, 1 << 20), b""))


def _checksum(pieces: Iterable[bytes]) -> int:
    return reduce(lambda total, piece: zlib.crc32(piece, total), pieces, 0)


class ShardedArray:
    """The rows of several 2-D .npy files, as one read-only array. It pickles as its paths and fingerprints.

    Reading a file whose content has changed is an error. A copy of it, as on another machine, will do.
    """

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
        latest = self._latest
        if latest is None or latest[0] != index:
            latest = (index, np.asarray(np.load(self.paths[index], mmap_mode="r")))
            # The file could have been replaced between the check and the mapping.
            self._require_unchanged(index)
            if latest[1].shape != (self.boundaries[index + 1] - self.boundaries[index], self.shape[1]):
                raise _changed(self.paths[index])
            self._latest = latest
        return latest[1]

    def _require_unchanged(self, index: int) -> None:
        path, known = self.paths[index], self._fingerprints.get(index)
        try:
            if known is not None and known[0] == stamp_of(path):
                return
            found = fingerprint_of(path)
        except FileNotFoundError:
            raise ValueError(f"{path} was there when its bags were opened, but is missing") from None
        if known is not None and known[1] != found[1]:
            raise _changed(path)
        self._fingerprints[index] = found

    def __getitem__(self, rows: slice | Ints) -> Array:
        if isinstance(rows, slice):
            index = int(np.searchsorted(self.boundaries, rows.start, side="right")) - 1
            first, last = self.boundaries[index : index + 2]
            if rows.stop <= last:
                return self._shard(index)[rows.start - first : rows.stop - first]
            rows = np.arange(rows.start, rows.stop)
        owners = np.searchsorted(self.boundaries, rows, side="right") - 1
        values = np.empty((len(rows), self.shape[1]))
        for index in np.unique(owners):
            owned = owners == index
            values[owned] = self._shard(index)[rows[owned] - self.boundaries[index]]
        return values

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_latest": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first release's pickles have no fingerprints.
        self.__dict__.update({"_fingerprints": {}} | state)


def _changed(source: object) -> ValueError:
    return ValueError(f"{source} has changed since its bags were opened: read the data again")


class LazyBags(Bags):
    """Bags that hold no instances. Subclasses say how to `gather` them."""

    @property
    def instances(self) -> Array:
        return self.load().instances

    @property
    def in_memory(self) -> bool:
        return False

    def gather(self) -> Bags:
        """All of these bags at once, in float64."""
        raise NotImplementedError

    def load(self) -> Bags:
        n_values = self.n_instances * self.n_features
        if n_values <= EAGER_VALUES or len(self) == 1:
            return self.gather()
        require_memory(
            n_values,
            f"Holding {self.n_instances:,} instances of {self.n_features:,} features",
            "The methods mean, mean-var, mean-cov, log-cov, lda and joint stream them instead.",
        )
        return unchecked_bags(collect(_copy, self, (self.n_features,), row_an_instance=True), self.offsets)


class StoredBags(LazyBags):
    """Bag i is the `sizes[i]` rows of `storage` from row `starts[i]` on."""

    def __init__(self, storage: Array | ShardedArray, starts: Ints, sizes: Ints) -> None:
        self.storage, self.starts = storage, starts
        self.offsets, self.n_features = offsets_of(sizes), storage.shape[1]

    def gather(self) -> Bags:
        shifts = self.starts - self.offsets[:-1]
        if len(self) and np.all(shifts == shifts[0]):
            rows = self.storage[int(shifts[0]) : int(shifts[0]) + self.n_instances]
        else:
            rows = self.storage[np.repeat(shifts, self.sizes) + np.arange(self.n_instances)]
        return unchecked_bags(np.asarray(rows, dtype=np.float64), self.offsets)

    def _slice(self, start: int, stop: int) -> Bags:
        return StoredBags(self.storage, self.starts[start:stop], np.diff(self.offsets[start : stop + 1]))

    def _take(self, indices: Ints) -> Bags:
        return StoredBags(self.storage, self.starts[indices], self.sizes[indices])

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self.storage, ShardedArray):
            return StoredBags, (self.storage, self.starts, self.sizes)
        # A memory map would pickle whole, so send the chosen rows alone.
        return unchecked_bags, (self.instances, self.offsets)


class MappedBags(LazyBags):
    """`source` with `function`, which gives a block's new instances, applied on demand."""

    def __init__(self, source: Bags, function: Callable[[Bags], Floats], n_features: int) -> None:
        self.source, self.function = source, function
        self.offsets, self.n_features = source.offsets, n_features

    def gather(self) -> Bags:
        return unchecked_bags(self.function(self.source.load()), self.offsets)

    def _slice(self, start: int, stop: int) -> Bags:
        return MappedBags(self.source._slice(start, stop), self.function, self.n_features)

    def _take(self, indices: Ints) -> Bags:
        return MappedBags(self.source._take(indices), self.function, self.n_features)


def map_instances(bags: Bags, function: Callable[[Bags], Floats], n_features: int) -> Bags:
    """Bags of the same sizes with new instances: computed now if they are few, else on demand."""
    mapped = MappedBags(bags, function, n_features)
    return mapped.gather() if bags.in_memory and bags.n_instances * n_features <= EAGER_VALUES else mapped


def map_checksum(bags: Bags) -> int | None:
    """A checksum of bags that lie in a memory map; None for others, shards included."""
    if isinstance(bags, MappedBags):
        return map_checksum(bags.source)
    if bags.in_memory or isinstance(getattr(bags, "storage", None), ShardedArray):
        return None
    step = max(1, BLOCK_VALUES * len(bags) // (bags.n_instances * bags.n_features))
    return _checksum(bags[start : start + step].instances.tobytes() for start in range(0, len(bags), step))


def require_same_map(bags: Bags, checksum: int | None) -> None:
    """For a child process, to which joblib sends a memory map as the name of its file."""
    if checksum is not None and map_checksum(bags) not in (None, checksum):
        raise _changed("a memory-mapped file")


def _copy(block: Bags, out: Floats) -> None:
    out[:] = block.instances
