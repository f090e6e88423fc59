"""DataFrames as Markdown, LaTeX and CSV, with users' text kept as text."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from wgi.io.text import for_latex, for_markdown, for_spreadsheet, for_terminal

MISSING = "–"
_LARGEST_SPELLED_OUT = 1e7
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


class Bold(str):
    """A cell that is set in bold, such as the best of its row."""


def number(value: Any, form: str, scale: float = 1.0) -> str:
    return MISSING if pd.isna(value) else format(scale * value, form)


def significant(value: float, digits: int = 2) -> str:
    """Rounded to that many digits, but with all of its whole part. Only a huge number has an exponent."""
    if pd.isna(value):
        return MISSING
    if value == 0 or abs(value) >= _LARGEST_SPELLED_OUT:
        return format(value, f".{digits}g")
    exponent = int(format(value, f".{digits - 1}e").partition("e")[2])
    return format(value, f".{max(0, digits - 1 - exponent)}f")


def is_numeric(column: pd.Series) -> bool:
    """True for a column of numbers, formatted or not, which is aligned to the right."""
    return all(re.match(rf"[+<>*-]?-?\d|{MISSING}|failed$|$", str(cell)) for cell in column)


def markdown_table(table: pd.DataFrame) -> str:
    header = map(for_markdown, table.columns)
    body = [map(_markdown, row) for row in table.itertuples(index=False)]
    rule = ["--:" if is_numeric(column) else "---" for _, column in table.items()]
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *body])


def _markdown(cell: Any) -> str:
    return f"**{for_markdown(cell)}**" if isinstance(cell, Bold) else for_markdown(cell)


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
    return _tabular("".join(_alignments(table)), [_latex(name, math) for name in table.columns], body)


def paper_table(
    table: pd.DataFrame,
    math: bool,
    headings: Sequence[str] = (),
    *,
    n_totals: int = 0,
    header: Sequence[Sequence[str]] | None = None,
) -> str:
    """`latex_table` for a report: set close to fit a page, and with true minus signs.

    The last `n_totals` rows stand below a rule, and their label spans the empty cells after it. `headings`
    has a text for each other row, which spans the table above each run of rows that share it. `header` has
    the lines of each column's name.
    """
    first_total = len(table) - n_totals
    alignments = _alignments(table.iloc[:first_total])
    body = []
    for place, row in enumerate(table.itertuples(index=False)):
        is_under_heading = place < len(headings) and (place == 0 or headings[place] != headings[place - 1])
        if place == first_total or (is_under_heading and place > 0):
            body.append(r"\midrule")
        if is_under_heading:
            body.append(_latex_line([_spanning(len(row), rf"\emph{{{_latex(headings[place], math)}}}")]))
        cells = [_paper_cell(cell, side, math) for cell, side in zip(row, alignments, strict=True)]
        if place >= first_total:
            span = next(column for column in range(1, len(cells)) if cells[column])
            cells[:span] = [_spanning(span, cells[0])]
        body.append(_latex_line(cells))
    names = []
    for lines, side in zip(header or [[name] for name in table.columns], alignments, strict=True):
        text = r"\\".join(_latex(line, math) for line in lines)
        names.append(
            text if len(lines) == 1 else rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}"
        )
    return _tabular("@{}" + r"@{\hspace{0.75em}}".join(alignments) + "@{}", names, body)


def _paper_cell(cell: Any, side: str, math: bool) -> str:
    text = _latex(cell, math)
    if side == "r":
        text = _MINUS.sub(r"\1$-$", text)
    return rf"\textbf{{{text}}}" if isinstance(cell, Bold) else text


def _spanning(n_columns: int, text: str) -> str:
    return rf"\multicolumn{{{n_columns}}}{{@{{}}l}}{{{text}}}"


def latex_text(text: object) -> str:
    return for_latex(text).translate(_SYMBOLS)


def _alignments(table: pd.DataFrame) -> list[str]:
    return ["r" if is_numeric(column) else "l" for _, column in table.items()]


def _latex(cell: Any, math: bool) -> str:
    parts = re.split(r"(\$[^$]+\$)", for_terminal(cell)) if math else [cell]
    return "".join(part if place % 2 else latex_text(part) for place, part in enumerate(parts))


def _latex_line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _tabular(columns: str, names: list[str], body: list[str]) -> str:
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", _latex_line(names), r"\midrule", *body]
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
