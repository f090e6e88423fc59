"""Folds inside the training data, for estimators that tune themselves; and how groups reach them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context, get_config
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from wgi.core._engine.limits import require_memory
from wgi.core._engine.process_state import ignoring_warnings
from wgi.core.errors import InputError
from wgi.core.labels import is_missing
from wgi.core.targets import Targets
from wgi.core.types import Array, Floats, Ints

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
    largest_class = int(np.bincount(codes).max())
    return largest_class if groups is None else min(largest_class, len(np.unique(groups)))


def stratified_folds(
    codes: Ints, groups: Array | None, n_folds: int, seed: int | None
) -> list[tuple[Ints, Ints]]:
    """Shuffled (train, test) indices that keep groups whole."""
    splitter = (StratifiedKFold if groups is None else StratifiedGroupKFold)(
        n_folds, shuffle=True, random_state=seed
    )
    # A class smaller than the number of folds is simply absent from some test parts.
    with ignoring_warnings("The least populated class|The number of unique classes"):
        return list(splitter.split(codes, codes, groups))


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
    """Of a few `inner_folds`, as many as hold out enough bags to rank a few settings or models."""
    folds = inner_folds(targets, groups, _TUNING_FOLDS, seed)
    return folds[: 1 + np.searchsorted(np.cumsum([len(test) for _, test in folds]), _ENOUGH_HELD_OUT)]


def checked_groups(groups: ArrayLike | None, n_bags: int) -> Array | None:
    if groups is not None and (count := len(np.asarray(groups))) != n_bags:
        raise InputError(f"there are {n_bags} bags but {count} groups entries")
    if groups is not None and (missing := is_missing(np.asarray(groups, dtype=object))).any():
        raise InputError(f"the group of bag {np.argmax(missing)} is missing")
    return None if groups is None else np.asarray(groups)


def fit_with_groups(model: Any, bags: Any, y: Any, groups: Array | None, **params: Any) -> Any:
    """Fit `model`, passing `groups` on to every part of it that validates inside its training data."""
    if groups is None:
        model.fit(bags, y, **params)
        return model
    # A search keeps `groups` for its splitter. Only routing gets the same keyword to its estimator too.
    needs_routing = (
        _is_search(model)
        and "groups" in group_keywords(model.estimator)
        and _requests_groups(model.estimator, "fit")
        and _requests_groups(model.cv, "split")
    )
    with config_context(enable_metadata_routing=needs_routing or None):
        keywords = ["groups"] if has_fit_parameter(model, "groups") else group_keywords(model)
        model.fit(bags, y, **params, **dict.fromkeys(keywords, groups))
    return model


def group_keywords(model: Any) -> list[str]:
    """The keywords of `model.fit` that carry groups to its parts, through pipelines and searches."""
    if get_config()["enable_metadata_routing"] and (isinstance(model, Pipeline) or _is_search(model)):
        # Where a step has not said whether it wants them, scikit-learn explains how to.
        takes_them = isinstance(model, Pipeline) and has_fit_parameter(model[-1], "groups")
        return ["groups"] * (takes_them or _requests_groups(model, "fit"))
    if isinstance(model, Pipeline):
        return [f"{name}__{keyword}" for name, step in model.steps for keyword in group_keywords(step)]
    if _is_search(model):
        return ["groups", *group_keywords(model.estimator)]
    return ["groups"] * has_fit_parameter(model, "groups")


def _is_search(model: Any) -> bool:
    """scikit-learn's searches share no public base class."""
    return all(hasattr(model, name) for name in ("estimator", "cv", "refit"))


def _requests_groups(part: Any, method: str) -> bool:
    return bool(get_routing_for_object(part).consumes(method, ["groups"]))
