"""The separator and the decimal mark of delimited text."""

import csv
import re
from collections.abc import Iterable, Iterator

from wgi.readers.cells import looks_numeric
from wgi.readers.columns import names_a_role
from wgi.readers.faults import flag
from wgi.readers.layout import usual
from wgi.readers.options import Options

# The comma comes last, since it also turns up in the numbers of files with another separator.
_SEPARATORS = "\t;|,"
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def split_rows(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """The line number and the stripped cells of each row that is not empty."""
    # The reader takes a quote that is still open at the end as closed, unless it swallows this last line.
    reader = csv.reader([*lines, "\n"], delimiter=separator, skipinitialspace=True)
    number, waiting = first_line, None
    try:
        for cells in reader:
            if waiting and any(waiting[1]):
                yield waiting
            waiting = (number, [cell.strip() for cell in cells])
            number = first_line + reader.line_num
    except csv.Error:
        raise ValueError(f"line {number} has a quote that is never closed, or an endless cell") from None
    if waiting and waiting[1]:
        raise ValueError(f"line {waiting[0]} has a quote that is never closed")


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

    best = max(_SEPARATORS, key=merit)
    if any(merit(best)):
        return best
    return " " if any(merit(" ")) else ","


def find_decimal(cells: Iterable[str], separator: str) -> str:
    """The decimal mark of the features' first `cells`."""
    customary = "," if separator == ";" else "."
    marked = [cell for cell in cells if ("," in cell or "." in cell) and looks_numeric(cell)]
    for cell in marked:
        if not _MAY_BE_THOUSANDS.fullmatch(cell) and cell.count(",") + cell.count(".") == 1:
            return "," if "," in cell else "."
    if marked and not any(customary in cell for cell in marked) and _MAY_BE_THOUSANDS.fullmatch(marked[0]):
        raise ValueError(
            f"{marked[0]!r} may have a decimal mark or a thousands separator: "
            f"give the decimal mark with {flag('decimal')}"
        )
    return customary
