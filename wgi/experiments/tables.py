"""DataFrames as Markdown, LaTeX and CSV, with users' text kept as text."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from wgi.io.text import for_latex, for_markdown, for_spreadsheet, for_terminal

MISSING = "–"
_MINUS = re.compile(r"(^|[ (])-(?=\d)")
# pdflatex stops at Greek letters and most signs, unless they are set as mathematics.
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
}
_COMMANDS = {letter: name.lower() if letter.islower() else name.title() for letter, name in _GREEK.items()}
_COMMANDS |= {"±": "pm", "≤": "leq", "≥": "geq", "≠": "neq", "≈": "approx", "∞": "infty", "ℓ": "ell"}
_COMMANDS |= {"‖": "|", "∇": "nabla", "∂": "partial", "∈": "in", "√": "surd"}
_SYMBOLS = str.maketrans(
    {sign: f"$\\{command}$" for sign, command in _COMMANDS.items()}
    | {sign: f"$^{digit}$" for sign, digit in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-", strict=True)}
    | {sign: f"$_{digit}$" for digit, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {"−": "$-$", MISSING: "--"}
)


def number(value: Any, form: str, scale: float = 1.0) -> str:
    return MISSING if pd.isna(value) else format(scale * value, form)


def is_numeric(column: pd.Series) -> bool:
    """True for a column of numbers, formatted or not, which is aligned to the right."""
    return all(re.match(rf"[+-]?\d|{MISSING}|$", str(cell)) for cell in column)


def markdown_table(table: pd.DataFrame) -> str:
    header, *body = (map(for_markdown, row) for row in [table.columns, *table.itertuples(index=False)])
    rule = ["--:" if is_numeric(column) else "---" for _, column in table.items()]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *body])


def latex_table(table: pd.DataFrame, *, math: bool = False) -> str:
    """A table as a LaTeX `tabular`, with its text escaped. It needs the booktabs package.

    Greek letters and common signs such as ≤ compile with pdflatex. Other scripts need XeLaTeX or LuaLaTeX.

    Parameters
    ----------
    table : DataFrame
        The cells are set as they are, so round numbers first. The index is left out.
    math : bool, default=False
        Leave what stands between dollar signs for LaTeX to set.

    Returns
    -------
    str
        The environment, with columns of numbers aligned to the right.
    """
    body = [_latex_line(_latex(cell, math) for cell in row) for row in table.itertuples(index=False)]
    return _tabular(table, "".join(_alignments(table)), body, math)


def paper_table(table: pd.DataFrame, math: bool, headings: Sequence[str] | None = None) -> str:
    """`latex_table` for a report: set close to fit a page, and with true minus signs.

    `headings` has a text for each row, which spans the table above each run of rows that share it.
    """
    alignments = _alignments(table)
    body = []
    for place, row in enumerate(table.itertuples(index=False)):
        if headings is not None and (not place or headings[place] != headings[place - 1]):
            body += [r"\midrule"] * bool(place)
            title = rf"\emph{{{_latex(headings[place], math)}}}"
            body.append(_latex_line([rf"\multicolumn{{{len(row)}}}{{@{{}}l}}{{{title}}}"]))
        cells = zip((_latex(cell, math) for cell in row), alignments, strict=True)
        body.append(_latex_line(_MINUS.sub(r"\1$-$", cell) if side == "r" else cell for cell, side in cells))
    return _tabular(table, "@{}" + r"@{\hspace{0.75em}}".join(alignments) + "@{}", body, math)


def latex_text(text: object) -> str:
    return for_latex(text).translate(_SYMBOLS)


def _alignments(table: pd.DataFrame) -> list[str]:
    return ["r" if is_numeric(column) else "l" for _, column in table.items()]


def _latex(cell: Any, math: bool) -> str:
    parts = re.split(r"(\$[^$]+\$)", for_terminal(cell)) if math else [cell]
    return "".join(part if place % 2 else latex_text(part) for place, part in enumerate(parts))


def _latex_line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _tabular(table: pd.DataFrame, columns: str, body: list[str], math: bool) -> str:
    header = _latex_line(_latex(name, math) for name in table.columns)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def csv_table(table: pd.DataFrame, *, header: bool = True, terminal: bool = False) -> str:
    """With `terminal`, control characters are spelled out; otherwise they read back as they are."""

    def cell(value: Any) -> str:
        return for_spreadsheet(for_terminal(value) if terminal else value)

    safe = table.copy()
    names = [cell(name) for name in table.columns]
    texts = set(names)
    for name, column in table.items():
        if not pd.api.types.is_numeric_dtype(column):
            cells = {value: cell(value) for value in column.dropna().unique()}
            safe[name] = column.map(cells)
            texts.update(cells.values())
    # Before Python 3.13 a carriage return is no reason to quote a cell, though it ends a row when read.
    quoting: Any = csv.QUOTE_NONNUMERIC if any("\r" in text for text in texts) else csv.QUOTE_MINIMAL
    return safe.to_csv(index=False, header=names if header else False, lineterminator="\n", quoting=quoting)
