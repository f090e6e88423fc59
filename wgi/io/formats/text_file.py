"""What the formats of text share: compression, encoding and comments."""

import codecs
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from wgi.core.errors import InputError
from wgi.io.faults import flag
from wgi.io.files import AnyPath

ENCODING_HINT = f"give its encoding, such as cp1252 or utf-16, with {flag('encoding')}"
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zip")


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
