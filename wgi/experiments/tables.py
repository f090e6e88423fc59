"""DataFrames as Markdown, LaTeX and CSV, with users' text kept as text."""

import csv
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd

from wgi.io.text import for_latex, for_markdown, for_spreadsheet, for_terminal

MISSING = "–"
_SYMBOLS = str.maketrans({"±": r"$\pm$", "²": "$^2$", MISSING: "--"})


def number(value: Any, form: str, scale: float = 1.0) -> str:
    return MISSING if pd.isna(value) else format(scale * value, form)


def is_numeric(column: pd.Series) -> bool:
    """True for a column of numbers, formatted or not, which is aligned to the right."""
    return all(re.match(rf"[+-]?\d|{MISSING}|$", str(cell)) for cell in column)


def markdown_table(table: pd.DataFrame) -> str:
    header, *body = (
        [for_markdown(cell) for cell in row] for row in [table.columns, *table.itertuples(index=False)]
    )
    rule = ["--:" if is_numeric(column) else "---" for _, column in table.items()]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *body])


def latex_table(table: pd.DataFrame, *, math: bool = False, headings: Sequence[str] | None = None) -> str:
    """A `tabular` of the cells as they are, escaped. It needs the booktabs package.

    With `math`, what stands between dollar signs is left for LaTeX to set. `headings` has a text for each
    row, which spans the table above each run of rows that share it.
    """

    def text(cell: Any) -> str:
        parts = re.split(r"(\$[^$]+\$)", for_terminal(cell)) if math else [cell]
        return "".join(
            part if place % 2 else for_latex(part).translate(_SYMBOLS) for place, part in enumerate(parts)
        )

    def line(cells: Any) -> str:
        return " & ".join(map(text, cells)) + r" \\"

    alignment = "".join("r" if is_numeric(column) else "l" for _, column in table.items())
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(table.columns), r"\midrule"]
    for place, row in enumerate(table.itertuples(index=False)):
        if headings is not None and (not place or headings[place] != headings[place - 1]):
            lines += [r"\midrule"] * bool(place)
            lines.append(rf"\multicolumn{{{len(row)}}}{{l}}{{\emph{{{text(headings[place])}}}}} \\")
        lines.append(line(row))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def csv_table(table: pd.DataFrame, *, header: bool = True, terminal: bool = False) -> str:
    """With `terminal`, control characters are spelled out; otherwise they read back as they are."""

    def cell(value: Any) -> str:
        return for_spreadsheet(for_terminal(value) if terminal else value)

    safe, names = table.copy(), [cell(name) for name in table.columns]
    texts = set(names)
    for name, column in table.items():
        if not pd.api.types.is_numeric_dtype(column):
            cells = {value: cell(value) for value in column.dropna().unique()}
            safe[name] = column.map(cells)
            texts.update(cells.values())
    # Before Python 3.13 a carriage return is no reason to quote a cell, though it ends a row when read.
    quoting: Any = csv.QUOTE_NONNUMERIC if any("\r" in text for text in texts) else csv.QUOTE_MINIMAL
    return safe.to_csv(index=False, header=names if header else False, lineterminator="\n", quoting=quoting)
