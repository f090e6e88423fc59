"""ARFF in its three layouts: Weka's multi-instance, UEA's transposed, and a plain table."""

import math
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path

import pandas as pd

from wgi.core.errors import InputError, warn
from wgi.io.faults import DROP_HINT, counted, flag, listed, quoted
from wgi.io.formats.text_file import content_lines, open_text
from wgi.io.options import Options
from wgi.io.roles import ID_KINDS, Kind, kind_of, plain
from wgi.io.stream import require_room_for
from wgi.io.tables.cells import as_number
from wgi.io.tables.columns import Columns, Heading, find_roles
from wgi.io.tables.table import Table, frame_of

_QUOTED = r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*\""""
# A value, and the comma, tab, comment or end of line after it.
_VALUE = re.compile(rf"""\s*+(?:({_QUOTED})|([^,'"%][^,%\t]*+|))(?:\s*+(,|%.*|$)| *\t)""")
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{(?:{_QUOTED}|[^}}])*+\}}|\w+)", re.IGNORECASE
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_CHUNK_VALUES = 1 << 18
_UNKNOWN = "?"
_CLASS_KINDS = ("nominal", "string")
_NO_LABELS = (Kind.COUNTER, Kind.FOLD, Kind.CLOCK)
_WEIGHT = re.compile(r"\{\s*((?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*\}")

Lines = Iterable[tuple[int, str]]
Record = tuple[int, list[str]]


@dataclass(frozen=True)
class Attribute:
    """`values` are a nominal attribute's, and `inner` the attributes inside a relational one."""

    name: str
    kind: str
    values: frozenset[str] | None = None
    inner: list["Attribute"] = field(default_factory=list)

    @property
    def numeric(self) -> bool:
        return self.kind in ("numeric", "real", "integer")


def read_attributes(lines: Lines) -> list[Attribute]:
    """Read `lines` up to and including @data."""
    attributes: list[Attribute] = []
    inside = False
    for number, line in lines:
        keyword = line.split()[0].partition("%")[0].lower()
        if keyword == "@data":
            if inside or not attributes:
                raise InputError(
                    f"line {number}: @data comes before {'@end' if inside else 'any @attribute'}"
                )
            return attributes
        if keyword == "@end":
            inside = False
        elif match := _ATTRIBUTE.match(line):
            name = _unquote(match[1])
            kind = match[2]
            values = frozenset(split_values(kind[1:-1], number)) if kind.startswith("{") else None
            kind = kind.lower() if values is None else "nominal"
            (attributes[-1].inner if inside else attributes).append(Attribute(name, kind, values))
            inside = inside or kind == "relational"
        elif keyword != "@relation":
            raise InputError(f"line {number}: {quoted(line)} is not an ARFF declaration")
    raise InputError("there is no @data line: it is truncated, or not ARFF")


def split_values(text: str, line: int) -> list[str]:
    if text.startswith("{"):
        raise InputError(f"line {line} is sparse ARFF, which is not read: save it dense")
    if not any(mark in text for mark in "'\"%\t"):
        return [value.strip() for value in text.split(",")]
    values = []
    position = 0
    while match := _VALUE.match(text, position):
        values.append(_unquote(match[1]) if match[1] else match[2].strip())
        if match[3] not in (",", None):
            return values
        position = match.end()
    raise InputError(f"line {line} has a quote that is not closed before the next value: is it truncated?")


def _unquote(text: str) -> str:
    if len(text) < 2 or text[0] not in "'\"":
        return text
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text[1:-1])


def open_arff(path: Path, options: Options) -> Table:
    require_room_for(path)
    with open_text(path, options.encoding) as file:
        lines = content_lines(file, ("%",))
        attributes = read_attributes(lines)
        rows = _checked_rows(lines, attributes, "line {line}")
        records = [(number, ["" if value == _UNKNOWN else value for value in row]) for number, row in rows]
    if not records:
        raise InputError("there are no rows of data")
    # Weka marks the class of bags that are to be predicted as unknown.
    unknown = {i for i in range(len(attributes)) if all(not values[i] for _, values in records)}

    if any(attribute.kind == "relational" for attribute in attributes):
        return _Relational(attributes, records).table(path, options, unknown)
    return _plain_table(path, attributes, records, options, unknown)


def _plain_table(
    path: Path, attributes: list[Attribute], records: list[Record], options: Options, unknown: set[int]
) -> Table:
    names = [attribute.name for attribute in attributes]
    notes = {"format": "ARFF table"}
    last = len(names) - 1
    labels = []
    fixed: dict[str, int | list[int]] | None = None
    kind = attributes[last]
    may_be_label = kind.kind in _CLASS_KINDS or (kind.numeric and options.task == "regression")
    if options.labels is None and options.label_column is None and may_be_label:
        found = find_roles(Heading(len(names), names), options)
        # A column called `y` is only a guess at the label, and the format's own rule is a better one.
        is_free = last in found.features or (last in found.by_name and kind_of(names[last]) not in _NO_LABELS)
        if is_free and (not found.label or plain(names[found.label[0]]) == "y"):
            binary = {i for i in found.features if attributes[i].values == {"0", "1"}}
            labels = [last]
            while options.task == "multilabel" and {last, labels[0] - 1} <= binary:
                labels.insert(0, labels[0] - 1)
            fixed = {"bag": found.bag, "split": found.split, "group": found.group, "label": labels}
    if (labels or kind_of(names[last]) is Kind.LABEL) and unknown.issuperset(labels or [last]):
        first = min(labels, default=last)
        notes["skipped"] = f"column {listed(names[first:])}, which is unknown in every row"
        names = names[:first]
        fixed = fixed and {role: position for role, position in fixed.items() if role != "label"}
    chunk = frame_of(records)
    table = Table(str(path), Heading(len(names), names, fixed), lambda _: iter([chunk]), len(chunk), notes)
    return _as_declared(table, attributes)


def _as_declared(table: Table, attributes: list[Attribute]) -> Table:
    """`table`, where the first columns hold to the types of `attributes`."""

    def chunks(columns: Columns) -> Iterator[pd.DataFrame]:
        for position in columns.features:
            if (kind := attributes[position].kind) in ("date", "string"):
                title = table.heading.title(position)
                raise InputError(f"{title} is declared as a {kind}, so it is no feature: {DROP_HINT}")
        spellings: dict[tuple[Hashable, Decimal], str] = {}
        for chunk in table.chunks(columns):
            for position in (i for i in columns.keys if i < len(attributes) and attributes[i].numeric):
                chunk[position] = _same_numbers_alike(chunk[position], spellings, table)
            yield chunk

    return replace(table, chunks=chunks)


def _same_numbers_alike(cells: pd.Series, spellings: dict, table: Table) -> pd.Series:
    """A numeric id or label, with each number spelled as it first was: 1.0 is 1."""
    spelled = {"": ""}
    for line, cell in cells[cells != ""].drop_duplicates().items():
        if not math.isfinite(as_number(cell)):
            raise InputError(
                f"{table.place(line, cells.name)}: it is declared numeric, but holds {quoted(cell)}"
            )
        spelled[cell] = spellings.setdefault((cells.name, Decimal(cell.replace("−", "-"))), cell)
    return cells.map(spelled)


def _checked_rows(texts: Lines, attributes: list[Attribute], place: str) -> Iterator[Record]:
    """The values of each numbered line, without the weight that may follow them. `place` words a row."""
    nominal = {i: attribute.values for i, attribute in enumerate(attributes) if attribute.values is not None}
    for row, (line, text) in enumerate(texts, 1):
        values = split_values(text, line)
        if len(values) == len(attributes) + 1 and (weight := _WEIGHT.fullmatch(values[-1])):
            if float(weight[1]) != 1:
                warn("The ARFF file gives its rows weights, which are not used.")
            values.pop()
        if len(values) != len(attributes):
            raise InputError(
                f"{place.format(line=line, row=row)} has {counted(len(values), 'value')}, "
                f"but the file declares {counted(len(attributes), 'attribute')}"
            )
        for i, declared in nominal.items():
            if values[i] != _UNKNOWN and values[i] not in declared:
                name = quoted(attributes[i].name)
                raise InputError(f"line {line}: {quoted(values[i])} is not a declared value of {name}")
        yield line, values


class _Relational:
    """A line a bag, unfolded into a row an instance. The bag's attribute gives way to its features."""

    def __init__(self, attributes: list[Attribute], records: list[Record]) -> None:
        self.attributes = attributes
        self.records = records
        kinds = [attribute.kind for attribute in attributes]
        if kinds.count("relational") > 1:
            raise InputError("it has several relational attributes, but a bag is one")
        self.at = kinds.index("relational")
        self.inner = self.attributes[self.at].inner
        # Weka puts the bag's id first. UEA has none, and each of its inner rows is a feature over time.
        self.transposed = self.at == 0
        self.n_features = len(self._inner_rows(*self.records[0])) if self.transposed else len(self.inner)
        self.notes = {"format": "Weka multi-instance ARFF"}
        if self.transposed:
            self.notes = {"format": "UEA ARFF (features by time)", "bag": "one a line, numbered from 0"}

    def table(self, path: Path, options: Options, unknown: set[int]) -> Table:
        features = self.inner
        if self.transposed:
            # Each feature runs through all the inner attributes, so one that holds no number spoils them all.
            kind = next((inner.kind for inner in self.inner if inner.kind in ("date", "string")), "numeric")
            features = [Attribute(str(i), kind) for i in range(self.n_features)]
        unfolded = [*self.attributes[: self.at], *features, *self.attributes[self.at + 1 :]]
        outer = [attribute.name for attribute in self.attributes]
        names = [attribute.name for attribute in unfolded]
        # Where each outer attribute lands among the columns.
        positions = {i: i for i in range(self.at)}
        positions |= {i: i + self.n_features - 1 for i in range(self.at + 1, len(outer))}
        fixed: dict[str, int | list[int]] = {"bag": len(names) if self.transposed else 0}
        heading = Heading(len(names), names)
        named = {found for column in options.columns() for found in heading.matches(column)}
        spare = {i: at for i, at in positions.items() if i > 0 and at not in named}
        for i in list(spare):
            role = kind_of(outer[i])
            if role in (Kind.SPLIT, Kind.GROUP):
                fixed[role] = spare.pop(i)
            elif role in (*ID_KINDS, *_NO_LABELS) and self._is_no_class(i, list(spare)):
                del spare[i]
        if options.label_column is None:
            is_binary = all(values[i] in ("0", "1", "") for _, values in self.records for i in spare)
            takes_all = is_binary if options.task is None else options.task != "classification"
            if len(spare) > 1 and not takes_all:
                raise InputError(
                    f"it has the label columns {listed([outer[i] for i in spare])}: "
                    f"choose one with {flag('label_column')}, or read them all with {flag('task')}"
                )
            if not unknown.issuperset(spare):
                fixed["label"] = list(spare.values())
        if self.transposed:
            names.append("line")
        heading = Heading(len(names), names, fixed, extras=list(positions.values()))
        n_rows = sum(values[self.at].count(",") + 1 for _, values in self.records) / max(1, self.n_features)
        table = Table(str(path), heading, self._chunks, n_rows, self.notes, from_text=False)
        return _as_declared(table, unfolded)

    def _is_no_class(self, position: int, others: list[int]) -> bool:
        """Of an attribute that is named as an id. The format puts the class last, whatever its name."""
        return position != others[-1] and self.attributes[position].values != {"0", "1"}

    def _chunks(self, columns: Columns) -> Iterator[pd.DataFrame]:
        rows: list[Record] = []
        first_lines: dict[str, int] = {}
        by_first_value = not self.transposed and columns.bag == [0]
        for number, (line, values) in enumerate(self.records):
            if by_first_value and (first := first_lines.setdefault(values[0], line)) != line:
                raise InputError(f"lines {first} and {line} both hold bag {quoted(values[0])}")
            instances = self._inner_rows(line, values)
            if self.transposed:
                instances = self._time_steps(instances, line)
            before = values[: self.at]
            after = values[self.at + 1 :]
            if self.transposed:
                after.append(str(number))
            rows += [(line, before + instance + after) for instance in instances]
            if len(rows) * self.n_features >= _CHUNK_VALUES:
                yield frame_of(rows)
                rows = []
        yield frame_of(rows)

    def _inner_rows(self, line: int, values: list[str]) -> list[list[str]]:
        if not (texts := [(line, text) for text in values[self.at].split("\n") if text.strip()]):
            raise InputError(f"line {line}: the bag is empty")
        return [row for _, row in _checked_rows(texts, self.inner, "line {line}: row {row} of the bag")]

    def _time_steps(self, features: list[list[str]], line: int) -> list[list[str]]:
        if len(features) != self.n_features:
            raise InputError(
                f"line {line} has {counted(len(features), 'feature')}, but line {self.records[0][0]} has "
                f"{self.n_features}; with no id before the bag, each of its rows is a feature over time"
            )
        steps = [list(step) for step in zip(*features, strict=True)]
        while len(steps) > 1 and all(value in (_UNKNOWN, "NaN") for value in steps[-1]):
            steps.pop()
            self.notes["skipped"] = "the unknown values that pad shorter series"
        return steps
