"""What a command may replace: its own kind of output and, with `force`, anything but its inputs."""

import csv
import io
import os
import re
import stat
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from wgi.core.errors import InputError
from wgi.io.files import AnyPath, refuse_overwriting, require_place, require_writable
from wgi.io.formats.c45 import source_files

FORCE_HINT = "choose another name, or replace it with --force"
# What `wgi explain` writes into a picture's metadata.
PLOT_CREATOR = "wgi explain"
_ANY_WRITE_PERMISSION = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_HEAD_BYTES = 1 << 16


class OutputKind(NamedTuple):
    """What a command writes, in words, and whether a given file is one."""

    title: str
    describes: Callable[[Path], bool]


def check_file(output: AnyPath, kind: OutputKind, inputs: Iterable[object], *, force: bool) -> None:
    """Raise, before any work, unless a file of this `kind` can and may be written to `output`."""
    protect_inputs(output, inputs)
    require_place(output, is_folder=False)
    if not force:
        require_replaceable(Path(output), kind)
    require_writable(output, Path(output).resolve().parent)


def check_report_folder(
    folder: AnyPath, patterns: Iterable[str], record: str, inputs: Iterable[object], *, force: bool
) -> None:
    """Raise, before any work, unless files that match the glob `patterns` can and may go into `folder`.

    Tables and plots there are an earlier report's only beside the `record` that they were drawn from.
    """
    folder = Path(folder)
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(f"--out must be a folder, but {folder} is a file or lies in one")
    has_record = (folder / record).is_file()

    def is_of_a_report(path: Path) -> bool:
        return (has_record or path.suffix == ".jsonl") and _looks_like_report_file(path)

    inputs = list(inputs)
    for path in sorted({path for pattern in patterns for path in folder.glob(pattern)}):
        protect_inputs(path, inputs)
        require_place(path, is_folder=False)
        if not force:
            require_replaceable(path, OutputKind("part of an earlier report of this command", is_of_a_report))
    require_writable(folder, folder)


def protect_inputs(output: AnyPath, inputs: Iterable[object]) -> None:
    """Raise if `output` would replace one of the `inputs` that are paths."""
    for given in inputs:
        if isinstance(given, str | os.PathLike):
            refuse_overwriting(output, *source_files(given))


def require_replaceable(path: Path, kind: OutputKind) -> None:
    """Raise if `path` is a file that is read-only, or that holds something of another `kind`."""
    if not path.is_file():
        return
    # The permissions alone would not stop a rename over the file.
    if not path.stat().st_mode & _ANY_WRITE_PERMISSION or not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only: {FORCE_HINT}")
    if path.stat().st_size and not kind.describes(path):
        raise InputError(f"{path} exists, and is not {kind.title}: {FORCE_HINT}")


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _columns_of(path: Path) -> list[str]:
    """The names in the first row of CSV, or of JSON with a row a line."""
    text = head_of(path).decode(errors="replace")
    if text.startswith("[\n{"):
        return re.findall(r'[{ ]"((?:[^"\\]|\\.)*)": ', text.split("\n")[1])
    return next(csv.reader(io.StringIO(text, newline="")), [])


def _is_model(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "model.json" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _is_predictions(path: Path) -> bool:
    names = _columns_of(path)
    kinds = [name.partition("_")[0] for name in names[1:]]
    is_in_order = names[:1] == ["bag"] and kinds[:1] == ["prediction"]
    return is_in_order and set(kinds) <= {"prediction", "score", "probability"}


def _is_explanations(path: Path) -> bool:
    kinds = [name.partition("_")[0] for name in _columns_of(path)]
    return kinds[:3] == ["bag", "instance", "weight"] and "score" in kinds


def _looks_like_report_file(path: Path) -> bool:
    if path.suffix in (".png", ".pdf"):
        return b"Matplotlib" in path.read_bytes()
    if path.suffix == ".csv":
        return bool({"method", "solver", "problem", "data"} & set(_columns_of(path)))
    starts = {".md": rb"\|", ".tex": rb"\\begin\{tabular\}"}
    return re.match(starts.get(path.suffix, rb'\{"format": '), head_of(path)) is not None


MODEL = OutputKind("a wgi model", _is_model)
PREDICTIONS = OutputKind("a table of wgi predict", _is_predictions)
EXPLANATIONS = OutputKind("a table of wgi explain", _is_explanations)
PLOT = OutputKind("a plot of wgi explain", lambda path: PLOT_CREATOR.encode() in path.read_bytes())
