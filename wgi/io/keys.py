"""Ids, labels, splits and groups: given row by row, kept bag by bag."""

from collections.abc import Callable, Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.types import Array, Ints
from wgi.io.faults import flag, quoted
from wgi.text import from_spreadsheet

_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_NOUNS = {"bag": "bag id", "label": "label", "split": "split", "group": "group"}
_MISSING = -1


class _Numbering(dict[Hashable, int]):
    """Numbers cells in order of first appearance. Cells that `clean` makes equal share a number."""

    def __init__(self, clean: Callable[[str], str]) -> None:
        self.clean = clean
        self.distinct: list[Any] = []
        self._by_spelling: dict[str, int] = {}

    def __missing__(self, cell: Hashable) -> int:
        if isinstance(cell, str):
            spelling = self.clean(cell)
        else:
            # A spreadsheet's column may hold both the number 7 and the text 7.
            spelling = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
        number = self._by_spelling.setdefault(spelling, len(self.distinct)) if spelling else _MISSING
        if number == len(self.distinct):
            self.distinct.append(spelling if isinstance(cell, str) else cell)
        self[cell] = number
        return number

    def encode(self, column: pd.Series) -> Ints:
        codes, cells = pd.factorize(column)
        # pandas gives a missing cell the code -1, which picks the last entry.
        return np.array([*map(self.__getitem__, cells.tolist()), _MISSING], dtype=np.int64)[codes]


class BagKeys:
    """Follows a table's role columns chunk by chunk, and checks that a bag's rows agree.

    `place(row, column)` names a cell. `from_text` undoes the padding and escaping of text files.
    """

    def __init__(self, roles: Mapping[str, int], place: Callable[[int, int], str], from_text: bool) -> None:
        self._roles, self._place = roles, place
        clean = (lambda cell: from_spreadsheet(cell.strip())) if from_text else str
        self._numberings = {role: _Numbering(_part if role == "split" else clean) for role in roles}
        self._by_bag = {role: np.empty(0, dtype=np.int64) for role in roles if role != "bag"}
        self.n_bags = 0

    def add(self, chunk: pd.DataFrame) -> Ints:
        """The number of each row's bag."""
        owners = self._encode(chunk, "bag")
        known, self.n_bags = self.n_bags, len(self._numberings["bag"].distinct)
        # Bags are numbered as they appear, so the running maximum rises at each new bag's first row.
        first_rows = np.searchsorted(np.maximum.accumulate(owners), np.arange(known, self.n_bags))
        for role, by_bag in self._by_bag.items():
            codes = self._encode(chunk, role)
            if len(by_bag) < self.n_bags:
                by_bag = self._by_bag[role] = np.resize(by_bag, 2 * self.n_bags)
            by_bag[known : self.n_bags] = codes[first_rows]
            if (differs := by_bag[owners] != codes).any():
                row = int(np.argmax(differs))
                bag, values = self._numberings["bag"].distinct[owners[row]], self._numberings[role].distinct
                raise ValueError(
                    f"{self._place(chunk.index[row], self._roles[role])}: bag {quoted(bag)} has two {role}s, "
                    f"{quoted(values[by_bag[owners[row]]])} and {quoted(values[codes[row]])}"
                )
        return owners

    def _encode(self, chunk: pd.DataFrame, role: str) -> Ints:
        position, numbering = self._roles[role], self._numberings[role]
        try:
            codes = numbering.encode(chunk[position])
        except (TypeError, NotImplementedError):
            raise ValueError(
                f"{self._place(chunk.index[0], position)}: a list is no {_NOUNS[role]}"
            ) from None
        if (missing := codes == _MISSING).any():
            hint = f"; leave out an empty column with {flag('drop_columns')}" if missing.all() else ""
            place = self._place(chunk.index[np.argmax(missing)], position)
            raise ValueError(f"{place}: the {_NOUNS[role]} is missing{hint}")
        if role == "split":
            for code, part in enumerate(numbering.distinct):
                if part not in _PARTS:
                    place = self._place(chunk.index[np.argmax(codes == code)], position)
                    raise ValueError(f"{place}: {_not_a_part(part)}")
        return codes

    def fields(self) -> dict[str, Any]:
        """`Dataset`'s ids, labels, split and groups."""
        names = {"label": "labels", "split": "split", "group": "groups"}
        values = {role: plain_array(numbering.distinct) for role, numbering in self._numberings.items()}
        by_bag = {names[role]: values[role][codes[: self.n_bags]] for role, codes in self._by_bag.items()}
        return {"ids": values["bag"], **by_bag}


def plain_array(values: Any) -> Array:
    """Numbers if all are numbers, else text: an array that NumPy stores without pickle."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biufU":
        return values
    if all(type(value) is str for value in values):
        return np.array(list(values), dtype=str)
    if all(isinstance(value, Real | np.bool_) for value in values):
        exact = [value.item() if isinstance(value, np.generic) else value for value in values]
        # Left to itself, NumPy rounds a mix of small and very large integers to floats.
        is_unsigned = (
            all(type(value) is int and value >= 0 for value in exact) and 2**63 <= max(exact) < 2**64
        )
        numbers = np.array(exact, dtype=np.uint64) if is_unsigned else np.array(list(values))
        if numbers.dtype != object and numbers.tolist() == exact:
            return numbers
    return np.array([value.decode() if isinstance(value, bytes) else str(value) for value in values])


def checked_fields(fields: Mapping[str, Any], n_bags: int) -> dict[str, Any]:
    """Whole arrays of ids, labels, split and groups, held to the same rules as a table's columns."""
    checked = {}
    for name, given in fields.items():
        if given is None:
            continue
        values = np.asarray(given)
        if values.shape not in ((n_bags,), (n_bags, 1)):
            raise ValueError(f"there are {n_bags} bags, but {name} has shape {values.shape}")
        if values.dtype.kind not in "biuUS" and (missing := pd.isna(values.ravel())).any():
            raise ValueError(f"{name} has a missing value for bag {np.argmax(missing)}")
        checked[name] = plain_array(values.ravel())
    if "split" in checked:
        spellings, codes = np.unique(checked["split"], return_inverse=True)
        parts = [_part(str(spelling)) for spelling in spellings]
        for code, part in enumerate(parts):
            if part not in _PARTS:
                raise ValueError(f"bag {np.argmax(codes == code)}: {_not_a_part(part)}")
        checked["split"] = np.array(parts)[codes]
    if "ids" in checked:
        ids = np.sort(checked["ids"])
        if (repeated := ids[1:] == ids[:-1]).any():
            raise ValueError(f"two bags have the id {quoted(ids[np.argmax(repeated)])}")
    return checked


def _part(cell: str) -> str:
    return _PARTS.get(cell.strip().lower(), cell.strip())


def _not_a_part(part: object) -> str:
    return f"the split must be 'train' or 'test', not {quoted(part)}"
