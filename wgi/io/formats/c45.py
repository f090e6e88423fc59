"""UCI's C4.5 files: `.names` declares the classes and the columns, and `.data` holds the rows."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from wgi.core.errors import InputError
from wgi.io.faults import listed, naming, quoted
from wgi.io.files import AnyPath
from wgi.io.formats.delimited import open_delimited
from wgi.io.formats.text_file import content_lines, format_suffix, open_text
from wgi.io.options import COLUMN_OPTIONS, Options
from wgi.io.tables.cells import looks_numeric
from wgi.io.tables.columns import Columns, Heading
from wgi.io.tables.table import Table

_COMMENT = r"\|.*"


def source_files(path: AnyPath) -> list[Path]:
    """`path`, and the companion that is read with it: C4.5's .names or .data, in lower or upper case."""
    path = Path(path)
    others = {".data": (".names", ".NAMES"), ".names": (".data", ".DATA")}.get(path.suffix.lower(), ())
    return [path, *filter(Path.is_file, map(path.with_suffix, others))][:2]


def open_c45(path: Path, options: Options) -> Table:
    """`path` is either of the two files."""
    files = {format_suffix(file): file for file in source_files(path)}
    if (data := files.get(".data")) is None:
        raise InputError(f"its rows, {path.stem}.data, are not beside it")
    if (names := files.get(".names")) is None:
        return _open_lone_data(data, options)
    with naming(names):
        classes, kinds = _declarations(names, options.encoding)
    symbolic = [not kind.startswith("continuous") for kind in kinds.values()]
    label = len(kinds)
    ignored = {i for i, kind in enumerate(kinds.values()) if kind == "ignore"}
    # The multi-instance files start with the bag's name and then the instance's.
    heading = Heading(
        label + 1,
        [*kinds, "class"],
        fixed={"bag": 0, "label": label} if symbolic[0] else {"label": label},
        extras=ignored | ({1} if symbolic[:2] == [True, True] else set()),
    )
    return _table(data, heading, options, classes, f"C4.5, declared in {names.name}")


def _open_lone_data(data: Path, options: Options) -> Table:
    """Without its .names, a .data file is C4.5 if a row starts with two names and ends in a full stop."""
    with open_text(data, options.encoding) as file:
        _, first = next(content_lines(file, ("|",)), (0, ""))
    first = re.sub(_COMMENT, "", first).strip()
    cells = [cell.strip() for cell in first.split(",")]
    if len(cells) < 4 or not first.endswith(".") or looks_numeric(cells[0]) or looks_numeric(cells[1]):
        return open_delimited(data, options)
    heading = Heading(len(cells), fixed={"bag": 0, "label": len(cells) - 1}, extras={1})
    return _table(data, heading, options, None, "C4.5, without its .names")


def _table(data: Path, heading: Heading, options: Options, classes: list[str] | None, kind: str) -> Table:
    options.allow_only("C4.5 files", *COLUMN_OPTIONS, "encoding")
    with naming(data):
        table = open_delimited(data, replace(options, separator=",", decimal="."), heading, _COMMENT)
    table.notes["format"] = kind
    label = heading.width - 1
    why = f"is not one of the declared {listed(classes)}" if classes else "lacks its full stop"

    def chunks(columns: Columns) -> Iterator[pd.DataFrame]:
        for chunk in table.rows(columns):
            if columns.label == [label]:
                cells = chunk[label].str.strip()
                chunk[label] = cells.str.removesuffix(".").str.strip()
                sound = chunk[label].isin(classes) if classes else cells.str.endswith(".")
                if len(bad := cells[~sound]):
                    raise InputError(f"line {bad.index[0]}: the label {quoted(bad.iloc[0])} {why}")
            yield chunk

    return replace(table, chunks=chunks)


def _declarations(names: Path, encoding: str) -> tuple[list[str], dict[str, str]]:
    """The classes, and each column's kind by its name."""
    entries: list[str] = []
    with open_text(names, encoding) as file:
        for _, line in content_lines(file, ("|",)):
            text = re.sub(_COMMENT, "", line).strip()
            # A list of values may go on over several lines.
            if entries and ":" not in text:
                entries[-1] += text
            else:
                entries.append(text)
    if len(entries) < 2 or ":" in entries[0]:
        raise InputError("a C4.5 .names file lists the classes, and then each column as 'name: kind.'")
    kinds = {}
    for entry in entries[1:]:
        name, kind = re.split(r"\s*:\s*", entry, maxsplit=1)
        if name in kinds:
            raise InputError(f"the column {quoted(name)} is declared twice")
        kinds[name] = kind.removesuffix(".").strip().lower()
    return [label.strip() for label in entries[0].removesuffix(".").split(",")], kinds
