"""Ids, labels, splits and groups are given row by row, and kept bag by bag."""

import math
from collections.abc import Hashable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.errors import InputError
from wgi.core.labels import means_unknown, strict_class_key
from wgi.core.types import Array, Ints
from wgi.datasets.dataset import with_gaps
from wgi.io.faults import flag, quoted
from wgi.io.roles import TASK_MARKS, Kind, plain
from wgi.io.rules.fields import part_of, plain_array, require_parts
from wgi.io.rules.labels import checked_numbers, label_fields, label_numbers
from wgi.io.tables.cells import names_nobody
from wgi.io.tables.columns import Columns
from wgi.io.tables.table import Table
from wgi.io.text import from_spreadsheet

FIELDS = {"label": "labels", "split": "split", "group": "groups"}
_TOTALS = ("total", "totals", "grandtotal", "sum")
_BLANK = -1


class Key:
    """A column with a role. Its values are numbered in order of first appearance, and a blank is −1."""

    def __init__(self, table: Table, columns: Columns, role: str, position: int) -> None:
        self._table = table
        self._columns = columns
        self.role = role
        self.position = position
        self.noun = "bag id" if role == "bag" else role
        if role == "label" and columns.task == "regression":
            self.noun = "target"
        self.distinct: list[Any] = []
        self._numbers: dict[Hashable, int] = {}
        self._number = cache(self._new_number)
        self._is_person = role == "bag" and table.heading.kind(position) is Kind.PERSON

    def encode(self, column: pd.Series) -> Ints:
        try:
            codes, cells = pd.factorize(column)
        except (TypeError, NotImplementedError):
            place = self._table.place(column.index[0], self.position)
            raise InputError(f"{place}: a list is no {self.noun}") from None
        # pandas gives a missing cell the code -1, which picks the last entry.
        return np.array([*map(self._number, cells.tolist()), _BLANK], dtype=np.int64)[codes]

    def _new_number(self, cell: Any) -> int:
        if isinstance(cell, str):
            cell = self._cleaned(cell)
            if not cell:
                return _BLANK
        number = self._numbers.setdefault(self._identity(cell), len(self.distinct))
        if number == len(self.distinct):
            self.distinct.append(cell)
        elif self.role == "label" and len(str(cell)) < len(str(self.distinct[number])):
            self.distinct[number] = cell
        return number

    def _cleaned(self, cell: str) -> str:
        if self.role == "split":
            return part_of(cell)
        is_number = self.role == "label" and self._columns.numeric_labels
        if is_number and self._table.has_gaps and means_unknown(cell):
            return ""
        if self._is_person and names_nobody(cell):
            return ""
        return from_spreadsheet(cell.strip()) if self._table.from_text else cell

    def _identity(self, cell: Any) -> Hashable:
        """What the spellings of one value share."""
        if self.role != "label":
            # A spreadsheet's column may hold both the number 7 and the text 7.
            return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
        if (task := self._columns.task) in TASK_MARKS:
            number = label_numbers([cell], task, self._table.decimal)[0]
            return number if math.isfinite(number) else str(cell)
        return strict_class_key(str(cell).replace(",", ".") if self._table.decimal == "," else cell)


class BagKeys:
    """Follows a table's role columns chunk by chunk, and checks that a bag's rows agree."""

    def __init__(self, table: Table, columns: Columns) -> None:
        self._table = table
        self._columns = columns
        self._bag_parts = [Key(table, columns, "bag", position) for position in columns.bag]
        self._combinations: dict[tuple[int, ...], int] = {}
        self.keys = [Key(table, columns, role, i) for role in FIELDS for i in getattr(columns, role)]
        # Frames of the rows that first show each bag, or a value for it: its number, and each key's.
        self._seen: list[pd.DataFrame] = []
        self._last_ids = pd.DataFrame()
        self._last_owners = np.empty(0, np.int64)

    @property
    def n_bags(self) -> int:
        return len(self._combinations or self._bag_parts[0].distinct)

    def add(self, chunk: pd.DataFrame) -> Ints:
        """The number of each row's bag."""
        parts = [self._encode(chunk, key) for key in self._bag_parts]
        owners = parts[0]
        if len(parts) > 1:
            codes, found = pd.MultiIndex.from_arrays(parts).factorize()
            known = self._combinations
            owners = np.array([known.setdefault(one, len(known)) for one in found])[codes]
        numbers = {key: self._encode(chunk, key) for key in self.keys}
        self._seen.append(pd.DataFrame({"bag": owners} | numbers, chunk.index).drop_duplicates())
        self._last_ids = chunk[self._columns.ids]
        self._last_owners = owners
        # Where a bag's rows are scattered, every chunk shows it again.
        if sum(map(len, self._seen)) > 2 * self.n_bags:
            self._merge()
        return owners

    def _encode(self, chunk: pd.DataFrame, key: Key) -> Ints:
        known = len(key.distinct)
        codes = key.encode(chunk[key.position])

        def place(code: int) -> str:
            return self._table.place(chunk.index[np.argmax(codes == code)], key.position)

        if (missing := codes == _BLANK).any() and (key.role == "bag" or not self._table.has_gaps):
            hint = f"; leave out an empty column with {flag('drop_columns')}" if missing.all() else ""
            raise InputError(f"{place(_BLANK)}: the {key.noun} is missing{hint}")
        if key.role == "label" and self._columns.numeric_labels and (task := self._columns.task):
            checked_numbers(key.distinct[known:], task, lambda new: place(known + new), self._table.decimal)
        if key.role == "split":
            require_parts(key.distinct, place)
        return codes

    def _merge(self) -> pd.DataFrame:
        """All that was seen, unless a bag has two values for a key. A blank agrees with any."""
        seen = pd.concat(self._seen).drop_duplicates()
        self._seen = [seen]
        for key in self.keys:
            stated = seen.loc[seen[key] != _BLANK, ["bag", key]].drop_duplicates()
            if (is_second := stated["bag"].duplicated()).any():
                bag = stated["bag"][is_second].iloc[0]
                own = stated[key][stated["bag"] == bag]
                first, second = (quoted(key.distinct[code]) for code in own.iloc[:2])
                raise InputError(
                    f"{self._table.place(own.index[1], key.position)}: bag {quoted(self._ids()[bag])} "
                    f"has two {key.noun}s, {first} and {second}{self._hint(bag)}"
                )
        return seen

    def _hint(self, bag: int) -> str:
        """The bags' numbers may start again for each value of another id."""
        rows = self._last_ids[self._last_owners == bag]
        if not (others := [i for i in rows if rows[i].astype(str).nunique() > 1]):
            return ""
        title = self._table.heading.title(others[0])
        return f". If the ids start again for each value of {title}, give both as {flag('bag_column')}"

    def _ids(self) -> Array:
        if not self._combinations:
            return plain_array(self._bag_parts[0].distinct)
        texts = [list(map(str, key.distinct)) for key in self._bag_parts]
        return np.array(["/".join(map(list.__getitem__, texts, codes)) for codes in self._combinations])

    def fields(self) -> dict[str, Any]:
        """`Dataset`'s ids, split and groups, and its labels with their task and names."""
        seen = self._merge()
        rows = seen.index[~seen["bag"].duplicated()].to_numpy()
        # A blank is below every value.
        by_bag = seen.groupby("bag").max()
        labels = [key for key in self.keys if key.role == "label"]
        known = np.ones(self.n_bags, bool)
        for key in labels:
            known &= ~self._gaps(key)[by_bag[key]]
        fields: dict[str, Any] = {"ids": self._ids()}
        for key in self.keys[len(labels) :]:
            codes = by_bag[key].to_numpy()
            if (lacking := known & (codes == _BLANK)).any():
                place = self._table.place(rows[np.argmax(lacking)], key.position)
                raise InputError(f"{place}: the {key.noun} is missing")
            fields[FIELDS[key.role]] = taken(plain_array(key.distinct), codes)
        if not (labels and known.any()):
            return fields
        self._refuse_totals(fields["ids"][-1], rows[-1])
        fields |= label_fields(
            [plain_array(key.distinct)[by_bag[key][known]] for key in labels],
            [self._table.heading.label_name(key.position) for key in labels],
            self._columns.task,
            lambda column, bag: self._table.place(rows[known][bag], labels[column].position),
            self._table.decimal,
        )
        return fields | {"labels": with_gaps(fields["labels"], known, fields["task"])}

    def _gaps(self, key: Key) -> Array:
        """Whether each value, and lastly a blank, is no label. Among numbers, `NA` is none."""
        is_gap = np.zeros(len(key.distinct), bool)
        if self._table.has_gaps:
            others = [label for label in key.distinct if not means_unknown(label)]
            if len(others) > 1 and np.isfinite(label_numbers(others, "multilabel", ".")).all():
                is_gap = np.array(list(map(means_unknown, key.distinct)))
        return np.append(is_gap, True)

    def _refuse_totals(self, last_id: object, first_row: int) -> None:
        """A spreadsheet's row of totals has no class, but it does have a number where the target is."""
        is_last_row = first_row == self._last_ids.index[-1]
        if self._columns.task == "regression" and is_last_row and plain(str(last_id)) in _TOTALS:
            raise InputError(
                f"{self._table.place(first_row, self._columns.bag[0])}: {quoted(last_id)} looks like "
                "a row of totals: remove it, or rename the bag"
            )


def taken(values: Array, places: Ints) -> Array:
    """`values[places]`, or all as text with a blank where the place is −1."""
    return (np.append(values.astype(str), "") if (places == _BLANK).any() else values)[places]
