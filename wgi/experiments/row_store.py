"""Rows of results as JSON lines, from which every report can be drawn again."""

import json
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wgi.core.errors import InputError, warn
from wgi.io.files import naming_output

Row = dict[str, Any]

BENCH_ROWS = "runs.jsonl"
FOLD_ROWS = "folds.jsonl"
# Each version is for what the releases before it would misread. 2: any task but classes, any loss but the
# hinge. 3: runs that are told apart by their fingerprints, and any baseline but mean-var. 4: runs from fresh
# state with a reference optimum, paths, and the LDA ratio.
FORMAT_VERSION = 4


def plain(value: Any) -> Any:
    """`value` as strict JSON data: NaN and infinity become null, except that an infinite limit is `inf`."""
    if isinstance(value, dict):
        return {
            key: "inf" if key in ("C", "time_limit") and item == math.inf else plain(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        return plain(value.item())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def append_row(path: Path, row: Row) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming_output(path), path.open("a+b") as file:
        # A run that was killed may have left half a line, which must not spoil this one.
        file.seek(max(0, file.tell() - 1))
        start = b"" if file.read(1) in (b"", b"\n") else b"\n"
        file.write(start + json.dumps({"format": 1} | plain(row)).encode() + b"\n")


def read_rows(path: Path, newest: int = FORMAT_VERSION, *, quiet: bool = False) -> list[Row]:
    rows = []
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        try:
            row = json.loads(line)
        except ValueError:
            if line.strip() and not quiet:
                warn(f"Line {number} of {path} is cut short or damaged, and is left out.")
        else:
            rows.append(checked_version(row, f"{path}, line {number},", newest))
    return rows


def finished_rows(path: Path, newest: int = FORMAT_VERSION) -> list[Row]:
    """What a run can resume from. The work of a line that was cut short is simply done again."""
    return read_rows(path, newest, quiet=True) if path.exists() else []


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    """For work on what was read from `path`, where a row may lack a field or hold the wrong kind."""
    try:
        yield
    except (KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is damaged: {type(error).__name__} {error}") from None


def note_resuming(n_done: int, total: int, what: str, path: Path) -> None:
    if n_done:
        # At this level it shows in a program that has not set up logging.
        logging.getLogger("wgi").warning(
            f"{n_done} of {total} {what} are taken from {path} (--rerun, or rerun=True, repeats them)"
        )


def checked_version(stored: Any, place: str, newest: int) -> Row:
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        raise InputError(f"{place} was not written by wgi")
    if stored["format"] > newest:
        raise InputError(f"{place} is of version {stored['format']}, newer than this wgi reads: upgrade wgi")
    return stored
