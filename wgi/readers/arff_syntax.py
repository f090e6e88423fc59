"""ARFF's syntax: the declarations, and rows of values that may be quoted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from wgi.readers.faults import quoted

_QUOTED = r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\""""
# A value, and the comma, tab, comment or end of line after it.
_VALUE = re.compile(rf"""\s*+(?:({_QUOTED})|([^,'"%][^,%\t]*+|))(?:\s*+(,|%.*|$)| *\t)""")
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{(?:{_QUOTED}|[^}}])*+\}}|\w+)", re.IGNORECASE
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


@dataclass(frozen=True)
class Attribute:
    """`values` are a nominal attribute's, and `inner` the attributes inside a relational one."""

    name: str
    kind: str
    values: frozenset[str] | None = None
    inner: list["Attribute"] = field(default_factory=list)

    @property
    def relational(self) -> bool:
        return self.kind == "relational"

    @property
    def numeric(self) -> bool:
        return self.kind in ("numeric", "real", "integer")


def read_attributes(lines: Iterator[tuple[int, str]]) -> list[Attribute]:
    """Read `lines` up to and including @data."""
    attributes: list[Attribute] = []
    inside = False
    for number, line in lines:
        keyword = line.split()[0].partition("%")[0].lower()
        if keyword == "@data":
            if inside or not attributes:
                raise ValueError(
                    f"line {number}: @data comes before {'@end' if inside else 'any @attribute'}"
                )
            return attributes
        if keyword == "@end":
            inside = False
        elif match := _ATTRIBUTE.match(line):
            name, kind = _unquote(match[1]), match[2]
            if kind.startswith("{"):
                attribute = Attribute(name, "nominal", frozenset(split_values(kind[1:-1], number)))
            else:
                attribute = Attribute(name, kind.lower())
            (attributes[-1].inner if inside else attributes).append(attribute)
            inside = inside or attribute.relational
        elif keyword != "@relation":
            raise ValueError(f"line {number}: {quoted(line)} is not an ARFF declaration")
    raise ValueError("there is no @data line: it is truncated, or not ARFF")


def split_values(text: str, line: int) -> list[str]:
    if text.startswith("{"):
        raise ValueError(f"line {line} is sparse ARFF, which is not read: save it dense")
    if not any(mark in text for mark in "'\"%\t"):
        return [value.strip() for value in text.split(",")]
    values, position = [], 0
    while match := _VALUE.match(text, position):
        values.append(_unquote(match[1]) if match[1] else match[2].strip())
        if match[3] not in (",", None):
            return values
        position = match.end()
    raise ValueError(f"line {line} has a quote that is not closed before the next value: is it truncated?")


def _unquote(text: str) -> str:
    if len(text) < 2 or text[0] not in "'\"":
        return text
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text[1:-1])
