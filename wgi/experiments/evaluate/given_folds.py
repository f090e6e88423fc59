"""Folds that the user gives: a splitter, pairs of positions, a column, or CLAM's files of splits."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wgi.core.errors import InputError
from wgi.core.types import Array, Ints
from wgi.datasets.dataset import Dataset, ids_of
from wgi.experiments.evaluate.folds import Fold
from wgi.io.faults import counted, flag, listed, naming, quoted
from wgi.io.files import AnyPath
from wgi.io.formats.delimited import find_separator, split_rows
from wgi.io.formats.text_file import open_text
from wgi.io.options import Options
from wgi.io.roles import CARRY_MARK, is_among
from wgi.io.rules.fields import part_of
from wgi.io.rules.groups import loosely
from wgi.io.tables.cells import looks_missing
from wgi.io.tables.matching import count_differently, match_ids
from wgi.methods.leaks import span

# CLAM also writes `splits_0_bool.csv` and `splits_0_descriptor.csv`, which say nothing more.
_SPLIT_FILE = re.compile(r"splits?_([0-9]+)\.csv", re.IGNORECASE)
# As in scikit-learn's `PredefinedSplit`.
_NEVER_TESTED = "-1"


class GivenFolds(NamedTuple):
    """Folds that index all the bags of a data set, and what a report must say of them."""

    folds: list[Fold]
    notes: Sequence[str] = ()


def given_folds(data: Dataset, folds: Any) -> GivenFolds:
    """`folds` is a splitter, (train, test) pairs, or the path of CLAM's files."""
    if isinstance(folds, GivenFolds):
        return folds
    if isinstance(folds, str | os.PathLike):
        return clam_folds(data, folds)
    if hasattr(folds, "split"):
        # Classes with None among them cannot be sorted.
        y = data.labels if data.labels is None or data.labels.dtype != object else data.labels.astype(str)
        folds = folds.split(np.arange(len(data.bags))[:, None], y, data.groups)
    wanted = "folds must be a number, a splitter, a list of (train, test) pairs or a folder of splits"
    if not isinstance(folds, Iterable):
        raise InputError(f"{wanted}, not {folds!r}")
    found = []
    for number, pair in enumerate(folds):
        if not isinstance(pair, Sequence | np.ndarray) or len(pair) != 2:
            raise InputError(f"{wanted}, but its item {number} is no pair")
        with naming(f"fold {number}"):
            found.append(_fold(data, number, *(_positions(part, len(data.bags)) for part in pair)))
    if not found:
        raise InputError(f"{wanted}, but it is empty")
    return GivenFolds(found)


def _positions(part: Any, n_bags: int) -> Ints:
    values = np.asarray(part)
    if values.dtype == bool and values.shape == (n_bags,):
        return np.flatnonzero(values)
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
        raise InputError(f"a part must be positions, or a mask of the {n_bags} bags")
    if (is_outside := (values < 0) | (values >= n_bags)).any():
        raise InputError(f"positions run from 0 to {n_bags - 1}, but one is {values[is_outside][0]}")
    return values.astype(np.int64)


def _fold(data: Dataset, number: int, train: Ints, test: Ints) -> Fold:
    """Without the bags that lack a label."""
    if data.labels is None:
        data.require_labels()
    ids = ids_of(data)
    if len(both := np.intersect1d(train, test)):
        raise InputError(f"both its train and its test part have the bag {listed(ids[both].tolist(), 3)}")
    if (is_repeated := pd.Index(test).duplicated()).any():
        raise InputError(f"its test part has the bag {quoted(ids[test[is_repeated][0]])} twice")
    fold = Fold(0, number, train[data.labelled[train]], test[data.labelled[test]])
    if not (len(fold.train) and len(fold.test)):
        raise InputError(f"its {'test' if len(fold.train) else 'train'} part has no bag with a label")
    return fold


def column_folds(data: Dataset, name: str) -> GivenFolds:
    """A fold for each value of a carried column, which tests the bags that have that value."""
    values = _by_bag(data, name)
    is_blank = np.array(list(map(looks_missing, values)))
    names = sorted(set(values[~is_blank].tolist()) - {_NEVER_TESTED}, key=lambda text: (len(text), text))
    if {"train", "test"} & set(map(part_of, names)):
        raise InputError(f"{quoted(name)} has {listed(names)}: that is a split, for {flag('split_column')}")
    if not names:
        raise InputError(f"{quoted(name)} puts no bag in a fold")
    words = [text for text in names if not text.isdecimal()]
    # A spreadsheet's error or a slip among numbers would be tested as a fold of its own.
    if len(words) == 1 < len(names) and len(strays := ids_of(data)[values == words[0]]) == 1:
        raise InputError(f"{quoted(name)} has numbers of folds, but {words[0]!r} for bag {quoted(strays[0])}")
    are_numbers = not words
    folds = []
    for place, text in enumerate(names):
        train = np.flatnonzero((values != text) & ~is_blank)
        with naming(f"fold {quoted(text)} of {quoted(name)}"):
            folds.append(
                _fold(data, int(text) if are_numbers else place, train, np.flatnonzero(values == text))
            )
    notes = [] if are_numbers else [f"The folds, from 0, test {quoted(name)} {listed(names, len(names))}."]
    if n_kept := int(np.sum(values == _NEVER_TESTED)):
        notes.append(
            f"Always trained on, and never tested: {counted(n_kept, 'bag')} of fold {_NEVER_TESTED}."
        )
    return GivenFolds(folds, notes)


def _by_bag(data: Dataset, name: str) -> Array:
    """The column's value for each bag, as text in one spelling."""
    spellings = [name, name.removeprefix(CARRY_MARK), f"column_{name}"]
    columns = [data.carried[key] for key in data.carried if is_among(key, spellings)] if data.carried else []
    if columns:
        values = columns[0].reshape(data.bags.n_instances, -1)
        codes = pd.factorize(values.ravel())[0].reshape(values.shape)
        firsts = data.bags.offsets[:-1]
        rows = np.flatnonzero((codes != np.repeat(codes[firsts, :1], data.bags.sizes, axis=0)).any(axis=1))
        if len(rows):
            bag = ids_of(data)[np.searchsorted(firsts, rows[0], side="right") - 1]
            raise InputError(
                f"bag {quoted(bag)} has several values of {quoted(name)}, but can be in one fold only"
            )
        values = values[firsts, 0]
    elif data.groups is not None and quoted(name).casefold() in data.roles.get("group", "").casefold():
        values = data.groups
    else:
        raise InputError(f"--fold-column names no column of {data.name}: {name!r}")
    if values.dtype.kind == "f" and (values % 1 > 0).any():
        raise InputError(f"{quoted(name)} has {values[values % 1 > 0][0]}, which is no number of a fold")
    return np.array([loosely(str(value)).removesuffix(".0") for value in values.tolist()])


def clam_folds(data: Dataset, path: AnyPath, encoding: str = "utf-8") -> GivenFolds:
    """A fold for each `splits_<number>.csv` of a folder, or for one such file. Its `val` part is not used."""
    path = Path(path)
    files = [(0, path)]
    if path.is_dir():
        files = sorted(
            (int(n[1]), file) for file in path.iterdir() if (n := _SPLIT_FILE.fullmatch(file.name))
        )
    if not files or len(dict(files)) < len(files):
        raise InputError(f"{path} must have one file for each fold: splits_0.csv, splits_1.csv and so on")
    folds = []
    n_skipped = []
    for number, file in files:
        with naming(file):
            parts = _listed_ids(file, encoding)
            bags = {part: np.flatnonzero(match_ids(own, ids_of(data))[0] >= 0) for part, own in parts.items()}
            n_found = sum(map(len, bags.values()))
            every = np.concatenate(list(parts.values()))
            _require_match(data, every, n_found)
            folds.append(_fold(data, number, bags["train"], bags["test"]))
        n_skipped.append(len(every) - n_found)
    if not any(n_skipped):
        return GivenFolds(folds)
    return GivenFolds(folds, [f"Skipped in each split, for want of a bag: {span(n_skipped, 'listed id')}."])


def _listed_ids(file: Path, encoding: str) -> dict[str, Array]:
    """The ids under each of the headings `train`, `test` and, if it is there, `val`."""
    with open_text(file, encoding) as text:
        lines = text.readlines()
    rows = split_rows(lines, find_separator(lines, Options()))
    headers = (list(map(part_of, cells)) for _, cells in rows)
    header = next((names for names in headers if names.count("train") == names.count("test") == 1), None)
    if header is None:
        raise InputError("it needs a column `train` and a column `test` that list bags' ids, as CLAM writes")
    parts: dict[str, dict[str, None]] = {part: {} for part in header if part in ("train", "val", "test")}
    for number, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"line {number} has more cells than the header")
        for part, cell in zip(header, cells, strict=False):
            if part in parts and not looks_missing(cell):
                parts[part][cell] = None
    return {part: np.array(list(ids), dtype=str) for part, ids in parts.items()}


def _require_match(data: Dataset, listed_ids: Array, n_found: int) -> None:
    """The data may be a part of what the splits list, or the reverse. Otherwise these are other ids."""
    ids = ids_of(data)
    if not len(listed_ids):
        raise InputError("it lists no ids")
    if 2 * n_found <= min(len(listed_ids), len(ids)):
        raise InputError(
            f"of its {counted(len(listed_ids), 'id')}, such as {listed(listed_ids[:2].tolist())}, only "
            f"{n_found:,} are those of bags of {data.name}, such as {listed(ids[:2].tolist())}"
        )
    if n_found < min(len(listed_ids), len(ids)) and count_differently(listed_ids, ids):
        raise InputError("of its ids and the bags', one list counts from 0 and the other from 1: renumber it")
