"""The train and test parts that every method in a comparison shares."""

import warnings
from typing import NamedTuple

import numpy as np

from wgi.core.labels import encode_labels
from wgi.core.types import Array, Ints
from wgi.datasets import Dataset
from wgi.estimators.validation import most_folds, stratified_folds


class Fold(NamedTuple):
    repeat: int
    fold: int
    train: Ints
    test: Ints


def make_folds(data: Dataset, *, folds: int = 10, repeats: int = 1, seed: int = 0) -> list[Fold]:
    """The data's own split if it has a test part, else repeated stratified folds that keep groups whole."""
    if data.has_split:
        return [Fold(0, 0, np.flatnonzero(data.split == "train"), np.flatnonzero(data.split == "test"))]
    return cross_validation_folds(data.require_labels(), data.groups, folds=folds, repeats=repeats, seed=seed)


def cross_validation_folds(
    labels: Array, groups: Array | None, *, folds: int, repeats: int = 1, seed: int = 0
) -> list[Fold]:
    if folds < 2 or repeats < 1:
        raise ValueError(f"folds must be at least 2 and repeats at least 1, not {folds} and {repeats}")
    classes, codes = encode_labels(labels, len(labels))
    counts = np.bincount(codes)
    if counts.min() < 2:
        raise ValueError(
            f"class {classes.tolist()[counts.argmin()]!r} has only bag {np.argmin(counts[codes])}: "
            "cross-validation needs at least two of each class"
        )
    most = most_folds(codes, groups)
    if most < 2:
        raise ValueError("all bags are in one group, so none can be held out")
    if most < folds:
        warnings.warn(f"There are too few bags or groups for {folds} folds: using {most}.", stacklevel=2)
    return [
        Fold(repeat, fold, train, test)
        for repeat, state in enumerate(np.random.SeedSequence(seed).generate_state(repeats))
        for fold, (train, test) in enumerate(stratified_folds(codes, groups, min(folds, most), int(state)))
        if len(test)
    ]
