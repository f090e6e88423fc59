"""Writing output safely: whole or not at all, and never over an input."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

AnyPath = str | PathLike[str]


@contextmanager
def atomic_path(target: AnyPath) -> Iterator[Path]:
    """A scratch path, to be made a file or a folder, that takes `target`'s place if the block succeeds."""
    target = Path(target).resolve()
    if not target.parent.is_dir():
        raise ValueError(f"cannot write {target.name}: the folder {target.parent} does not exist")
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise ValueError(f"cannot write {target}: it is a device or a pipe, not a file")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".wgi-") as folder:
        scratch = Path(folder, target.name)
        yield scratch
        if target.is_dir() and not scratch.is_dir():
            raise ValueError(f"cannot write {target}: it is a folder")
        if target.is_file():
            if scratch.is_dir():
                raise ValueError(f"cannot write the folder {target}: it is a file")
            shutil.copymode(target, scratch)
        # A folder cannot be renamed over another, so the old one steps aside until the new is in place.
        previous = target.rename(Path(folder, target.name + ".old")) if target.is_dir() else None
        try:
            scratch.replace(target)
        finally:
            if previous and not target.exists():
                previous.rename(target)


def refuse_overwriting(output: AnyPath, *inputs: AnyPath | None) -> None:
    """Raise if `output` is one of `inputs`, lies inside one, or holds one."""
    target = Path(output).resolve()
    for given in inputs:
        if given is None or not (source := Path(given).resolve()).exists():
            continue
        if (
            target.is_relative_to(source)
            or source.is_relative_to(target)
            or (target.exists() and target.samefile(source))
        ):
            raise ValueError(f"the output {output} would overwrite the input {given}: choose another name")
