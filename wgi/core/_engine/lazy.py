"""Bags whose instances are read from disk, or computed, only when a block of them is needed."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import lru_cache, partial, reduce
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np

from wgi.core._engine.segments import cached_spans
from wgi.core.bags import EAGER_VALUES, Bags, LazyBags, StoredBags, offsets_of, unchecked_bags
from wgi.core.errors import InputError
from wgi.core.types import Array, Floats, Ints
from wgi.migrations import Versioned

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
        latest = self._latest
        if latest is None or latest[0] != index:
            latest = (index, self._load(index))
            # The file could have been replaced between the check and the mapping.
            self._require_unchanged(index)
            if latest[1].shape != (self.boundaries[index + 1] - self.boundaries[index], *self.shape[1:]):
                raise _changed(self.paths[index])
            self._latest = latest
            _mapping.add(self)
        return latest[1]

    def _load(self, index: int) -> Array:
        return np.asarray(np.load(self.paths[index], mmap_mode="r"))

    def _require_unchanged(self, index: int) -> None:
        path = self.paths[index]
        known = self._fingerprints.get(index)
        try:
            if known is not None and known[0] == stamp_of(path):
                return
            found = fingerprint_of(path)
        except FileNotFoundError:
            raise InputError(f"{path} was there when its bags were opened, but is missing") from None
        if known is not None and known[1] != found[1]:
            raise _changed(path)
        self._fingerprints[index] = found

    def __getitem__(self, rows: slice | Ints) -> Array:
        if isinstance(rows, slice):
            first = int(np.searchsorted(self.boundaries, rows.start, side="right")) - 1
            end = max(first + 1, int(np.searchsorted(self.boundaries[:-1], rows.stop)))
            pieces = [
                self._shard(index)[max(0, rows.start - start) : rows.stop - start]
                for index, start in enumerate(self.boundaries[first:end].tolist(), first)
            ]
            return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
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


def _changed(source: object) -> InputError:
    return InputError(f"{source} has changed since its bags were opened: read the data again")


class MappedBags(Versioned, LazyBags):
    """`source` with `function`, which gives a block's new instances, applied on demand.

    With `as_stored`, the function takes float32 too.
    """

    def __init__(
        self, source: Bags, function: Callable[[Bags], Floats], n_features: int, as_stored: bool = False
    ) -> None:
        self.source = source
        self.function = function
        self.as_stored = as_stored
        self.offsets = source.offsets
        self.n_features = n_features

    def gather(self) -> Bags:
        block = self.source._as_stored() if self.as_stored else self.source.load()
        return unchecked_bags(self.function(block), self.offsets)

    def _slice(self, start: int, stop: int) -> Bags:
        return self._over(self.source._slice(start, stop))

    def _take(self, indices: Ints) -> Bags:
        return self._over(self.source._take(indices))

    def _over(self, source: Bags) -> Bags:
        mapped = copy(self)
        mapped.source = source
        mapped.offsets = source.offsets
        return mapped


class ScaledBags(MappedBags):
    """(`source` − `mean`) / `scale`. A pass that is made many times can scale its sums instead."""

    def __init__(self, source: Bags, mean: Floats, scale: Floats) -> None:
        super().__init__(source, partial(shift_and_scale, mean, scale), source.n_features, as_stored=True)
        self.mean = mean
        self.scale = scale

    @staticmethod
    def of(bags: Bags, mean: Floats, scale: Floats) -> ScaledBags:
        """Two scalings in a row become one."""
        if isinstance(bags, ScaledBags):
            return ScaledBags(bags.source, bags.mean + mean * bags.scale, bags.scale * scale)
        return ScaledBags(bags, mean, scale)


def shift_and_scale(mean: Floats, scale: Floats, block: Bags) -> Floats:
    centred = block.instances - mean
    centred *= 1.0 / scale
    return centred


def map_instances(bags: Bags, function: Callable[[Bags], Floats], n_features: int) -> Bags:
    """Bags of the same sizes with new instances: computed now if they are few, else on demand."""
    return _computed_if_few(MappedBags(bags, function, n_features))


def scaled(bags: Bags, mean: Floats, scale: Floats) -> Bags:
    return _computed_if_few(ScaledBags(bags, mean, scale))


def projected(bags: Bags, mean: Floats, components: Floats) -> Bags:
    """(a − `mean`) along each row of `components`."""
    if isinstance(bags, ScaledBags):
        return projected(bags.source, bags.mean + mean * bags.scale, components / bags.scale)
    return _computed_if_few(MappedBags(bags, partial(project, mean, components), len(components), True))


def project(mean: Floats, components: Floats, block: Bags) -> Floats:
    out = np.empty((block.n_instances, len(components)))
    rows = block.instances
    for span in cached_spans(*rows.shape):
        np.matmul(rows[span] - mean, components.T, out=out[span])
    return out


def _computed_if_few(mapped: MappedBags) -> Bags:
    is_few = mapped.source.in_memory and mapped.n_instances * mapped.n_features <= EAGER_VALUES
    return mapped.gather() if is_few else mapped


def view_of(bags: Bags, mask: Array) -> Bags:
    """For one pass over `bags[mask]`: the same bags, with no copy of their instances."""
    if mask.all():
        return bags
    if isinstance(bags, MappedBags):
        return bags._over(view_of(bags.source, mask))
    if bags.in_memory:
        return bags._with_same_features(
            StoredBags(bags._instances, bags.offsets[:-1][mask], bags.sizes[mask])
        )
    return bags[mask]


def held_if_small(bags: Bags) -> Bags:
    """For many passes over `bags`: in memory if they are few, and else as they are."""
    return bags.load() if bags.n_instances * bags.n_features <= EAGER_VALUES else bags


def is_memory_mapped(bags: Bags) -> bool:
    """Whether the instances lie in a user's memory map, which no fingerprint guards as it does shards."""
    if isinstance(bags, MappedBags):
        return is_memory_mapped(bags.source)
    return not bags.in_memory and not isinstance(getattr(bags, "storage", None), ShardedArray)


def map_checksum(bags: Bags) -> int | None:
    """A checksum of bags that lie in a memory map; None for others, shards included."""
    if isinstance(bags, MappedBags):
        return map_checksum(bags.source)
    if bags.in_memory or isinstance(getattr(bags, "storage", None), ShardedArray):
        return None
    return _checksum(block.instances.tobytes() for _, block in bags._blocks())


def on_same_maps(checksums: list[tuple[Bags, int | None]], job: Callable[[], Any]) -> Any:
    """`job()` in a child process, to which joblib sends a memory map as the name of its file."""
    if any(known is not None and map_checksum(bags) not in (None, known) for bags, known in checksums):
        raise _changed("in a child process: a memory-mapped file")
    return job()
