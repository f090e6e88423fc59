"""ARFF's syntax: the declarations, and rows of values that may be quoted."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from wgi.readers.faults import quoted

_QUOTED = r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\""""
_VALUE = re.compile(rf"""\s*+(?:({_QUOTED})\s*|([^,'"%][^,%]*+|))(,|%.*|$)""")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)", re.IGNORECASE)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


@dataclass(frozen=True)
class Attribute:
    """`values` are a nominal attribute's, and `inner` the names inside a relational one."""

    name: str
    relational: bool = False
    values: frozenset[str] | None = None
    inner: list[str] = field(default_factory=list)


def read_attributes(lines: Iterator[tuple[int, str]]) -> list[Attribute]:
    """Read `lines` up to and including @data."""
    attributes: list[Attribute] = []
    inside = False
    for number, line in lines:
        keyword = line.split()[0].lower()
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
            if inside:
                attributes[-1].inner.append(name)
            elif kind.startswith("{"):
                attributes.append(Attribute(name, values=frozenset(split_values(kind[1:-1], number))))
            else:
                inside = kind.lower() == "relational"
                attributes.append(Attribute(name, relational=inside))
        elif keyword != "@relation":
            raise ValueError(f"line {number}: {quoted(line)} is not an ARFF declaration")
    raise ValueError("there is no @data line: it is truncated, or not ARFF")


def split_values(text: str, line: int) -> list[str]:
    if text.startswith("{"):
        raise ValueError(f"line {line} is sparse ARFF, which is not read: save it dense")
    if not any(mark in text for mark in "'\"%"):
        return [value.strip() for value in text.split(",")]
    values, position = [], 0
    while match := _VALUE.match(text, position):
        values.append(_unquote(match[1]) if match[1] else match[2].strip())
        if match[3] != ",":
            return values
        position = match.end()
    raise ValueError(f"line {line} has a quote that is not closed before the next value: is it truncated?")


def _unquote(text: str) -> str:
    if len(text) < 2 or text[0] not in "'\"":
        return text
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text[1:-1])
