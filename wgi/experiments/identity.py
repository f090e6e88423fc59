"""Fingerprints of data, models and solvers, by which a stored result is known to be of the same run."""

import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from joblib.externals.loky.backend.reduction import dumps

from wgi import __version__
from wgi.core.bags import Bags

# What follows this in a fingerprint tells one version of a thing from another.
VERSION_MARK = "~"


def fingerprint(*values: Any) -> str:
    """The same in any process for equal plain values, arrays, bags and objects of wgi's own classes.

    Anything else, such as a function or another library's model, may depend on what cannot be seen. Then
    the fingerprint ends in a version that never recurs, so no stored result is taken for it. The part
    before that is from its pickle: enough to let its new rows replace its old ones, but not to trust them.
    """
    digest = hashlib.sha256()
    unsure = list[Any]()
    for piece in _pieces(values, unsure):
        digest.update(piece if isinstance(piece, bytes) else f"{len(piece)}:{piece}".encode(errors="replace"))
    if not unsure:
        return digest.hexdigest()[:16]
    try:
        digest.update(dumps(unsure))
    # A user's object may fail to pickle in any way.
    except Exception:
        digest.update(uuid4().bytes)
    return f"{digest.hexdigest()[:16]}{VERSION_MARK}{uuid4().hex}"


@cache
def own_code() -> str:
    """The fingerprint of wgi's own code, which an upgrade or an edit to a clone changes."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return fingerprint(__version__, [path.read_text(encoding="utf-8") for path in files])


@cache
def installed_libraries() -> str:
    """The fingerprint of every library's version, since a user's code may depend on any."""
    return fingerprint(sorted({f"{library.name} {library.version}" for library in distributions()}))


def _pieces(value: Any, unsure: list[Any]) -> Iterator[str | bytes]:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (str, bytes, bool, int, float):
        yield repr(value)
    elif isinstance(value, Bags):
        yield from _pieces((value.offsets, value.n_features), unsure)
        yield from (block.load().instances.tobytes() for _, block in value._blocks())
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield from (f"{value.dtype}{value.shape}", value.tobytes())
    elif (parts := _parts(value)) is None:
        unsure.append(value)
    else:
        yield f"{len(parts)} parts"
        for part in parts:
            yield from _pieces(part, unsure)


def _parts(value: Any) -> list[Any] | None:
    """All that makes up `value`, or None if that is not known."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, np.ndarray):
        return [value.tolist() if value.dtype == object else repr(value.tolist())]
    if isinstance(value, dict):
        return sorted(value.items(), key=lambda item: str(item[0]))
    kind = value if isinstance(value, type) else type(value)
    if not kind.__module__.startswith("wgi."):
        return None
    return [kind.__qualname__] if value is kind else [kind, vars(value) or repr(value)]
