"""The train and test parts that every method in a comparison shares, and what leaks between them."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from wgi.core.errors import InputError, warn
from wgi.core.targets import Targets
from wgi.core.types import Array, Ints
from wgi.datasets.dataset import Dataset, ids_of, is_usable
from wgi.estimators.validation import most_folds, stratified_folds
from wgi.io.faults import counted, listed
from wgi.io.notes import loosely, warn_of_shared_groups
from wgi.io.tables.columns import PEOPLE

_MOST_RANK_BINS = 10
_PERSON = re.compile(f"{PEOPLE}|case.?id", re.IGNORECASE)


class Fold(NamedTuple):
    repeat: int
    fold: int
    train: Ints
    test: Ints


def make_folds(data: Dataset, *, folds: int = 10, repeats: int = 1, seed: int = 0) -> list[Fold]:
    """The data's own split if it has a test part, else repeated stratified folds that keep groups whole.

    Bags without a label, and a `val` part, are in no fold.
    """
    used = np.flatnonzero(is_usable(data))
    if data.has_split:
        parts = np.asarray(data.split)[used]
        return [Fold(0, 0, used[parts == "train"], used[parts == "test"])]
    data = data if len(used) == len(data.bags) else data.subset(used)
    targets = Targets.of(data.require_labels(), len(data.bags), data.task)
    found = cross_validation_folds(targets, data.groups, folds=folds, repeats=repeats, seed=seed)
    return [fold._replace(train=used[fold.train], test=used[fold.test]) for fold in found]


def warn_of_leaks(train: Dataset, tested: Dataset, folds: list[Fold]) -> None:
    """Of groups and of identical bags on both sides of `folds`, which index `train` and `tested`."""
    if train.groups is not None and tested.groups is None:
        warn(
            f"{train.name} has groups but {tested.name} has none, so they may share some unseen, and the "
            "interval counts the test bags as independent."
        )
    ours = _owners(train)
    theirs = _owners(tested)
    # Folds of our own making keep groups whole.
    if len(folds) == 1 and ours is not None and theirs is not None:
        # Two files may write one id as 7 and as 007.
        spell = str if tested is train else loosely
        warn_of_shared_groups(ours[folds[0].train], theirs[folds[0].test], spell)
    hashes = {
        part: np.array([hash(bag.tobytes()) for _, block in part.bags._blocks() for bag in block.load()])
        for part in {train, tested}
    }
    seen = [fold.test[np.isin(hashes[tested][fold.test], hashes[train][fold.train])] for fold in folds]
    if copies := ids_of(tested)[np.unique(np.concatenate(seen))].tolist():
        warn(
            f"There are identical bags in both train and test, which flatters every score: "
            f"{counted(len(copies), 'test bag')}, {listed(copies)}. Remove the copies, or group them."
        )


def _owners(data: Dataset) -> Array | None:
    """The groups; or the ids, where a bag is a person. Other ids often start again in each file."""
    return data.ids if data.groups is None and _PERSON.search(data.roles.get("bag", "")) else data.groups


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
        raise InputError("all bags are in one group, so none can be held out")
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
