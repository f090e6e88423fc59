"""One sheet of an Excel workbook."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd

from wgi.core.errors import InputError
from wgi.io.faults import decoding, flag, import_extra, listed, quoted
from wgi.io.options import Options
from wgi.io.tables.columns import Columns, is_position
from wgi.io.tables.layout import SAMPLE_ROWS, find_layout
from wgi.io.tables.table import Row, Table, frame_of, full_rows

Rows = list[Row]


@dataclass(frozen=True)
class _Valueless:
    """A cell that is filled but has no value. That is a fault only if the cell is used."""

    reason: str

    def __str__(self) -> str:
        return "#N/A"


def open_excel(path: Path, options: Options) -> Table:
    sheets = _read_sheets(path)
    title = _choose(sheets, options.sheet)
    sample = [(number, [str(cell) for cell in cells]) for number, cells in sheets[title][:SAMPLE_ROWS]]
    heading, start, found = find_layout(sample, options, unit="row")

    width = heading.width
    body = sheets[title][start:]
    # Above the body, only a lone cell is surely a title.
    above = [row for row in sheets[title][:start] if sum(cell != "" for cell in row[1]) > 1]
    _require_values(above, range(width), lambda row, _: f"row {row}")
    chunk = frame_of(
        list(full_rows(((number, cells + [""] * width) for number, cells in body), width, "row"))
    )

    def chunks(columns: Columns) -> Iterator[pd.DataFrame]:
        _require_values(body, {*columns.keys, *columns.features, *columns.instance_label}, table.place)
        yield chunk

    notes = {"format": f"Excel, sheet {quoted(title)}"} | found
    table = Table(str(path), heading, chunks, len(body), notes, "row {}")
    return table


def _require_values(rows: Rows, positions: Container[int], place: Callable[[int, int], str]) -> None:
    for number, cells in rows:
        for position, cell in enumerate(cells):
            if isinstance(cell, _Valueless) and position in positions:
                raise InputError(f"{place(number, position)}: {cell.reason}")


def _read_sheets(path: Path) -> dict[str, Rows]:
    load = import_extra("openpyxl", "excel").load_workbook
    content = path.read_bytes()
    with decoding("an Excel workbook"):
        # openpyxl gives a cell's stored value or its formula, never both.
        values = load(BytesIO(content), read_only=True, data_only=True)
        formulas = load(BytesIO(content), read_only=True, data_only=False)
        return {sheet.title: _filled_rows(sheet, formulas[sheet.title]) for sheet in values.worksheets}


def _filled_rows(sheet: Any, with_formulas: Any) -> Rows:
    # Some programs state a sheet's size wrongly, and openpyxl would stop there.
    sheet.reset_dimensions()
    with_formulas.reset_dimensions()

    @cache
    def formulas() -> set[str]:
        return {cell.coordinate for row in with_formulas.iter_rows() for cell in row if cell.data_type == "f"}

    def content(cell: Any) -> Any:
        if cell.data_type == "e":
            return _Valueless(f"cell {cell.coordinate} holds the error {cell.value}")
        if cell.value is not None:
            return cell.value.strip() if isinstance(cell.value, str) else cell.value
        # A gap in the sheet has no coordinate, and a formula that gave empty text has the type str.
        if hasattr(cell, "coordinate") and cell.data_type != "str" and cell.coordinate in formulas():
            return _Valueless(
                f"cell {cell.coordinate} holds a formula with no stored value: "
                "open the workbook in a spreadsheet program and save it"
            )
        return ""

    rows = (list(map(content, cells)) for cells in sheet.iter_rows())
    return [(number, cells) for number, cells in enumerate(rows, 1) if any(cell != "" for cell in cells)]


def _choose(sheets: dict[str, Rows], wanted: str | int | None) -> str:
    titles = list(sheets)
    if wanted is None:
        filled = [title for title in titles if sheets[title]]
        if len(filled) > 1:
            raise InputError(f"it has the sheets {listed(filled)}: choose one with {flag('sheet')}")
        if not filled:
            raise InputError("it is empty")
        return filled[0]
    if isinstance(wanted, str) and wanted in sheets:
        return wanted
    if is_position(wanted) and 0 <= int(wanted) < len(titles):
        return titles[int(wanted)]
    raise InputError(f"{flag('sheet')} names no sheet: {wanted!r}; the sheets are {listed(titles)}")
