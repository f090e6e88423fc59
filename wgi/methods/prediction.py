"""A fitted model's predictions and explanations for a data set, as tables."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.types import Array, Floats
from wgi.datasets import Dataset
from wgi.estimators import BiasedClassifier
from wgi.estimators.base import class_scores, decide
from wgi.methods.alignment import spelled_like, with_features
from wgi.methods.explanation import explain

_INSTANCES_A_TABLE = 200_000


def for_model(data: Dataset, model: Any) -> Dataset:
    if not hasattr(model, "classes_"):
        raise ValueError(f"the model is a {type(model).__name__}, which does not classify")
    return with_features(data, getattr(model, "feature_names_", None), model.n_features_in_)


def with_bias(model: Any, training: Dataset | None, **options: Any) -> Any:
    """The fitted `model` with a new bias, which replaces any that it has."""
    inner = model.estimator_ if isinstance(model, BiasedClassifier) else model
    biased = BiasedClassifier(inner, **options)
    if training is None:
        return biased.around_fitted()
    names, labels = (
        inner.classes_.astype(str),
        spelled_like(training.require_labels(), inner.classes_, training.name),
    )
    if not np.isin(labels, names).all():
        raise ValueError(f"{training.name} is not the model's training data: its classes differ")
    return biased.around_fitted(
        training.bags, inner.classes_[(labels[:, None] == names).argmax(1)], training.groups
    )


def prediction_table(model: Any, data: Dataset) -> pd.DataFrame:
    scores = class_scores(model, data.bags)
    columns = {"bag": _ids(data), "prediction": model.classes_[decide(scores)]}
    columns |= _named("score", scores, model.classes_)
    if hasattr(model, "predict_proba"):
        columns |= _named("probability", model.predict_proba(data.bags), model.classes_)
    return pd.DataFrame(columns)


def accuracies(predicted: Array, data: Dataset, classes: Array) -> dict[str, tuple[int, int]]:
    """The right and all predictions, for each part of the data's split or, under "", for the whole."""
    if data.labels is None:
        return {}
    is_right = spelled_like(data.labels, classes, data.name) == predicted.astype(str)
    parts = np.full(len(is_right), "") if data.split is None else data.split
    return {
        str(part): (int(is_right[parts == part].sum()), int((parts == part).sum()))
        for part in np.unique(parts)
    }


def explanation_tables(model: Any, data: Dataset) -> Iterator[pd.DataFrame]:
    """A row an instance, a run of bags at a time."""
    n, ids = len(data.bags), _ids(data)
    step = max(1, _INSTANCES_A_TABLE * n // data.bags.n_instances)
    for start in range(0, n, step):
        bags = data.bags[start : start + step]
        found, owners = explain(model, bags), np.repeat(np.arange(len(bags)), bags.sizes)
        columns = {"bag": ids[start + owners], "instance": np.arange(len(owners)) - bags.offsets[owners]}
        columns |= _named("weight", found.weights, np.arange(1, found.weights.shape[1] + 1))
        if found.shares is not None and found.bias is not None:
            columns |= _named("share", found.shares, model.classes_)
            columns |= _named("bias", np.tile(found.bias, (len(owners), 1)), model.classes_)
        elif start == 0:
            warnings.warn(
                "This model's score is not a sum over instances, so there are no shares.", stacklevel=2
            )
        yield pd.DataFrame(columns | _named("score", found.scores[owners], model.classes_))


def _ids(data: Dataset) -> Array:
    return np.arange(len(data.bags)) if data.ids is None else data.ids


def _named(prefix: str, values: Floats, names: Array) -> dict[str, Array]:
    if values.shape[1] == 1:
        return {prefix: values[:, 0]}
    return {f"{prefix}_{name}": column for name, column in zip(names, values.T, strict=True)}
