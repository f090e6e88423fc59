"""Every fault in a source becomes one line that starts with the source's name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from wgi.core._engine.limits import TooLargeError
from wgi.core._engine.process_state import recording_warnings
from wgi.core.errors import InputError
from wgi.io.text import for_terminal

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


DROP_HINT = f"leave it out with {flag('drop_columns')}"
