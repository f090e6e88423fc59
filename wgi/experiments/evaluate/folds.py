"""The train and test parts that every method in a comparison shares."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from wgi.core.errors import InputError, warn
from wgi.core.targets import Targets
from wgi.core.types import Array, Ints
from wgi.datasets.dataset import Dataset, is_usable
from wgi.estimators.copies import join_copies
from wgi.estimators.validation import most_folds, stratified_folds
from wgi.io.faults import flag, listed
from wgi.methods.leaks import check_groups, copies_note, without_copies

_MOST_RANK_BINS = 10


class Fold(NamedTuple):
    repeat: int
    fold: int
    train: Ints
    test: Ints


def make_folds(data: Dataset, *, folds: int = 10, repeats: int = 1, seed: int = 0) -> list[Fold]:
    """The data's own split if it has a test part, else repeated stratified folds that keep groups whole.

    Those folds keep the copies of a bag together too. Bags without a label, and a `val` part, are in no fold.
    """
    used = np.flatnonzero(is_usable(data))
    if data.has_split:
        parts = np.asarray(data.split)[used]
        return [Fold(0, 0, used[parts == "train"], used[parts == "test"])]
    data = data if len(used) == len(data.bags) else data.subset(used)
    targets = Targets.of(data.require_labels(), len(data.bags), data.task)
    if data.groups is not None and targets.task == "classification":
        _require_groups_to_spare(targets, data.groups, data.roles.get("group", "the data's groups"))
    groups = join_copies(data.bags, data.groups)
    found = cross_validation_folds(targets, groups, folds=folds, repeats=repeats, seed=seed)
    return [fold._replace(train=used[fold.train], test=used[fold.test]) for fold in found]


def _require_groups_to_spare(targets: Targets, groups: Array, source: str) -> None:
    """A class of one group is either trained on or tested, never both."""
    is_alone = (pd.Series(groups).groupby(targets.values).nunique() == 1).to_numpy()
    if is_alone.all() or (len(is_alone) == 2 and is_alone.any()):
        raise InputError(
            f"the class {listed(targets.names[is_alone].tolist())} has only one group ({source}), so no fold "
            "can both train and test on it. If the task is to recognise the groups, leave their column out "
            f"with {flag('drop_columns')}"
        )


def checked_folds(
    train: Dataset, tested: Dataset, folds: list[Fold], *, shared_groups: bool
) -> tuple[list[Fold], list[str]]:
    """Folds that the user chose, made safe to test on; and what a report must say of them.

    They index `train` and `tested`. Each test part stays whole, and its copies leave the training part.
    A group on both sides is an error, unless `shared_groups`.
    """
    splits = [(fold.train, fold.test) for fold in folds]
    shared = check_groups(train, tested, splits, shared_groups=shared_groups)
    notes = [shared] if shared else []
    checked = [fold._replace(train=without_copies(train, fold.train, tested, fold.test)) for fold in folds]
    n_copies = [len(fold.train) - len(kept.train) for fold, kept in zip(folds, checked, strict=True)]
    if any(n_copies):
        notes.append(copies_note(*n_copies))
    return checked, notes


def cross_validation_folds(
    labels: Array | Targets, groups: Array | None, *, folds: int, repeats: int = 1, seed: int = 0
) -> list[Fold]:
    if folds < 2 or repeats < 1:
        raise InputError(f"folds must be at least 2 and repeats at least 1, not {folds} and {repeats}")
    targets = Targets.of(labels, len(labels))
    if targets.task == "classification":
        codes = targets.values
        counts = np.bincount(targets.values)
        if counts.min() < 2:
            raise InputError(
                f"class {targets.names.tolist()[counts.argmin()]!r} has only bag {np.argmin(counts[codes])}: "
                "cross-validation needs at least two of each class"
            )
        most = most_folds(codes, groups)
        split = partial(stratified_folds, codes, groups)
    else:
        units = np.arange(len(targets)) if groups is None else np.unique(groups, return_inverse=True)[1]
        most = int(units.max()) + 1
        split = partial(_spread_folds, _marks(targets, folds), units)
    if most < 2:
        raise InputError("all bags are in one group or are copies of each other, so none can be held out")
    if most < folds:
        warn(f"There are too few bags or groups for {folds} folds: using {most}.")
    return [
        Fold(repeat, fold, train, test)
        for repeat, state in enumerate(np.random.SeedSequence(seed).generate_state(repeats))
        for fold, (train, test) in enumerate(split(min(folds, most), int(state)))
        if len(test)
    ]


def _marks(targets: Targets, n_folds: int) -> Array:
    """What to spread over the folds, a column each: the labels, or the bins of each target's ranks."""
    if targets.task == "multilabel":
        return targets.values
    n_bins = np.clip(len(targets) // n_folds, 1, _MOST_RANK_BINS)
    bins = (rankdata(targets.matrix, "min", axis=0) - 1) * n_bins // len(targets)
    return (bins[:, :, None] == np.arange(n_bins)).reshape(len(targets), -1)


def _spread_folds(marks: Array, units: Ints, n_folds: int, seed: int) -> list[tuple[Ints, Ints]]:
    """Deal out the units (bags or groups), those with the rarest marks first.

    Each goes to the fold that so far has the least share of its marks, and of the bags.
    """
    shares = np.zeros((units.max() + 1, marks.shape[1] + 1))
    np.add.at(shares, units, np.column_stack([marks, np.ones(len(marks))]))
    shares /= np.maximum(shares.sum(axis=0), 1)
    # Even sizes count as much as all the marks together.
    shares[:, -1] *= np.sqrt(marks.shape[1])
    order = np.random.default_rng(seed).permutation(len(shares))
    held = np.zeros((n_folds, shares.shape[1]))
    fold_of = np.empty(len(shares), dtype=int)
    for unit in order[np.argsort(-shares[order].max(axis=1), kind="stable")]:
        fold_of[unit] = np.argmin(held @ shares[unit])
        held[fold_of[unit]] += shares[unit]
    return [
        (np.flatnonzero(fold_of[units] != f), np.flatnonzero(fold_of[units] == f)) for f in range(n_folds)
    ]
