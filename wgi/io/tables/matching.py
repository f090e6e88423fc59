"""Matching the ids that a table lists with those of the bags."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from wgi.core.types import Array, Ints
from wgi.io.rules.groups import loosely


def _without_suffix(name: str) -> str:
    return re.sub(r"\.[A-Za-z]\w{1,3}$", "", name)


def _stem(path: str) -> str:
    return _without_suffix(re.split(r"[/\\]", path)[-1])


# How the table's ids and the bags' are spelled for each try. A corpus lists `dog.wav` for the bag `dog`.
_SPELLINGS: list[tuple[Callable[[str], str], Callable[[str], str]]] = [
    (str, str),
    (_without_suffix, str),
    (_stem, str),
    (lambda name: _without_suffix(_stem(name)), str),
    (str, _without_suffix),
    (loosely, loosely),
    (lambda name: loosely(_stem(name)), loosely),
]


def match_ids(listed_ids: Array, ids: Array) -> tuple[Ints, list[str]]:
    """Each bag's place among `listed_ids`, or −1; and those of them that matched only loosely."""
    if listed_ids.dtype.kind != "U" and ids.dtype.kind != "U":
        return pd.Index(listed_ids).get_indexer(ids), []
    rows = pd.Series(listed_ids.astype(str))
    bags = pd.Series(ids.astype(str))
    places = np.full(len(ids), -1)
    respelled = []
    for spell_row, spell_bag in _SPELLINGS:
        pairs = _alone(rows, spell_row, "row").merge(_alone(bags, spell_bag, "bag"), on="id")
        places[pairs["bag"]] = pairs["row"]
        if spell_bag is loosely:
            respelled += rows[pairs["row"]].tolist()
        rows = rows.drop(pairs["row"])
        bags = bags.drop(pairs["bag"])
    return places, respelled


def _alone(ids: pd.Series, spell: Callable[[str], str], side: str) -> pd.DataFrame:
    """Each id's spelling and position, without those that share a spelling."""
    spelled = ids.map(spell).astype(object).drop_duplicates(keep=False)
    return pd.DataFrame({"id": spelled, side: spelled.index})


def count_differently(first: Array, second: Array) -> bool:
    """Whether one list of ids is numbered from 0, and the other from 1 to one past its end."""
    lower, higher = sorted([_numbers(first), _numbers(second)])
    return lower[:1] == [0] and higher[:1] == [1] and lower[-1] + 1 in higher


def _numbers(ids: Array) -> list[int]:
    """In order, such as the 7 of `7` or `slide_007.svs`."""
    matches = (re.fullmatch(r"\D*([0-9]+)", _stem(str(name))) for name in ids.tolist())
    return sorted({int(match[1]) for match in matches if match})
