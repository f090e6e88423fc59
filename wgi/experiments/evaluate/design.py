"""What all methods of a comparison share: the bags to train and test on, their truth, and the folds."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from numbers import Integral
from typing import Any

import numpy as np

from wgi.core.errors import InputError, warn
from wgi.core.targets import Targets
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset, ids_of, usable_part
from wgi.estimators.copies import first_copies
from wgi.experiments.evaluate.folds import Fold, checked_folds, make_folds
from wgi.experiments.evaluate.given_folds import given_folds
from wgi.experiments.identity import fingerprint, own_code
from wgi.io.faults import counted
from wgi.io.reading import read
from wgi.methods.alignment import columns_like, read_to_score, spelled_like, targets_of, with_features

_LIBRARIES = ("numpy", "scipy", "scikit-learn")


@dataclass(frozen=True, eq=False)
class Design:
    """The `folds` index `train` and `tested`, which are one data set unless there is a test file.

    `targets` are those of `train`, and `truth` is what the predictions for `tested` are held against.
    The intervals count the `units` of `tested`, which came from `grouped_by`; or else its bags.
    """

    train: Dataset
    targets: Targets
    tested: Dataset
    truth: Array
    folds: list[Fold]
    units: Array | None
    grouped_by: str | None
    notes: list[str]

    @staticmethod
    def of(
        data: Any, test: Any, task: str | None, *, folds: Any, repeats: int, seed: int, shared_groups: bool
    ) -> "Design":
        if not isinstance(folds, Integral):
            if test is not None or repeats != 1:
                raise InputError("given folds say what to test and how often: leave out test and repeats")
            return Design._on_given(_read(data, task), task, folds, shared_groups=shared_groups)
        train = as_dataset(data, task)
        if test is not None:
            train = _part_of(train, "train")
        # The labels are judged once, as a whole: a fold's share of them could look otherwise.
        targets = targets_of(train, task)
        if test is None:
            tested = train
            parts = make_folds(
                replace(train, task=targets.task), folds=int(folds), repeats=repeats, seed=seed
            )
        else:
            if not isinstance(test, Dataset | tuple):
                test = read_to_score(test, train.feature_names, task=targets.task)
            tested = _part_of(as_dataset(test), "test")
            tested = with_features(tested, train.feature_names, train.bags.n_features, train.provenance)
            parts = [Fold(0, 0, np.arange(len(train.bags)), np.arange(len(tested.bags)))]
        truth = _truth(train, targets, tested)
        notes: list[str] = []
        if test is not None or train.has_split:
            parts, notes = checked_folds(train, tested, parts, shared_groups=shared_groups)
        units, grouped_by = _units(tested, parts)
        return Design(train, targets, tested, truth, parts, units, grouped_by, notes)

    @staticmethod
    def _on_given(data: Dataset, task: str | None, folds: Any, *, shared_groups: bool) -> "Design":
        if data.split is not None:
            warn(f"{data.name} has a split of its own, which the given folds replace.")
        parts, notes = given_folds(data, folds)
        used = np.unique(np.concatenate([part for fold in parts for part in (fold.train, fold.test)]))
        if n_unused := len(data.bags) - len(used):
            notes = [*notes, f"Neither trained nor tested on in any fold: {counted(n_unused, 'bag')}."]
            data = replace(data, ids=ids_of(data)).subset(used)
        parts = [
            fold._replace(train=used.searchsorted(fold.train), test=used.searchsorted(fold.test))
            for fold in parts
        ]
        targets = targets_of(data, task)
        parts, leaks = checked_folds(data, data, parts, shared_groups=shared_groups)
        truth = _truth(data, targets, data)
        return Design(data, targets, data, truth, parts, *_units(data, parts), [*notes, *leaks])

    @property
    def training_targets(self) -> Targets:
        """The targets of the bags that some fold trains on."""
        return self.targets[np.unique(np.concatenate([fold.train for fold in self.folds]))]

    def fingerprint(self) -> str:
        """Of all but the method and the fold that an outcome depends on, the code included."""
        code = own_code(), [version(name) for name in _LIBRARIES]
        training = self.train.bags, self.targets, self.train.groups
        test_bags = None if self.tested is self.train else self.tested.bags
        return fingerprint(code, training, test_bags, self.truth, ids_of(self.tested), self.units)


def as_dataset(data: Any, task: str | None = None) -> Dataset:
    return usable_part(_read(data, task))


def _read(data: Any, task: str | None) -> Dataset:
    if isinstance(data, tuple) and len(data) == 2:
        data = Dataset(*data)
    return data if isinstance(data, Dataset) else read(data, task=task)


def _part_of(data: Dataset, part: str) -> Dataset:
    if not data.has_split:
        return data
    warn(f"{data.name} has a split of its own, so only its {part} part is used.")
    return data.subset(np.asarray(data.split) == part)


def _truth(train: Dataset, targets: Targets, test: Dataset) -> Array:
    """Classes as text, or else (n, columns) in the training order."""
    if targets.task != "classification":
        return columns_like(test, targets.task, train.label_names, targets.n_scores)
    if test is train:
        return targets.labels.astype(str)
    if test.require_labels().shape[1:] > (1,):
        raise InputError(f"{test.name} has several labels a bag, but {train.name} has one class")
    return spelled_like(test.require_labels(), targets.names, test.name)


def _units(tested: Dataset, folds: list[Fold]) -> tuple[Array | None, str | None]:
    """The groups or, without any, each bag's first copy: a copy is no further evidence."""
    if tested.groups is not None:
        return tested.groups, tested.roles.get("group", "the data's groups")
    originals = first_copies(tested.bags)
    held_out = np.unique(np.concatenate([fold.test for fold in folds]))
    if len(np.unique(originals[held_out])) == len(held_out):
        return None, None
    return originals, "identical bags"
