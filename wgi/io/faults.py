"""Every fault in a source becomes one line that starts with the source's name."""

import codecs
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, TextIO

from wgi.core._engine.limits import TooLargeError
from wgi.core._engine.process_state import recording_warnings
from wgi.core.errors import InputError
from wgi.io.files import AnyPath
from wgi.io.text import for_terminal

_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zip")
_LFS_POINTER = b"version https://git-lfs"


class SourceError(InputError):
    """A fault whose message already names its file."""


def title_of(source: object) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else type(source).__name__


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put `source` before the message of a fault that names no file yet."""
    try:
        yield
    except (SourceError, TooLargeError):
        raise
    except (ValueError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        if _is_lfs_pointer(source):
            cause = "it is a Git LFS pointer, not the data: fetch the file with `git lfs pull`"
        raise SourceError(for_terminal(f"{title_of(source)}: {cause}")) from None


def _is_lfs_pointer(source: object) -> bool:
    if not (isinstance(source, str | os.PathLike) and os.path.isfile(source) and os.access(source, os.R_OK)):
        return False
    with open(source, "rb") as file:
        return file.read(len(_LFS_POINTER)) == _LFS_POINTER


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Wrap a call to another library's parser, which may raise anything on damaged bytes."""
    try:
        with recording_warnings():
            yield
    except (InputError, PermissionError, MemoryError):
        raise
    except Exception as error:
        if "unable to lock file" in str(error) or "already open for write" in str(error):
            raise InputError("it is locked by a program that is writing it: wait for that to end") from error
        detail = str(error).strip().partition("\n")[0][:100] or type(error).__name__
        raise InputError(f"it is truncated, damaged or not {kind} ({detail})") from error


def plain_path(path: AnyPath) -> Path:
    """`path` without the suffix of a compression."""
    path = Path(path)
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSIONS else path


def format_suffix(path: AnyPath) -> str:
    return plain_path(path).suffix.lower()


@contextmanager
def _decompressed(path: Path) -> Iterator[Any]:
    from pandas.io.common import get_handle

    try:
        with get_handle(path.absolute(), "rb", compression="infer", is_text=False) as handles:
            yield handles.handle
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"it is truncated, damaged or not {path.suffix} data ({error})") from error


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The file as text, decompressed, without a byte-order mark and with every line ending in LF."""
    with _decompressed(path) as binary:
        try:
            codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
            file = io.TextIOWrapper(binary, codec)
        except LookupError:
            raise InputError(f"{flag('encoding')} names no text encoding: {encoding!r}") from None
        try:
            yield file
        except UnicodeError:
            place = _first_undecodable_line(path, codec)
            raise InputError(f"{place} is not {encoding} text: {ENCODING_HINT}") from None


def _first_undecodable_line(path: Path, codec: str) -> str:
    with _decompressed(path) as binary, io.TextIOWrapper(binary, codec, errors="replace") as file:
        try:
            return next(f"line {number}" for number, line in enumerate(file, 1) if "\ufffd" in line)
        except (UnicodeError, StopIteration):
            return "line 1"


def content_lines(file: TextIO, comment_marks: tuple[str, ...]) -> Iterator[tuple[int, str]]:
    """The number and the stripped text of each line that is neither empty nor a comment."""
    lines = enumerate(map(str.strip, file), 1)
    return ((number, text) for number, text in lines if text and not text.startswith(comment_marks))


def import_extra(module: str, extra: str, user: str = "this format") -> Any:
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise InputError(f"{user} needs {package}: install wgi with its `{extra}` extra") from None


def flag(option: str) -> str:
    """An option as both the command line and Python spell it."""
    return f"--{option.replace('_columns', '_column').replace('_', '-')} ({option}=)"


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(values: list[Any], limit: int = 6) -> str:
    more = f" and {len(values) - limit} more" if len(values) > limit else ""
    return ", ".join(map(quoted, values[:limit])) + more


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def require_count(found: int, noun: str, place: str, wanted: int, model: str) -> None:
    """Raise unless `place` has as many of `noun` as `model` has."""
    if found != wanted:
        raise InputError(f"{place} has {counted(found, noun)}, but {model} has {wanted:,}")


ENCODING_HINT = f"give its encoding, such as cp1252 or utf-16, with {flag('encoding')}"
DROP_HINT = f"leave it out with {flag('drop_columns')}"
