"""Fingerprints of data, models and solvers, by which a stored result is known to be of the same run."""

import ast
import hashlib
import inspect
import os
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from numbers import Integral, Real
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from wgi import __version__
from wgi.core.bags import Bags

_DEEPEST = 100
_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = tuple(
    f"{folder}{os.sep}"
    for folder in (_PACKAGE, sysconfig.get_path("stdlib"), *site.getsitepackages(), site.USER_SITE)
)


def fingerprint(*values: Any) -> str:
    """The same in any process for equal content. A pickle's hash is not, and misses an edit to a function.

    Libraries' functions and classes count by name, and the user's by their code and the values it uses.
    """
    digest = hashlib.sha256()
    for piece in _pieces(values, {}):
        digest.update(piece if isinstance(piece, bytes) else f"{len(piece)}:{piece}".encode(errors="replace"))
    return digest.hexdigest()[:16]


@cache
def own_code() -> str:
    """The fingerprint of wgi's own mathematics, which an upgrade or an edit to a clone changes."""
    layers = (_PACKAGE / layer for layer in ("core", "solvers", "estimators", "methods"))
    files = [path for layer in layers for path in sorted(layer.rglob("*.py"))]
    return fingerprint(__version__, [path.read_text(encoding="utf-8") for path in files])


def imported_sources(source: bytes, folder: Path) -> dict[Path, bytes]:
    """The files of the modules and packages in `folder` that `source` imports, directly or through them."""
    found: dict[Path, bytes] = {}
    waiting = [source]
    while waiting:
        for name in _imported_names(waiting.pop()):
            for path in {*folder.glob(f"{name}.py"), *folder.glob(f"{name}/**/*.py")} - set(found):
                found[path] = path.read_bytes()
                waiting.append(found[path])
    return dict(sorted(found.items()))


def _imported_names(source: bytes) -> Iterator[str]:
    # A file that is not Python is reported when it is run.
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]


def _pieces(value: Any, seen: dict[int, tuple[int, Any]], depth: int = 0) -> Iterator[str | bytes]:
    """`seen` numbers the objects met so far, and keeps them alive so that no id is used again."""
    if id(value) in seen:
        yield f"again {seen[id(value)][0]}"
    elif isinstance(value, Real) and not isinstance(value, bool):
        yield repr(int(value) if isinstance(value, Integral) else float(value))
    elif isinstance(value, Bags):
        yield from _pieces((value.offsets, value.n_features), seen)
        yield from (block.load().instances.tobytes() for _, block in value._blocks())
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield from (f"{value.dtype}{value.shape}", value.tobytes())
    elif isinstance(parts := _parts_or_text(value, depth), str):
        yield parts
    else:
        # Whether equal tuples are one object is Python's choice.
        if not isinstance(value, tuple):
            seen[id(value)] = len(seen), value
        yield f"{len(parts)} parts"
        for part in parts:
            yield from _pieces(part, seen, depth + 1)


def _parts_or_text(value: Any, depth: int) -> list[Any] | str:
    """What cannot be inspected equals nothing, so that its runs are never taken for another's."""
    # A user's function can refer to any object at all, and that must not stop the race.
    with suppress(Exception):
        if depth < _DEEPEST:
            return repr(value) if (parts := _parts(value)) is None else parts
    return uuid4().hex


def _parts(value: Any) -> list[Any] | None:
    """What makes up `value`, or None if its repr says it all."""
    match value:
        case None | str() | bytes() | bool():
            return None
        case list() | tuple():
            return list(value)
        case np.ndarray():
            return [repr(value.tolist())]
        case pd.DataFrame() | pd.Series():
            return [value.to_numpy()]
        case set() | frozenset():
            return sorted(map(fingerprint, value))
        case Mapping():
            return sorted(value.items(), key=lambda item: str(item[0]))
        case ModuleType():
            return [value.__name__, *_module_sources(value)]
        case partial():
            return [value.func, value.args, value.keywords]
        case MethodType():
            return [value.__func__, value.__self__]
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case FunctionType() | type():
            return _definition(value)
        case np.random.Generator():
            return [value.bit_generator.state]
        case np.random.RandomState():
            return [value.get_state()]
        case property():
            return [value.fget]
    if hasattr(value, "get_params"):
        # A frozen estimator brings what it has learned.
        fitted = {name: item for name, item in vars(value).items() if name.endswith("_")}
        return [type(value), value.get_params(deep=False), *[fitted] * bool(fitted)]
    if hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    if not hasattr(value, "__dict__"):
        return None if is_library_module(type(value).__module__) else [type(value), value.__getstate__()]
    # An object with no attributes may hold its state in compiled code, as a tensor does.
    has_own_repr = "__repr__" in {name for kind in type(value).__mro__[:-1] for name in vars(kind)}
    return [type(value), vars(value) or (has_own_repr and repr(value))]


def is_library_module(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", "")
    return module in sys.builtin_module_names or str(file).startswith(_LIBRARIES)


def _module_sources(module: ModuleType) -> list[bytes]:
    if is_library_module(module.__name__) or not getattr(module, "__file__", None):
        return []
    depth = module.__name__.count(".") + hasattr(module, "__path__")
    folder = Path(str(module.__file__)).parents[depth]
    return list(imported_sources(f"import {module.__name__}".encode(), folder).values())


def _definition(defined: Any) -> list[Any]:
    is_library = is_library_module(defined.__module__)
    # Two libraries may each have a `solve`. Ours keep their identity when they move to another module.
    title = f"{defined.__module__}.{defined.__qualname__}"
    if title.startswith("wgi."):
        title = defined.__qualname__
    if isinstance(defined, type):
        if is_library:
            return [title]
        # Python keeps records of its own on a class, and some appear only once it is pickled.
        own = {
            name: item
            for name, item in vars(defined).items()
            if callable(item) or not name.startswith(("__", "_abc"))
        }
        return [defined.__qualname__, defined.__bases__, own]
    enclosed = inspect.getclosurevars(defined).nonlocals
    if is_library:
        return [title, enclosed]
    used = {
        name: defined.__globals__[name] for name in _names(defined.__code__) if name in defined.__globals__
    }
    return [defined.__code__, defined.__defaults__, defined.__kwdefaults__, enclosed, used]


def _names(code: CodeType) -> set[str]:
    """With those of the functions and comprehensions inside it."""
    return set(code.co_names).union(
        *(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    )
