"""Solvers, problems and their parts that the user names as `file.py:function`."""

import hashlib
import re
import site
import sys
import sysconfig
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib import util
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any
from uuid import uuid4

from wgi.core.errors import InputError

_PACKAGE = Path(__file__).parents[1]
_INSTALLED = [_PACKAGE, sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
# Code that may run files whose names it does not show.
_DYNAMIC = re.compile(rb"importlib|__import__|runpy|sys\.path|(?<![\w.])(exec|eval)\(")
# The import path belongs to the whole process, and a worker has several threads.
_LOADING = RLock()
# Each helper's text when it was last imported.
_imported: dict[Path, bytes] = {}


@dataclass(frozen=True, repr=False)
class UserCode:
    """The function or class `name` of the Python file `path`, as text, so that it can travel to a cluster.

    `helpers` are the user's other files that it imports, and `written` is how the user named it.
    """

    path: Path
    name: str
    source: bytes
    helpers: dict[Path, bytes]
    written: str

    def __repr__(self) -> str:
        return f"{self.path.name}:{self.name}"

    def version(self) -> str:
        """A hash of the file and its helpers. It never recurs if they may run files that they do not name."""
        is_dynamic = any(map(_DYNAMIC.search, [self.source, *self.helpers.values()]))
        return uuid4().hex if is_dynamic else self._digest()

    def _digest(self) -> str:
        return hashlib.sha256(repr([self.source, *self.helpers.values()]).encode()).hexdigest()

    def load(self) -> Any:
        """The file is run once, and again after it has been dropped from `sys.modules`."""
        key = "wgi_user_" + hashlib.sha256(f"{self.path}{self._digest()}".encode()).hexdigest()[:12]
        with _LOADING:
            self._use_own_helpers()
            if key not in sys.modules:
                sys.modules[key] = self._run(f"{key}_run")
            found = getattr(sys.modules[key], self.name, None)
        if not callable(found):
            raise InputError(f"it defines no function {self.name!r}")
        return found

    def _run(self, name: str) -> ModuleType:
        """Like `runpy.run_path`, but from the text, since a worker may lack the file.

        Afterwards `name` cannot be imported, so what the file defines is sent to workers by value.
        """
        module = ModuleType(name)
        module.__file__ = str(self.path)
        sys.modules[name] = module
        try:
            exec(compile(self.source, self.path, "exec"), vars(module))
        finally:
            del sys.modules[name]
        return module

    def _use_own_helpers(self) -> None:
        """Python imports a name once, so `new/palm.py` would get `old/steps.py`, or miss an edit."""
        folder = self.path.parent
        beside = [path.relative_to(folder) for path in self.helpers if path.is_relative_to(folder)]
        names = {path.parts[0].removesuffix(".py") for path in beside}
        names = {name for name in names if not _is_installed(getattr(sys.modules.get(name), "__file__", ""))}
        loaded = [name for name in list(sys.modules) if name.partition(".")[0] in names]
        files = [getattr(sys.modules[name], "__file__", None) or "" for name in loaded]
        is_of_others = any(file.endswith(".py") and Path(file) not in self.helpers for file in files)
        is_edited = any(_imported.get(path, source) != source for path, source in self.helpers.items())
        if is_of_others or is_edited:
            for name in loaded:
                del sys.modules[name]
        _imported.update(self.helpers)
        others = [entry for entry in sys.path if entry != str(folder)]
        sys.path[:] = [str(folder), *others] if names else [*others, str(folder)]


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
    found = calling_user(str(given), given.load)
    return calling_user(str(given), found) if isinstance(found, type) else found


def calling_user(title: str, call: Callable[[], Any]) -> Any:
    try:
        # Standard output is for the results.
        with redirect_stdout(sys.stderr):
            return call()
    except (Exception, SystemExit) as error:
        raise InputError(f"{title} failed: {type(error).__name__}: {error}") from error


def _helpers(source: bytes, folder: Path) -> dict[Path, bytes]:
    """The user's modules that are named on any line with an import, and theirs in turn. Nothing is run."""
    found: dict[Path, bytes] = {}
    waiting = [source]
    for text in waiting:
        lines = " ".join(re.findall(r"(?m)^[^#\n]*import[^#\n]*", text.decode(errors="replace")))
        for name in set(re.findall(r"(?<![\w.])\w+", lines)):
            for path in set(_own_files(name, folder)) - set(found):
                found[path] = path.read_bytes()
                waiting.append(found[path])
    return dict(sorted(found.items()))


def _own_files(name: str, folder: Path) -> list[Path]:
    """The files of a top-level module or package: in `folder`, or else anywhere but among the libraries."""
    if beside := [*folder.glob(f"{name}.py"), *folder.glob(f"{name}/**/*.py")]:
        return beside
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else util.find_spec(name)
    file = Path(str(spec and spec.origin))
    if file.suffix != ".py" or _is_installed(file) or not file.is_file():
        return []
    return list(file.parent.rglob("*.py")) if file.name == "__init__.py" else [file]


def _is_installed(file: str | Path | None) -> bool:
    """Whether it belongs to Python, wgi or a library, and so is not the user's to edit."""
    return any(Path(file or "").is_relative_to(str(root)) for root in _INSTALLED)
