"""Cells to numbers, with a message for the first that is not one."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd

from wgi.core.errors import InputError
from wgi.core.labels import means_unknown
from wgi.core.types import Array
from wgi.io.faults import DROP_HINT, flag, quoted

_ANY_NUMBER = re.compile(r"[+\-−]?[.,]?\d[\d.,' \u00a0\u202f]*([eE][+-]?\d+)?")
_SWAP_MARKS = str.maketrans(",.", ".,")


def looks_numeric(text: str) -> bool:
    """Whether `text` is a number in some country's spelling."""
    return _ANY_NUMBER.fullmatch(text) is not None


def looks_missing(text: str) -> bool:
    return means_unknown(text) or text.lower() in ("none", "-")


def is_list(cell: object) -> bool:
    return isinstance(cell, list | tuple) or bool(getattr(cell, "ndim", 0))


def names_nobody(cell: object) -> bool:
    """Whether a cell stands for a blank where a patient's id should be."""
    text = str(cell).strip().lower()
    return looks_missing(text) or text == "unknown"


def as_number(cell: object, decimal: str = ".") -> float:
    """The cell's value, or NaN if it has none."""
    try:
        if isinstance(cell, str):
            # Python alone reads 1_000 as a number.
            text = cell.replace("_", "?").replace("−", "-")
            return float(text.translate(_SWAP_MARKS) if decimal == "," else text)
        # A column of Booleans is a feature, but one among other values is a slip.
        return float(cell) if isinstance(cell, Real | Decimal) and not isinstance(cell, bool) else math.nan
    except (ValueError, OverflowError):
        return math.nan


def why_not_a_number(cell: object, decimal: str | None = None) -> str:
    text = "" if cell is None else str(cell).strip()
    if looks_missing(text):
        return "the value is missing" + (f" ({text!r})" if text and isinstance(cell, str) else "")
    if math.isinf(as_number(cell, decimal or ".")):
        return f"{quoted(text)} is not finite"
    if decimal and isinstance(cell, str) and looks_numeric(text):
        return (
            f"{quoted(cell)} is not a number with the decimal mark {decimal!r}: "
            f"remove thousands separators, or set the mark of a text file with {flag('decimal')}"
        )
    return f"{quoted(text)} is not a number"


def check_bag(array: Array) -> Array:
    if array.ndim == 2 and not array.size:
        raise InputError(f"the bag is empty: its shape is {array.shape}")
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise InputError(f"a bag is a 2-D array of real numbers, not {array.dtype} of shape {array.shape}")
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise InputError(f"row {row}, column {column} (from 0): {why_not_a_number(array[row, column])}")
    return array


def frame_numbers(frame: pd.DataFrame, decimal: str, place: Callable[[int, int], str]) -> Array:
    """All of `frame` as finite numbers, float32 if it is; `place(row, column)` takes its labels."""
    types = frame.dtypes.to_dict()
    numeric = frame.copy(deep=False)
    for column in [column for column, dtype in types.items() if dtype.kind not in "biuf"]:
        numeric[column] = np.array([as_number(cell, decimal) for cell in frame[column].tolist()], np.float64)
    if all(isinstance(dtype, np.dtype) for dtype in types.values()):
        is_single = set(types.values()) == {np.dtype(np.float32)}
        values = numeric.to_numpy(np.float32 if is_single else np.float64)
    else:
        values = numeric.to_numpy(np.float64, na_value=np.nan)
    if np.isfinite(values).all():
        return values
    row, column = np.argwhere(~np.isfinite(values))[0]
    cell = frame.iloc[row, column]
    reason = why_not_a_number(cell, decimal)
    is_misspelt = isinstance(cell, str) and looks_numeric(cell.strip())
    if not np.isfinite(values[:, column]).any() and not is_misspelt:
        reason += f"; if the column is not a feature, {DROP_HINT}"
        if isinstance(cell, str) and not looks_missing(cell.strip()):
            # To drop a person's id of an unusual name would let folds divide people.
            reason += f", but give an id that bags share as {flag('group_column')}"
    raise InputError(f"{place(frame.index[row], frame.columns[column])}: {reason}")
