"""Comparing methods on the same folds."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from wgi.core._engine.lazy import map_checksum, require_same_map
from wgi.core._engine.limits import TooLargeError
from wgi.core._engine.process_state import Warned, recording_warnings
from wgi.core.bags import Bags
from wgi.core.labels import check_task, encode_labels
from wgi.core.types import Array
from wgi.datasets import Dataset
from wgi.estimators.base import ScoringClassifier, class_scores, decide
from wgi.estimators.biased import fit_with_groups
from wgi.experiments.children import Progress, results
from wgi.experiments.evaluate.folds import Fold, make_folds
from wgi.experiments.evaluate.metrics import fold_metrics
from wgi.experiments.evaluate.rows import BASELINE, Comparison
from wgi.io.reading import read
from wgi.methods.alignment import spelled_like, with_features
from wgi.methods.named import DEFAULT_METHODS, checked_method_name, make_method, method_parameters
from wgi.mistakes import placed

Methods = str | Iterable[str] | Mapping[str, Any] | None

_DEFINING = ("statistic", "weighting", "pool__statistic", "pool__weighting")


class _Outcome(NamedTuple):
    row: dict[str, Any]
    predictions: pd.DataFrame
    warned: Warned


def evaluate(data: Any, methods: Methods = None, **options: Any) -> pd.DataFrame:
    """A row a method: accuracy, accuracy_std, balanced_accuracy, auc, fit_seconds, and the difference from
    `mean-var` with its interval. It is `compare(data, methods, **options).summary`.
    """
    return compare(data, methods, **options).summary


def compare(
    data: Any,
    methods: Methods = None,
    *,
    test: Any = None,
    folds: int = 10,
    repeats: int = 1,
    seed: int = 0,
    ordered: bool = False,
    task: str | None = None,
    params: Mapping[str, Any] | None = None,
    jobs: int = 1,
    client: Any = None,
    progress: Progress | None = None,
) -> Comparison:
    """Fit and test each method on the same folds, with all preprocessing inside the fold.

    `data` is a `Dataset` or anything that `read` takes. With `test`, or a split of its own, there is one
    fold. `methods` are names, or a dict of names to estimators. Each of `params` goes to the named methods
    that take it; `lda.n_heads` goes to one. Folds run on `jobs` processes, or on a Dask `client`.
    `progress(done, total)` is called as they finish. `task="classification"` says that numeric labels are
    classes even where most of them are distinct.
    """
    train = as_dataset(data) if test is None else _part_of(as_dataset(data), "train")
    classes = encode_labels(train.require_labels(), len(train.bags))[0]
    settings = {"ordered": ordered, "random_state": seed, "task": task, **(params or {})}
    check_task(train.labels, settings["task"])
    # The labels are judged once, as a whole: a fold's share of them could look otherwise.
    models = _models(methods, settings | {"task": "classification"})
    if test is None:
        tested, parts = train, make_folds(train, folds=folds, repeats=repeats, seed=seed)
        labels = train.require_labels().astype(str)
    else:
        tested = with_features(_part_of(as_dataset(test), "test"), train.feature_names, train.bags.n_features)
        parts = [Fold(0, 0, np.arange(len(train.bags)), np.arange(len(tested.bags)))]
        labels = spelled_like(tested.require_labels(), classes, tested.name)
    names = [name for _ in parts for name in models]
    work = [
        partial(_run_fold, name, models[name], train, tested, labels, part)
        for part in parts
        for name in models
    ]
    if jobs != 1 and client is None:
        checksums = [(part.bags, map_checksum(part.bags)) for part in {train, tested}]
        work = [partial(_on_same_maps, checksums, job) for job in work]

    done: dict[int, _Outcome | TooLargeError] = {}
    for position, outcome in results(work, jobs, client):
        done[position] = outcome
        if progress:
            progress(len(done), len(work))
    return _gather([(name, done[position]) for position, name in enumerate(names)], len(parts))


def as_dataset(data: Any) -> Dataset:
    if isinstance(data, tuple) and len(data) == 2:
        return Dataset(*data)
    return data if isinstance(data, Dataset) else read(data)


def _part_of(data: Dataset, part: str) -> Dataset:
    if not data.has_split:
        return data
    warnings.warn(f"{data.name} has a split of its own, so only its {part} part is used.", stacklevel=3)
    return data.subset(np.asarray(data.split) == part)


def _models(methods: Methods, params: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(methods, Mapping):
        given = DEFAULT_METHODS if methods is None else [methods] if isinstance(methods, str) else methods
        methods = {checked_method_name(name): name for name in given}
    if not methods:
        raise ValueError("there are no methods to compare")
    unused, models = set(params) - {"ordered", "random_state", "task"}, {}
    for title, method in methods.items():
        if isinstance(method, str):
            known = {*method_parameters(method), *make_method(method, ordered=True).get_params()}
            own = {key: key.removeprefix(f"{title}.") for key in sorted(params, key=lambda key: "." in key)}
            if title == BASELINE and len(methods) > 1:
                # The baseline stays what its name says, unless it is named itself.
                own = {key: name for key, name in own.items() if key not in _DEFINING}
            own = {key: name for key, name in own.items() if name in known}
            unused -= set(own)
            method = make_method(method, **{name: params[key] for key, name in own.items()})
        models[title] = method
    if unused:
        raise ValueError(f"none of the methods {', '.join(models)} has a parameter {min(unused)!r}")
    return models


def _on_same_maps(checksums: list[tuple[Bags, int | None]], job: Callable[[], Any]) -> Any:
    try:
        for bags, checksum in checksums:
            require_same_map(bags, checksum)
    except ValueError as error:
        raise placed(error, "in a child process") from None
    return job()


def _run_fold(
    name: str, template: Any, train: Dataset, tested: Dataset, labels: Array, fold: Fold
) -> _Outcome | TooLargeError:
    inside, outside = train.subset(fold.train), tested.bags[fold.test]
    with recording_warnings() as warned:
        try:
            started = time.perf_counter()
            model = fit_with_groups(clone(template), inside.bags, inside.require_labels(), inside.groups)
            seconds = time.perf_counter() - started
            scores = class_scores(model, outside)
        except TooLargeError as error:
            return error
        except ValueError as error:
            raise placed(error, f"{name}, in fold {fold.fold}") from error
        classes = np.asarray(model.classes_).astype(str)
        if (
            absent := sorted(set(labels[fold.test].tolist()) - set(classes.tolist()))
            if tested is train
            else []
        ):
            warnings.warn(f"No bag of class {absent[0]!r} was left to train on.", stacklevel=1)
        last = model.steps[-1][1] if hasattr(model, "steps") else model
        is_ours = isinstance(last, ScoringClassifier)
        predicted = classes[decide(scores)] if is_ours else np.asarray(model.predict(outside)).astype(str)
    place, truth = {"method": name, "repeat": fold.repeat, "fold": fold.fold}, labels[fold.test]
    row = place | {"n_train": len(fold.train), "n_test": len(fold.test)}
    row |= fold_metrics(truth, predicted, scores, classes) | {"fit_seconds": seconds}
    by_bag = {
        "bag": (fold.test if tested.ids is None else tested.ids[fold.test]).astype(str),
        "label": truth,
        "prediction": predicted,
    } | {
        f"score_{label}": column for label, column in zip(classes[-scores.shape[1] :], scores.T, strict=True)
    }
    return _Outcome(row, pd.DataFrame(place | by_bag), warned)


def _gather(outcomes: list[tuple[str, _Outcome | TooLargeError]], n_folds: int) -> Comparison:
    refused = {name: str(outcome) for name, outcome in outcomes if isinstance(outcome, TooLargeError)}
    finished = [(name, item) for name, item in outcomes if isinstance(item, _Outcome) and name not in refused]
    if not finished:
        raise TooLargeError(next(iter(refused.values())))
    for name, reason in refused.items():
        warnings.warn(f"{name} was left out. {reason}", stacklevel=3)
    for (name, category, message), count in Counter(
        (n, *w) for n, item in finished for w in item.warned
    ).items():
        warnings.warn(f"{name}, in {count} of {n_folds} folds: {message}", category, stacklevel=3)
    return Comparison(
        pd.DataFrame([item.row for _, item in finished]),
        pd.concat([item.predictions for _, item in finished], ignore_index=True),
        refused,
    )
