"""From a data set to a fitted model that is ready to save, and the facts of that fit."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wgi.core.errors import InputError, warn
from wgi.datasets.dataset import Dataset, is_usable
from wgi.estimators import BiasedClassifier
from wgi.estimators.inspection import task_of, unwrap
from wgi.estimators.routing import fit_with_groups
from wgi.methods.alignment import as_y, spelled_like, targets_of, usual_positive
from wgi.methods.brackets import variants
from wgi.methods.leaks import copies_note, without_copies
from wgi.methods.metrics import default_metric, default_metric_note, metric_of
from wgi.methods.model_file import encode
from wgi.methods.named import make_method

_FAILED_STATUSES = ("failed", "infeasible", "no_feasible_point")
# At the level of a warning, a note shows in a program that has not set up logging.
_note = logging.getLogger("wgi").warning


class Bias(NamedTuple):
    """What to add to the score of two classes: a `value`, or what gives a `false_positive_rate`."""

    value: float | None = None
    false_positive_rate: float | None = None
    positive: str | None = None

    def options(self, task: str, classes: Any) -> dict[str, Any]:
        """The options of `BiasedClassifier`, or none if no bias is wanted."""
        if self == Bias():
            return {}
        if task != "classification":
            raise InputError(f"--bias, --target-fpr and --positive need two classes, but the task is {task}")
        if self.false_positive_rate is None:
            if self.positive is not None:
                raise InputError("--positive needs --target-fpr")
            return {"bias": self.value}
        if self.value is not None:
            raise InputError("give --bias or --target-fpr, not both")
        positive = self.positive or usual_positive(classes)
        return {"false_positive_rate": self.false_positive_rate, "positive": positive}


def training_part(data: Dataset) -> Dataset:
    """`data.training_part()`, less the copies of any bags that its split holds out."""
    is_trained = is_usable(data)
    if data.has_split:
        is_trained &= data.split == "train"
    trained = np.flatnonzero(is_trained)
    kept = trained
    if data.split is not None:
        held_out = np.flatnonzero(np.isin(data.split, ["val", "test"]) & ~is_trained)
        kept = without_copies(data, trained, data, held_out)
    n_left = len(data.bags) - len(kept)
    if not n_left:
        return data
    _note(f"using the {len(kept):,} training bags of {data.name}, and not the other {n_left:,}")
    if len(kept) < len(trained):
        _note(copies_note(len(trained) - len(kept)))
    return data.subset(kept)


def fitted_method(
    data: Dataset,
    method: str,
    params: Mapping[str, Any],
    *,
    ordered: bool,
    seed: int,
    tune: Mapping[str, list[Any]],
    inner_folds: int,
    metric: str | None,
    bias: Bias,
) -> Any:
    """`make_method(method)`, fitted on all of `data`. A failed solve is an error."""
    task = variants(method)[0].options.get("task", params.get("task"))
    targets = targets_of(data, task)
    if metric is not None and not tune:
        warn(f"--metric {metric_of(targets.task, metric).name} has no effect without --tune")
    if tune and metric is None:
        metric = default_metric(targets)
        if note := default_metric_note(targets):
            _note(note)
    usual = {
        key: value for key, value in {"ordered": ordered, "random_state": seed}.items() if key not in tune
    }
    settings = {**usual, **params, "task": targets.task}
    model = make_method(method, tune=tune, inner_folds=inner_folds, metric=metric, **settings)
    if options := bias.options(targets.task, targets.names):
        model = BiasedClassifier(model, random_state=seed, **options)
    # What cannot be saved is refused before the work.
    encode(model, [])
    fit_with_groups(model, data.bags, as_y(targets), data.groups)
    if (status := solve_facts(model).get("status")) in _FAILED_STATUSES:
        raise InputError(f"the solver ended with the status {status}, so there is no model to write")
    return model


def solve_facts(model: Any) -> dict[str, Any]:
    """How the joint problem was solved, and at which settings if the model chose them."""
    last = unwrap(model).steps[-1]
    if (result := getattr(last, "result_", None)) is None:
        return {}
    names = ("C", "ridge", "strength", "path")
    chosen = {name: getattr(last, f"{name}_") for name in names if hasattr(last, f"{name}_")}
    n_heads = result.n_heads if result.w.any() else 0
    return chosen | {"status": result.status.value, "heads": n_heads, "gap": result.gap}


def with_bias(model: Any, bias: Bias, training: Dataset | None) -> Any:
    """The fitted `model` with a new bias, in place of any that it has. A rate needs the `training` data."""
    options = bias.options(task_of(model), getattr(model, "classes_", None))
    if not options:
        return model
    inner = model.estimator_ if isinstance(model, BiasedClassifier) else model
    biased = BiasedClassifier(inner, **options)
    if training is None:
        return biased.around_fitted()
    training = training_part(training)
    labels = spelled_like(training.require_labels(), inner.classes_, training.name)
    is_of_class = labels[:, None] == inner.classes_.astype(str)
    if not is_of_class.any(axis=1).all():
        raise InputError(f"{training.name} is not the model's training data: its classes differ")
    classes = inner.classes_[is_of_class.argmax(axis=1)]
    return biased.around_fitted(training.bags, classes, groups=training.groups)
