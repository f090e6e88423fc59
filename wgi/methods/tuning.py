"""Choosing among a method's settings by validation inside its training bags."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from wgi.core._engine.limits import TooLargeError
from wgi.core._engine.process_state import recording_warnings
from wgi.core.bags import Bags, BagsLike
from wgi.core.checks import check_count
from wgi.core.errors import InputError, placed, warn
from wgi.core.targets import Targets
from wgi.core.types import Array, Floats
from wgi.estimators.base import Estimator
from wgi.estimators.held_out import HeldOut, best_on_path, fitted_copy, refitted
from wgi.estimators.inspection import final_step
from wgi.estimators.parameters import parameters
from wgi.estimators.training import Training
from wgi.estimators.validation import Fold, inner_folds
from wgi.methods.alignment import as_y
from wgi.methods.brackets import spelled
from wgi.methods.metrics import class_metrics, class_probabilities, default_metric, matrix_metrics, metric_of

INNER_FOLDS = 5
# What decides, and then what breaks a tie, after any metric that was asked for.
_CRITERIA = {"classification": ("accuracy", "auc"), "multilabel": ("auc",), "regression": ("rmse",)}


@parameters(positional=2)
class _Tuned(Estimator):
    """What a tuned classifier and a tuned regressor share."""

    candidates: Sequence[Any]
    settings: Sequence[dict[str, Any]]
    folds: int = INNER_FOLDS
    class_weight: Any = None
    random_state: int | None = 0
    task: str | None = None
    metric: str | None = None

    _holds_out = True

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        """Try every candidate on inner folds, and fit the best on all the bags."""
        data = Training.of(bags, Targets.of(y, len(bags), self.task), weights, groups, self.class_weight)
        task = data.targets.task
        names = [self.metric or default_metric(data.targets), *_CRITERIA[task]]
        criteria = [metric_of(task, name) for name in names]
        n_folds = check_count("inner_folds", self.folds, at_least=2)
        folds = inner_folds(data.targets, data.groups, n_folds, self.random_state)
        self.trials_: list[dict[str, Any]] = []

        def recorded_loss(candidate: HeldOut) -> tuple[float, ...]:
            found = _mean_figures(candidate, folds)
            figures = {metric.name: found[metric.name] for metric in criteria}
            self.trials_.append({"settings": self.settings[candidate.place]} | figures)
            # Rounding in the mean over folds must not break a tie.
            return tuple(float(f"{-metric.sign * found[metric.name]:.12g}") for metric in criteria)

        best, _ = best_on_path(self._trials(data, folds) if folds else [], recorded_loss)
        if best is None:
            raise InputError("there are too few training bags or groups to hold any out for tuning")
        self.best_params_ = dict(self.settings[best.place])
        self.best_estimator_ = fitted_copy(self.candidates[best.place], data, as_y)

    def _trials(self, data: Training, folds: list[Fold]) -> Iterator[HeldOut]:
        for place, (candidate, settings) in enumerate(zip(self.candidates, self.settings, strict=True)):
            yield _trial(candidate, spelled(settings), data, folds)._replace(place=place)

    def predict(self, X: BagsLike) -> Array:
        """Predict with the best candidate.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_bags,) or (n_bags, n_scores)
            Classes, a 0/1 matrix of labels, or numbers.
        """
        bags = self._new_input(X)
        return self.best_estimator_.predict(bags)

    def _has(self, method: str) -> bool:
        models = [self.best_estimator_] if hasattr(self, "best_estimator_") else self.candidates
        return all(hasattr(model, method) for model in models)


class TunedClassifier(ClassifierMixin, _Tuned):
    """The best of several settings of a method, which `make_method(name, tune=...)` returns.

    `TunedRegressor` is the same for numbers.

    Parameters
    ----------
    candidates : sequence of estimator
        The models to choose from. A tie goes to the first.
    settings : sequence of dict
        How each differs from the others.
    folds : int, default=5
        The number of inner folds.
    class_weight : "balanced" or dict, optional
        Weighs the held-out bags.
    random_state : int or None, default=0
        Seeds the folds.
    task : {"classification", "multilabel", "regression"}, optional
        What the labels are.
    metric : str, optional
        What decides: by default that of `wgi.evaluate`, which is balanced accuracy where a class is rare.
        After it, classes go by accuracy and then AUC, several labels by macro AUC, and numbers by RMSE.

    Attributes
    ----------
    best_estimator_ : estimator
        The best candidate, fitted on all the bags.
    best_params_ : dict
        Its settings.
    trials_ : list of dict
        Each candidate's settings and held-out figures.
    """

    @property
    def classes_(self) -> Array:
        """The sorted classes, or the names of the labels."""
        return final_step(self.best_estimator_).classes_

    def score(self, X: BagsLike, y: Any, sample_weight: Any = None) -> float:
        """Compute the best candidate's accuracy.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.
        y : array of shape (n_bags,) or (n_bags, n_labels)
            The true classes or labels.
        sample_weight : array of shape (n_bags,), optional
            How much each bag counts.

        Returns
        -------
        float
            The fraction of bags that are predicted rightly.
        """
        bags = self._new_input(X)
        weighing = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self.best_estimator_.score(bags, y, **weighing)

    @available_if(lambda self: self._has("decision_function"))
    def decision_function(self, X: BagsLike) -> Floats:
        """Compute the best candidate's scores.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_bags,) or (n_bags, n_scores)
            One score for two classes, and otherwise a column for each class or label.
        """
        bags = self._new_input(X)
        return self.best_estimator_.decision_function(bags)

    @available_if(lambda self: self._has("predict_proba"))
    def predict_proba(self, X: BagsLike) -> Floats:
        """Compute the best candidate's probabilities.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_bags, n_classes) or (n_bags, n_labels)
            The columns are in the order of `classes_`.
        """
        bags = self._new_input(X)
        return self.best_estimator_.predict_proba(bags)


class TunedRegressor(RegressorMixin, _Tuned):
    """A tuned method for numbers."""


class _Predictions(NamedTuple):
    """What the metrics need of a fold's model beside its scores, which are a regressor's predictions."""

    labels: Array | None = None
    probabilities: Floats | None = None


def _predictions(task: str, model: Any, tested: Bags) -> _Predictions:
    if task == "regression":
        return _Predictions()
    if task == "multilabel":
        return _Predictions(model.predict(tested))
    return _Predictions(model.predict(tested), class_probabilities(model, tested))


def _trial(candidate: Any, settings: str, data: Training, folds: list[Fold]) -> HeldOut:
    with recording_warnings() as warned:
        try:
            held_out = refitted(candidate, data, folds, as_y, partial(_predictions, data.targets.task))
        except TooLargeError:
            raise
        except ValueError as error:
            raise placed(error, f"at {settings}") from error
    # An unfinished solve may have cost a setting its place. Other warnings recur in the final fit.
    for category, message in warned:
        if "converg" in message:
            warn(f"While trying {settings}: {message}", category)
    return held_out


def _mean_figures(held_out: HeldOut, folds: list[Fold]) -> dict[str, float]:
    """The task's metrics, each as a mean over the folds."""
    data = held_out.data
    found = [
        _figures(data.targets[test], predicted, held_out.scores[test], data.costs[test])
        for predicted, (_, test) in zip(held_out.models, folds, strict=True)
    ]
    figures = np.ma.masked_invalid([list(own.values()) for own in found])
    means = np.ma.average(figures, axis=0, weights=[data.costs[fold.test].sum() for fold in folds])
    return dict(zip(found[0], np.ma.filled(means, 0.5).tolist(), strict=True))


def _figures(truth: Targets, found: _Predictions, scores: Floats, costs: Floats) -> dict[str, float]:
    predicted = scores if found.labels is None else found.labels
    if truth.task == "classification":
        return class_metrics(truth.labels, predicted, scores, truth.names, costs, found.probabilities)
    return matrix_metrics(truth.task, truth.values.reshape(scores.shape), predicted, scores, costs)
