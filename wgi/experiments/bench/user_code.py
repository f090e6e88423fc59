"""Solvers, problems and their parts that the user names as `file.py:function`."""

import hashlib
import importlib.util
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any


@dataclass(frozen=True)
class UserCode:
    """The function or class `name` of the Python file `path`, as text, so that it can travel to a cluster."""

    path: Path
    name: str
    source: bytes

    def __str__(self) -> str:
        return f"{self.path.name}:{self.name}"

    def load(self) -> Any:
        found = getattr(_module(self.path, self.source), self.name, None)
        if not callable(found):
            raise ValueError(f"it defines no function {self.name!r}")
        return found


def user_code(given: Any, role: str) -> UserCode | None:
    """None unless `given` is text that names a Python file."""
    if not (isinstance(given, str) and ".py" in given.lower()):
        return None
    file, _, name = given.rpartition(":")
    if not file.lower().endswith(".py") or not name:
        raise ValueError(f"a {role} in a file is written file.py:function, not {given!r}")
    return UserCode(Path(file).resolve(), name, Path(file).read_bytes())


@cache
def _module(path: Path, source: bytes) -> ModuleType:
    name = "wgi_solver_" + hashlib.sha256(source).hexdigest()[:12]
    module = sys.modules[name] = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
    module.__file__ = str(path)
    sys.path.append(str(path.parent))
    exec(compile(source, path, "exec"), vars(module))
    return module
