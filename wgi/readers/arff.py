"""ARFF in its three layouts: Weka's multi-instance, UEA's transposed, and a plain table."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from wgi.readers.arff_syntax import Attribute, read_attributes, split_values
from wgi.readers.columns import SYNONYMS, Columns, Heading, plain
from wgi.readers.faults import content_lines, counted, flag, listed, open_text, quoted
from wgi.readers.options import Options
from wgi.readers.stream import require_room
from wgi.readers.table import Table

_CHUNK_VALUES = 1 << 18
_UNKNOWN = "?"

Record = tuple[int, list[str]]


def open_arff(path: Path, options: Options) -> Table:
    # The text is held whole, and a number takes about as many bytes there as in an array.
    require_room(path.stat().st_size / 4, path)
    with open_text(path, options.encoding) as file:
        lines = content_lines(file, ("%",))
        attributes = read_attributes(lines)
        records = [(number, _checked_values(text, number, attributes)) for number, text in lines]
    if not records:
        raise ValueError("there are no rows of data")
    # Weka marks the class of bags that are to be predicted as unknown.
    unknown = {i for i in range(len(attributes)) if all(not values[i] for _, values in records)}

    if not any(attribute.relational for attribute in attributes):
        names, notes = [attribute.name for attribute in attributes], {"format": "ARFF table"}
        if len(names) - 1 in unknown and plain(names[-1]) in SYNONYMS["label"]:
            notes["skipped"] = f"column {quoted(names.pop())}, which is unknown in every row"
        chunk = _frame(records)
        return Table(str(path), Heading(len(names), names), lambda _: iter([chunk]), len(chunk), notes)
    return _Relational(attributes, records).table(path, options, unknown)


def _checked_values(text: str, line: int, attributes: list[Attribute]) -> list[str]:
    """The row's values, with an unknown one empty."""
    values = split_values(text, line)
    if len(values) != len(attributes):
        raise ValueError(
            f"line {line} has {counted(len(values), 'value')}, "
            f"but the file declares {counted(len(attributes), 'attribute')}"
        )
    for attribute, value in zip(attributes, values, strict=True):
        if attribute.values is not None and value != _UNKNOWN and value not in attribute.values:
            raise ValueError(
                f"line {line}: {quoted(value)} is not a declared value of {quoted(attribute.name)}"
            )
    return ["" if value == _UNKNOWN else value for value in values]


def _frame(records: list[Record]) -> pd.DataFrame:
    return pd.DataFrame([values for _, values in records], [line for line, _ in records], dtype=object)


@dataclass
class _Relational:
    """A line a bag, unfolded into a row an instance. The bag's attribute gives way to its features."""

    attributes: list[Attribute]
    records: list[Record]

    def __post_init__(self) -> None:
        self.at, *others = (i for i, attribute in enumerate(self.attributes) if attribute.relational)
        if others:
            raise ValueError("it has several relational attributes, but a bag is one")
        self.inner = self.attributes[self.at].inner
        # Weka puts the bag's id first. UEA has none, and each of its inner rows is a feature over time.
        self.transposed = self.at == 0
        self.n_features = len(self._inner_rows(*self.records[0])) if self.transposed else len(self.inner)
        self.notes = {
            "format": "UEA ARFF (features by time)" if self.transposed else "Weka multi-instance ARFF"
        }

    def table(self, path: Path, options: Options, unknown: set[int]) -> Table:
        features = [str(i) for i in range(self.n_features)] if self.transposed else self.inner
        outer = [attribute.name for attribute in self.attributes]
        names = [*outer[: self.at], *features, *outer[self.at + 1 :]]
        # Where each outer attribute lands among the columns.
        positions = {i: i + (self.n_features - 1) * (i > self.at) for i in range(len(outer)) if i != self.at}
        fixed = {"bag": len(names) if self.transposed else 0}
        if self.transposed:
            self.notes["bag"] = "one a line, numbered from 0"
        heading = Heading(len(names), names)
        named = {found for column in options.named_columns() for found in heading.matches(column)}
        spare = {i: at for i, at in positions.items() if i > 0 and at not in named}
        for i in list(spare):
            if role := next((r for r in ("split", "group") if plain(outer[i]) in SYNONYMS[r]), None):
                fixed[role] = spare.pop(i)
        if options.label_column is None:
            if len(spare) > 1:
                raise ValueError(
                    f"it has the label columns {listed([outer[i] for i in spare])}: "
                    f"choose one with {flag('label_column')}"
                )
            if known := [at for i, at in spare.items() if i not in unknown]:
                fixed["label"] = known[0]
        names += ["line"] * self.transposed
        heading = Heading(len(names), names, fixed, extras=list(positions.values()))
        n_rows = sum(values[self.at].count(",") + 1 for _, values in self.records) / max(1, self.n_features)
        return Table(str(path), heading, self._chunks, n_rows, self.notes, from_text=False)

    def _chunks(self, columns: Columns) -> Iterator[pd.DataFrame]:
        rows: list[Record] = []
        first_lines: dict[str, int] = {}
        by_first_value = not self.transposed and columns.roles.get("bag") == 0
        for number, (line, values) in enumerate(self.records):
            if by_first_value and first_lines.setdefault(values[0], line) != line:
                raise ValueError(
                    f"lines {first_lines[values[0]]} and {line} both hold bag {quoted(values[0])}"
                )
            instances = self._inner_rows(line, values)
            if self.transposed:
                instances = self._time_steps(instances, line)
            before, after = values[: self.at], values[self.at + 1 :] + [str(number)] * self.transposed
            rows += [(line, before + instance + after) for instance in instances]
            if len(rows) * self.n_features >= _CHUNK_VALUES:
                yield _frame(rows)
                rows = []
        yield _frame(rows)

    def _inner_rows(self, line: int, values: list[str]) -> list[list[str]]:
        rows = [split_values(text, line) for text in values[self.at].split("\n") if text.strip()]
        if not rows:
            raise ValueError(f"line {line}: the bag is empty")
        for number, row in enumerate(rows, 1):
            if len(row) != len(self.inner):
                raise ValueError(
                    f"line {line}: row {number} of the bag has {counted(len(row), 'value')}, "
                    f"but the file declares {len(self.inner)}"
                )
        return rows

    def _time_steps(self, features: list[list[str]], line: int) -> list[list[str]]:
        if len(features) != self.n_features:
            raise ValueError(
                f"line {line} has {counted(len(features), 'feature')}, but line {self.records[0][0]} has "
                f"{self.n_features}; with no id before the bag, each of its rows is a feature over time"
            )
        steps = [list(step) for step in zip(*features, strict=True)]
        while len(steps) > 1 and all(value in (_UNKNOWN, "NaN") for value in steps[-1]):
            steps.pop()
            self.notes["skipped"] = "the unknown values that pad shorter series"
        return steps
