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
        _, firsts, owners = np.unique(np.asarray(groups), return_index=True, return_inverse=True)
        tested = [np.isin(owners, test) for _, test in stratified_folds(codes[firsts], None, n_folds, seed)]
        return [(np.flatnonzero(~is_tested), np.flatnonzero(is_tested)) for is_tested in tested]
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
    """One group for each bag, of types that can be sorted."""
    if groups is None:
        return None
    # NumPy would turn the number 1 beside the text "1" into one group.
    entries = np.asarray(groups, dtype=object)
    if entries.ndim != 1:
        raise InputError(f"groups must have one entry for each bag, but has the shape {entries.shape}")
    if len(entries) != n_bags:
        raise InputError(f"there are {n_bags} bags but {len(entries)} groups entries")
    if (missing := is_missing(entries)).any():
        raise InputError(f"the group of bag {np.argmax(missing)} is missing")
    is_text = np.array([isinstance(entry, str) for entry in entries])
    if is_text.any() and not is_text.all():
        text = np.argmax(is_text)
        other = np.argmin(is_text)
        raise InputError(
            f"the groups mix types: bag {text} has the text {entries[text]!r}, but bag {other} has "
            f"{entries[other]!r}. Give all as text, or all as numbers"
        )
    return np.asanyarray(groups)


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
