"""The data of a race: sets by name or as a sweep of sizes, with any held-out part."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from wgi.core._engine.lazy import scaled
from wgi.core._engine.process_state import ignoring_warnings
from wgi.core.bags import Bags
from wgi.core.errors import warn
from wgi.core.scaling import instance_spread
from wgi.core.targets import Targets
from wgi.core.types import Array
from wgi.datasets import Dataset, load_digits, make_bags
from wgi.datasets.builtin import BUILT_IN
from wgi.estimators.inspection import decide
from wgi.experiments.evaluate.design import as_dataset
from wgi.experiments.evaluate.folds import checked_folds, make_folds
from wgi.experiments.identity import fingerprint
from wgi.methods.brackets import Variant, variants
from wgi.methods.metrics import class_metrics, default_metric, matrix_metrics
from wgi.solvers.user_code import calling_user, user_code

_MOST_FOLDS = 20
# A built-in set with options, or a function in a file.
_GENERATED = re.compile(rf"({'|'.join(BUILT_IN)})\[|.*\.py:\w+(\[|$)")


def built_in_suite() -> list[Dataset]:
    digits = load_digits()
    return [
        replace(make_bags(200), name="synthetic-200x10"),
        replace(make_bags(500, n_features=15, random_state=1), name="synthetic-500x15"),
        replace(make_bags(150, n_features=8, n_classes=3, random_state=2), name="synthetic-3-classes"),
        replace(digits.subset(np.isin(digits.require_labels(), [3, 8])), name="digits-3-8"),
    ]


def is_generated(source: Any) -> bool:
    """Whether `source` is text such as `synthetic[n_bags=[100,1000]]` or `mine.py:make`, and so no file."""
    return isinstance(source, str) and _GENERATED.match(source) is not None


def datasets_of(source: Any) -> list[Dataset]:
    """The one set that `source` is or names, or each set of its sweep."""
    return list(map(_generated, variants(source))) if is_generated(source) else [as_dataset(source)]


def _generated(variant: Variant) -> Dataset:
    code = user_code(variant.name, "data set")

    def make() -> Dataset:
        function = BUILT_IN[variant.name] if code is None else code.load()
        made = function(**variant.options)
        return made if isinstance(made, Dataset) else Dataset(*made)

    made = calling_user(variant.title, make)
    name = variant.title if code is None else variant._replace(name=code.name).title
    return as_dataset(replace(made, name=name))


@dataclass(frozen=True, eq=False)
class HeldOut:
    bags: Bags
    labels: Array


@dataclass(frozen=True, eq=False)
class RaceData:
    """The training bags and their targets, and any held-out bags. `id` is their fingerprint."""

    bags: Bags
    targets: Targets
    held_out: HeldOut | None
    id: str
    is_raw: bool = True

    @staticmethod
    def of(data: Dataset, holdout: float | None, shared_groups: bool) -> "RaceData":
        if holdout is not None and not data.has_split:
            data = data.training_part()
            data = replace(data, split=_split(data, holdout))
        held_out = None
        if data.has_split:
            (fold,), notes = checked_folds(data, data, make_folds(data), shared_groups=shared_groups)
            for note in notes:
                warn(note)
            test = data.subset(fold.test)
            held_out = HeldOut(test.bags, test.require_labels())
            train = data.subset(fold.train)
        else:
            train = data.training_part()
        targets = Targets.of(train.require_labels(), len(train.bags), train.task)
        identity = fingerprint(train.bags, targets.task, targets.values, held_out and vars(held_out))
        return RaceData(train.bags, targets, held_out, identity)

    def standardized(self) -> "RaceData":
        """All the bags in the standard units of the training instances."""
        spread = instance_spread(self.bags)
        standardize = partial(scaled, mean=spread.mean, scale=spread.scale)
        held_out = self.held_out and HeldOut(standardize(self.held_out.bags), self.held_out.labels)
        identity = fingerprint(self.id, "standardized")
        return RaceData(standardize(self.bags), self.targets, held_out, identity, is_raw=False)

    @property
    def n_bytes(self) -> int:
        """What the training instances take in memory."""
        return self.bags.instances.nbytes if self.bags.in_memory else 0

    @property
    def metric(self) -> str:
        return default_metric(self.targets)

    def held_out_figure(self, scores: Array) -> float:
        """The `metric` of the held-out bags' scores."""
        assert self.held_out is not None
        truth = self.held_out.labels
        task = self.targets.task
        if task == "classification":
            classes = self.targets.names
            return class_metrics(truth, classes[decide(scores)], scores, classes)[self.metric]
        predicted = scores if task == "regression" else (scores >= 0).astype(float)
        return matrix_metrics(task, truth.reshape(scores.shape), predicted, scores)[self.metric]


def _split(data: Dataset, holdout: float) -> Array:
    """About that share of the bags, made of stratified folds that keep groups whole."""
    share = Fraction(holdout).limit_denominator(_MOST_FOLDS)
    with ignoring_warnings("There are too few bags or groups"):
        folds = make_folds(data, folds=share.denominator)
    n_held = min(max(1, round(share * len(folds))), len(folds) - 1)
    held = np.concatenate([fold.test for fold in folds[:n_held]])
    return np.where(np.isin(np.arange(len(data.bags)), held), "test", "train")
