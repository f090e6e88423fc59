"""Fresh state for each timed run."""

import pickle
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import machinery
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

    @contextmanager
    def unpickled(self) -> Iterator[Any]:
        known = set(sys.modules)
        search_path = sys.path.copy()
        try:
            yield pickle.loads(self._pickled)
        finally:
            sys.path[:] = search_path
            for name, module in _users_modules(known).items():
                self._compiled[name] = {key: value for key, value in vars(module).items() if is_jitted(value)}
                del sys.modules[name]

    def keep_compiled(self) -> None:
        """Give the modules that have been run again their numba functions, which hold no state."""
        for name, functions in self._compiled.items():
            if name in sys.modules:
                vars(sys.modules[name]).update(functions)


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
