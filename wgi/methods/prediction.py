"""A fitted model's predictions for a data set, as a table, and how good they are."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.errors import InputError, warn
from wgi.core.targets import Targets
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset, ids_of
from wgi.estimators.inspection import class_scores, decide, gives_numbers, n_outputs, task_of
from wgi.methods.alignment import columns_like, read_to_score, spelled_like, with_features
from wgi.methods.leaks import check_groups
from wgi.methods.metrics import METRICS, columns_of, default_metric, matrix_metrics


def data_for(model: Any, source: str, reading: Mapping[str, Any], *, ignore_provenance: bool) -> Dataset:
    """`source`, read with the options `reading`, with the model's features in their order."""
    if not (hasattr(model, "classes_") or gives_numbers(model)):
        raise InputError(f"the model is a {type(model).__name__}, which does not predict")
    task = task_of(model)
    if reading.get("task", task) != task:
        raise InputError(f"the model was fitted for {task}, so --task cannot be {reading['task']}")
    names = getattr(model, "feature_names_", None)
    if task == "classification":
        data = read_to_score(source, names, **reading)
    else:
        data = _with_label_columns(model, source, names, {**reading, "task": task})
    provenance = None if ignore_provenance else getattr(model, "provenance_", None)
    data = with_features(data, names, model.n_features_in_, provenance)
    # The model must not match them again, perhaps by the names that it had before it was saved.
    return replace(data, feature_names=None, provenance=None)


def _with_label_columns(
    model: Any, source: str, features: list[str] | None, reading: dict[str, Any]
) -> Dataset:
    """Spare columns that are named as the model's labels or targets are read as those."""
    data = read_to_score(source, features, **reading)
    labels = getattr(model, "label_names_", None)
    spare = set(data.carried or ())
    if data.bags.n_features > model.n_features_in_:
        spare |= set(data.feature_names or ()) - set(features or ())
    if data.labels is None and labels and spare.issuperset(labels):
        try:
            return read_to_score(source, features, **reading | {"label_column": labels})
        except ValueError as error:
            # The columns may hold placeholders, and the predictions stand without them.
            warn(f"The model's label columns are not read as labels, since {error}")
    return data


def prediction_table(model: Any, data: Dataset) -> pd.DataFrame:
    """A row a bag: `bag`, `prediction`, `score` and any `probability`, each with `_<name>` where several.

    Several labels get a 0 or 1 and a score each, where 0 or more means present. Numbers get no score.
    """
    scores = class_scores(model, data.bags)
    names = score_names(model)
    task = task_of(model)
    columns = {"bag": ids_of(data)}
    if task == "regression":
        return pd.DataFrame(columns | named_columns("prediction", scores, names))
    predicted = (scores >= 0).astype(int) if task == "multilabel" else model.classes_[decide(scores), None]
    columns |= named_columns("prediction", predicted, names) | named_columns("score", scores, names)
    if hasattr(model, "predict_proba"):
        columns |= named_columns("probability", model.predict_proba(data.bags), names)
    return pd.DataFrame(columns)


def score_notes(model: Any, data: Dataset, table: pd.DataFrame, *, shared_groups: bool) -> list[str]:
    """How good the predictions in `table` are on each part of the data's split, or why that is not said."""
    if not data.labelled.any():
        return []
    table = table[data.labelled]
    data = data.labelled_part()
    try:
        truth = _truth_for(model, data)
    except ValueError as error:
        return [f"warning: the predictions are not scored, since {error}"]
    task = task_of(model)
    parts = parts_of(data)
    notes = []
    for part, chosen in parts.items():
        try:
            caveat = held_out_caveat(data, parts, part, shared_groups=shared_groups)
        except InputError as error:
            notes.append(f"warning: the {part} part is not scored, since {error}")
            continue
        if task == "classification":
            notes.append(_accuracy_note(truth[chosen], table["prediction"][chosen].to_numpy(str), part))
        else:
            notes.append(_metrics_note(task, truth[chosen], table[chosen], part))
        if caveat:
            notes.append(caveat)
    return notes


def held_out_caveat(data: Dataset, parts: dict[str, Array], part: str, *, shared_groups: bool) -> str:
    """`check_groups` between one of the `parts` and the training part, if there is one."""
    if part == "train" or "train" not in parts:
        return ""
    trained = np.flatnonzero(parts["train"])
    return check_groups(data, data, [(trained, np.flatnonzero(parts[part]))], shared_groups=shared_groups)


def _truth_for(model: Any, data: Dataset) -> Array:
    task = task_of(model)
    if task != "classification":
        return columns_like(data, task, getattr(model, "label_names_", None), n_outputs(model))
    labels = data.require_labels()
    if labels.size > len(labels):
        raise InputError(f"{data.name} has several labels a bag and the model one class")
    return spelled_like(labels.ravel(), model.classes_, data.name)


def _accuracy_note(truth: Array, predicted: Array, part: str) -> str:
    is_right = truth == predicted
    where = f" on the {part} part" if part else ""
    note = f"accuracy{where}: {is_right.mean():.1%} ({is_right.sum():,} of {len(truth):,} bags)"
    classes, codes = np.unique(truth, return_inverse=True)
    if default_metric(Targets("classification", codes, classes)) == "accuracy":
        return note
    recalls = np.bincount(codes, is_right) / np.bincount(codes)
    return f"balanced accuracy{where}: {recalls.mean():.1%}, since a class is rare; plain {note}"


def _metrics_note(task: str, truth: Array, table: pd.DataFrame, part: str) -> str:
    is_scored = ~np.isnan(truth[0])
    _, predicted, scores = columns_of(table)
    if task == "regression":
        scores = predicted
    found = matrix_metrics(task, truth[:, is_scored], predicted[:, is_scored], scores[:, is_scored])
    defined = [metric for metric in METRICS[task] if not np.isnan(found[metric.name])]
    figures = ", ".join(f"{metric.title} {found[metric.name]:{metric.form}}" for metric in defined)
    where = f" of the {part} part" if part else ""
    return f"{figures} on {len(truth):,} bags{where}"


def score_names(model: Any) -> Array:
    names = getattr(model, "label_names_", None) or getattr(model, "classes_", range(n_outputs(model)))
    return np.asarray(names)


def parts_of(data: Dataset) -> dict[str, Array]:
    """The bags of each part of the data's split or, under "", all of them."""
    parts = np.full(len(data.bags), "") if data.split is None else data.split
    return {str(part): parts == part for part in np.unique(parts)}


def named_columns(prefix: str, values: Array, names: Array) -> dict[str, Array]:
    """One column called `prefix`, or else a `prefix_<name>` for each."""
    if values.shape[1] == 1:
        return {prefix: values[:, 0]}
    return {f"{prefix}_{name}": column for name, column in zip(names, values.T, strict=True)}
