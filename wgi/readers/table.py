"""`Table`: a row an instance. Every tabular format becomes bags here, with the same checks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pandas as pd

from wgi.core.bags import Bags
from wgi.core.types import Floats
from wgi.datasets.dataset import Dataset
from wgi.readers.cells import frame_numbers
from wgi.readers.columns import Columns, Heading, feature_names, find_roles, require_bag_column
from wgi.readers.faults import naming
from wgi.readers.keys import BagKeys
from wgi.readers.options import Options
from wgi.readers.stream import Piece, Stream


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
