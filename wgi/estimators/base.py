"""What the estimators share."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from inspect import signature
from math import prod
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter, validate_data

from wgi.core._engine.passes import collect
from wgi.core.bags import Bags, BagsLike, as_bags
from wgi.core.errors import InputError, warn
from wgi.core.integration import integrate
from wgi.core.labels import TASKS, check_task, checked_weights, warn_of_lookalikes, without_weightless
from wgi.core.targets import Targets, Units, probabilities
from wgi.core.types import Array, Floats, Ints
from wgi.estimators.validation import checked_groups, fit_with_groups

Fit = TypeVar("Fit", bound=Callable[..., Any])

_PAIRS_REFUSAL = 'decision_function_shape="ovo" scores pairs of classes, not classes: use "ovr"'
_NOT_WEIGHTS = "This fit takes groups third, but these look like weights: write groups= or sample_weight=."
# The inner folds are as many.
_FEWEST_GROUPS = 4
_labels_checked: ContextVar[bool] = ContextVar("labels_checked", default=False)


def checks_labels(fit: Fit) -> Fit:
    """Judge the labels before a model's `fit`. Those that it fits inside do not judge again."""

    @wraps(fit)
    def checked_fit(self: Any, X: Any, y: Any = None, *args: Any, **options: Any) -> Any:
        # A method's pipeline may have been cut short.
        if not hasattr(self, "predict"):
            return fit(self, X, y, *args, **options)
        if args and list(signature(fit).parameters)[3] == "groups" and _look_like_weights(args[0]):
            warn(_NOT_WEIGHTS)
        if not _labels_checked.get():
            _judge_labels(self, y)
        # A classifier inside a regressor, as its weighting, must not take measurements for classes.
        token = _labels_checked.set(not gives_numbers(self))
        try:
            return fit(self, X, y, *args, **options)
        finally:
            _labels_checked.reset(token)

    return cast(Fit, checked_fit)


def _look_like_weights(given: Any) -> bool:
    """Most of scikit-learn takes weights third. Real groups are no fractions, nor few or lopsided."""
    if (groups := np.asarray(given)).dtype.kind not in "biuf" or not groups.size or groups.min() < 0:
        return False
    counts = np.unique(groups, return_counts=True)[1]
    return bool((groups % 1).any() or len(counts) < _FEWEST_GROUPS or 2 * counts.max() > groups.size)


def _judge_labels(model: Any, y: Any) -> None:
    # Other libraries' estimators have a `task` of their own.
    inner = (task for task in _nested_values(model, "task") if task in TASKS)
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
    warn_of_lookalikes(y)
    if task is not None and np.ndim(y) and len(y):
        # The last step need not know the task, and would go by the shape alone.
        Targets.of(y, len(y), task)
    if _scores_pairs(model) and len(np.unique(y)) > 2:
        raise InputError(_PAIRS_REFUSAL)


def gives_numbers(model: Any) -> bool:
    """`is_regressor`, also for a model that does not derive from scikit-learn's classes."""
    return hasattr(final_step(model), "__sklearn_tags__") and is_regressor(final_step(model))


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
    if isinstance(model, Scoring) and hasattr(model, "estimator_") and hasattr(model, "bias_"):
        inner = unwrap(model.estimator_)
        return inner._replace(bias=inner.bias + model.bias_)
    return Unwrapped([model])


def final_step(model: Any) -> Any:
    """The estimator that predicts."""
    return unwrap(model).steps[-1]


def task_of(model: Any) -> str:
    """The task that a model was fitted for, whether or not it is one of wgi's."""
    if gives_numbers(model):
        return "regression"
    last = final_step(model)
    if isinstance(last, Scoring):
        return last.task_
    # The marks that scikit-learn's one-against-rest wrapper, trees and neighbours keep of a label matrix.
    by_label = getattr(last, "multilabel_", False) or isinstance(getattr(last, "classes_", None), list)
    return "multilabel" if by_label or getattr(model, "task", None) == "multilabel" else "classification"


def n_outputs(model: Any) -> int:
    """The number of classes, labels or targets of a fitted model of wgi's."""
    last = final_step(model)
    return len(last.classes_) if hasattr(last, "classes_") else prod(getattr(last, "target_shape_", ()))


def _nested_values(model: Any, name: str) -> list[Any]:
    """The parameter `name` of the model and of every estimator within it."""
    params = model.get_params() if hasattr(model, "get_params") else {}
    return [value for path, value in params.items() if path.rpartition("__")[2] == name]


def seeded(model: Any, seed: Any) -> Any:
    """`model`, with `seed` as the `random_state` of every estimator in it."""
    return model.set_params(**{path: seed for path in model.get_params() if path.endswith("random_state")})


def _scores_pairs(model: Any) -> bool:
    return "ovo" in _nested_values(model, "decision_function_shape")


class _Routed(BaseEstimator):
    """Under scikit-learn's metadata routing, its `fit` asks for weights and groups if it takes them."""

    def __init_subclass__(cls, **options: Any) -> None:
        taken = (name for name in ("sample_weight", "groups") if has_fit_parameter(cls, name))
        cls.__metadata_request__fit = dict.fromkeys(taken, True)
        super().__init_subclass__(**options)


class BagEstimator(_Routed):
    """An estimator whose samples are bags."""

    n_features_in_: int
    feature_names_in_: Array

    def _fit_bags(self, bags: BagsLike) -> Bags:
        bags = as_bags(bags)
        self.n_features_in_ = bags.n_features
        self.__dict__.pop("feature_names_in_", None)
        if bags.feature_names is not None:
            self.feature_names_in_ = np.array(bags.feature_names, dtype=object)
        return bags

    def _fit_weighed_bags(self, X: BagsLike, sample_weight: ArrayLike | None) -> tuple[Any, ...]:
        """The checked weights and the bags, less those of weight 0."""
        bags = self._fit_bags(X)
        return without_weightless(checked_weights(sample_weight, len(bags)), bags)

    def _new_bags(self, bags: BagsLike) -> Bags:
        check_is_fitted(self)
        bags = as_bags(bags, getattr(self, "n_features_in_", None))
        self._check_names(bags.feature_names)
        return bags

    def _rows(self, function: Callable[[Bags], Floats], X: BagsLike, width: int, **options: Any) -> Floats:
        """`function`'s rows for new bags, a block at a time. The `options` are `collect`'s."""
        return collect(partial(_fill_with, function), self._new_bags(X), (width,), **options)

    def _check_names(self, names: Any) -> None:
        if names is None or not hasattr(self, "feature_names_in_"):
            return
        for place, (name, fitted) in enumerate(zip(names, self.feature_names_in_, strict=True)):
            if name != fitted:
                raise InputError(
                    "The feature names should match those that were passed during fit, in the same order: "
                    f"feature {place} is {name!r}, but was {fitted!r}"
                )

    def _input_names(self, given: Any) -> list[str]:
        """For `get_feature_names_out`: the given names, or those seen in `fit`, or x0, x1 and so on."""
        check_is_fitted(self, "n_features_in_")
        if given is None:
            return list(getattr(self, "feature_names_in_", (f"x{i}" for i in range(self.n_features_in_))))
        if len(given) != self.n_features_in_:
            raise InputError(f"input_features has {len(given)} names for {self.n_features_in_} features")
        self._check_names(given)
        return list(given)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags


def _fill_with(function: Callable[[Bags], Floats], block: Bags, out: Floats) -> None:
    out[:] = function(block)


class Training(NamedTuple):
    """The bags or rows of some weight, with their targets, and the `units` that lead back to the user's.

    `weights` are their own, and `costs` are those times their class's.
    """

    X: Any
    targets: Targets
    weights: Floats
    costs: Floats
    groups: Array | None
    units: Units

    @staticmethod
    def of(X: Any, targets: Targets, sample_weight: Any, groups: Any, class_weight: Any = None) -> "Training":
        """Check the weights and groups, and leave out the bags of weight 0. The targets stay as they are."""
        groups = checked_groups(groups, len(targets))
        weights = targets.checked_weights(sample_weight)
        ones = np.ones(targets.n_scores)
        costs = bag_weights(targets, class_weight, weights)
        data = Training(X, targets, weights, costs, groups, Units(ones > 0, ones, 0 * ones))
        return data if weights.all() else data.subset(weights > 0)

    def subset(self, bags: Array | slice) -> "Training":
        by_bag: list[Any] = [None if values is None else values[bags] for values in self[:-1]]
        return Training._make([*by_bag, self.units])

    def in_given_units(self, scores: Floats) -> Floats:
        """Scores for `targets`, (n_bags, n_scores), as scores for those that the user gave."""
        return self.units.restored(scores.T, 0 * self.units.scale)[0].T + self.units.offset


class Scoring:
    """A model that learns scores for `Targets`. Its subclasses say how scores become predictions."""

    task: str | None = None
    task_: str = "classification"
    # Subclasses give these: the scores, (n, scores); and a check of y that keeps what `predict` needs of it.
    _scores: Callable[..., Floats]
    _fit_targets: Callable[..., Targets]

    def _finite_scores(self, X: Any) -> Floats:
        return without_overflow(self._scores, X)

    def _training(self, X: Any, y: Any, sample_weight: ArrayLike | None, groups: Any = None) -> Training:
        """With the targets as `Targets.to_learn` gives them."""
        class_weight = getattr(self, "class_weight", None)
        data = Training.of(X, self._fit_targets(y, len(X)), sample_weight, groups, class_weight)
        targets, units = data.targets.to_learn(data.weights, getattr(self, "standardize_targets", True))
        return data._replace(targets=targets, units=units)


class BagModel(Scoring, BagEstimator):
    """A model that scores bags."""


class VectorModel(Scoring, _Routed):
    """A model that scores vectors, by default as `coef_` x + `intercept_`."""

    def _fit_rows(self, X: ArrayLike, y: Any, sample_weight: Any, groups: Any = None) -> Training:
        return self._training(validate_data(self, X, dtype=np.float64), y, sample_weight, groups)

    def _scores(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._row_scores(validate_data(self, X, dtype=np.float64, reset=False))

    def _row_scores(self, rows: Floats) -> Floats:
        return rows @ self.coef_.T + self.intercept_


class ScoringClassifier(Scoring, ClassifierMixin):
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


class LogOddsClassifier(ScoringClassifier):
    """Its scores, times any fitted `temperature_`, are log-odds."""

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


class ScoringRegressor(Scoring, RegressorMixin):
    """The scores are the predictions."""

    task_ = "regression"

    def _fit_targets(self, y: Any, n_bags: int) -> Targets:
        targets = Targets.of(y, n_bags, "regression")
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


def fit_weighted(model: Any, X: Any, y: Any, weights: Floats, groups: Array | None = None) -> Any:
    """Fit a transformer or weighting, with the `weights` and the `groups` if it takes them."""
    is_weighted = (weights != 1).any() and has_fit_parameter(model, "sample_weight")
    return fit_with_groups(model, X, y, groups, **({"sample_weight": weights} if is_weighted else {}))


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
        if scores.ndim == 2 and _scores_pairs(model):
            raise InputError(_PAIRS_REFUSAL)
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


def bag_weights(targets: Targets, class_weight: Any, sample_weight: ArrayLike | None) -> Floats:
    """Each bag's own weight times its class's."""
    weights = targets.checked_weights(sample_weight)
    if class_weight is None:
        return weights
    if targets.task != "classification":
        raise InputError(f"class_weight needs one class a bag: for {targets.task}, give sample_weight")
    classes = targets.names
    codes = targets.values
    if isinstance(class_weight, dict):
        # Labels read from a file are text, and so are the keys of JSON.
        by_name = {str(k): v for k, v in class_weight.items()}
        names = [str(c) for c in classes.tolist()]
        if unknown := [key for key in class_weight if key not in classes.tolist() and str(key) not in names]:
            raise InputError(f"class_weight names {unknown[0]!r}, which is not among the labels")
        factors = np.array([class_weight.get(c, by_name.get(str(c), 1.0)) for c in classes.tolist()], float)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        factors = weights.sum() / (len(classes) * np.bincount(codes, weights))
    else:
        raise InputError(f'class_weight must be "balanced", a dict or None, not {class_weight!r}')
    return targets.checked_weights(weights * factors[codes])
