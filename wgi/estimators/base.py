"""What the estimators share: one `fit`, the checks of their input, and the ways from scores to predictions.

A step that learns no scores is an `Estimator` with a `_fit`. A model has `_train` and `_scores`, which its
`ScoringClassifier` and `ScoringRegressor` share.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from wgi.core._engine.passes import collect
from wgi.core._engine.process_state import setting
from wgi.core.bags import Bags, as_bags
from wgi.core.errors import InputError
from wgi.core.integration import integrate
from wgi.core.labels import TASKS, check_task, checked_weights, class_key
from wgi.core.targets import Targets, probabilities
from wgi.core.types import Array, Floats
from wgi.estimators.copies import join_copies
from wgi.estimators.features import keep_description, matched_to
from wgi.estimators.inspection import (
    PAIRS_REFUSAL,
    decide,
    final_step,
    gives_numbers,
    nested_values,
    scores_pairs,
)
from wgi.estimators.training import Training
from wgi.estimators.validation import checked_groups
from wgi.migrations import Versioned

_labels_checked: ContextVar[bool] = ContextVar("labels_checked", default=False)


class Estimator(Versioned, BaseEstimator):
    """An estimator whose samples are bags or, unless it `_takes_bags`, vectors."""

    _takes_bags: ClassVar[bool] = True
    # Under scikit-learn's metadata routing, it asks for both.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    n_features_in_: int

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from the training data.

        Parameters
        ----------
        X : Bags, sequence of arrays of shape (n_instances, n_features), or array
            Bags or, for a model of vectors, an array of shape (n_samples, n_features).
        y : array of shape (n_bags,) or (n_bags, n_scores), optional
            Classes, a 0/1 matrix of labels or, for a regressor, numbers. Only unsupervised steps do without.
        sample_weight : array of shape (n_bags,), optional
            A weight of k counts a bag k times, so 0 leaves it out. Inner folds still hold out a bag whole,
            and where they choose C only the weights' ratios matter.
        groups : array of shape (n_bags,), optional
            Bags of one group, such as a patient's, stay on one side of each inner fold, as copies do.

        Returns
        -------
        self
            The fitted estimator.
        """
        if hasattr(y, "__array__") and not hasattr(y, "shape") and not isinstance(y, Targets):
            y = np.asarray(y)
        with checked_labels(self, y):
            X = self._fit_input(X)
            weights = checked_weights(sample_weight, len(X))
            groups = checked_groups(groups, len(X))
            if self._takes_bags and self._holds_out:
                groups = join_copies(X, groups)
            self._fit(X, y, weights, groups)
        return self

    def _fit(self, X: Any, y: Any, weights: Floats, groups: Array | None) -> None:
        """Set the fitted attributes. All but `y` are checked, and some weights may be 0."""

    @property
    def _holds_out(self) -> bool:
        """Whether it makes folds inside its training data."""
        return False

    def _fit_input(self, X: Any) -> Any:
        """The checked training data, whose features it remembers."""
        if not self._takes_bags:
            return validate_data(self, X, dtype=np.float64)
        bags = as_bags(X)
        self.n_features_in_ = bags.n_features
        keep_description(self, bags.feature_names, bags.provenance)
        return bags

    def _new_input(self, X: Any) -> Any:
        """The checked new data, with the features of training."""
        check_is_fitted(self)
        if not self._takes_bags:
            return validate_data(self, X, dtype=np.float64, reset=False)
        return matched_to(self, as_bags(X))

    def _input_names(self, given: Any) -> list[str]:
        """For `get_feature_names_out`: the given names, or those seen in `fit`, or x0, x1 and so on."""
        check_is_fitted(self, "n_features_in_")
        fitted = getattr(self, "feature_names_in_", None)
        if given is None:
            return [f"x{place}" for place in range(self.n_features_in_)] if fitted is None else list(fitted)
        if len(given) != self.n_features_in_:
            raise InputError(f"input_features has {len(given)} names for {self.n_features_in_} features")
        if fitted is not None and list(given) != list(fitted):
            raise InputError("input_features is not equal to feature_names_in_")
        return list(given)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = not self._takes_bags
        tags.input_tags.three_d_array = self._takes_bags
        return tags


class Model(Estimator):
    """An estimator that learns scores for `Targets`."""

    # For those that do not have them as parameters.
    task: str | None = None
    class_weight: Any = None
    standardize_targets: bool = True

    task_: str

    def _fit(self, X: Any, y: Any, weights: Floats, groups: Array | None) -> None:
        self._train(self._training(X, y, weights, groups))

    def _training(self, X: Any, y: Any, weights: Floats, groups: Array | None) -> Training:
        """With the targets as `Targets.to_learn` gives them."""
        data = Training.of(X, self._fit_targets(y, len(X)), weights, groups, self.class_weight)
        targets, units = data.targets.to_learn(data.weights, self.standardize_targets)
        return data._replace(targets=targets, units=units)

    def _fit_targets(self, y: Any, n_bags: int) -> Targets:
        """Check y, and keep what `predict` needs of it."""
        raise NotImplementedError

    def _train(self, data: Training) -> Any:
        """Set the fitted attributes. A model that always validates returns its held-out scores."""
        raise NotImplementedError

    def _train_held_out(self, data: Training) -> Floats:
        """Train, and return `HeldOut.scores` in the user's units, as a part of `auto` must."""
        return self._train(data)

    def _scores(self, X: Any) -> Floats:
        """(n, n_scores), for checked new data."""
        raise NotImplementedError

    @property
    def _gives_log_odds(self) -> bool:
        """Whether its scores, times any fitted `temperature_`, are log-odds."""
        return False

    def _finite_scores(self, X: Any) -> Floats:
        return without_overflow(self._scores, self._new_input(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class ScoringClassifier(ClassifierMixin, Model):
    """One score for two classes, positive for the later one; else a score for each class or label."""

    classes_: Array

    def _fit_targets(self, y: Any, n_bags: int) -> Targets:
        targets = Targets.of(y, n_bags, self.task)
        self.classes_ = targets.names
        self.task_ = targets.task
        return targets

    def decision_function(self, X: Any) -> Floats:
        """Compute the scores.

        Parameters
        ----------
        X : Bags, sequence of arrays of shape (n_instances, n_features), or array
            Bags or, for a model of vectors, an array of shape (n_samples, n_features).

        Returns
        -------
        ndarray of shape (n_bags,) or (n_bags, n_scores)
            Two classes have one score, and 0 or more means `classes_[1]`. Otherwise there is a column for
            each class or label.
        """
        scores = self._finite_scores(X)
        return scores[:, 0] if scores.shape[1] == 1 and self.task_ == "classification" else scores

    def predict(self, X: Any) -> Array:
        """Predict the classes or labels.

        Parameters
        ----------
        X : Bags, sequence of arrays of shape (n_instances, n_features), or array
            Bags or, for a model of vectors, an array of shape (n_samples, n_features).

        Returns
        -------
        ndarray of shape (n_bags,) or (n_bags, n_labels)
            Each bag's class, or the 0/1 matrix of its labels.
        """
        scores = self._finite_scores(X)
        return (scores >= 0).astype(np.int64) if self.task_ == "multilabel" else self.classes_[decide(scores)]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy. As in `fit`, spellings of one class such as `0` and `0.0` are equal.

        Parameters
        ----------
        X : Bags, sequence of arrays of shape (n_instances, n_features), or array
            Bags or, for a model of vectors, an array of shape (n_samples, n_features).
        y : array of shape (n_bags,) or (n_bags, n_labels)
            The true classes or labels.
        sample_weight : array of shape (n_bags,), optional
            How much each bag counts.

        Returns
        -------
        float
            The fraction of bags whose class, or whose every label, is predicted rightly.
        """
        check_is_fitted(self)
        if self.task_ == "classification" and self.classes_.dtype.kind in "OUT":
            # An exact spelling prevails, since `1.1` and `1.10` may both be classes.
            spellings = {key: name for name in self.classes_.tolist() for key in (name, class_key(name))}
            labels = np.ravel(y).tolist()
            y = [spellings.get(label, spellings.get(class_key(label), label)) for label in labels]
        return super().score(X, y, sample_weight)

    @available_if(lambda self: self._gives_log_odds)
    def predict_proba(self, X: Any) -> Floats:
        """Compute the probabilities, for which the scores are log-odds up to a fitted factor.

        Parameters
        ----------
        X : Bags, sequence of arrays of shape (n_instances, n_features), or array
            Bags or, for a model of vectors, an array of shape (n_samples, n_features).

        Returns
        -------
        ndarray of shape (n_bags, n_classes) or (n_bags, n_labels)
            The columns are in the order of `classes_`.
        """
        log_odds = getattr(self, "temperature_", 1.0) * self._finite_scores(X)
        return expit(log_odds) if self.task_ == "multilabel" else probabilities(log_odds)


class ScoringRegressor(RegressorMixin, Model):
    """The scores are the predictions."""

    task_ = "regression"

    def _fit_targets(self, y: Any, n_bags: int) -> Targets:
        targets = Targets.of(y, n_bags, "regression")
        if n_bags == 1:
            raise InputError("there is only one sample, so there is nothing to learn")
        self.target_shape_ = targets.values.shape[1:]
        return targets

    def predict(self, X: Any) -> Floats:
        """Predict the numbers, in the units in which they were given.

        Parameters
        ----------
        X : Bags, sequence of arrays of shape (n_instances, n_features), or array
            Bags or, for a model of vectors, an array of shape (n_samples, n_features).

        Returns
        -------
        ndarray of shape (n_bags,) or (n_bags, n_targets)
            It has as many dimensions as y had.
        """
        return self._finite_scores(X).reshape(-1, *self.target_shape_)


@contextmanager
def checked_labels(model: Any, y: Any) -> Iterator[None]:
    """Judge the labels before a model's `fit`. Those that it fits inside do not judge again."""
    # A step that predicts nothing takes any labels, as does a pipeline that has been cut short.
    if not hasattr(model, "predict"):
        yield
        return
    if not _labels_checked.get():
        _judge_labels(model, y)
    # A classifier inside a regressor, as its weighting, must not take measurements for classes.
    with setting(_labels_checked, not gives_numbers(model)):
        yield


def _judge_labels(model: Any, y: Any) -> None:
    # Other libraries' estimators have a `task` of their own.
    inner = (task for task in nested_values(model, "task") if task in TASKS)
    task = next(inner, None) if model.task is None else model.task
    check_task(None, task)
    if task is not None and (task == "regression") != gives_numbers(model):
        raise InputError(
            f"{type(final_step(model)).__name__} cannot serve the {task} task: "
            f'build the model with make_method(name, task="{task}")'
        )
    if gives_numbers(model):
        return
    check_task(y, y.task if isinstance(y, Targets) else task)
    if task is not None and np.ndim(y) and len(y):
        # The last step need not know the task, and would go by the shape alone.
        Targets.of(y, len(y), task)
    if scores_pairs(model) and len(np.unique(y)) > 2:
        raise InputError(PAIRS_REFUSAL)


def rows_by_block(function: Callable[[Bags], Floats], bags: Bags, width: int, **options: Any) -> Floats:
    """`function`'s rows for the bags, a block at a time. The `options` are `collect`'s."""
    return collect(partial(_fill_with, function), bags, (width,), **options)


def _fill_with(function: Callable[[Bags], Floats], block: Bags, out: Floats) -> None:
    out[:] = function(block)


def without_overflow(compute: Callable[[Any], Floats], X: Any) -> Floats:
    """`compute(X)`, a row a bag, or an error that names the first bag whose row is too large to square."""
    with np.errstate(over="ignore", invalid="ignore"):
        rows = compute(X)
        if not np.isfinite(sizes := np.einsum("ij,ij->i", rows, rows)).all():
            raise InputError(
                f"bag {np.argmax(~np.isfinite(sizes))} has values too large to compute with in float64: "
                "correct them, or fit with robust=True"
            )
    return rows


def require_moderate(bags: Bags) -> None:
    """`without_overflow` for the instances, ahead of work that could not tell which bag is at fault."""
    without_overflow(partial(integrate, statistic="mean_var"), bags)
