"""Users' ids, labels and names stay text wherever they are shown."""

import re

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# Control codes, line separators, marks that reverse the text after them, and undecodable bytes of file names.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "|": r"\textbar{}", "<": r"\textless{}", ">": r"\textgreater{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
)


def _reads_as_formula(text: str) -> bool:
    bare = text.lstrip("'")
    return bare.startswith(_FORMULA_STARTS) and not _NUMBER.fullmatch(bare)


def for_spreadsheet(value: object) -> str:
    """A CSV cell, with an apostrophe before what a spreadsheet would run as a formula."""
    text = str(value)
    return "'" + text if _reads_as_formula(text) else text


def from_spreadsheet(cell: str) -> str:
    """Undo `for_spreadsheet`."""
    return cell[1:] if cell.startswith("'") and _reads_as_formula(cell) else cell


def for_terminal(value: object) -> str:
    """One line, with control characters spelled out."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], str(value))


def for_latex(value: object) -> str:
    return for_terminal(value).translate(_LATEX)


def for_markdown(value: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|$~&])", r"\\\1", for_terminal(value))


def for_plot(value: object) -> str:
    """Text that Matplotlib neither parses as mathematics nor, for a leading `_`, hides from a legend."""
    text = for_terminal(value).replace("$", r"\$")
    return " " + text if text.startswith("_") else text
