"""Comparing methods on the same folds."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from wgi.core._engine.lazy import map_checksum, require_same_map
from wgi.core._engine.limits import TooLargeError
from wgi.core._engine.mistakes import placed
from wgi.core._engine.process_state import Warned, recording_warnings
from wgi.core.bags import Bags
from wgi.core.targets import Targets
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset, ids_of
from wgi.estimators.base import ScoringClassifier, class_scores, decide, final_step, gives_numbers
from wgi.estimators.biased import fit_with_groups
from wgi.experiments.children import Progress, results
from wgi.experiments.evaluate.folds import Fold, make_folds
from wgi.experiments.evaluate.metrics import column_metrics, fold_metrics
from wgi.experiments.evaluate.rows import BASELINE, Comparison
from wgi.io.reading import read
from wgi.methods.alignment import as_y, columns_like, spelled_like, targets_of, with_features
from wgi.methods.named import DEFAULT_METHODS, checked_method_name, make_method, method_parameters
from wgi.methods.prediction import named_columns

Methods = str | Iterable[str] | Mapping[str, Any] | None
_Tested = tuple[dict[str, float], dict[str, Array]]

_DEFINING = ("statistic", "weighting", "pool__statistic", "pool__weighting")


class _Outcome(NamedTuple):
    row: dict[str, Any]
    predictions: pd.DataFrame
    warned: Warned


def evaluate(data: Any, methods: Methods = None, **options: Any) -> pd.DataFrame:
    """A row a method: its metrics, fit_seconds, and the difference from `mean-var` with its interval.

    Classes get accuracy, balanced_accuracy and auc; several labels auc, average_precision and hamming_loss;
    numbers rmse, mae and r2. It is `compare(data, methods, **options).summary`.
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
    `progress(done, total)` is called as they finish. `task` is "classification", "multilabel" or
    "regression", where the data does not say.
    """
    task = (params or {}).get("task", task)
    train = as_dataset(data, task) if test is None else _part_of(as_dataset(data, task), "train")
    # The labels are judged once, as a whole: a fold's share of them could look otherwise.
    targets = targets_of(train, task)
    models = _models(
        methods, {"ordered": ordered, "random_state": seed, **(params or {}), "task": targets.task}
    )
    if test is None:
        tested, labels = train, _truth(train, targets, None)
        parts = make_folds(replace(train, task=targets.task), folds=folds, repeats=repeats, seed=seed)
    else:
        tested = _part_of(as_dataset(test, targets.task), "test")
        tested = with_features(tested, train.feature_names, train.bags.n_features)
        parts = [Fold(0, 0, np.arange(len(train.bags)), np.arange(len(tested.bags)))]
        labels = _truth(train, targets, tested)
    names = [name for _ in parts for name in models]
    work = [
        partial(_run_fold, name, models[name], train, targets, tested, labels, part)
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
    return _gather([(name, done[position]) for position, name in enumerate(names)], len(parts), targets.task)


def as_dataset(data: Any, task: str | None = None) -> Dataset:
    if isinstance(data, tuple) and len(data) == 2:
        return Dataset(*data)
    return data if isinstance(data, Dataset) else read(data, task=task)


def _part_of(data: Dataset, part: str) -> Dataset:
    if not data.has_split:
        return data
    warnings.warn(f"{data.name} has a split of its own, so only its {part} part is used.", stacklevel=3)
    return data.subset(np.asarray(data.split) == part)


def _truth(train: Dataset, targets: Targets, test: Dataset | None) -> Array:
    """What the predictions are held against: classes as text, or else (n, columns) in the training order."""
    if targets.task != "classification":
        return columns_like(
            train if test is None else test, targets.task, train.label_names, targets.n_scores
        )
    if test is None:
        return targets.labels.astype(str)
    if test.require_labels().shape[1:] > (1,):
        raise ValueError(f"{test.name} has several labels a bag, but {train.name} has one class")
    return spelled_like(test.require_labels(), targets.names, test.name)


def _serves(name: str, task: str) -> bool:
    try:
        make_method(name, task=task)
    except ValueError:
        return False
    return True


def _models(methods: Methods, params: dict[str, Any]) -> dict[str, Any]:
    task = params["task"]
    if methods is None:
        methods = [name for name in DEFAULT_METHODS if _serves(name, task)]
    if not isinstance(methods, Mapping):
        given = [methods] if isinstance(methods, str) else methods
        methods = {checked_method_name(name): name for name in given}
    if not methods:
        raise ValueError("there are no methods to compare")
    unused, models = set(params) - {"ordered", "random_state", "task"}, {}
    for title, method in methods.items():
        if isinstance(method, str):
            known = {
                *method_parameters(method, task),
                *make_method(method, ordered=True, task=task).get_params(),
            }
            own = {key: key.removeprefix(f"{title}.") for key in sorted(params, key=lambda key: "." in key)}
            if title == BASELINE and len(methods) > 1:
                # The baseline stays what its name says, unless it is named itself.
                own = {key: name for key, name in own.items() if key not in _DEFINING}
            own = {key: name for key, name in own.items() if name in known}
            unused -= set(own)
            method = make_method(method, **{name: params[key] for key, name in own.items()})
        if gives_numbers(method) != (task == "regression"):
            raise ValueError(f"{title} is a {type(final_step(method)).__name__}, which cannot serve {task}")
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
    name: str, template: Any, train: Dataset, targets: Targets, tested: Dataset, labels: Array, fold: Fold
) -> _Outcome | TooLargeError:
    inside, outside, truth = train.subset(fold.train), tested.bags[fold.test], labels[fold.test]
    with recording_warnings() as warned:
        try:
            started = time.perf_counter()
            model = fit_with_groups(clone(template), inside.bags, as_y(targets[fold.train]), inside.groups)
            seconds = time.perf_counter() - started
            if targets.task == "classification":
                measured, columns = _test_classes(model, outside, truth, warn_of_absent=tested is train)
            else:
                measured, columns = _test_columns(model, outside, truth, targets)
        except TooLargeError as error:
            return error
        except ValueError as error:
            raise placed(error, f"{name}, in fold {fold.fold}") from error
    place = {"method": name, "repeat": fold.repeat, "fold": fold.fold}
    row = place | {"n_train": len(fold.train), "n_test": len(fold.test)} | measured | {"fit_seconds": seconds}
    ids = ids_of(tested)[fold.test].astype(str)
    return _Outcome(row, pd.DataFrame(place | {"bag": ids} | columns), warned)


def _test_classes(model: Any, bags: Bags, truth: Array, *, warn_of_absent: bool) -> _Tested:
    scores, classes = class_scores(model, bags), np.asarray(model.classes_).astype(str)
    if warn_of_absent and (absent := sorted(set(truth.tolist()) - set(classes.tolist()))):
        warnings.warn(f"No bag of class {absent[0]!r} was left to train on.", stacklevel=1)
    is_ours = isinstance(final_step(model), ScoringClassifier)
    predicted = classes[decide(scores)] if is_ours else np.asarray(model.predict(bags)).astype(str)
    by_class = zip(classes[-scores.shape[1] :], scores.T, strict=True)
    columns = {"label": truth, "prediction": predicted} | {f"score_{c}": column for c, column in by_class}
    return fold_metrics(truth, predicted, scores, classes), columns


def _test_columns(model: Any, bags: Bags, truth: Array, targets: Targets) -> _Tested:
    found = {"label": truth, "prediction": np.asarray(model.predict(bags)).reshape(len(bags), -1)}
    if targets.task == "multilabel":
        found["score"] = class_scores(model, bags)
    columns: dict[str, Array] = {}
    for kind, values in found.items():
        if values.shape != truth.shape or (kind == "prediction" and not np.isfinite(values).all()):
            raise ValueError(f"the model must give {truth.shape[1]} finite {kind}s for each bag")
        columns |= named_columns(kind, values, targets.names)
    return column_metrics(targets.task, pd.DataFrame(columns)), columns


def _gather(outcomes: list[tuple[str, _Outcome | TooLargeError]], n_folds: int, task: str) -> Comparison:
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
        task,
    )
