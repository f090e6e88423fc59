"""Questions about any model, whether it is one of wgi's, another library's, or a nesting of both."""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_regressor
from sklearn.pipeline import Pipeline

from wgi.core.errors import InputError
from wgi.core.labels import TASKS
from wgi.core.types import Floats, Ints

PAIRS_REFUSAL = 'decision_function_shape="ovo" scores pairs of classes, not classes: use "ovr"'


class Unwrapped(NamedTuple):
    """The `steps` that a bag passes through, the `bias` that is added after them, and any fitted `search`."""

    steps: list[Any]
    bias: float = 0.0
    search: Any = None


def unwrap(model: Any) -> Unwrapped:
    """Look through any nesting of pipelines, fitted searches and a fitted `BiasedClassifier`."""
    if isinstance(model, Pipeline):
        parts = [unwrap(step) for _, step in model.steps if step not in (None, "passthrough")]
        return parts[-1]._replace(steps=[step for part in parts for step in part.steps])
    if hasattr(model, "best_estimator_"):
        return unwrap(model.best_estimator_)._replace(search=model)
    if hasattr(model, "estimator_") and hasattr(model, "bias_"):
        inner = unwrap(model.estimator_)
        return inner._replace(bias=inner.bias + model.bias_)
    return Unwrapped([model])


def final_step(model: Any) -> Any:
    """The estimator that predicts."""
    return unwrap(model).steps[-1]


def gives_numbers(model: Any) -> bool:
    """`is_regressor`, also for a model that does not derive from scikit-learn's classes."""
    return hasattr(final_step(model), "__sklearn_tags__") and is_regressor(final_step(model))


def task_of(model: Any) -> str:
    """The task that a model was fitted for, whether or not it is one of wgi's."""
    if gives_numbers(model):
        return "regression"
    last = final_step(model)
    if getattr(last, "task_", None) in TASKS:
        return last.task_
    # The marks that scikit-learn's one-against-rest wrapper, trees and neighbours keep of a label matrix.
    by_label = getattr(last, "multilabel_", False) or isinstance(getattr(last, "classes_", None), list)
    return "multilabel" if by_label or getattr(model, "task", None) == "multilabel" else "classification"


def n_outputs(model: Any) -> int:
    """The number of classes, labels or targets of a fitted model of wgi's."""
    last = final_step(model)
    return len(last.classes_) if hasattr(last, "classes_") else prod(getattr(last, "target_shape_", ()))


def takes_bags(model: Any) -> bool:
    """Whether the model begins with one of wgi's estimators on bags."""
    return getattr(unwrap(model).steps[0], "_takes_bags", False)


def holds_out(model: Any) -> bool:
    """Whether any part of the model makes folds inside its training data."""
    parts = [model, *_parameters(model).values()]
    return any(getattr(part, "_holds_out", False) or hasattr(part, "cv") for part in parts)


def nested_values(model: Any, name: str) -> list[Any]:
    """The parameter `name` of the model and of every estimator within it."""
    return [value for path, value in _parameters(model).items() if path.rpartition("__")[2] == name]


def _parameters(model: Any) -> dict[str, Any]:
    return model.get_params() if hasattr(model, "get_params") else {}


def scores_pairs(model: Any) -> bool:
    return "ovo" in nested_values(model, "decision_function_shape")


def seeded(model: Any, seed: Any) -> Any:
    """`model`, with `seed` as the `random_state` of every estimator in it."""
    return model.set_params(**{path: seed for path in model.get_params() if path.endswith("random_state")})


def decide(scores: Floats) -> Ints:
    """The winning class's position for each row of scores."""
    columns = scores.reshape(len(scores), -1)
    return (columns[:, 0] >= 0).astype(np.int64) if columns.shape[1] == 1 else columns.argmax(axis=1)


def class_scores(model: Any, X: Any) -> Floats:
    """Any model's scores as (n, scores), laid out as `Targets.matrix`. A regressor's are its predictions."""
    task = task_of(model)
    if task == "regression":
        predicted = np.asarray(model.predict(X), dtype=np.float64)
        return predicted.reshape(len(predicted), -1)
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X), dtype=np.float64)
        if scores.ndim == 2 and scores_pairs(model):
            raise InputError(PAIRS_REFUSAL)
        return scores.reshape(len(scores), -1)
    if task == "multilabel":
        found = model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)
        if isinstance(found, list):
            # A table for each label, with a column for each of the values that it had in training.
            found = np.column_stack([p @ values for p, values in zip(found, model.classes_, strict=True)])
        return 2.0 * np.asarray(found) - 1.0
    if hasattr(model, "predict_proba"):
        return two_as_one(model.predict_proba(X))
    return two_as_one((np.asarray(model.predict(X))[:, None] == model.classes_).astype(np.float64))


def two_as_one(by_class: Floats) -> Floats:
    """A column a class, as scores: two columns become their difference."""
    return by_class[:, 1:] - by_class[:, :1] if by_class.shape[1] == 2 else by_class
