"""Delimited text in blocks of whole rows."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO, AnyStr

import numpy as np
import pandas as pd

from wgi.readers.faults import ENCODING_HINT, open_text

BLOCK_SIZE = 1 << 23
_LINES_A_CELL = 1000

# UTF-8 with LF line ends, and the numbers of its lines.
Block = tuple[bytes, pd.RangeIndex]


def first_lines(path: Path, encoding: str, n_rows: int, comment: str | None = None) -> list[str]:
    """The lines up to the end of the first `n_rows` rows that have something in them."""
    lines = []
    with open_text(path, encoding) as file:
        while n_rows and (line := file.readline()):
            line = re.sub(comment, "", line) if comment else line
            lines.append(line)
            n_rows -= bool(line.strip('\n\t ,;|"'))
        text = _close_quote(file, "".join(lines), '"')
    _refuse_nul(text.encode(), 1)
    return io.StringIO(text).readlines()


def read_blocks(path: Path, encoding: str, first_line: int) -> Iterator[Block]:
    line = 1
    for block in _as_utf8(path, encoding):
        if line < first_line:
            *skipped, block = block.split(b"\n", first_line - line)
            line += len(skipped)
        if block:
            _refuse_nul(block, line)
            # Several times faster than bytes.count.
            n_ends = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            yield block, pd.RangeIndex(line, line + n_ends + (not block.endswith(b"\n")))
            line += n_ends


def _as_utf8(path: Path, encoding: str) -> Iterator[bytes]:
    with open_text(path, encoding) as text:
        if text.encoding != "utf-8-sig":
            while block := text.read(BLOCK_SIZE):
                yield _close_quote(text, block + text.readline(), '"').encode()
            return
        # UTF-8 goes to the parser as it is: decoding and encoding it again would copy it several times.
        file = text.buffer
        file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)
        while raw := _close_quote(file, _whole_lines(file), b'"'):
            if not raw.isascii():
                raw.decode()
            yield raw.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in raw else raw


def _whole_lines(file: IO[bytes]) -> bytes:
    """About a block, with its end found first so that it is read in one piece."""
    start = file.tell()
    file.seek(start + BLOCK_SIZE)
    size = BLOCK_SIZE + len(file.readline())
    file.seek(start)
    return file.read(size)


def _close_quote(file: IO[AnyStr], text: AnyStr, quote: AnyStr) -> AnyStr:
    """`text`, read on to the end of a quoted cell that spans lines."""
    if quote not in text or text.count(quote) % 2 == 0:
        return text
    parts = [text]
    for line in islice(file, _LINES_A_CELL):
        parts.append(line)
        if line.count(quote) % 2:
            break
    return text[:0].join(parts)


def _refuse_nul(block: bytes, first_line: int) -> None:
    if (at := block.find(b"\0")) >= 0:
        line = first_line + block.count(b"\n", 0, at)
        raise ValueError(f"line {line} has a NUL character: unless the file is damaged, {ENCODING_HINT}")
