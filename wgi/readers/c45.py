"""UCI's C4.5 files: `.names` declares the classes and the columns, and `.data` holds the rows."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from wgi.readers.columns import Columns, Heading
from wgi.readers.delimited import open_delimited
from wgi.readers.faults import content_lines, listed, naming, open_text, quoted
from wgi.readers.options import Options
from wgi.readers.table import Table


def companion(path: Path, suffix: str) -> Path | None:
    """The file beside `path` with that suffix in lower or upper case."""
    candidates = (path.with_suffix(spelling) for spelling in (suffix, suffix.upper()))
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def open_c45(data: Path, names: Path, options: Options) -> Table:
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
    table = open_delimited(data, replace(options, separator=",", decimal="."), heading)
    table.notes["format"] = f"C4.5, declared in {names.name}"

    def chunks(columns: Columns) -> Iterator[pd.DataFrame]:
        for chunk in table.rows(columns):
            if columns.roles.get("label") == label:
                chunk[label] = chunk[label].str.strip().str.removesuffix(".").str.strip()
                if len(unknown := chunk[label][~chunk[label].isin(classes)]):
                    raise ValueError(
                        f"line {unknown.index[0]}: the label {quoted(unknown.iloc[0])} is not one of "
                        f"{listed(classes)}, which {names.name} declares"
                    )
            yield chunk

    return replace(table, chunks=chunks)


def _declarations(names: Path, encoding: str) -> tuple[list[str], dict[str, str]]:
    """The classes, and each column's kind by its name."""
    entries: list[str] = []
    with open_text(names, encoding) as file:
        for _, line in content_lines(file, ("|",)):
            text = line.partition("|")[0].strip()
            # A list of values may go on over several lines.
            if entries and ":" not in text:
                entries[-1] += text
            else:
                entries.append(text)
    if len(entries) < 2 or ":" in entries[0]:
        raise ValueError("a C4.5 .names file lists the classes, and then each column as 'name: kind.'")
    kinds = {}
    for entry in entries[1:]:
        name, kind = re.split(r"\s*:\s*", entry, maxsplit=1)
        if name in kinds:
            raise ValueError(f"the column {quoted(name)} is declared twice")
        kinds[name] = kind.removesuffix(".").strip().lower()
    return [label.strip() for label in entries[0].removesuffix(".").split(",")], kinds
