"""`Bags`: a sequence of (η, m) arrays that share one (N, m) array, in memory or on disk."""

from __future__ import annotations

import mmap
from collections.abc import Iterable, Iterator
from itertools import pairwise
from numbers import Real
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike

from wgi.core._engine.limits import require_memory
from wgi.core.checks import TRANSPOSED_HINT, as_array, as_matrices, as_numbers, checked_offsets, is_tensor
from wgi.core.errors import InputError
from wgi.core.filler import NO_PADDING, refuse_filler, runs_of
from wgi.core.padding import instance_mask
from wgi.core.types import Array, Floats, Ints

# Numbers in a block that is only checked or copied.
BLOCK_VALUES = 1 << 20
# Bags of more numbers than this are faster to copy one by one than row by row.
_LONG_BAG_VALUES = 1 << 14
# A transformed copy of up to this many numbers is made at once; a larger one is never held whole.
EAGER_VALUES = 1 << 23
_PADDING_ARGUMENT = "wgi.Bags(X, padding={1})"


class Bags:
    """A sequence of bags, each an array with an instance a row.

    Bag i is `instances[offsets[i]:offsets[i + 1]]`. An integer index gives that array, always in float64.
    A slice, a mask or an array of indices gives `Bags`. A bag is never empty, and every value is finite.

    Parameters
    ----------
    arrays : sequence of array-likes of shape (bag_size, n_features), or a 3-D array
        In an array of shape (n_bags, length, n_features), a shorter bag may end in rows that are all NaN;
        `from_padded` takes a mask instead. PyTorch tensors serve as arrays, in any float type and on any
        device, and their gradients are not followed. Sparse matrices are made dense. The values are copied,
        except those of a 3-D NumPy array of more than 2²³ floats.
    features_first : bool, default=False
        Each bag has the shape (n_features, bag_size), as librosa and aeon give them.
    padding : float or "none", optional
        Rows that hold only this value, such as 0 or −1, are cut from both ends of each bag. With `"none"`,
        every row is an instance. Without either, bags that look padded are an error.

    Attributes
    ----------
    offsets : ndarray of shape (n_bags + 1,)
        The row at which each bag starts, and then the number of instances.
    n_features : int
        The length of an instance.
    feature_names : list of str or None
        The columns' names, if the bags were DataFrames or are those of a `Dataset`.
    provenance : dict of str to str or None
        What measured the features, if the bags are those of a `Dataset` that says so.
    """

    offsets: Ints
    n_features: int
    feature_names: list[str] | None = None
    provenance: dict[str, str] | None = None
    _instances: Array

    def __init__(
        self, arrays: BagsLike, features_first: bool = False, *, padding: float | str | None = None
    ) -> None:
        if not (padding is None or isinstance(padding, Real) or padding == NO_PADDING):
            raise InputError(f"padding must be a number or {NO_PADDING!r}, not {padding!r}")
        from_torch = is_tensor(arrays[0] if isinstance(arrays, list | tuple) and arrays else arrays)
        arrays = as_array(arrays)
        if isinstance(arrays, np.ndarray) and arrays.dtype != object and arrays.ndim == 3 and arrays.size:
            cube = as_numbers(arrays, "the bags")
            cube = cube.swapaxes(1, 2) if features_first else cube
            bags = masked_bags(cube, instance_mask(cube), from_torch)
            if from_torch or cube.size <= EAGER_VALUES:
                bags = apart_from(cube, bags)
        else:
            matrices, columns = as_matrices(arrays, features_first)
            if columns and all(isinstance(name, str) for name in columns):
                self.feature_names = columns
            instances = np.concatenate(matrices, dtype=None if matrices[0].dtype.kind == "f" else np.float64)
            sizes = np.fromiter(map(len, matrices), dtype=np.int64)
            bags = unchecked_bags(_held(instances, from_torch), offsets_of(sizes))
        if isinstance(padding, Real):
            runs = runs_of(bags, float(padding))
            bags = trimmed(bags, runs.start, runs.end)
        bags.check_finite()
        if padding is None:
            refuse_filler(bags, _PADDING_ARGUMENT)
        self._set(bags._rows(), bags.offsets)

    @staticmethod
    def from_padded(X: ArrayLike, mask: ArrayLike | None = None, lengths: ArrayLike | None = None) -> Bags:
        """Bags from a padded batch, such as an encoder's hidden states.

        Parameters
        ----------
        X : array or tensor of shape (n_bags, length, n_features)
            What lies in the padding does not matter.
        mask : array or tensor of shape (n_bags, length), optional
            1 or True for an instance, and 0 or False for padding, which may be on either side.
            That is the sense of `attention_mask` in transformers. Any `lengths` must agree with it.
        lengths : array or tensor of shape (n_bags,), optional
            Each bag's number of instances or, as floats of at most 1, its fraction of `length`.
            They count from the start, unless only the rows at the start are all alike, as zeros are.
            Any other padding on the left needs a mask.

        Returns
        -------
        Bags
            A copy of the instances in their order, in float32 if `X` is a float of at most that width.
            Without a mask, rows of NaN at a bag's end are padding too.
            With neither argument, bags that look padded in another way are an error.
        """
        cube = as_numbers(X, "X")
        if cube.ndim != 3 or not cube.size:
            raise InputError(f"padded bags have the shape (bags, length, features), not {cube.shape}")
        bags = apart_from(cube, masked_bags(cube, instance_mask(cube, mask, lengths), keeps_float32=True))
        bags.check_finite()
        if mask is None and lengths is None:
            refuse_filler(bags, _PADDING_ARGUMENT)
        return bags

    @staticmethod
    def from_offsets(instances: ArrayLike, offsets: ArrayLike) -> Bags:
        """Bags over one array of all the instances.

        Parameters
        ----------
        instances : array-like of shape (n_instances, n_features)
            An array of floats may be used without a copy, so leave it alone afterwards. A memory map of any
            type is read block by block.
        offsets : array-like of shape (n_bags + 1,)
            The row at which each bag starts, and then `n_instances`. They rise strictly from 0.

        Returns
        -------
        Bags
            Bag i is `instances[offsets[i]:offsets[i + 1]]`.
        """
        rows = as_numbers(instances, "instances")
        if rows.ndim != 2 or rows.shape[1] == 0:
            raise InputError(f"instances must have shape (instances, features), not {rows.shape}")
        if not _is_mapped(rows):
            rows = _held(rows, is_tensor(instances))
        bags = unchecked_bags(rows, checked_offsets(offsets, len(rows)))
        bags.check_finite()
        return bags

    def _set(self, instances: Array, offsets: Ints) -> None:
        self._instances = instances
        self.offsets = offsets
        self.n_features = instances.shape[1]

    @property
    def instances(self) -> Array:
        """All instances, of shape (n_instances, n_features). For bags on disk, this reads everything.

        They are float64, except that float32 and narrower floats are held as float32 if they come from
        tensors or `from_padded`, or are more than 2²³ numbers.
        """
        return self._instances

    @property
    def sizes(self) -> Ints:
        """The number of instances in each bag, of shape (n_bags,)."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def n_instances(self) -> int:
        """The number of instances in all the bags."""
        return int(self.offsets[-1])

    @property
    def in_memory(self) -> bool:
        """False where instances are read or computed block by block."""
        return not _is_mapped(self._instances)

    @property
    def shape(self) -> tuple[int]:
        """(n_bags,), so that scikit-learn splits them into `Bags`. What has no shape it splits into lists."""
        return (len(self),)

    def load(self) -> Bags:
        """Read or compute all the instances now.

        Returns
        -------
        Bags
            The same bags as one float64 array; these themselves if they already are one.
        """
        return self._with_same_features(self._loaded())

    def _loaded(self) -> Bags:
        if self._instances.dtype == np.float64:
            return self
        return unchecked_bags(np.asarray(self._instances, dtype=np.float64), self.offsets)

    def _with_same_features(self, derived: Bags) -> Bags:
        """`derived`, which was just made from these bags, with their names and provenance."""
        derived.feature_names = self.feature_names
        derived.provenance = self.provenance
        return derived

    def _as_stored(self) -> Bags:
        """The same bags as one array `for_kernel`."""
        return unchecked_bags(for_kernel(self._rows()), self.offsets)

    def _rows(self) -> Array:
        """`instances`, in the type in which they are stored."""
        return self.instances

    def _blocks(self, n_values: int = BLOCK_VALUES) -> Iterator[tuple[int, Bags]]:
        """Runs of bags that hold about `n_values` numbers, each with the position of its first."""
        step = max(1, n_values // self.n_features)
        for start, stop in pairwise(cuts_of(self.offsets, step).tolist()):
            yield start, self[start:stop]

    def check_finite(self) -> None:
        """Raise a ValueError that names the first NaN or infinity."""
        for start, block in self._blocks():
            values = block._rows()
            if not np.isfinite(values).all():
                row, feature = np.argwhere(~np.isfinite(values))[0]
                bag = np.searchsorted(block.offsets, row, side="right") - 1
                found = "NaN" if np.isnan(values[row, feature]) else "infinity"
                raise InputError(
                    f"bag {start + bag} contains {found} at instance {row - block.offsets[bag]}, "
                    f"feature {feature}"
                )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[Floats]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, key: int | np.integer[Any]) -> Floats: ...
    @overload
    def __getitem__(self, key: slice | Array | list[int]) -> Bags: ...
    def __getitem__(self, key: Any) -> Floats | Bags:
        if isinstance(key, int | np.integer):
            if not -len(self) <= key < len(self):
                raise IndexError(f"there is no bag {key} among {len(self)} bags")
            index = int(key) % len(self)
            return self._slice(index, index + 1).load().instances
        if isinstance(key, slice) and key.step in (None, 1):
            start, stop, _ = key.indices(len(self))
            chosen = self._slice(start, max(start, stop))
        else:
            chosen = self._take(np.arange(len(self))[key])
        return self._with_same_features(chosen)

    def _slice(self, start: int, stop: int) -> Bags:
        offsets = self.offsets[start : stop + 1]
        return unchecked_bags(self._instances[offsets[0] : offsets[-1]], offsets - offsets[0])

    def _take(self, indices: Ints) -> Bags:
        chosen = StoredBags(self._instances, self.offsets[indices], self._sizes_of(indices))
        return unchecked_bags(chosen._rows(), chosen.offsets) if self.in_memory else chosen

    def _sizes_of(self, indices: Ints) -> Ints:
        """In time that does not grow with the other bags, as a minibatch needs."""
        return self.offsets[indices + 1] - self.offsets[indices]

    def __repr__(self) -> str:
        return f"Bags({len(self)} bags, {self.n_instances} instances, {self.n_features} features)"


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

    @property
    def widest(self) -> int:
        """The most features that an instance has at any step of `gather`."""
        return self.n_features

    def _loaded(self) -> Bags:
        if self.n_instances * self.widest <= EAGER_VALUES or len(self) == 1:
            return self.gather()
        require_memory(
            self.n_instances * self.n_features,
            f"Holding {self.n_instances:,} instances of {self.n_features:,} features",
            "Every named method but vote, joint and convex streams them instead.",
        )
        instances = np.empty((self.n_instances, self.n_features))
        for start, stop in pairwise(cuts_of(self.offsets, max(1, BLOCK_VALUES // self.widest)).tolist()):
            instances[self.offsets[start] : self.offsets[stop]] = self[start:stop].instances
        return unchecked_bags(instances, self.offsets)


class StoredBags(LazyBags):
    """Bag i is the `sizes[i]` rows of `storage`, an array or shards, from row `starts[i]` on."""

    def __init__(self, storage: Any, starts: Ints, sizes: Ints) -> None:
        self.storage = storage
        self.starts = starts
        self.offsets = offsets_of(sizes)
        self.n_features = storage.shape[1]

    def gather(self) -> Bags:
        return unchecked_bags(np.asarray(self._rows(), dtype=np.float64), self.offsets)

    def _rows(self) -> Array:
        shifts = self.starts - self.offsets[:-1]
        if len(self) and np.all(shifts == shifts[0]):
            return self.storage[int(shifts[0]) : int(shifts[0]) + self.n_instances]
        if self.n_instances * self.n_features > _LONG_BAG_VALUES * len(self):
            spans = zip(self.starts.tolist(), (self.starts + self.sizes).tolist(), strict=True)
            return np.concatenate([self.storage[start:stop] for start, stop in spans])
        return self.storage[np.repeat(shifts, self.sizes) + np.arange(self.n_instances)]

    def _slice(self, start: int, stop: int) -> Bags:
        return StoredBags(self.storage, self.starts[start:stop], np.diff(self.offsets[start : stop + 1]))

    def _take(self, indices: Ints) -> Bags:
        return StoredBags(self.storage, self.starts[indices], self._sizes_of(indices))

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"feature_names": self.feature_names, "provenance": self.provenance}
        if not isinstance(self.storage, np.ndarray):
            return StoredBags, (self.storage, self.starts, self.sizes), state
        # A memory map would pickle whole, so send the chosen rows alone.
        return unchecked_bags, (self.instances, self.offsets), state


BagsLike: TypeAlias = Bags | Iterable[ArrayLike]


def as_bags(bags: BagsLike, n_features: int | None = None) -> Bags:
    """Check and wrap `bags`; a fitted model passes the `n_features` that it expects."""
    bags = bags if isinstance(bags, Bags) else Bags(bags)
    if len(bags) == 0:
        raise InputError("there are no bags")
    if n_features is not None and bags.n_features != n_features:
        hint = TRANSPOSED_HINT if bags.offsets[1] == n_features else ""
        raise InputError(f"bag 0 has {bags.n_features} features, but the model expects {n_features}{hint}")
    return bags


def described(bags: Bags, feature_names: list[str] | None, provenance: dict[str, str] | None) -> Bags:
    """The same instances, uncopied, under these names and this provenance. `bags` stay as they are."""
    if bags.feature_names == feature_names and bags.provenance == provenance:
        return bags
    # `copy` would go through `__reduce__`, which reads a memory map.
    twin = object.__new__(type(bags))
    vars(twin).update(vars(bags), feature_names=feature_names, provenance=provenance)
    return twin


def unchecked_bags(instances: Array, offsets: Ints) -> Bags:
    """Wrap arrays that are already known to be valid."""
    bags = object.__new__(Bags)
    bags._set(instances, offsets)
    return bags


def masked_bags(cube: Array, kept: Array, keeps_float32: bool) -> Bags:
    """The rows of a 3-D array that are `kept`, unchecked. If that is all of them, they may not be copied."""
    instances = cube.reshape(-1, cube.shape[2]) if kept.all() else cube[kept]
    return unchecked_bags(_held(instances, keeps_float32), offsets_of(kept.sum(axis=1)))


def trimmed(bags: Bags, start: Ints, end: Ints) -> Bags:
    """`bags` without so many rows at the `start` and at the `end` of each. Bags on disk stay there."""
    sizes = bags.sizes - start - end
    if isinstance(bags, StoredBags):
        return StoredBags(bags.storage, bags.starts + start, sizes)
    chosen = StoredBags(bags.instances, bags.offsets[:-1] + start, sizes)
    return unchecked_bags(chosen._rows(), chosen.offsets)


def apart_from(cube: Array, bags: Bags) -> Bags:
    """`bags`, safe from a caller who fills `cube` with the next batch. A memory map stays on disk."""
    if bags.in_memory and np.may_share_memory(cube, bags.instances):
        return unchecked_bags(bags.instances.copy(), bags.offsets)
    return bags


def _held(rows: Array, keeps_float32: bool) -> Array:
    """`rows` as `Bags` holds them. Widening a small array once is cheaper than widening it on every pass."""
    is_narrow = rows.dtype.kind == "f" and rows.itemsize <= 4 and (keeps_float32 or rows.size > EAGER_VALUES)
    return np.ascontiguousarray(rows, np.float32 if is_narrow else np.float64)


def for_kernel(rows: Array) -> Array:
    """Contiguous float32 or float64. It is always read-only, or kernels would be compiled for both kinds."""
    rows = np.ascontiguousarray(rows, np.float32 if rows.dtype == np.float32 else np.float64).view()
    rows.flags.writeable = False
    return rows


def offsets_of(sizes: Array) -> Ints:
    offsets = np.zeros(len(sizes) + 1, dtype=np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def cuts_of(totals: Ints, step: int) -> Ints:
    """Where to cut bags into runs of about `step`, given running `totals` such as their offsets."""
    return np.unique(np.append(np.searchsorted(totals, np.arange(0, totals[-1], step)), len(totals) - 1))


def _is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)
