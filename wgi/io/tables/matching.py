"""Which id of a table stands for which bag, where the two are spelled differently."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from wgi.core.types import Array, Ints
from wgi.io.notes import loosely


def _without_suffix(name: str) -> str:
    return re.sub(r"\.[A-Za-z]\w{1,3}$", "", name)


def _file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1]


# How the table's ids and the bags' are spelled for each try. A corpus lists `dog.wav` for the bag `dog`.
_SPELLINGS: list[tuple[Callable[[str], str], Callable[[str], str]]] = [
    (str, str),
    (_without_suffix, str),
    (lambda name: _without_suffix(_file_name(name)), str),
    (lambda name: _without_suffix(_without_suffix(_file_name(name))), str),
    (str, _without_suffix),
    (loosely, loosely),
    (lambda name: loosely(_without_suffix(_file_name(name))), loosely),
]


def match_ids(own_ids: Array, ids: Array) -> tuple[Ints, list[str]]:
    """Each bag's place among `own_ids`, or −1; and those of them that matched only loosely."""
    if own_ids.dtype.kind != "U" and ids.dtype.kind != "U":
        return pd.Index(own_ids).get_indexer(ids), []
    own_ids, ids = own_ids.astype(str), ids.astype(str)
    rows, respelled = np.full(len(ids), -1), []
    for spell_own, spell in _SPELLINGS:
        free = np.delete(np.arange(len(own_ids)), rows[rows >= 0])
        left, right = _alone(own_ids, free, spell_own), _alone(ids, np.flatnonzero(rows < 0), spell)
        for name in filter(right.__contains__, left):
            rows[right[name]] = left[name]
            respelled += [own_ids[left[name]]] * (spell is loosely)
    return rows, respelled


def _alone(ids: Array, positions: Ints, spell: Callable[[str], str]) -> dict[str, int]:
    """The positions by spelling, without those that share one."""
    found: dict[str, int] = {}
    for position, name in zip(positions.tolist(), map(spell, ids[positions].tolist()), strict=True):
        found[name] = -1 if name in found else position
    return {name: position for name, position in found.items() if position >= 0}
