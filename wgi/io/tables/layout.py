"""Where a table starts among the first rows of a file or a sheet, its header, and its comments."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from wgi.core.errors import InputError
from wgi.io.faults import counted
from wgi.io.options import Options
from wgi.io.roles import BAG_FALLBACKS, plain
from wgi.io.tables.cells import as_number, looks_missing, looks_numeric
from wgi.io.tables.columns import Heading, is_position, names_a_role
from wgi.io.text import from_spreadsheet

SAMPLE_ROWS = 50

Cells = list[str]


_MARK = re.compile(r" *[%#]+")


def is_marked(line: str) -> bool:
    return _MARK.match(line) is not None


@dataclass(frozen=True)
class Comments:
    """Lines that start with `%` or `#` in a table of `width` columns. An id or a header may start so too."""

    separator: str
    width: int

    def removed(self, text: str) -> str:
        """`text` with an empty line for each comment."""
        if "#" not in text and "%" not in text:
            return text
        lines = text.split("\n")
        in_cell = False
        for number, line in enumerate(lines):
            if not in_cell and self._is_comment(line):
                lines[number] = ""
            else:
                in_cell ^= bool(line.count('"') % 2)
        return "\n".join(lines)

    def _is_comment(self, line: str) -> bool:
        if not (mark := _MARK.match(line)):
            return False
        cells = self._cells(line)
        is_prose = line[mark.end() : mark.end() + 1] in ("", " ")
        if self.separator == " ":
            return is_prose or len(cells) != self.width
        if is_prose:
            return len(cells) != self.width or not any(map(looks_numeric, cells[1:]))
        return not any(cells[1:])

    def _cells(self, line: str) -> list[str]:
        try:
            row = next(csv.reader([line.strip(" \n")], delimiter=self.separator, skipinitialspace=True), [])
        except csv.Error:
            return []
        return [cell.strip() for cell in row]

    def as_header(self, comment: str, below: str, options: Options) -> str | None:
        """The last comment above a table, if it is the header, as `numpy.savetxt` writes one."""
        header = _MARK.sub("", comment, count=1).lstrip() if self.separator == " " else comment
        names = self._cells(header)
        first = self._cells(below)
        has_numbers = any(map(looks_numeric, first))
        if len(names) != self.width or (names_a_role(first, options) and not has_numbers):
            return None
        if any(map(looks_numeric, names)):
            return None
        # Between spaces, any sentence of the right length would pass for names.
        is_header = names_a_role(names, options) or (has_numbers and self.separator != " " and self.width > 1)
        return header if is_header else None


def find_layout(sample: list[tuple[int, Cells]], options: Options, unit: str) -> tuple[Heading, int, dict]:
    """`sample` has the number and the stripped cells of the first rows that are not empty.

    Returns the heading, the position in `sample` of the first row of data, and notes for `Dataset.roles`.
    """
    if not sample:
        raise InputError("it is empty")
    rows = [cells[: extent(cells)] for _, cells in sample]
    width = usual(list(map(len, rows)))
    most = usual(list(map(_n_filled, rows)))
    start = next((i for i, row in enumerate(rows) if len(row) >= width and 2 * _n_filled(row) > most), 0)
    # Titles can be as wide as the table, or outnumber its rows. A header with known names settles that.
    for later, (row, below) in enumerate(pairwise(rows)):
        if later >= start and _is_sure_header(row, below, options):
            if not any(
                names_a_role(title, options) and len(title) == len(row) for title in rows[start:later]
            ):
                n_titles = sum(not is_marked(title[0]) for title in rows[start:later] if title)
                start = later if n_titles < 3 or len(rows[start]) < len(row) else start
            break

    first = rows[start]
    rest = rows[start + 1 :]
    has_header = options.header
    if has_header is None:
        has_header = _is_header(first, rest, options, f"{unit} {sample[start][0]}")
    elif has_header and start and _is_all_text(rows[start - 1], options) and not names_a_role(first, options):
        # The header is too short for its rows, which is reported when they are read.
        start -= 1
        first = rows[start]
    if not has_header:
        # A short row above data may be a damaged row or header. Keep it, so that it is reported.
        while start and (_n_filled(rows[start - 1]) > 1 or any(map(looks_numeric, rows[start - 1]))):
            start -= 1
        first = rows[start]
        has_header = options.header is None and len(first) < width and _is_all_text(first, options)

    notes = {"skipped": counted(start, f"title {unit}")} if start else {}
    if not has_header:
        return Heading(width), start, notes | {"header": "none"}
    return Heading(len(first), [from_spreadsheet(cell) for cell in first]), start + 1, notes


def extent(cells: Cells) -> int:
    """The number of cells up to the last that is filled."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1] != ""), 0)


def usual(counts: list[int]) -> int:
    """The most frequent count, or the largest that ties, among the later rows: the first may be titles."""
    return max(Counter(counts[len(counts) // 3 :]).items(), key=lambda item: item[::-1])[0]


def _n_filled(cells: Cells) -> int:
    return sum(map(bool, cells))


def _is_all_text(cells: Cells, options: Options) -> bool:
    is_named = names_a_role(cells, options) or any(plain(cell) in BAG_FALLBACKS for cell in cells)
    return is_named and not any(map(looks_numeric, cells))


def _is_sure_header(cells: Cells, below: Cells, options: Options) -> bool:
    if not (len(cells) == len(below) > 1 and _is_all_text(cells, options)):
        return False
    # A table of labels may have no number in it.
    return any(map(looks_numeric, below)) or sum(_is_all_text([cell], options) for cell in cells) > 1


def _is_header(first: Cells, rest: list[Cells], options: Options, place: str) -> bool:
    below = [[row[i] for row in rest if i < len(row)] for i in range(len(first))]
    over_numbers = [
        cell
        for cell, column in zip(first, below, strict=True)
        if 2 * sum(map(looks_numeric, column)) >= len(column)
    ]
    numbers = [cell for cell in over_numbers if looks_numeric(cell)]
    words = [cell for cell in over_numbers if not looks_numeric(cell) and not looks_missing(cell)]
    # A label such as "bag" comes again further down; a column's name seldom does.
    unrepeated = [cell for cell, column in zip(first, below, strict=True) if cell not in column]
    by_position = any(map(is_position, options.columns("bag_column")))
    if len(words) > len(numbers) or names_a_role(words, options):
        return True
    if names_a_role(unrepeated if by_position else first, options):
        return True
    if any(plain(cell) in BAG_FALLBACKS for cell in unrepeated) and not any(map(looks_numeric, first)):
        return True

    # What is left may be a row of data, or a header that numbers its columns.
    filled = [cell for cell in first if cell]
    counts_up = len(numbers) > 0 and any(
        cells == [str(i) for i in range(len(cells))] for cells in (numbers, filled)
    )
    fractions_below = any(
        looks_numeric(cell) and not cell.lstrip("-").isdigit() for row in rest for cell in row
    )
    if counts_up and (not first[0] or (len(numbers) > 1 and fractions_below)):
        return True
    texts = [cell for cell in filled if not looks_numeric(cell)]
    like_names = texts and set(texts) <= set(unrepeated) and _rises(first) and not any(map(_rises, rest))
    if rest and ((len(numbers) > 2 and counts_up) or like_names):
        raise InputError(
            f"{place} could be a header or data: say which with --header or --no-header (header=)"
        )
    return False


def _rises(cells: Cells) -> bool:
    """Whether the row's numbers rise, as wavelengths or times in a header do."""
    values = [as_number(cell.replace(",", ".")) for cell in cells if looks_numeric(cell)]
    return len(values) > 2 and all(a < b for a, b in pairwise(values))
