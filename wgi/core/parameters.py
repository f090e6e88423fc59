"""Checks on numeric parameters, with messages that name them."""

import math
from numbers import Integral, Real
from typing import Any


def check_number(
    name: str,
    value: Any,
    *,
    allow_zero: bool = False,
    allow_infinite: bool = False,
    at_most: float = math.inf,
) -> float:
    """`value` as a positive float."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (number >= 0 if allow_zero else number > 0) or number > at_most:
        kind = "a number of at least 0" if allow_zero else "a positive number"
        limit = "" if at_most == math.inf else f" and at most {at_most:g}"
        raise ValueError(f"{name} must be {kind}{limit}, not {value!r}")
    if number == math.inf and not allow_infinite:
        raise ValueError(f"{name} must be finite")
    return number


def check_count(name: str, value: Any, *, at_least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < at_least:
        raise ValueError(f"{name} must be a whole number of at least {at_least}, not {value!r}")
    return int(value)
