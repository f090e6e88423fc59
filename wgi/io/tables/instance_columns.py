"""The columns that say something of each instance but are no features: its label, place or time."""

import re
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.types import Array, Ints
from wgi.io.tables.cells import as_number, looks_missing
from wgi.io.tables.columns import Columns
from wgi.io.tables.table import Table
from wgi.io.text import from_spreadsheet

_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,17})")
# A code such as 007, or one too long for an integer, would not be written back as it came.
_CODE = re.compile(r"0[0-9]+|[0-9]{19,}")


class InstanceColumns:
    """Collects them chunk by chunk, from one table or from a table a bag."""

    def __init__(self) -> None:
        self._owners: list[Ints] = []
        # The instance labels have the key None.
        self._parts: dict[str | None, list[Array]] = {}
        self._decimal = "."

    def add(self, table: Table, chunk: pd.DataFrame, columns: Columns, owners: Ints) -> None:
        positions: dict[str | None, int] = {table.heading.carried_name(i): i for i in columns.carried}
        if len(positions) < len(columns.carried):
            raise ValueError("two carried columns have the same name")
        positions |= {} if columns.instance_label is None else {None: columns.instance_label}
        if self._owners and (odd := positions.keys() ^ self._parts.keys()):
            column = odd.pop() or "instance_label"
            raise ValueError(f"of this file and those before it, only some have the column {column!r}")
        for name, position in positions.items():
            self._parts.setdefault(name, []).append(_cells(chunk[position], table.from_text))
        self._owners.append(owners if positions else owners[:0].copy())
        self._decimal = table.decimal

    def fields(self) -> dict[str, Any]:
        """`Dataset`'s instance labels and carried columns, in order of bag."""
        if not self._parts:
            return {}
        order = np.argsort(np.concatenate(self._owners), kind="stable")
        found = {name: self._values(np.concatenate(parts))[order] for name, parts in self._parts.items()}
        return {"instance_labels": found.pop(None, None), "carried": found or None}

    def _values(self, cells: Array) -> Array:
        """Numbers, with NaN for a blank, if every cell is one; else the text."""
        if cells.dtype.kind != "U":
            return cells
        codes, distinct = pd.factorize(cells)
        filled = [cell for cell in distinct if not looks_missing(cell)]
        if any(_CODE.fullmatch(cell) or np.isnan(as_number(cell, self._decimal)) for cell in filled):
            return cells
        if all(map(_WHOLE.fullmatch, distinct)):
            return np.array([int(cell) for cell in distinct], dtype=np.int64)[codes]
        return np.array([as_number(cell, self._decimal) for cell in distinct])[codes]


def _cells(column: pd.Series, from_text: bool) -> Array:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy(copy=True)
    texts = ("" if cell is None else str(cell) for cell in column.astype(object).where(column.notna(), None))
    return np.array([from_spreadsheet(text.strip()) if from_text else text for text in texts], dtype=str)
