"""Columns with a row an instance, chosen and regrouped with their bags without being read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from wgi.core.bags import offsets_of
from wgi.core.errors import InputError
from wgi.core.types import Array, Ints


class Runs:
    """For each i, the `sizes[i]` rows of `storage` from `starts[i]` on, as one read-only array.

    With a `step` of 0, a run repeats its first row.
    """

    def __init__(self, storage: Any, starts: Ints, sizes: Ints, step: int = 1) -> None:
        self.storage = storage
        self.starts = starts
        self.step = step
        self.offsets = offsets_of(sizes)
        self.shape = (int(self.offsets[-1]), *storage.shape[1:])

    @staticmethod
    def repeating(values: Array, sizes: Ints) -> Runs:
        """Each of the `values`, as many times as its size."""
        return Runs(values, np.arange(len(values)), sizes, step=0)

    def __getitem__(self, rows: slice | Ints) -> Array:
        if isinstance(rows, slice):
            run = np.searchsorted(self.offsets, rows.start, side="right") - 1
            if self.step and rows.start < rows.stop <= self.offsets[run + 1]:
                shift = int(self.starts[run] - self.offsets[run])
                return self.storage[rows.start + shift : rows.stop + shift]
            rows = np.arange(rows.start, rows.stop)
        runs = np.searchsorted(self.offsets, rows, side="right") - 1
        return self.storage[self.starts[runs] + self.step * (rows - self.offsets[runs])]


def all_rows(storage: Any) -> Array:
    return storage[0 : storage.shape[0]]


class Carried(Mapping[str, Array]):
    """Arrays by name, each with a row an instance. One that lies on disk is read when it is looked up."""

    def __init__(self, storages: Mapping[str, Any]) -> None:
        self.storages = dict(storages)

    def __getitem__(self, name: str) -> Array:
        return all_rows(self.storages[name])

    def __contains__(self, name: object) -> bool:
        return name in self.storages

    def __iter__(self) -> Iterator[str]:
        return iter(self.storages)

    def __len__(self) -> int:
        return len(self.storages)

    def __repr__(self) -> str:
        return f"Carried({', '.join(map(repr, self))})"

    @staticmethod
    def of(columns: Mapping[str, Any] | None) -> Carried:
        if isinstance(columns, Carried):
            return columns
        return Carried({} if columns is None else {str(name): np.asarray(columns[name]) for name in columns})

    def runs(self, starts: Ints, sizes: Ints) -> Carried:
        return Carried({name: Runs(storage, starts, sizes) for name, storage in self.storages.items()})


def storages_of(carried: Mapping[str, Any] | None) -> dict[str, Any]:
    """The columns, unread, in a dict that may be changed."""
    return dict(Carried.of(carried).storages)


def flat_columns(carried: Mapping[str, Array] | None) -> dict[str, Array]:
    """As a table's columns: `coords` of shape (N, 2) is `coords_x` and `coords_y`."""
    columns = {}
    for name, values in (carried or {}).items():
        parts = values.reshape(len(values), -1).T
        ends = "xyz" if len(parts) <= 3 else range(len(parts))
        for end, part in zip(ends, parts, strict=False):
            title = f"{name}_{end}" if len(parts) > 1 else name
            if title in columns:
                raise InputError(f"two carried columns are called {title!r}")
            columns[title] = part
    return columns
