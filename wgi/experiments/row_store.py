"""Rows of results as JSON lines, from which every report can be drawn again."""

import json
import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from wgi.io.files import naming_output

BENCH_ROWS = "runs.jsonl"
COMPARISON_ROWS = "comparison.json"
# Version 2 is for what the first release would misread: any task but classes, any loss but the hinge.
FORMAT_VERSION = 2


def plain(value: Any) -> Any:
    """`value` as strict JSON data: NaN and infinity become null, except that an infinite C is `inf`."""
    if isinstance(value, dict):
        return {key: "inf" if key == "C" and item == math.inf else plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.generic):
        return plain(value.item())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def append_row(path: Path, row: dict[str, Any]) -> None:
    with naming_output(path), path.open("a+b") as file:
        # A run that was killed may have left half a line, which must not spoil this one.
        file.seek(max(0, file.tell() - 1))
        start = b"" if file.read(1) in (b"", b"\n") else b"\n"
        version = 1 if row.get("loss", "hinge") == "hinge" else FORMAT_VERSION
        file.write(start + json.dumps({"format": version} | plain(row)).encode() + b"\n")


def read_rows(path: Path) -> list[dict[str, Any]]:
    rows = []
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        try:
            row = json.loads(line) if line.strip() else None
        except ValueError:
            warnings.warn(f"Line {number} of {path} is cut short or damaged, and is left out.", stacklevel=2)
            continue
        if row is not None:
            rows.append(checked_version(row, f"{path}, line {number},"))
    return rows


def checked_version(stored: Any, place: str) -> dict[str, Any]:
    if not isinstance(stored, dict) or not isinstance(stored.get("format"), int):
        raise ValueError(f"{place} was not written by wgi")
    if stored["format"] > FORMAT_VERSION:
        raise ValueError(f"{place} is of version {stored['format']}, newer than this wgi reads: upgrade wgi")
    return stored
