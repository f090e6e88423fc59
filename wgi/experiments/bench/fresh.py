"""Fresh state for each timed run, and a record of the code that the runs imported."""

import hashlib
import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import machinery, metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from numba.extending import is_jitted

_LIBRARY_FOLDERS = [
    str(Path(__file__).parents[2]),
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
]


class FreshState:
    """Hands out a pickled value anew for each run, and forgets the user's modules after it.

    So a solver cannot start from what it left in a global, a closure, an attribute or a module beside it.
    """

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled
        self._compiled: dict[str, dict[str, Any]] = {}
        self._files: dict[str, str | None] = {}

    @contextmanager
    def unpickled(self) -> Iterator[Any]:
        known = set(sys.modules)
        search_path = sys.path.copy()
        try:
            yield pickle.loads(self._pickled)
        finally:
            sys.path[:] = search_path
            for name, module in _users_modules(known).items():
                file = _relative(str(module.__file__))
                self._files[file] = _version_of(file)
                self._compiled[name] = {key: value for key, value in vars(module).items() if is_jitted(value)}
                del sys.modules[name]

    def keep_compiled(self) -> None:
        """Give the modules that have been run again their numba functions, which hold no state."""
        for name, functions in self._compiled.items():
            if name in sys.modules:
                vars(sys.modules[name]).update(functions)

    def imports(self) -> dict[str, str | None]:
        """The version of each library that this process has loaded, and the hash of each user's file."""
        owners = _distributions()
        libraries = {library for name in list(sys.modules) for library in owners.get(name, [])}
        return {library: _version_of(library) for library in sorted(libraries)} | self._files


def with_unchanged_imports(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows whose `imports`, from `FreshState.imports`, are still as they were."""
    version_of = cache(_version_of)
    return [row for row in rows if all(version_of(name) == then for name, then in row["imports"].items())]


def _users_modules(known: set[str]) -> dict[str, ModuleType]:
    """Those that are not `known`, and lie outside the installed libraries."""
    files = {name: getattr(sys.modules[name], "__file__", None) or "" for name in set(sys.modules) - known}
    # A package with compiled code cannot be imported twice, and neither can a part of one that stays.
    extensions = [name for name, file in files.items() if file.endswith(tuple(machinery.EXTENSION_SUFFIXES))]
    staying = {name.partition(".")[0] for name in extensions} | known
    return {
        name: sys.modules[name]
        for name, file in files.items()
        if file.endswith(".py")
        and name.partition(".")[0] not in staying
        and not any(Path(file).is_relative_to(folder) for folder in _LIBRARY_FOLDERS)
    }


def _relative(file: str) -> str:
    """Stored rows are shared, so they hold no absolute path where another will do."""
    is_same_drive = Path(file).absolute().drive == Path.cwd().drive
    return os.path.relpath(file) if is_same_drive else file


def _version_of(name: str) -> str | None:
    """The hash of a Python file, or the version of a library. None if there is no such thing."""
    try:
        if name.endswith(".py"):
            return hashlib.sha256(Path(name).read_bytes()).hexdigest()[:16]
        return metadata.version(name)
    except (OSError, metadata.PackageNotFoundError):
        return None


_distributions = cache(metadata.packages_distributions)
