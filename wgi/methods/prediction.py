"""A fitted model's predictions for a data set, as a table."""

from typing import Any

import numpy as np
import pandas as pd

from wgi.core.errors import InputError
from wgi.core.types import Array
from wgi.datasets.dataset import Dataset, ids_of
from wgi.estimators import BiasedClassifier
from wgi.estimators.base import class_scores, decide, gives_numbers, n_outputs, task_of
from wgi.methods.alignment import spelled_like, with_features


def for_model(data: Dataset, model: Any) -> Dataset:
    if not (hasattr(model, "classes_") or gives_numbers(model)):
        raise InputError(f"the model is a {type(model).__name__}, which does not predict")
    names = getattr(model, "feature_names_", None)
    provenance = getattr(model, "provenance_", None)
    return with_features(data, names, model.n_features_in_, provenance)


def with_bias(model: Any, training: Dataset | None, **options: Any) -> Any:
    """The fitted `model` with a new bias, which replaces any that it has."""
    inner = model.estimator_ if isinstance(model, BiasedClassifier) else model
    biased = BiasedClassifier(inner, **options)
    if training is None:
        return biased.around_fitted()
    labels = spelled_like(training.require_labels(), inner.classes_, training.name)
    is_of_class = labels[:, None] == inner.classes_.astype(str)
    if not is_of_class.any(axis=1).all():
        raise InputError(f"{training.name} is not the model's training data: its classes differ")
    return biased.around_fitted(training.bags, inner.classes_[is_of_class.argmax(axis=1)], training.groups)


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
