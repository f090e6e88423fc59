"""CSV and its kin, block by block.

pandas parses each block. A block with anything irregular in it is parsed again row by row,
which knows each row's line and each cell's spelling.
"""

import io
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice, starmap
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from wgi.core.passes import n_threads
from wgi.readers.cells import as_number
from wgi.readers.columns import Columns, Heading
from wgi.readers.dialect import find_decimal, find_separator, split_rows
from wgi.readers.faults import ENCODING_HINT, counted, open_text
from wgi.readers.layout import SAMPLE_ROWS, extent, find_layout
from wgi.readers.options import Options
from wgi.readers.table import Table

BLOCK_CHARACTERS = 1 << 22
_MOST_THREADS = 4
_LINES_A_CELL = 1000
_ROW_BY_ROW_CHARACTERS = 1 << 12
# Before 3.1, pandas' default parser can be wrong in a float's last bit.
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS = {} if _PANDAS >= (3, 1) else {"float_precision": "round_trip"}

Block = tuple[bytes, pd.RangeIndex]


def open_delimited(path: Path, options: Options, heading: Heading | None = None) -> Table:
    """`heading` describes a file whose columns are declared elsewhere, and which is all data."""
    with open_text(path, options.encoding) as file:
        lines = _first_lines(file)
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

        def parse(block: bytes, lines: pd.RangeIndex) -> pd.DataFrame:
            chunk = _parse_regular(block, lines, separator, table, columns)
            if chunk is None:
                chunk = _parse_by_row(block.decode(), lines.start, separator, table.heading)
            _refuse_second_header(chunk, table, columns)
            return chunk

        with open_text(path, options.encoding) as file:
            blocks = _blocks(file, first_line)
            if path.stat().st_size <= BLOCK_CHARACTERS or n_threads() == 1:
                yield from starmap(parse, blocks)
            else:
                yield from _in_threads(parse, blocks)

    body = lines[first_line - 1 :]
    n_rows = path.stat().st_size * len(body) / len("".join(body).encode(options.encoding))
    table = Table(str(path), heading, chunks, n_rows, notes)
    return table


def _blocks(file: TextIO, line: int) -> Iterator[Block]:
    """Whole rows from `line` on, in UTF-8, with their lines' numbers."""
    for _ in range(line - 1):
        file.readline()
    while text := _whole_rows(file, file.read(BLOCK_CHARACTERS)):
        _refuse_nul(text, line)
        block = text.encode()
        # Several times faster than bytes.count.
        n_lines = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")) + (not text.endswith("\n"))
        yield block, pd.RangeIndex(line, line + n_lines)
        line += int(n_lines)


def _in_threads(parse: Callable[..., pd.DataFrame], blocks: Iterator[Block]) -> Iterator[pd.DataFrame]:
    """pandas parses without the interpreter's lock. Only a few blocks are read ahead."""
    n_workers = min(n_threads(), _MOST_THREADS)
    with ThreadPoolExecutor(n_workers) as pool:
        pending: deque[Future[pd.DataFrame]] = deque()
        for block in blocks:
            pending.append(pool.submit(parse, *block))
            if len(pending) > n_workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _first_lines(file: TextIO) -> list[str]:
    lines, n_filled = [], 0
    while n_filled < SAMPLE_ROWS and (line := file.readline()):
        lines.append(line)
        _refuse_nul(line, len(lines))
        n_filled += bool(line.strip('\n\t ,;|"'))
    return io.StringIO(_whole_rows(file, "".join(lines))).readlines()


def _whole_rows(file: TextIO, text: str) -> str:
    """`text`, read on to the end of its line and of any quoted cell that spans lines."""
    if not text.endswith("\n"):
        text += file.readline()
    if '"' not in text or text.count('"') % 2 == 0:
        return text
    more = []
    for line in islice(file, _LINES_A_CELL):
        more.append(line)
        if line.count('"') % 2:
            break
    return text + "".join(more)


def _refuse_nul(text: str, first_line: int) -> None:
    if (at := text.find("\0")) >= 0:
        line = first_line + text.count("\n", 0, at)
        raise ValueError(f"line {line} has a NUL character: unless the file is damaged, {ENCODING_HINT}")


def _parse_regular(
    block: bytes, rows: pd.Index, separator: str, table: Table, columns: Columns
) -> pd.DataFrame | None:
    """The block's rows, or None unless each line is empty or one full row with finite numbers as features."""
    width, features = table.heading.width, set(columns.features)
    if len(block) < _ROW_BY_ROW_CHARACTERS or separator == table.decimal:
        return None
    try:
        # The features' type is left open: told to expect floats, pandas reads True as 1.
        chunk = pd.read_csv(
            io.BytesIO(block),
            sep=separator,
            decimal=table.decimal,
            header=None,
            dtype={i: object for i in range(width) if i not in features},
            na_filter=False,
            skipinitialspace=b" " in block,
            low_memory=False,
            **_EXACT_FLOATS,
        )
    except (ValueError, OverflowError):
        return None
    if len(chunk) != len(rows):
        # pandas has skipped the empty lines.
        rows = rows[np.fromiter(map(bool, block.split(b"\n")), dtype=bool, count=len(rows))]
    if len(chunk) != len(rows) or chunk.shape[1] < width:
        return None
    if any(dtype.kind not in "iuf" for i, dtype in enumerate(chunk.dtypes) if i in features):
        return None
    # pandas pads a short row with empty cells, and a separator at the end of each line adds a column.
    if width - 1 not in features and (chunk[width - 1] == "").any():
        return None
    if any((chunk[i] != "").any() for i in range(width, chunk.shape[1])):
        return None
    return chunk.set_axis(rows)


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
