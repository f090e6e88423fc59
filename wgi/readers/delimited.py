"""CSV and its kin, block by block.

pandas parses each block. A block with anything irregular in it is parsed again row by row,
which knows each row's line and each cell's spelling.
"""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from wgi.core._engine.threads import threaded_map
from wgi.readers import text_blocks
from wgi.readers.cells import as_number
from wgi.readers.columns import Columns, Heading
from wgi.readers.dialect import find_decimal, find_separator, split_rows
from wgi.readers.fast_csv import parse_regular
from wgi.readers.faults import counted
from wgi.readers.layout import SAMPLE_ROWS, extent, find_layout
from wgi.readers.options import Options
from wgi.readers.table import Table

_MOST_THREADS = 4
_ROW_BY_ROW_CHARACTERS = 1 << 12


def open_delimited(
    path: Path, options: Options, heading: Heading | None = None, comment: str | None = None
) -> Table:
    """`heading` describes a file whose columns are declared elsewhere, and which is all data.

    Whatever matches the pattern `comment` is left out.
    """
    lines = text_blocks.first_lines(path, options.encoding, SAMPLE_ROWS, comment)
    separator = options.separator or find_separator(lines, options)
    sample = list(split_rows(lines, separator))
    notes = {"format": "CSV"}
    if heading is None:
        layout = find_layout(sample, options)
        heading, sample, notes = layout.heading, sample[layout.body :], notes | layout.notes
    if not sample:
        raise ValueError("there are no rows of data")
    first_line = sample[0][0]

    def chunks(columns: Columns) -> Iterator[pd.DataFrame]:
        cells = (row[i] for _, row in sample for i in columns.features if i < len(row))
        table.decimal = options.decimal or find_decimal(cells, separator)
        if notes["format"] == "CSV":
            notes["format"] += f", separator {separator!r}" + ", decimal comma" * (table.decimal == ",")

        features = set(columns.features)

        def parse(block: bytes, lines: pd.RangeIndex) -> pd.DataFrame:
            block, chunk = re.sub(comment.encode(), b"", block) if comment else block, None
            if len(block) >= _ROW_BY_ROW_CHARACTERS:
                chunk = parse_regular(block, lines, separator, table.decimal, heading.width, features)
            if chunk is None:
                chunk = _parse_by_row(block.decode(), lines.start, separator, table.heading)
            _refuse_second_header(chunk, table, columns)
            return chunk

        blocks = text_blocks.read_blocks(path, options.encoding, first_line)
        threads = 1 if path.stat().st_size <= text_blocks.BLOCK_SIZE else _MOST_THREADS
        return threaded_map(lambda block: parse(*block), blocks, threads)

    body = lines[first_line - 1 :]
    n_rows = path.stat().st_size * len(body) / len("".join(body).encode(options.encoding))
    table = Table(str(path), heading, chunks, n_rows, notes)
    return table


def _parse_by_row(block: str, first_line: int, separator: str, heading: Heading) -> pd.DataFrame:
    width = heading.width
    numbers, rows = [], []
    for number, cells in split_rows(io.StringIO(block), separator, first_line):
        if len(cells) < width or any(cells[width:]):
            found = counted(len(cells) if len(cells) < width else extent(cells), "cell")
            raise ValueError(f"line {number} has {found}, but the table has {counted(width, 'column')}")
        numbers.append(number)
        rows.append(cells[:width])
    return pd.DataFrame(rows, index=numbers, columns=range(width), dtype=object)


def _refuse_second_header(chunk: pd.DataFrame, table: Table, columns: Columns) -> None:
    """Files that were joined repeat their header, which passes for a row if its names are numbers."""
    if not (names := table.heading.names) or not columns.features:
        return
    numbers = [as_number(names[i]) for i in columns.features]
    if np.isnan(numbers).any():
        return
    for position in columns.roles.values():
        chunk = chunk[chunk[position].str.strip() == names[position]]
    for line, row in chunk[columns.features].iterrows() if columns.roles else ():
        if [as_number(cell, table.decimal) for cell in row] == numbers:
            raise ValueError(f"line {line} repeats the header")
