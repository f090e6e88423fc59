"""Making new data agree with the data that a model was trained on."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.errors import InputError, warn
from wgi.core.labels import check_task, class_key, folded, means_unknown
from wgi.core.targets import Targets
from wgi.core.types import Array
from wgi.datasets import Dataset
from wgi.estimators.features import matched
from wgi.io.faults import flag, listed
from wgi.io.options import Options
from wgi.io.reading import read_with

# What a file or a `Dataset` calls its only target for want of a name.
_GENERIC_NAMES = {"target", "label", "y"}


def targets_of(data: Dataset, task: str | None = None) -> Targets:
    """What there is to learn from `data`, for `task` or else its own."""
    task = task or data.task
    check_task(data.require_labels(), task)
    return Targets.of(data.labels, len(data.bags), task, data.label_names)


def as_y(targets: Targets) -> Array | pd.DataFrame:
    """`targets` as any estimator takes them. Several labels keep their names, for the model's warnings."""
    if targets.task == "multilabel":
        return pd.DataFrame(targets.values, columns=targets.names)
    return targets.labels


def read_to_score(source: Any, feature_names: Sequence[str] | None, **options: Any) -> Dataset:
    """`read` for bags that a model will score. Its features stay features, whatever their names suggest."""
    return read_with(source, Options(**options, model_features=frozenset(feature_names or ())))


def with_features(
    data: Dataset, names: Sequence[str] | None, n_features: int, provenance: Mapping[str, str] | None = None
) -> Dataset:
    """`data` with its bags `matched` to the training features."""
    if names is None and data.carried and data.bags.n_features < n_features:
        raise InputError(
            f"{data.name} has {data.bags.n_features} of the model's {n_features} features. "
            f"It carries {listed(list(data.carried))}: read its table with {flag('feature_columns')}"
        )
    bags = matched(data.bags, n_features, names, provenance, data.name)
    return replace(data, bags=bags, feature_names=bags.feature_names)


def columns_like(data: Dataset, task: str, names: Sequence[str] | None, width: int) -> Array:
    """The labels or numbers of `data` as the `width` training columns, by name where both have names.

    A label that only one side has cannot be scored, and gets a warning. Where `data` is the side that lacks
    it, its column is NaN. To lack a target, or to share no label, is an error.
    """
    found = targets_of(data, task).values.reshape(len(data.bags), -1)
    own = data.label_names
    if names is None or own is None or list(names) == own or _one_is_unnamed(names, own):
        if found.shape[1] != width:
            raise InputError(f"{data.name} has {found.shape[1]} label columns, but the model has {width}")
        return found
    own = _respelled(own, names)
    missing = [name for name in names if name not in own]
    if len(missing) == width or (missing and task == "regression"):
        raise InputError(f"{data.name} lacks the model's label {listed(missing)}; it has {listed(own)}")
    if len(set(own)) < len(own) or len(set(names)) < len(names):
        raise InputError(f"the labels of {data.name} cannot be matched by name, since some names repeat")
    if missing:
        warn(f"{data.name} never names {listed(missing)}: not scored.")
    if extra := [name for name in own if name not in names]:
        warn(f"The model has not learned {listed(extra)} of {data.name}: not scored.")
    return pd.DataFrame(found, columns=own).reindex(columns=names).to_numpy()


def _one_is_unnamed(first: Sequence[str], second: Sequence[str]) -> bool:
    """A `Dataset` makes up names where it has none. Numbers may be real names too, if both sides use them."""
    if set(first) & set(second):
        return False
    for names in (first, second):
        is_numbered = list(names) == [str(position) for position in range(len(names))]
        if is_numbered or (len(names) == 1 and folded(names[0]) in _GENERIC_NAMES):
            return True
    return False


def spelled_like(labels: Array, classes: Array, source: str) -> Array:
    """`labels` as text, in the spelling of `classes`: one file may hold `1.0` or `Cat` for `1` or `cat`.

    Another label is taken for a new class, unless it is a mark such as `NA`, or a training class is missing
    that it may stand for.
    """
    known = classes.astype(str).tolist()
    distinct, positions = np.unique(labels.astype(str), return_inverse=True)
    spelled = _respelled(distinct.tolist(), known)
    if unknown := [label for label in spelled if label not in known]:
        cause = f"label {listed(unknown)} of {source} is not among the training classes ({listed(known)})"
        is_a_mark = any(map(means_unknown, unknown))
        if is_a_mark or not set(known) <= set(spelled):
            raise InputError(
                f"the {cause}: spell it as in training, or leave its bags out with "
                "--missing-label (missing_labels=)"
            )
        warn(f"The {cause}, so those bags count as wrong.")
    return np.array(spelled)[positions]


def _respelled(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """Each of `names` as the one `known` name that differs only in case, spaces or a number's notation."""
    spellings: dict[Hashable, list[str]] = {}
    for name in known:
        spellings.setdefault(_meaning(name), []).append(name)
    respelled = []
    for name in names:
        matches = spellings.get(_meaning(name), [])
        respelled.append(matches[0] if len(matches) == 1 else name)
    return respelled


def _meaning(name: str) -> Hashable:
    return class_key(" ".join(folded(name).split()))


def usual_positive(labels: Array) -> str:
    """The later label, except that numbers go by value: as text, `+1` would sort before `-1`."""
    names = np.unique(labels).astype(str).tolist()
    values = {key: name for name in names if isinstance(key := class_key(name), Decimal)}
    return values[max(values)] if len(values) == len(names) else names[-1]
