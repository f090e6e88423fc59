"""Tables to bags. Ids, labels, splits and groups are given row by row, and kept bag by bag."""

import unicodedata
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.bags import Bags
from wgi.core.errors import InputError, warn
from wgi.core.types import Array, Ints
from wgi.datasets.dataset import Dataset, with_gaps
from wgi.io.faults import flag, listed, naming, quoted
from wgi.io.fields import part_of, plain_array, require_parts
from wgi.io.options import Options
from wgi.io.stream import Piece, Stream
from wgi.io.tables.cells import means_unknown, names_nobody
from wgi.io.tables.columns import MARKS, Columns, find_roles, plain
from wgi.io.tables.instance_columns import InstanceColumns
from wgi.io.tables.table import Table
from wgi.io.tables.tasks import checked_numbers, label_fields, label_numbers
from wgi.io.text import from_spreadsheet

FIELDS = {"label": "labels", "split": "split", "group": "groups"}
_TOTALS = ("total", "totals", "grandtotal", "sum")
_MISSING = -1


class _Key(dict[Hashable, int]):
    """A column with a role. Its cells are numbered in order of first appearance, and a blank is −1.

    Cells that are spelled alike share a number. `by_bag` has each bag's number, and room for more bags.
    """

    def __init__(self, table: Table, role: str, position: int, noun: str = "") -> None:
        self.noun = noun or role
        self._table = table
        self.role = role
        self.position = position
        self.is_blank: Callable[[str], bool] | None = None
        self.distinct: list[Any] = []
        self.by_bag = np.empty(0, dtype=np.int64)
        self._by_spelling: dict[str, int] = {}

    def _spelling(self, cell: str) -> str:
        if self.role == "split":
            return part_of(cell)
        if self.is_blank and self.is_blank(cell):
            return ""
        return from_spreadsheet(cell.strip()) if self._table.from_text else str(cell)

    def __missing__(self, cell: Hashable) -> int:
        if isinstance(cell, str):
            spelling = self._spelling(cell)
        else:
            # A spreadsheet's column may hold both the number 7 and the text 7.
            spelling = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
        number = self._by_spelling.setdefault(spelling, len(self.distinct)) if spelling else _MISSING
        if number == len(self.distinct):
            self.distinct.append(spelling if isinstance(cell, str) else cell)
        self[cell] = number
        return number

    def encode(self, column: pd.Series) -> Ints:
        try:
            codes, cells = pd.factorize(column)
        except (TypeError, NotImplementedError):
            place = self._table.place(column.index[0], self.position)
            raise InputError(f"{place}: a list is no {self.noun}") from None
        # pandas gives a missing cell the code -1, which picks the last entry.
        return np.array([*map(self.__getitem__, cells.tolist()), _MISSING], dtype=np.int64)[codes]


def stream_table(table: Table, options: Options) -> Stream:
    columns = find_roles(table.heading, options)
    columns.require_bag()
    names = columns.feature_names()
    columns = replace(columns, spare=columns.spare_ids)
    keys = BagKeys(table, columns)
    aside = InstanceColumns()

    def pieces() -> Iterator[Piece]:
        with naming(table.source):
            for chunk in table.rows(columns):
                values, rows = table.instances(chunk, columns)
                owners = keys.add(rows)
                aside.add(table, rows, columns, owners)
                yield owners, values

    def describe(bags: Bags) -> Dataset:
        roles = {"format": table.notes["format"]} | columns.notes() | table.notes
        with naming(table.source):
            fields = keys.fields() | aside.fields()
            return Dataset(bags, feature_names=None if table.vector_length else names, roles=roles, **fields)

    n_values = table.n_rows * len(columns.features)
    return Stream(table.source, pieces(), describe, n_values, columns.spellings(), keys.spare_ids)


class BagKeys:
    """Follows a table's role columns chunk by chunk, and checks that a bag's rows agree."""

    def __init__(self, table: Table, columns: Columns, group_noun: str = "") -> None:
        self._table = table
        self._columns = columns
        self._bag = _Key(table, "bag", columns.roles["bag"], "bag id")
        noun = "target" if columns.task == "regression" else "label"
        self._labels = [_Key(table, "label", position, noun) for position in columns.labels]
        # Files that are joined into a bag are checked as its group, which the user knows by another name.
        nouns = {"split": "split", "group": group_noun}
        self._others = [_Key(table, r, columns.roles[r], nouns[r]) for r in nouns if r in columns.roles]
        for key in self._labels if table.has_gaps and columns.numeric_labels else ():
            key.is_blank = means_unknown
        if table.heading.is_person(self._bag.position):
            self._bag.is_blank = names_nobody
        self._spare_ids = {i: np.empty(0, object) for i in columns.spare}
        self._first_rows: list[Array] = []
        self.n_bags = self._last_row = 0

    def add(self, chunk: pd.DataFrame) -> Ints:
        """The number of each row's bag."""
        owners = self._encode(chunk, self._bag)
        known = self.n_bags
        self.n_bags = len(self._bag.distinct)
        # Bags are numbered as they appear, so the running maximum rises at each new bag's first row.
        first_rows = np.searchsorted(np.maximum.accumulate(owners), np.arange(known, self.n_bags))
        self._first_rows.append(chunk.index[first_rows].to_numpy())
        self._last_row = chunk.index[-1]
        for position, earlier in list(self._spare_ids.items()):
            spare = chunk[position].astype(str).to_numpy(object, na_value="")
            self._spare_ids[position] = np.append(earlier, spare[first_rows])
            # What changes within a bag, such as a cell's id, is no id of the bag's.
            if (self._spare_ids[position][owners] != spare).any():
                del self._spare_ids[position]
        for key in (*self._labels, *self._others):
            codes = self._encode(chunk, key)
            if len(key.by_bag) < self.n_bags:
                key.by_bag = np.resize(key.by_bag, 2 * self.n_bags)
            key.by_bag[known : self.n_bags] = codes[first_rows]
            # Where cells may be blank, one of a bag's rows speaks for the others.
            is_news = (key.by_bag[owners] == _MISSING) & (codes != _MISSING)
            key.by_bag[owners[is_news]] = codes[is_news]
            self._require_agreement(key, codes, owners, chunk.index)
        return owners

    def _require_agreement(self, key: _Key, codes: Ints, owners: Ints, rows: pd.Index) -> None:
        settled = key.by_bag[owners]
        differs = (settled != codes) & (codes != _MISSING)
        if differs.any() and key.role == "label" and (task := self._columns.task) in MARKS:
            # 6 and 6.0 are two classes, but one number.
            numbers = label_numbers(key.distinct, task, self._table.decimal)
            differs &= numbers[settled] != numbers[codes]
        if differs[row := np.argmax(differs)]:
            first = str(key.distinct[settled[row]])
            second = str(key.distinct[codes[row]])
            found = f"{quoted(first)} and {quoted(second)}"
            if unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", second):
                found = f"{first!a} and {second!a}, which differ in Unicode form: normalise them"
            place = self._table.place(rows[row], key.position)
            bag = quoted(self._bag.distinct[owners[row]])
            raise InputError(f"{place}: bag {bag} has two {key.noun}s, {found}")

    def spare_ids(self) -> pd.DataFrame:
        """The spare columns that hold one value a bag."""
        return pd.DataFrame({self._table.heading.label_name(i): ids for i, ids in self._spare_ids.items()})

    def _encode(self, chunk: pd.DataFrame, key: _Key) -> Ints:
        known = len(key.distinct)
        codes = key.encode(chunk[key.position])

        def place(code: int) -> str:
            return self._table.place(chunk.index[np.argmax(codes == code)], key.position)

        if (missing := codes == _MISSING).any() and (key.role == "bag" or not self._table.has_gaps):
            hint = f"; leave out an empty column with {flag('drop_columns')}" if missing.all() else ""
            raise InputError(f"{place(_MISSING)}: the {key.noun} is missing{hint}")
        if key.role == "label" and self._columns.numeric_labels and (task := self._columns.task):
            checked_numbers(key.distinct[known:], task, lambda new: place(known + new), self._table.decimal)
        if key.role == "split":
            require_parts(key.distinct, place)
        return codes

    def fields(self, may_lack_group: bool = False) -> dict[str, Any]:
        """`Dataset`'s ids, split and groups, and its labels with their task and names."""
        table = self._table
        ids = plain_array(self._bag.distinct)
        task = self._columns.task
        rows = np.concatenate(self._first_rows)
        known = self._labelled()
        fields: dict[str, Any] = {"ids": ids}
        for key in self._others:
            codes = key.by_bag[: self.n_bags]
            values = taken(plain_array(key.distinct), codes)
            if (lacking := known & (codes == _MISSING)).any():
                fault = f"{table.place(rows[np.argmax(lacking)], key.position)}: the {key.noun} is missing"
                if key.role != "group" or not may_lack_group:
                    raise InputError(fault)
                values = np.where(lacking, np.strings.add("bag ", ids.astype(str)), values)
                alone = f"Each such bag is a group of its own: {listed(ids[lacking].tolist())}."
                warn(f"{table.source}, {fault}. {alone}")
            fields[FIELDS[key.role]] = values
        if not (self._labels and known.any()):
            return fields
        # A spreadsheet's row of totals has no class, but it does have a number where the target is.
        if task == "regression" and rows[-1] == self._last_row and plain(str(ids[-1])) in _TOTALS:
            raise InputError(
                f"{table.place(rows[-1], self._bag.position)}: {quoted(ids[-1])} looks like a row of totals: "
                "remove it, or rename the bag"
            )
        fields |= label_fields(
            [plain_array(key.distinct)[key.by_bag[: self.n_bags][known]] for key in self._labels],
            [table.heading.label_name(key.position) for key in self._labels],
            task,
            lambda column, bag: table.place(rows[known][bag], self._labels[column].position),
            table.decimal,
        )
        return fields | {"labels": with_gaps(fields["labels"], known, fields["task"])}

    def _labelled(self) -> Array:
        """The bags that have every label. Among classes that are numbers, R's `NA` is none."""
        known = np.ones(self.n_bags, bool)
        for key in self._labels if self._table.has_gaps else ():
            is_gap = np.array([*map(means_unknown, key.distinct), True])
            others = list(compress(key.distinct, ~is_gap))
            is_gap[:-1] &= np.isfinite(label_numbers(others, "multilabel", ".")).all() and len(others) > 1
            known &= ~is_gap[key.by_bag[: self.n_bags]]
        return known


def taken(values: Array, places: Ints) -> Array:
    """`values[places]`, or all as text with a blank where the place is −1."""
    return (np.append(values.astype(str), "") if (places == _MISSING).any() else values)[places]


def id_cells(table: Table, column: pd.Series) -> tuple[Array, Ints]:
    """A column's distinct cells, as a bag column would give them, and the first row of each."""
    key = _Key(table, "bag", column.name)
    try:
        codes = key.encode(column)
    except InputError:
        return np.array([], str), np.array([], np.int64)
    distinct, first_rows = np.unique(codes, return_index=True)
    return plain_array(key.distinct), first_rows[distinct != _MISSING]
