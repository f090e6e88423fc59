"""Telling a mistake that wgi reports on purpose from a ValueError that nobody foresaw."""

import traceback
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]


def is_mistake(error: ValueError) -> bool:
    """Whether one of wgi's own `raise` statements is where `error` began."""
    if hasattr(error, "is_mistake"):
        return error.is_mistake
    if type(error).__module__.startswith("wgi."):
        return True
    origin = traceback.extract_tb(error.__traceback__)[-1]
    return Path(origin.filename).is_relative_to(_PACKAGE) and (origin.line or "").startswith("raise ")


def placed(error: ValueError, place: str) -> ValueError:
    """`error` with `place` before its message. It keeps its kind, also on the way to another process."""
    longer = ValueError(f"{place}: {error}")
    vars(longer)["is_mistake"] = is_mistake(error)
    return longer
