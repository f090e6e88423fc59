"""Folds that keep groups whole, for estimators that tune themselves."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from wgi.core._engine.limits import require_memory
from wgi.core._engine.process_state import ignoring_warnings
from wgi.core.errors import InputError
from wgi.core.labels import is_missing
from wgi.core.targets import Targets
from wgi.core.types import Array, Floats, Ints
from wgi.estimators.copies import Copies

_TUNING_FOLDS = 4
_ENOUGH_HELD_OUT = 250


class Fold(NamedTuple):
    """The positions of the bags to fit on, and of those to hold out. Together they are all the bags."""

    train: Ints
    test: Ints

    def inside(self, weights: Floats) -> Floats:
        """`weights`, with 0 for the held-out bags. That leaves them out, and lets folds share their work."""
        return np.where(np.isin(np.arange(len(weights)), self.test), 0.0, weights)


def most_folds(codes: Ints, groups: Array | None) -> int:
    if isinstance(groups, Copies):
        return most_folds(codes[np.unique(groups, return_index=True)[1]], None)
    largest_class = int(np.bincount(codes).max())
    return largest_class if groups is None else min(largest_class, len(np.unique(groups)))


def stratified_folds(
    codes: Ints, groups: Array | None, n_folds: int, seed: int | None
) -> list[tuple[Ints, Ints]]:
    """Shuffled (train, test) indices that keep groups whole."""
    if isinstance(groups, Copies):
        # Dealing out the distinct bags is far quicker than balancing as many groups.
        return folds_of_groups(lambda firsts: stratified_folds(codes[firsts], None, n_folds, seed), groups)
    splitter = (StratifiedKFold if groups is None else StratifiedGroupKFold)(
        n_folds, shuffle=True, random_state=seed
    )
    # A class smaller than the number of folds is simply absent from some test parts.
    with ignoring_warnings("The least populated class|The number of unique classes"):
        return list(splitter.split(codes, codes, groups))


def folds_of_groups(
    split: Callable[[Ints], Iterable[tuple[Ints, Ints]]], groups: Array
) -> list[tuple[Ints, Ints]]:
    """`split` deals out the first bag of each group, given their positions, and the others go with it."""
    _, firsts, codes = np.unique(np.asarray(groups), return_index=True, return_inverse=True)
    leaders = firsts[codes]
    firsts = np.sort(firsts)

    def members(chosen: Ints) -> Ints:
        return np.flatnonzero(np.isin(leaders, firsts[chosen]))

    return [(members(train), members(test)) for train, test in split(firsts)]


def inner_folds(targets: Targets, groups: Array | None, n_folds: int, seed: int | None) -> list[Fold]:
    """Up to `n_folds` folds whose training parts have something to learn, and hold every class.

    So a class or label of one bag is never held out, and nor is the rest of its group.
    """
    codes = targets.values if targets.task == "classification" else np.zeros(len(targets), dtype=np.int64)
    n_folds = min(n_folds, most_folds(codes, groups))
    require_memory(2.0 * n_folds * len(codes), f"Making {n_folds:,} inner folds", "Use fewer.")
    folds = []
    for train, test in stratified_folds(codes, groups, n_folds, seed) if n_folds > 1 else []:
        can_leave = np.isin(codes[test], codes[train])
        if targets.task == "multilabel":
            is_lacking = ~targets[train].varying
            can_leave = (targets.values[test] == targets.values[train[0]])[:, is_lacking].all(axis=1)
        if groups is not None:
            can_leave = ~np.isin(groups[test], groups[test[~can_leave]])
        inside = np.union1d(train, test[~can_leave])
        if can_leave.any() and targets[inside].varying.any():
            folds.append(Fold(inside, test[can_leave]))
    return folds


def tuning_folds(targets: Targets, groups: Array | None, seed: int | None) -> list[Fold]:
    """Of a few `inner_folds`, as many as hold out enough bags to rank a few settings or models.

    There are none if the bags are too few. If it is the groups that leave none, that is an error.
    """
    folds = inner_folds(targets, groups, _TUNING_FOLDS, seed)
    is_grouped = groups is not None and not isinstance(groups, Copies)
    if not folds and is_grouped and inner_folds(targets, None, _TUNING_FOLDS, seed):
        raise too_few_groups(targets, groups)
    return folds[: 1 + np.searchsorted(np.cumsum([len(test) for _, test in folds]), _ENOUGH_HELD_OUT)]


def too_few_groups(targets: Targets, groups: Any) -> InputError:
    n_groups = len(np.unique(groups))
    if n_groups == 1:
        cause = "all training bags are in one group"
    elif targets.task == "classification":
        cause = f"each of the {n_groups} training groups holds all the bags of some class"
    else:
        cause = f"the targets vary only between the {n_groups} training groups"
    return InputError(
        f"no group can be held out to validate the model, since {cause}; groups that share a copy of a bag "
        "count as one. Give more groups or finer ones (groups=, --group-column), or use a method that "
        "validates nothing, such as mean with a given C"
    )


def checked_groups(groups: ArrayLike | None, n_bags: int) -> Array | None:
    """One group for each bag, of types that can be sorted."""
    if groups is None:
        return None
    # NumPy would turn the number 1 beside the text "1" into one group.
    entries = np.asanyarray(groups, dtype=None if isinstance(groups, np.ndarray) else object)
    if entries.ndim != 1:
        raise InputError(f"groups must have one entry for each bag, but has the shape {entries.shape}")
    if len(entries) != n_bags:
        raise InputError(f"there are {n_bags} bags but {len(entries)} groups entries")
    if (missing := is_missing(entries)).any():
        raise InputError(f"the group of bag {np.argmax(missing)} is missing")
    if entries.dtype == object:
        _require_one_type(entries)
    return np.asanyarray(groups)


def _require_one_type(groups: Array) -> None:
    is_text = np.array([isinstance(group, str) for group in groups])
    if is_text.any() and not is_text.all():
        text = np.argmax(is_text)
        other = np.argmin(is_text)
        raise InputError(
            f"the groups mix types: bag {text} has the text {groups[text]!r}, but bag {other} has "
            f"{groups[other]!r}. Give all as text, or all as numbers"
        )
