"""`Bags`: a sequence of (η, m) arrays that share one (N, m) array."""

from __future__ import annotations

import mmap
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from wgi.core.types import Array, Floats, Ints

_CHECKED_VALUES = 1 << 18


class Bags:
    """A sequence of bags, each an (η, m) array with an instance a row.

    `arrays` is a list or object array of (η, m) array-likes, or an (n, η, m) array.
    Set `features_first` for (m, η) bags, as librosa and aeon give them.

    Bag i is `instances[offsets[i]:offsets[i + 1]]`. An integer index gives that array;
    a slice, a mask or an array of indices gives `Bags`. DataFrames leave their `feature_names`.
    """

    offsets: Ints
    n_features: int
    feature_names: list[str] | None = None
    _instances: Array

    def __init__(self, arrays: BagsLike, features_first: bool = False) -> None:
        if isinstance(arrays, np.ndarray) and arrays.dtype != object and arrays.ndim == 3 and arrays.size:
            cube = arrays.swapaxes(1, 2) if features_first else arrays
            instances = _as_numbers(cube.reshape(-1, cube.shape[2]), "the bags")
            sizes = np.full(len(cube), cube.shape[1])
        else:
            matrices, columns = _as_matrices(arrays, features_first)
            if columns and all(isinstance(name, str) for name in columns):
                self.feature_names = columns
            instances = np.concatenate(matrices, dtype=np.float64)
            sizes = np.fromiter(map(len, matrices), dtype=np.int64)
        self._set(np.ascontiguousarray(instances, dtype=np.float64), offsets_of(sizes))
        self.check_finite()

    @staticmethod
    def from_offsets(instances: ArrayLike, offsets: ArrayLike) -> Bags:
        """Bags over `instances` (N, m), cut at `offsets` (n + 1 numbers from 0 to N).

        A float64 array is not copied. Nor is a memory-mapped one of any type: it is read block by block.
        """
        rows = _as_numbers(instances, "instances")
        if rows.ndim != 2 or rows.shape[1] == 0:
            raise ValueError(f"instances must have shape (instances, features), not {rows.shape}")
        if not _is_mapped(rows):
            rows = np.ascontiguousarray(rows, dtype=np.float64)
        bags = unchecked_bags(rows, checked_offsets(offsets, len(rows)))
        bags.check_finite()
        return bags

    def _set(self, instances: Array, offsets: Ints) -> None:
        self._instances, self.offsets, self.n_features = instances, offsets, instances.shape[1]

    @property
    def instances(self) -> Array:
        """All instances, (N, m). For sharded or lazily transformed bags this reads everything."""
        return self._instances

    @property
    def sizes(self) -> Ints:
        """The number of instances in each bag."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def n_instances(self) -> int:
        return int(self.offsets[-1])

    @property
    def in_memory(self) -> bool:
        """False where instances are read or computed block by block."""
        return not _is_mapped(self._instances)

    @property
    def shape(self) -> tuple[int]:
        """Only for bags that are not in memory. scikit-learn splits what has no shape into lists."""
        if self.in_memory:
            raise AttributeError("bags have no one shape: see sizes and n_features")
        return (len(self),)

    def load(self) -> Bags:
        """The same bags as one float64 array."""
        if self._instances.dtype == np.float64:
            return self
        return unchecked_bags(np.asarray(self._instances, dtype=np.float64), self.offsets)

    def check_finite(self) -> None:
        """Raise a ValueError that names the first NaN or infinity."""
        step = max(1, _CHECKED_VALUES * len(self) // (self.n_instances * self.n_features))
        for start in range(0, len(self), step):
            block = self[start : start + step]
            values = block.instances
            if not np.isfinite(values).all():
                row, feature = np.argwhere(~np.isfinite(values))[0]
                bag = np.searchsorted(block.offsets, row, side="right") - 1
                found = "NaN" if np.isnan(values[row, feature]) else "infinity"
                raise ValueError(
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
        chosen.feature_names = self.feature_names
        return chosen

    def _slice(self, start: int, stop: int) -> Bags:
        offsets = self.offsets[start : stop + 1]
        return unchecked_bags(self._instances[offsets[0] : offsets[-1]], offsets - offsets[0])

    def _take(self, indices: Ints) -> Bags:
        from wgi.core.lazy import StoredBags

        chosen = StoredBags(self._instances, self.offsets[indices], self.sizes[indices])
        return chosen.gather() if self.in_memory else chosen

    def __repr__(self) -> str:
        return f"Bags({len(self)} bags, {self.n_instances} instances, {self.n_features} features)"


BagsLike: TypeAlias = Bags | Iterable[ArrayLike]


def as_bags(bags: BagsLike, n_features: int | None = None) -> Bags:
    """Check and wrap `bags`; a fitted model passes the `n_features` that it expects."""
    bags = bags if isinstance(bags, Bags) else Bags(bags)
    if len(bags) == 0:
        raise ValueError("there are no bags")
    if n_features is not None and bags.n_features != n_features:
        hint = _TRANSPOSED_HINT if bags.offsets[1] == n_features else ""
        raise ValueError(f"bag 0 has {bags.n_features} features, but the model expects {n_features}{hint}")
    return bags


def unchecked_bags(instances: Array, offsets: Ints) -> Bags:
    """Wrap arrays that are already known to be valid."""
    bags = object.__new__(Bags)
    bags._set(instances, offsets)
    return bags


def offsets_of(sizes: Array) -> Ints:
    offsets = np.zeros(len(sizes) + 1, dtype=np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def checked_offsets(offsets: ArrayLike, n_instances: int) -> Ints:
    """`offsets` as integers that rise strictly from 0 to `n_instances`."""
    given = np.asarray(offsets)
    if given.ndim != 1 or len(given) < 2 or given.dtype.kind not in "iuf" or np.any(given % 1 != 0):
        raise ValueError("offsets must be a list of whole numbers, one more than there are bags")
    cuts = given.astype(np.int64)
    if cuts[0] != 0 or cuts[-1] != n_instances:
        raise ValueError(
            f"offsets must run from 0 to the number of instances, {n_instances}, "
            f"not from {cuts[0]} to {cuts[-1]}"
        )
    sizes = np.diff(cuts)
    if sizes.min() <= 0:
        bag = int(np.argmax(sizes <= 0))
        raise ValueError(f"bag {bag} is empty" if sizes[bag] == 0 else f"offsets fall at bag {bag}")
    return cuts


_TRANSPOSED_HINT = "; is it transposed? A bag is (instances, features), or use Bags(..., features_first=True)"


def _as_numbers(values: Any, name: str) -> Array:
    if sparse.issparse(values):
        values = values.toarray()
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked (missing) values")
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _as_matrices(arrays: BagsLike, features_first: bool) -> tuple[list[Array], list[Any] | None]:
    if isinstance(arrays, str | bytes | dict) or not isinstance(arrays, Iterable):
        raise ValueError(f"bags must be a sequence of 2-D arrays, not a {type(arrays).__name__}")
    matrices: list[Array] = []
    first_columns = None
    for index, values in enumerate(arrays):
        if hasattr(values, "columns") and not features_first:
            first_columns = first_columns or list(values.columns)
            if list(values.columns) != first_columns:
                raise ValueError(
                    f"bag {index} has other columns than the bags before it, or in another order"
                )
        matrix = _as_numbers(values, f"bag {index}")
        if matrix.size == 0:
            raise ValueError(f"bag {index} is empty")
        if matrix.ndim != 2:
            raise ValueError(
                f"bag {index} has shape {matrix.shape}, but a bag is 2-D: (instances, features). "
                "For one array of all instances use Bags.from_offsets"
            )
        matrix = matrix.T if features_first else matrix
        if matrices and matrix.shape[1] != matrices[0].shape[1]:
            raise ValueError(
                f"bag {index} has {matrix.shape[1]} features, but bag 0 has {matrices[0].shape[1]}"
                + _TRANSPOSED_HINT
            )
        matrices.append(matrix)
    if not matrices:
        raise ValueError("there are no bags")
    return matrices, first_columns


def _is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)
