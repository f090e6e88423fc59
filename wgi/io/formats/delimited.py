"""CSV and its kin, in chunks.

`pandas.read_csv` gives every value. It pads a short row and knows no line numbers, so the standard library
splits the rows where their shape is in question: the first, and those of a chunk that is not regular.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from wgi.core.errors import InputError
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset
from wgi.io.faults import flag, quoted
from wgi.io.formats.text_file import ENCODING_HINT, open_text
from wgi.io.options import Options
from wgi.io.stream import pieces_of
from wgi.io.tables.cells import as_number, looks_numeric
from wgi.io.tables.columns import Columns, Heading, names_a_role
from wgi.io.tables.layout import SAMPLE_ROWS, Comments, find_layout, is_marked, usual
from wgi.io.tables.table import KEPT_ELSEWHERE, Table, full_rows, written_columns, written_rows
from wgi.io.text import for_spreadsheet

Uncomment = Callable[[str], str]

# Until its width is known, every line of a table whose ids start with # passes for a comment.
_MOST_SKIPPED_CHARACTERS = 1 << 22
_LINES_A_CELL = 1000
# Before 3.1, pandas' default parser can be wrong in a float's last bit.
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS = {} if _PANDAS >= (3, 1) else {"float_precision": "round_trip"}
# The comma comes last, since it also turns up in the numbers of files with another separator.
_SEPARATORS = "\t;|,"
_SVMLIGHT_ROW = re.compile(r"[-+.,\d]+(\s+(qid|\d+):[-+.\deE]+){2,}\s*(#.*)?$")
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def open_delimited(
    path: Path, options: Options, heading: Heading | None = None, comment: str | None = None
) -> Table:
    """`heading` describes a file whose columns are declared elsewhere, and which is all data.

    Whatever matches the pattern `comment` is left out; without one, lines of `Comments` are.
    """
    # The rule for comments needs the separator and the width, so those are found without any marked line.
    uncomment: Uncomment = partial(re.sub, comment or r"(?m)^ *[%#].*", "")
    lines = _first_lines(path, options.encoding, uncomment)
    if comment is None and not "".join(lines).strip():
        lines = _first_lines(path, options.encoding, str)
    if _SVMLIGHT_ROW.match(next((line for line in lines if line.strip()), "")):
        raise InputError(
            "it is in the SVMlight (LIBSVM) format, which is not read: load it with scikit-learn's "
            "load_svmlight_file(path, query_id=True), and give wgi.read a DataFrame with the ids as `bag`"
        )
    separator = options.separator or find_separator(lines, options)
    if comment is None:
        widths = [len(row) for _, row in split_rows((line.rstrip(" \n") + "\n" for line in lines), separator)]
        comments = Comments(separator, usual(widths or [1]))
        uncomment = comments.removed
        lines = _with_header(path, comments, options)
    sample = list(split_rows(lines, separator))
    notes = {"format": "CSV"}
    if heading is None:
        heading, start, found = find_layout(sample, options, "line")
        sample = sample[start:]
        notes = notes | found
    if not sample:
        raise InputError("there are no rows of data")
    first_line = sample[0][0]

    def chunks(columns: Columns) -> Iterator[pd.DataFrame]:
        numeric = [*columns.features, *columns.numeric_labels]
        cells = (row[i] for _, row in sample for i in numeric if i < len(row))
        table.decimal = options.decimal or find_decimal(cells, separator)
        if notes["format"] == "CSV":
            notes["format"] += f", separator {separator!r}"
            if table.decimal == ",":
                notes["format"] += ", decimal comma"

        line = first_line
        with open_text(path, options.encoding) as file:
            for _ in range(first_line - 1):
                file.readline()
            while text := file.read(options.chunk_bytes) + file.readline():
                text = _whole_rows(text, file, line, uncomment)
                numbers = pd.RangeIndex(line, line + text.removesuffix("\n").count("\n") + 1)
                chunk = _parse(text, numbers, separator, table, columns)
                _refuse_second_header(chunk, table, columns)
                yield chunk
                line = numbers.stop

    body = lines[first_line - 1 :]
    n_rows = path.stat().st_size * len(body) / len("".join(body).encode(options.encoding))
    table = Table(str(path), heading, chunks, n_rows, notes)
    return table


def _with_header(path: Path, comments: Comments, options: Options) -> list[str]:
    """The first lines without comments, except one that is the header."""
    lines = _first_lines(path, options.encoding, comments.removed)
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    if first and options.header is not False:
        with open_text(path, options.encoding) as file:
            above = next(islice(file, first - 1, None))
        lines[first - 1] = (is_marked(above) and comments.as_header(above, lines[first], options)) or "\n"
    return lines


def _first_lines(path: Path, encoding: str, uncomment: Uncomment) -> list[str]:
    """The lines up to the end of the first rows that have something in them."""
    text = ""
    n_rows = 0
    n_skipped = 0
    with open_text(path, encoding) as file:
        while n_rows < SAMPLE_ROWS and n_skipped < _MOST_SKIPPED_CHARACTERS and (line := file.readline()):
            text += line
            if uncomment(line).strip('\n\t ,;|"'):
                n_rows += 1
            else:
                n_skipped += len(line)
        return io.StringIO(_whole_rows(text, file, 1, uncomment)).readlines()


def _whole_rows(text: str, file: TextIO, first_line: int, uncomment: Uncomment) -> str:
    """`text` without comments, read on to the end of a quoted cell that spans lines."""
    text = uncomment(text)
    if '"' in text and text.count('"') % 2:
        for line in islice(file, _LINES_A_CELL):
            text += line
            if line.count('"') % 2:
                break
    if (at := text.find("\0")) >= 0:
        number = first_line + text.count("\n", 0, at)
        raise InputError(f"line {number} has a NUL character: unless the file is damaged, {ENCODING_HINT}")
    return text


def _parse(text: str, lines: pd.RangeIndex, separator: str, table: Table, columns: Columns) -> pd.DataFrame:
    """The rows of `text`, by the numbers of their `lines`."""
    width = table.heading.width
    if separator != table.decimal:
        with suppress(pd.errors.ParserError, pd.errors.EmptyDataError):
            chunk = _read_csv(text, separator, table, columns)
            filled = lines
            if len(chunk) != len(lines):
                # pandas has skipped the empty lines.
                filled = lines[np.fromiter(map(bool, text.split("\n")), dtype=bool, count=len(lines))]
            if len(chunk) == len(filled) and _has_full_rows(chunk, width):
                chunk.index = filled
                return chunk

    rows = dict(full_rows(split_rows(io.StringIO(text), separator, lines.start), width, "line"))
    if not rows:
        return pd.DataFrame(columns=range(width))
    tidy = io.StringIO()
    csv.writer(tidy, delimiter="\t").writerows(rows.values())
    return _read_csv(tidy.getvalue(), "\t", table, columns).set_axis(list(rows))


def _read_csv(text: str, separator: str, table: Table, columns: Columns) -> pd.DataFrame:
    """Numbers where a column of `Columns.numeric` has nothing else, and otherwise text as it is spelled."""
    options = {"sep": separator, "decimal": table.decimal, "skipinitialspace": " " in text, **_EXACT_FLOATS}

    def read(texts: set[int]) -> pd.DataFrame:
        content = io.BytesIO(text.encode())
        dtype = dict.fromkeys(texts, object) or None
        return pd.read_csv(content, header=None, dtype=dtype, na_filter=False, low_memory=False, **options)

    # The others' type is left open: told to expect floats, pandas reads True as 1.
    texts = set(range(table.heading.width)) - columns.numeric
    try:
        chunk = read(texts)
    except OverflowError:
        return read(set(range(table.heading.width)))
    truths = {i for i, dtype in enumerate(chunk.dtypes) if dtype.kind == "b"}
    return read(texts | truths) if truths else chunk


def _has_full_rows(chunk: pd.DataFrame, width: int) -> bool:
    """pandas pads a short row with empty cells, and a separator at the end of each line adds a column."""
    if chunk.shape[1] < width or any((chunk[i] != "").any() for i in range(width, chunk.shape[1])):
        return False
    last = chunk[width - 1]
    return last.dtype.kind in "iuf" or all(str(cell).strip() for cell in last.unique())


def _refuse_second_header(chunk: pd.DataFrame, table: Table, columns: Columns) -> None:
    """Files that were joined repeat their header, which passes for a row if its names are numbers."""
    if not (names := table.heading.names) or not columns.features:
        return
    numbers = [as_number(names[i]) for i in columns.features]
    if np.isnan(numbers).any():
        return
    for position in columns.keys:
        chunk = chunk[chunk[position].str.strip() == names[position]]
    for line, row in chunk[columns.features].iterrows() if columns.keys else ():
        if [as_number(cell, table.decimal) for cell in row] == numbers:
            raise InputError(f"line {line} repeats the header")


def split_rows(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """The line number and the stripped cells of each row that is not empty."""
    # The reader takes a quote that is still open at the end as closed, unless it swallows this last line.
    reader = csv.reader([*lines, "\n"], delimiter=separator, skipinitialspace=True)
    number = first_line
    waiting = None
    try:
        for cells in reader:
            if waiting and any(waiting[1]):
                yield waiting
            waiting = (number, [cell.strip() for cell in cells])
            number = first_line + reader.line_num
    except csv.Error:
        raise InputError(f"line {number} has a quote that is never closed, or an endless cell") from None
    if waiting and waiting[1]:
        raise InputError(f"line {waiting[0]} has a quote that is never closed")


def find_separator(lines: list[str], options: Options) -> str:
    """The separator that gives a header with known names, or else the most rows of one width."""
    filled = [line for line in lines if line.strip()]

    def merit(separator: str) -> tuple[bool, int]:
        try:
            rows = list(csv.reader(filled, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return False, 0
        width = usual(list(map(len, rows))) if rows else 1
        regular = [row for row in rows if len(row) == width > 1]
        # After a long preamble, the last row shows the table's width better than the usual one.
        ending = [row for row in rows if len(row) == len(rows[-1]) > 1]
        firsts = regular[:1] + (ending[:1] if len(ending) > 1 else [])
        return any(names_a_role(map(str.strip, row), options) for row in firsts), len(regular)

    return next((found for found in (max(_SEPARATORS, key=merit), " ") if any(merit(found))), ",")


def find_decimal(cells: Iterable[str], separator: str) -> str:
    """The decimal mark of the features' first `cells`."""
    customary = "," if separator == ";" else "."
    marked = [cell for cell in cells if ("," in cell or "." in cell) and looks_numeric(cell)]
    for cell in marked:
        if not _MAY_BE_THOUSANDS.fullmatch(cell) and cell.count(",") + cell.count(".") == 1:
            return "," if "," in cell else "."
    if marked and not any(customary in cell for cell in marked) and _MAY_BE_THOUSANDS.fullmatch(marked[0]):
        raise InputError(
            f"{marked[0]!r} may have a decimal mark or a thousands separator: "
            f"give the decimal mark with {flag('decimal')}"
        )
    return customary


def write_delimited(data: Dataset, path: Path, separator: str) -> None:
    keys, aside, header = written_columns(data)
    by_bag = list(map(_cells, keys.values()))
    by_instance = list(map(_cells, aside.values()))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        writer.writerow(map(_cell, header))
        for columns in written_rows(pieces_of(data.bags), by_bag, by_instance):
            # Python writes the shortest digits that read back as the same float.
            writer.writerows(zip(*(column.tolist() for column in columns), strict=True))


def _cells(values: Array) -> Array:
    return np.array(list(map(_cell, values.tolist())), dtype=object)


def _cell(value: object) -> str:
    text = str(value)
    if text != text.strip() or "\r" in text or "\0" in text:
        raise InputError(
            f"{quoted(text)} has spaces round it or a control character, and would not read back; "
            + KEPT_ELSEWHERE
        )
    return for_spreadsheet(text)
