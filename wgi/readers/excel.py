"""One sheet of an Excel workbook."""

from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from wgi.readers.columns import is_position
from wgi.readers.faults import counted, decoding, flag, import_extra, listed, quoted
from wgi.readers.layout import SAMPLE_ROWS, find_layout
from wgi.readers.options import Options
from wgi.readers.table import Table

Rows = list[tuple[int, list[Any]]]


def open_excel(path: Path, options: Options) -> Table:
    openpyxl = import_extra("openpyxl", "excel")
    with (
        decoding("an Excel workbook"),
        path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
    ):
        sheets = {sheet.title: _filled_rows(sheet) for sheet in book.worksheets}
    title = _choose(sheets, options.sheet)
    sample = [(number, [str(cell) for cell in cells]) for number, cells in sheets[title][:SAMPLE_ROWS]]
    layout = find_layout(sample, options, unit="row")

    width, body = layout.heading.width, sheets[title][layout.body :]
    for number, cells in body:
        if any(cell != "" for cell in cells[width:]):
            raise ValueError(f"row {number} has a value beyond the table's {counted(width, 'column')}")
    rows = [(cells + [""] * width)[:width] for _, cells in body]
    chunk = pd.DataFrame(rows, index=[number for number, _ in body], columns=range(width), dtype=object)
    notes = {"format": f"Excel, sheet {quoted(title)}"} | layout.notes
    return Table(str(path), layout.heading, lambda _: iter([chunk]), len(rows), notes, "row {}")


def _filled_rows(sheet: Any) -> Rows:
    # Some programs state a sheet's size wrongly, and openpyxl would stop there.
    sheet.reset_dimensions()
    rows = (
        [cell.strip() if isinstance(cell, str) else "" if cell is None else cell for cell in cells]
        for cells in sheet.iter_rows(values_only=True)
    )
    return [(number, cells) for number, cells in enumerate(rows, 1) if any(cell != "" for cell in cells)]


def _choose(sheets: dict[str, Rows], wanted: str | int | None) -> str:
    titles = list(sheets)
    if wanted is None:
        filled = [title for title in titles if sheets[title]]
        if len(filled) > 1:
            raise ValueError(f"it has the sheets {listed(filled)}: choose one with {flag('sheet')}")
        if not filled:
            raise ValueError("it is empty")
        return filled[0]
    if isinstance(wanted, str) and wanted in sheets:
        return wanted
    if is_position(wanted) and 0 <= int(wanted) < len(titles):
        return titles[int(wanted)]
    raise ValueError(f"{flag('sheet')} names no sheet: {wanted!r}; the sheets are {listed(titles)}")
