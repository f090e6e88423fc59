"""Whole arrays of ids, labels, parts and groups, as every format must give them to `Dataset`."""

import sys
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.errors import InputError
from wgi.core.types import Array
from wgi.datasets.dataset import exact_array
from wgi.io.faults import quoted

_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_PARTS |= dict.fromkeys(("val", "valid", "validation", "dev"), "val")


def plain_array(values: Any) -> Array:
    """Numbers if all are numbers, else text: an array that NumPy stores without pickle."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biufU":
        return values
    if all(type(value) is str for value in values):
        return np.array(list(values), dtype=str)
    if all(isinstance(value, Real | np.bool_) for value in values):
        numbers = exact_array(list(values))
        exact = [value.item() if isinstance(value, np.generic) else value for value in values]
        if numbers.dtype != object and numbers.tolist() == exact:
            return numbers
    return np.array([value.decode() if isinstance(value, bytes) else str(value) for value in values])


def checked_fields(fields: Mapping[str, Any], n_bags: int, has_gaps: bool = False) -> dict[str, Any]:
    """Whole arrays of ids, labels, split and groups, held to the same rules as a table's columns.

    `has_gaps` says that some bags have no label, and so perhaps no part of the split.
    """
    checked = {}
    for name, given in fields.items():
        if given is None:
            continue
        values = np.asarray(given)
        if values.shape not in ((n_bags,), (n_bags, 1)):
            raise InputError(f"there are {n_bags} bags, but {name} has shape {values.shape}")
        if values.dtype.kind not in "biuUS" and (missing := pd.isna(values.ravel())).any():
            raise InputError(f"{name} has a missing value for bag {np.argmax(missing)}")
        if values.dtype.kind == "U" and values.astype(str).ravel().view(np.uint32).max() > sys.maxunicode:
            raise InputError(f"{name} is damaged: it holds what is no text")
        checked[name] = plain_array(values.ravel())
    if "split" in checked:
        spellings, codes = np.unique(checked["split"], return_inverse=True)
        parts = [part_of(str(spelling)) for spelling in spellings]
        require_parts(parts, lambda code: f"bag {np.argmax(codes == code)}", has_gaps)
        checked["split"] = np.array(parts)[codes]
    if "ids" in checked:
        ids = np.sort(checked["ids"])
        if (repeated := ids[1:] == ids[:-1]).any():
            raise InputError(f"two bags have the id {quoted(ids[np.argmax(repeated)])}")
    return checked


def part_of(cell: str) -> str:
    return _PARTS.get(cell.strip().lower(), cell.strip())


def require_parts(parts: list[str], place: Callable[[int], str], may_be_blank: bool = False) -> None:
    for code, part in enumerate(parts):
        if part not in _PARTS and not (may_be_blank and part == ""):
            raise InputError(f"{place(code)}: the split must be 'train', 'val' or 'test', not {quoted(part)}")
