"""Everything public in wgi. Run this file to validate its docstrings with numpydoc.

python docs/public.py [TEXT ...] checks only what has one of the texts in its name or its file's path.
"""

import inspect
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from enum import Enum
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from numpydoc.docscrape import get_doc_object
from numpydoc.validate import get_validation_checks, validate

import wgi

SETTINGS = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
CHECKS = get_validation_checks(set(SETTINGS["tool"]["numpydoc_validation"]["checks"]))
# A dataclass's private fields are among its parameters.
ONLY_PRIVATE = re.compile(r"Parameters \{('_\w+'(, )?)+\} not documented")
# Not exported, but users meet them as what `make_method` and `explain` return.
RETURNED = [
    "wgi.estimators.weighted.WeightedClassifier",
    "wgi.estimators.matrix.MatrixClassifier",
    "wgi.estimators.matrix.StandardizeMatrices",
    "wgi.methods.auto.AutoClassifier",
    "wgi.methods.tuning.TunedClassifier",
    "wgi.methods.pipeline.MethodPipeline",
    "wgi.methods.explanation.Explanation",
    "wgi.experiments.evaluate.rows.Comparison",
]


def public() -> dict[str, Any]:
    """All that the reference describes, by name."""
    return exported() | {name: resolve_name(name) for name in RETURNED}


def exported(package: ModuleType = wgi) -> dict[str, Any]:
    """The classes and functions of every `__all__`, each under the shortest name that it has."""
    members = {f"{package.__name__}.{name}": getattr(package, name) for name in package.__all__}
    found = {name: member for name, member in members.items() if not inspect.ismodule(member)}
    for subpackage in filter(inspect.ismodule, members.values()):
        found |= {
            name: member for name, member in exported(subpackage).items() if member not in found.values()
        }
    return found


def methods(cls: type) -> dict[str, Any]:
    """The public methods and properties that wgi gives a class. An override may inherit its docstring."""
    found: dict[str, Any] = {}
    for base in cls.__mro__:
        for name, member in vars(base).items() if base.__module__.startswith("wgi.") else []:
            # scikit-learn's `available_if` wraps a method in a descriptor.
            member = inspect.unwrap(getattr(member, "__func__", member))
            is_method = inspect.isfunction(member) or isinstance(member, property | cached_property)
            ours = getattr(member, "__module__", "wgi").startswith(("wgi", "functools"))
            if is_method and ours and name[0] != "_" and not (name in found and found[name].__doc__):
                found[name] = member
    return dict(sorted(found.items()))


def faults() -> Iterator[str]:
    """One line for each check that a public docstring fails."""
    seen = set()
    for name, member in public().items():
        parts = methods(member) if inspect.isclass(member) else {}
        for label, part in {name: member, **{f"{name}.{key}": part for key, part in parts.items()}}.items():
            if part in seen:
                continue
            seen.add(part)
            report = validate(get_doc_object(part))
            # Nobody calls an enumeration with the parameters of its metaclass.
            checks = CHECKS - {"PR01"} if inspect.isclass(part) and issubclass(part, Enum) else CHECKS
            place = f"{os.path.relpath(report['file'])}:{report['file_line']}"
            for code, message in report["errors"]:
                if code in checks and not ONLY_PRIVATE.fullmatch(message):
                    yield f"{place}: {label}: {code} {message}"


if __name__ == "__main__":
    lines = [line for line in faults() if any(text in line for text in sys.argv[1:] or [""])]
    print(*lines, f"{len(lines)} faults in public docstrings", sep="\n")
    sys.exit(bool(lines))
