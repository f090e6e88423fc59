"""`Table`: a row an instance. Every tabular format becomes bags here, with the same checks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wgi.core.bags import Bags
from wgi.core.types import Array, Floats
from wgi.datasets.dataset import Dataset
from wgi.io.cells import frame_numbers
from wgi.io.columns import (
    SYNONYMS,
    Columns,
    Heading,
    candidates,
    feature_names,
    find_roles,
    index_columns,
    require_bag_column,
)
from wgi.io.faults import naming, quoted
from wgi.io.keys import BagKeys
from wgi.io.options import Options
from wgi.io.stream import Piece, Stream

KEPT_ELSEWHERE = "an .npz file or a shard folder keeps it"


@dataclass
class Table:
    """`chunks(columns)` gives frames whose columns are positions and whose index is the row's number.

    `row_name` words that number as the user's editor does. `n_rows` may be an estimate.
    `notes` go to `Dataset.roles`; they and `decimal` may be settled while the chunks are read.
    """

    source: str
    heading: Heading
    chunks: Callable[[Columns], Iterator[pd.DataFrame]]
    n_rows: float
    notes: dict[str, str]
    row_name: str = "line {}"
    from_text: bool = True
    decimal: str = "."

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
            raise ValueError("there are no rows of data")

    def numbers(self, chunk: pd.DataFrame, columns: Columns) -> Floats:
        return frame_numbers(chunk[columns.features], self.decimal, self.place)


def stream_table(table: Table, options: Options) -> Stream:
    columns = find_roles(table.heading, options)
    require_bag_column(table.heading, columns)
    names = feature_names(table.heading, columns)
    keys = BagKeys(columns.roles, table.place, table.from_text)

    def pieces() -> Iterator[Piece]:
        with naming(table.source):
            for chunk in table.rows(columns):
                values = table.numbers(chunk, columns)
                yield keys.add(chunk), values

    def describe(bags: Bags) -> Dataset:
        roles = {"format": table.notes["format"]} | columns.notes(table.heading) | table.notes
        return Dataset(bags, feature_names=names, roles=roles, **keys.fields())

    return Stream(table.source, pieces(), describe, table.n_rows * len(columns.features))


def written_columns(data: Dataset) -> tuple[dict[str, Array], list[str]]:
    """The role columns by bag, and a header that reads back with the same roles."""
    ids = np.arange(len(data.bags)) if data.ids is None else data.ids
    present = {"bag": ids, "label": data.labels, "split": data.split, "group": data.groups}
    keys = {role: values for role, values in present.items() if values is not None}
    for role, values in keys.items():
        if values.dtype.kind == "U" and (empty := values == "").any():
            raise ValueError(f"bag {np.argmax(empty)} has an empty {role} cell; {KEPT_ELSEWHERE}")
    names = data.feature_names or [str(number) for number in range(data.bags.n_features)]
    header = [*keys, *names]

    heading = Heading(len(header), header)
    found = [i for role in SYNONYMS for i in candidates(heading, role, set(), Options())]
    if lost := [i for i in (*found, *index_columns(heading)) if i >= len(keys)]:
        raise ValueError(
            f"the feature {quoted(header[lost[0]])} would read back as another kind of column: "
            f"rename it; {KEPT_ELSEWHERE}"
        )
    feature_names(heading, Columns({}, list(range(len(keys), len(header)))))
    return keys, header
