"""How groups reach every part of a model that makes folds: as `step__groups`, and as a search's own folds."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit, StratifiedKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from wgi.core.errors import InputError
from wgi.core.types import Array, Floats, Ints
from wgi.estimators.validation import folds_of_groups, most_folds, stratified_folds


def fit_with_groups(model: Any, X: Any, y: Any, groups: Array | None, **params: Any) -> Any:
    """Fit any `model`, and keep `groups` whole in every fold that it makes inside its training data."""
    if groups is None:
        model.fit(X, y, **params)
    elif has_fit_parameter(model, "groups"):
        model.fit(X, y, groups=groups, **params)
    else:
        with routed_groups(model, y, groups) as keywords:
            model.fit(X, y, **params, **keywords)
    return model


def fit_weighted(step: Any, X: Any, y: Any, weights: Floats, groups: Array | None = None) -> Any:
    """Fit a transformer or weighting, with the `weights` and the `groups` if it takes them."""
    if (weights != 1).any() and has_fit_parameter(step, "sample_weight"):
        return fit_with_groups(step, X, y, groups, sample_weight=weights)
    return fit_with_groups(step, X, y, groups)


@contextmanager
def routed_groups(model: Any, y: Any, groups: Array | None) -> Iterator[dict[str, Any]]:
    """The keywords that carry `groups` through the `fit` of a pipeline or search. Fit it inside."""
    with ExitStack() as stack:

        def set_cv(part: Any, cv: Any) -> None:
            stack.callback(setattr, part, "cv", part.cv)
            part.cv = cv

        for step in _steps(model) if groups is not None else []:
            if hasattr(step, "predict") and hasattr(step, "cv") and _ignores_groups(step.cv):
                set_cv(step, _WholeGroups(step.cv, is_classifier(step)).split(None, y, groups))
            for search in _inner_searches(step):
                # It sees only a part of the samples, so its folds cannot be made ahead.
                if _ignores_groups(search.cv):
                    set_cv(search, _WholeGroups(search.cv, is_classifier(search)))
        needs_routing = _needs_routing(model)
        stack.enter_context(config_context(enable_metadata_routing=needs_routing))
        if groups is None:
            yield {}
        else:
            yield dict.fromkeys(["groups"] if needs_routing else _keywords(model), groups)


def _needs_routing(model: Any) -> bool:
    """A search keeps the keyword `groups` for its splitter, so only scikit-learn's routing can hand it on."""
    if _is_search(model) and not isinstance(model.estimator, Pipeline):
        return _requests_groups(model.estimator, "fit")
    searches = [one for step in _steps(model) if _is_search(step) for one in (step, *_inner_searches(step))]
    return any(_is_search(one.estimator) and _requests_groups(one.estimator, "fit") for one in searches)


def _inner_searches(model: Any) -> list[Any]:
    """The searches within a search, at any depth."""
    if not _is_search(model):
        return []
    searches = filter(_is_search, _steps(model.estimator))
    return [one for search in searches for one in (search, *_inner_searches(search))]


def _keywords(model: Any) -> list[str]:
    if isinstance(model, Pipeline):
        return [f"{name}__{keyword}" for name, step in model.steps for keyword in _keywords(step)]
    if _is_search(model):
        return ["groups", *_keywords(model.estimator)]
    return ["groups"] if has_fit_parameter(model, "groups") else []


def _steps(model: Any) -> list[Any]:
    """The parts that are fitted on all the samples."""
    if isinstance(model, Pipeline):
        return [part for _, step in model.steps for part in _steps(step)]
    return [model]


def _ignores_groups(cv: Any) -> bool:
    """Given folds, and a splitter that the user wrote, are taken at their word."""
    if cv is None or isinstance(cv, Integral):
        return True
    is_standard = type(cv).__module__.startswith("sklearn.") and not isinstance(cv, PredefinedSplit)
    return is_standard and not _requests_groups(cv, "split")


class _WholeGroups(BaseCrossValidator):
    """Folds like those of `cv`, but of whole groups."""

    __metadata_request__split: ClassVar = {"groups": True}

    def __init__(self, cv: Any, classifier: bool) -> None:
        self.cv = cv
        self.classifier = classifier

    def split(self, X: Any, y: Any = None, groups: Any = None) -> list[tuple[Ints, Ints]]:
        y = np.asarray(y)
        splitter = check_cv(self.cv, y, classifier=self.classifier)
        if splitter is self.cv:
            return folds_of_groups(lambda firsts: splitter.split(firsts, y[firsts]), groups)
        codes = np.zeros(len(y), dtype=np.int64)
        if isinstance(splitter, StratifiedKFold):
            codes = np.unique(y.ravel(), return_inverse=True)[1]
        n_folds = min(splitter.n_splits, most_folds(codes, groups))
        if n_folds < 2:
            raise InputError("a search needs two training groups or more, to hold one out")
        return stratified_folds(codes, groups, n_folds, seed=0)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(self.split(X, y, groups))


def _is_search(model: Any) -> bool:
    """scikit-learn's searches share no public base class."""
    return all(hasattr(model, name) for name in ("estimator", "cv", "refit"))


def _requests_groups(part: Any, method: str) -> bool:
    return bool(get_routing_for_object(part).consumes(method, ["groups"]))
