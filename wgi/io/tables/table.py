"""`Table`: a row an instance. Every tabular format is read as one, and written with the same columns."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.bags import Bags
from wgi.core.checks import as_numbers
from wgi.core.errors import InputError, placed
from wgi.core.padding import MASK_KEYS
from wgi.core.types import Array
from wgi.datasets.carried import flat_columns
from wgi.datasets.dataset import Dataset, ids_of
from wgi.io.faults import counted, flag, listed, quoted, require_count
from wgi.io.roles import CARRY_MARK, FEATURE_MARK, TASK_MARKS, kind_of, plain
from wgi.io.stream import Piece
from wgi.io.tables.cells import check_bag, frame_numbers, is_list
from wgi.io.tables.columns import Columns, Heading
from wgi.io.tables.layout import extent

KEPT_ELSEWHERE = "an .npz file or a shard folder keeps it"

# A row's number in its file, and its cells.
Row = tuple[int, list[Any]]


@dataclass
class Table:
    """`chunks(columns)` gives frames whose columns are positions and whose index is the row's number.

    `row_name` words that number as the user's editor does. `n_rows` may be an estimate.
    `notes` go to `Dataset.roles`; they and `decimal` may be settled while the chunks are read.
    `has_gaps` lets a bag's label be blank, as in a clinical table.
    """

    source: str
    heading: Heading
    chunks: Callable[[Columns], Iterator[pd.DataFrame]]
    n_rows: float
    notes: dict[str, str]
    row_name: str = "line {}"
    from_text: bool = True
    decimal: str = "."
    has_gaps: bool = False
    provenance: dict[str, str] | None = None
    # Of the first vector, once the features turn out to be a column of lists.
    vector_length: int = 0

    def place(self, row: int, position: int) -> str:
        return f"{self.row_name.format(row)}, {self.heading.title(position)}"

    def rows(self, columns: Columns) -> Iterator[pd.DataFrame]:
        """The chunks that have rows; there is at least one."""
        empty = True
        for chunk in self.chunks(columns):
            if len(chunk):
                empty = False
                yield chunk
        if empty:
            raise InputError("there are no rows of data")

    def instances(self, chunk: pd.DataFrame, columns: Columns) -> tuple[Array, pd.DataFrame]:
        """The instances, and `chunk` with a row for each.

        `datasets` and polars save embeddings in one column of lists, with a vector or a whole bag a row.
        """
        first = chunk.iloc[0][columns.features]
        if not (lists := [i for i, cell in first.items() if is_list(cell)]):
            return frame_numbers(chunk[columns.features], self.decimal, self.place), chunk
        by_name = {self.heading.label_name(position): position for position in columns.features}
        mask = next((by_name.pop(name) for name in MASK_KEYS if name in by_name and len(by_name) > 1), None)
        if len(by_name) != 1:
            raise InputError(
                f"{self.place(chunk.index[0], lists[0])}: a list is not a number, "
                f"and holds features only if no other column does. Of {listed(list(by_name))}, "
                f"leave out all but the embedding with {flag('drop_columns')}"
            )
        position = by_name.popitem()[1]
        bags = []
        for row, cell in chunk[position].items():
            try:
                bags.append(self._vectors(cell, None if mask is None else [chunk.at[row, mask]]))
            except InputError as error:
                raise placed(error, self.place(row, position)) from None
        return np.concatenate(bags), chunk.loc[chunk.index.repeat(list(map(len, bags)))]

    def _vectors(self, cell: Any, mask: Any) -> Array:
        # Arrow gives a list of lists as an array of arrays.
        is_nested = isinstance(cell, np.ndarray) and cell.dtype == object
        bag = np.atleast_2d(as_numbers(list(cell) if is_nested else cell, "it"))
        bag = check_bag(bag) if mask is None else Bags.from_padded([bag], mask).instances
        self.vector_length = self.vector_length or bag.shape[1]
        require_count(bag.shape[1], "value", "its vector", self.vector_length, "the first")
        return bag


def full_rows(rows: Iterable[Row], width: int, unit: str) -> Iterator[Row]:
    """Numbered rows of `width` cells, past which all must be blank. `unit` is what a row is called."""
    for number, cells in rows:
        if len(cells) < width or cells[width:].count("") < len(cells) - width:
            found = counted(len(cells) if len(cells) < width else extent(cells), "cell")
            raise InputError(f"{unit} {number} has {found}, but the table has {counted(width, 'column')}")
        yield number, cells[:width]


def frame_of(rows: list[Row]) -> pd.DataFrame:
    return pd.DataFrame([cells for _, cells in rows], [number for number, _ in rows], dtype=object)


def written_rows(
    pieces: Iterable[Piece], by_bag: Collection[Array], by_instance: Collection[Array]
) -> Iterator[list[Array]]:
    """For each piece, the cells of every column."""
    start = 0
    for owners, values in pieces:
        aside = [column[start : start + len(owners)] for column in by_instance]
        yield [*(column[owners] for column in by_bag), *aside, *np.ascontiguousarray(values.T)]
        start += len(owners)


def written_columns(data: Dataset) -> tuple[dict[str, Array], dict[str, Array], list[str]]:
    """The columns by bag, those by instance but the features, and a header that reads back the same."""
    ids = ids_of(data)
    if data.labels is not None and not data.labelled.all():
        raise InputError(f"bag {quoted(ids[np.argmin(data.labelled)])} has no label; {KEPT_ELSEWHERE}")
    labels = {"label": data.labels}
    if data.labels is not None and data.label_names and data.task:
        if "" in data.label_names:
            raise InputError(f"a label has an empty name; {KEPT_ELSEWHERE}")
        marked = [TASK_MARKS[data.task] + name for name in data.label_names]
        labels = dict(zip(marked, data.labels.reshape(len(ids), -1).T, strict=True))
    present = {"bag": ids, **labels, "split": data.split, "group": data.groups}
    keys = {role: values for role, values in present.items() if values is not None}
    for role, values in keys.items():
        if values.dtype.kind == "U" and (empty := values == "").any():
            raise InputError(f"bag {np.argmax(empty)} has an empty {role} cell; {KEPT_ELSEWHERE}")
    names = data.feature_names or [str(number) for number in range(data.bags.n_features)]
    aside = {CARRY_MARK + name: values for name, values in flat_columns(data.carried).items()}
    aside |= {} if data.instance_labels is None else {"instance_label": data.instance_labels}
    has_x = "x" in map(plain, names)

    def headed(name: str) -> str:
        is_doubtful = kind_of(name) or name.startswith(FEATURE_MARK) or (plain(name) == "y" and not has_x)
        return FEATURE_MARK + name if is_doubtful else name

    header = [*keys, *aside, *map(headed, names)]
    features = list(range(len(keys) + len(aside), len(header)))
    # This refuses names that are blank or repeat.
    Columns(heading=Heading(len(header), header), features=features).feature_names()
    return keys, aside, header
