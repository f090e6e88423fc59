"""The columns that say something of each instance but are no features: its label, place, time or ids."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from wgi.core.errors import InputError, warn
from wgi.core.types import Array, Ints
from wgi.datasets.carried import Carried, Runs, all_rows
from wgi.datasets.dataset import Dataset, ids_of
from wgi.io.faults import flag, listed, quoted
from wgi.io.roles import Kind, kind_of
from wgi.io.rules.groups import bags_are_people, offer_ids
from wgi.io.tables.cells import as_number, is_list, looks_missing, looks_numeric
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
        self._parts: dict[str | None, list[Array | pd.Categorical]] = {}
        self._carried: list[str] = []
        self._ids: list[str] = []

    def add(self, table: Table, chunk: pd.DataFrame, columns: Columns, owners: Ints) -> None:
        name_of = table.heading.carried_name
        # A list of token ids beside a whole bag says nothing of one instance.
        lists = [i for i in columns.by_name if i in chunk and is_list(chunk[i].iloc[0])]
        wanted = [i for i in dict.fromkeys([*columns.carried, *columns.ids]) if i not in lists]
        positions: dict[str | None, int] = {name_of(i): i for i in wanted}
        if len(positions) < len(wanted):
            raise InputError("two carried columns have the same name")
        if columns.instance_label:
            positions[None] = columns.instance_label[0]
        if self._owners and (odd := positions.keys() ^ self._parts.keys()):
            column = odd.pop() or "instance_label"
            raise InputError(f"of this file and those before it, only some have the column {column!r}")
        for name, position in positions.items():
            self._parts.setdefault(name, []).append(_cells(chunk[position], table))
        self._owners.append(owners if positions else owners[:0].copy())
        self._carried = [name_of(i) for i in wanted if i in columns.carried]
        self._ids = [name_of(i) for i in wanted if i in columns.ids]

    def attach(self, data: Dataset) -> Dataset:
        """`data` with its instance labels and carried columns, and with its ids on offer as groups."""
        if not self._parts:
            return data
        order = np.argsort(np.concatenate(self._owners), kind="stable")
        cells = {name: _joined(parts, order) for name, parts in self._parts.items()}
        for name in self._ids:
            _refuse_restarts(data, name, cells[name], order)
        carried = Carried({name: _typed(cells[name], name in self._ids, name) for name in self._carried})
        labels = all_rows(_typed(cells[None], False, None)) if None in cells else None
        data = replace(data, instance_labels=labels, carried=carried)
        return offer_ids(data, {name: cells[name] for name in self._ids}, any_name=True)


def _cells(column: pd.Series, table: Table) -> Array | pd.Categorical:
    """Text has its decimal commas made points, since each file of a folder may have its own mark."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy(copy=True)
    codes, distinct = pd.factorize(column.astype(str) if is_list(column.iloc[0]) else column)
    texts = list(map(str, distinct.astype(str)))
    if table.from_text:
        texts = [from_spreadsheet(text.strip()) for text in texts]
    if table.decimal == ",":
        texts = [text.replace(",", ".") if looks_numeric(text) else text for text in texts]
    # pandas gives a missing cell the code -1, which picks the last entry.
    merged, categories = pd.factorize(np.array([*texts, ""], dtype=object))
    return pd.Categorical.from_codes(merged[codes], categories)


def _joined(parts: list[Array | pd.Categorical], order: Ints) -> Array | Runs:
    """The cells in `order`. Text is held once for each run of equal cells, since ids seldom change."""
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)[order]
    texts = [pd.Categorical(part.astype(str)) if isinstance(part, np.ndarray) else part for part in parts]
    whole = pd.api.types.union_categoricals(texts).remove_unused_categories()
    codes = whole.codes[order]
    starts = np.flatnonzero(np.append(True, codes[1:] != codes[:-1]))
    sizes = np.diff(starts, append=len(codes))
    return Runs(whole.categories.to_numpy(str), codes[starts].astype(np.int64), sizes, step=0)


def _refuse_restarts(data: Dataset, name: str, ids: Array | Runs, order: Ints) -> None:
    """Recordings that are numbered within each session give bags whose rows come in a run a session.

    `order` has each instance's row in the table. A person's id is held to a stricter rule by `with_groups`.
    """
    if kind_of(name) is Kind.PERSON or bags_are_people(data):
        return
    codes = np.repeat(ids.starts, np.diff(ids.offsets)) if isinstance(ids, Runs) else pd.factorize(ids)[0]
    owners = np.repeat(np.arange(len(data.bags)), data.bags.sizes)
    is_inner = np.diff(owners) == 0
    changes = is_inner & (np.diff(codes) != 0)
    is_adjacent = is_inner & (np.diff(order) == 1)
    if not changes.any() or (changes & is_adjacent).any() or is_adjacent.sum() <= changes.sum():
        return
    if pd.Series(owners).groupby(codes).nunique().max() > 1:
        raise InputError(
            f"the rows of bag {quoted(ids_of(data)[owners[np.argmax(changes)]])} come in several runs, each "
            f"with its own {quoted(name)}. If the bags' ids start again for each of those, give both columns "
            f"as {flag('bag_column')}; if not, name {quoted(name)} with {flag('carry_columns')}"
        )


def _typed(cells: Array | Runs, is_id: bool, name: str | None) -> Array | Runs:
    """Numbers, with NaN for a blank, if every cell is one; else the text."""
    if not isinstance(cells, Runs):
        return cells
    distinct = cells.storage.tolist()
    sizes = np.diff(cells.offsets)
    if all(map(_WHOLE.fullmatch, distinct)):
        return Runs(np.array(list(map(int, distinct)), dtype=np.int64), cells.starts, sizes, step=0)
    if is_id:
        return cells
    numbers = np.array(list(map(as_number, distinct)))
    is_text = np.isnan(numbers) & ~np.array(list(map(looks_missing, distinct)))
    # Numbers with a decimal mark other than the features' are text too.
    is_word = is_text & ~np.array(list(map(looks_numeric, distinct)))
    if is_text.any() and np.average(is_word[cells.starts], weights=sizes) < 0.5:
        title = "The instance labels are" if name is None else f"The carried {name!r} is"
        warn(f"{title} kept as text, because of {listed(cells.storage[is_text].tolist())}.")
    if is_text.any() or any(map(_CODE.fullmatch, distinct)):
        return cells
    return np.repeat(numbers[cells.starts], sizes)
