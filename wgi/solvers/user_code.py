"""Solvers, problems and their parts that the user names as `file.py:function`."""

import ast
import hashlib
import re
import site
import sys
import sysconfig
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import cache
from importlib import machinery, util
from pathlib import Path
from types import ModuleType
from typing import Any
from uuid import uuid4

from wgi.core.errors import InputError

_PACKAGE = Path(__file__).parents[1]
_INSTALLED = [_PACKAGE, sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
# Code that may run what no import statement names.
_DYNAMIC = re.compile(rb"importlib|__import__|runpy|sys\.path|(?<![\w.])(exec|eval)\(")
_imported: dict[Path, bytes] = {}


@dataclass(frozen=True, repr=False)
class UserCode:
    """The function or class `name` of the Python file `path`, as text, so that it can travel to a cluster.

    `helpers` are the files beside it that it imports, and `written` is how the user named it.
    """

    path: Path
    name: str
    source: bytes
    helpers: dict[Path, bytes]
    written: str

    def __repr__(self) -> str:
        return f"{self.path.name}:{self.name}"

    def version(self) -> str:
        """Changes with any edit. It never recurs if the file may run code of the user's from elsewhere."""
        sources = [self.source, *self.helpers.values()]
        others = set().union(*map(_imported_names, sources)) - self._helper_names()
        is_sure = all(map(_is_library, others)) and not any(map(_DYNAMIC.search, sources))
        return hashlib.sha256(repr(sources).encode()).hexdigest() if is_sure else uuid4().hex

    def _helper_names(self) -> set[str]:
        return {path.relative_to(self.path.parent).parts[0].removesuffix(".py") for path in self.helpers}

    def load(self) -> Any:
        self._use_own_helpers()
        found = getattr(_module(self.path, self.source, *self.helpers.values()), self.name, None)
        if not callable(found):
            raise InputError(f"it defines no function {self.name!r}")
        return found

    def _use_own_helpers(self) -> None:
        """Python imports a name once, so `new/palm.py` would get `old/steps.py`, or miss an edit."""
        folder = self.path.parent
        names = {name for name in self._helper_names() if not (name in sys.modules and _is_library(name))}
        loaded = [name for name in list(sys.modules) if name.partition(".")[0] in names]
        files = [getattr(sys.modules[name], "__file__", None) or "" for name in loaded]
        is_of_others = any(file.endswith(".py") and Path(file) not in self.helpers for file in files)
        is_edited = any(_imported.get(path, source) != source for path, source in self.helpers.items())
        if is_of_others or is_edited:
            for name in loaded:
                del sys.modules[name]
        _imported.update(self.helpers)
        if names:
            sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]


def user_code(given: Any, role: str) -> UserCode | None:
    """None unless `given` is text that names a Python file."""
    if not (isinstance(given, str) and ".py" in given.lower()):
        return None
    file, _, name = given.rpartition(":")
    if not file.lower().endswith(".py") or not name:
        raise InputError(f"a {role} in a file is written file.py:function, not {given!r}")
    path = Path(file).resolve()
    source = Path(file).read_bytes()
    return UserCode(path, name, source, _helpers(source, path.parent), given)


def loaded(given: Any) -> Any:
    """What a `UserCode` names, or an instance if that is a class. Anything else stays as it is.

    Text is never taken for a file here, since it may have come from a stranger's model file.
    """
    if not isinstance(given, UserCode):
        return given
    return calling_user(str(given), lambda: found() if isinstance(found := given.load(), type) else found)


def calling_user(title: str, call: Callable[[], Any]) -> Any:
    try:
        # Standard output is for the results.
        with redirect_stdout(sys.stderr):
            return call()
    except (Exception, SystemExit) as error:
        raise InputError(f"{title} failed: {type(error).__name__}: {error}") from error


def _helpers(source: bytes, folder: Path) -> dict[Path, bytes]:
    """The files of the modules and packages in `folder` that `source` may import, even through others."""
    found: dict[Path, bytes] = {}
    waiting = [source]
    for text in waiting:
        patterns = [name + end for name in _imported_names(text) for end in (".py", "/**/*.py")]
        for pattern in patterns + ["*.py"] * bool(_DYNAMIC.search(text)):
            for path in set(folder.glob(pattern)) - set(found):
                found[path] = path.read_bytes()
                waiting.append(found[path])
    return dict(sorted(found.items()))


def _imported_names(source: bytes) -> set[str]:
    names: list[str] = []
    # A file that is not Python is reported when it is run.
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return {name.partition(".")[0] for name in names}


def _is_library(name: str) -> bool:
    """Whether a top-level module is Python's, wgi or an installed package, and so not the user's to edit."""
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else util.find_spec(name)
    origin = str(spec and spec.origin)
    return origin in ("built-in", "frozen") or any(Path(origin).is_relative_to(str(at)) for at in _INSTALLED)


@cache
def _module(path: Path, source: bytes, *helpers: bytes) -> ModuleType:
    """The file is run again once it or one of its `helpers` has changed."""
    name = "wgi_solver_" + hashlib.sha256(source).hexdigest()[:12]
    module = sys.modules[name] = util.module_from_spec(machinery.ModuleSpec(name, None))
    module.__file__ = str(path)
    sys.path.append(str(path.parent))
    exec(compile(source, path, "exec"), vars(module))
    return module
