"""Writing output safely: whole or not at all, and never over an input."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from wgi.core.errors import InputError

AnyPath = str | os.PathLike[str]

# A scratch folder holds its writer's lock, the new output, and any old folder that has stepped aside.
_SCRATCH_PREFIX = ".wgi-"
_LOCK = "lock"
_NEW = "new"
_OLD = "old"


@contextmanager
def atomic_path(target: AnyPath) -> Iterator[Path]:
    """A scratch path, to be made a file or a folder, that takes `target`'s place if the block succeeds."""
    given = target
    target = Path(target).resolve()
    require_place(given)
    with naming_output(given), _scratch_folder(target.parent) as folder:
        scratch = folder / _NEW / target.name
        yield scratch
        require_place(given, is_folder=scratch.is_dir())
        if target.is_file():
            shutil.copymode(target, scratch)
        if target.is_dir():
            # A folder cannot be renamed over another, so the old one steps aside until the new is in place.
            target.rename(folder / _OLD / target.name)
        scratch.replace(target)


def require_place(output: AnyPath, is_folder: bool | None = None) -> None:
    """Raise unless `output` is new in a folder that exists, or is of the kind that will replace it."""
    target = Path(output).resolve()
    if not target.parent.is_dir():
        fault = f"the folder {target.parent} does not exist"
    elif target.is_dir() and is_folder is False:
        fault = "it is a folder"
    elif target.is_file() and is_folder:
        fault = "it is a file, and shards need a folder"
    elif target.exists() and not (target.is_file() or target.is_dir()):
        fault = "it is a device or a pipe, not a file"
    else:
        return
    raise InputError(f"cannot write {os.fspath(output)}: {fault}")


@contextmanager
def staged_files(folder: Path) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` only once all of them are written."""
    with naming_output(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with _scratch_folder(folder) as scratch:
            yield scratch / _NEW
            for path in list((scratch / _NEW).iterdir()):
                path.replace(folder / path.name)


@contextmanager
def naming_output(output: AnyPath) -> Iterator[None]:
    """Give `output` as the file of a system error that names none, or only a scratch file."""
    try:
        yield
    except OSError as error:
        if error.filename is not None and _SCRATCH_PREFIX not in str(error.filename):
            raise
        cause = f"cannot be written ({error.strerror or error})"
        raise OSError(error.errno, cause, os.fspath(output)) from error


def require_writable(output: AnyPath, folder: Path) -> None:
    """Fail before the work if `folder`, or the nearest one above it that exists, takes no more bytes."""
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    with naming_output(output), _scratch_folder(existing) as scratch:
        (scratch / _NEW / "trial").write_bytes(b"\0")


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    _clear_abandoned(parent)
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(dir=parent, prefix=_SCRATCH_PREFIX))
        stack.callback(_remove_scratch, folder)
        (folder / _NEW).mkdir()
        (folder / _OLD).mkdir()
        # The lock gets its name only once held, so a folder with a free lock has surely lost its writer.
        if _try_lock(stack.enter_context((folder / "locking").open("wb"))):
            (folder / "locking").rename(folder / _LOCK)
        yield folder


def _clear_abandoned(parent: Path) -> None:
    for folder in list(parent.glob(_SCRATCH_PREFIX + "*")):
        with suppress(OSError), (folder / _LOCK).open("r+b") as lock:
            if _try_lock(lock):
                _remove_scratch(folder)


def _try_lock(file: IO[bytes]) -> bool:
    """Take a lock that the system frees when this process ends, however it ends."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _remove_scratch(folder: Path) -> None:
    for previous in folder.glob(f"{_OLD}/*"):
        if not (folder.parent / previous.name).exists():
            previous.rename(folder.parent / previous.name)
    shutil.rmtree(folder, ignore_errors=True)


def refuse_overwriting(output: AnyPath, *inputs: AnyPath | None) -> None:
    """Raise if `output` is one of `inputs`, lies inside one, or holds one."""
    target = Path(output).resolve()
    for given in inputs:
        if given is None or not (source := Path(given).resolve()).exists():
            continue
        is_nested = target.is_relative_to(source) or source.is_relative_to(target)
        if is_nested or (target.exists() and target.samefile(source)):
            raise InputError(f"the output {output} would overwrite the input {given}: choose another name")
