"""What the estimators share."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, is_regressor
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from wgi.core.bags import Bags, BagsLike, as_bags
from wgi.core.integration import integrate
from wgi.core.labels import TASKS, check_task, checked_sample_weight, warn_of_lookalikes
from wgi.core.types import Array, Floats, Ints

Fit = TypeVar("Fit", bound=Callable[..., Any])

_PAIRS_REFUSAL = 'decision_function_shape="ovo" scores pairs of classes, not classes: use "ovr"'
_labels_checked: ContextVar[bool] = ContextVar("labels_checked", default=False)


def checks_labels(fit: Fit) -> Fit:
    """Judge the labels before a classifier's `fit`. Those that it fits inside do not judge again."""

    @wraps(fit)
    def checked_fit(self: Any, X: Any, y: Any = None, *args: Any, **options: Any) -> Any:
        # A method's pipeline may have been cut short, or given a regressor for its last step.
        if not hasattr(self, "predict") or is_regressor(self):
            return fit(self, X, y, *args, **options)
        if not _labels_checked.get():
            # Other libraries' classifiers have a `task` of their own.
            inner = (task for task in _nested_values(self, "task") if task in TASKS)
            check_task(y, next(inner, None) if self.task is None else self.task)
            warn_of_lookalikes(y)
            if _scores_pairs(self) and len(np.unique(y)) > 2:
                raise ValueError(_PAIRS_REFUSAL)
        token = _labels_checked.set(True)
        try:
            return fit(self, X, y, *args, **options)
        finally:
            _labels_checked.reset(token)

    return cast(Fit, checked_fit)


def _nested_values(model: Any, name: str) -> list[Any]:
    """The parameter `name` of the model and of every estimator within it."""
    params = model.get_params() if hasattr(model, "get_params") else {}
    return [value for path, value in params.items() if path.rpartition("__")[2] == name]


def _scores_pairs(model: Any) -> bool:
    return "ovo" in _nested_values(model, "decision_function_shape")


class BagEstimator(BaseEstimator):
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

    def _new_bags(self, bags: BagsLike) -> Bags:
        check_is_fitted(self)
        bags = as_bags(bags, getattr(self, "n_features_in_", None))
        self._check_names(bags.feature_names)
        return bags

    def _check_names(self, names: Any) -> None:
        if names is None or not hasattr(self, "feature_names_in_"):
            return
        for place, (name, fitted) in enumerate(zip(names, self.feature_names_in_, strict=True)):
            if name != fitted:
                raise ValueError(
                    "The feature names should match those that were passed during fit, in the same order: "
                    f"feature {place} is {name!r}, but was {fitted!r}"
                )

    def _input_names(self, given: Any) -> list[str]:
        """For `get_feature_names_out`: the given names, or those seen in `fit`, or x0, x1 and so on."""
        check_is_fitted(self, "n_features_in_")
        if given is None:
            return list(getattr(self, "feature_names_in_", (f"x{i}" for i in range(self.n_features_in_))))
        if len(given) != self.n_features_in_:
            raise ValueError(f"input_features has {len(given)} names for {self.n_features_in_} features")
        self._check_names(given)
        return list(given)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


class ScoringClassifier(ClassifierMixin):
    """A classifier with one score for two classes, positive for the later one, and else a score a class."""

    classes_: Array
    task: str | None = None

    def _scores(self, X: Any) -> Floats:
        """(n, scores)."""
        raise NotImplementedError

    def _finite_scores(self, X: Any) -> Floats:
        return without_overflow(self._scores, X)

    def decision_function(self, X: Any) -> Floats:
        """(n,) for two classes, where 0 or more means `classes_[1]`; else (n, classes)."""
        scores = self._finite_scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        codes = decide(self._finite_scores(X))
        return self.classes_[codes]


def without_overflow(compute: Callable[[Any], Floats], X: Any) -> Floats:
    """`compute(X)`, a row a bag, or an error that names the first bag whose row is too large to square."""
    with np.errstate(over="ignore", invalid="ignore"):
        rows = compute(X)
        if not np.isfinite(sizes := np.einsum("ij,ij->i", rows, rows)).all():
            raise ValueError(
                f"bag {np.argmax(~np.isfinite(sizes))} has values too large to compute with in float64: "
                "correct them, or fit with robust=True"
            )
    return rows


def require_moderate(bags: Bags) -> None:
    """`without_overflow` for the instances, ahead of work that could not tell which bag is at fault."""
    without_overflow(partial(integrate, statistic="mean_var"), bags)


def fit_weighted(model: Any, X: Any, y: Any, weights: Floats) -> Any:
    """Fit a transformer or weighting, with the `weights` if it takes any."""
    is_weighted = (weights != 1).any() and has_fit_parameter(model, "sample_weight")
    model.fit(X, y, **({"sample_weight": weights} if is_weighted else {}))
    return model


def decide(scores: Floats) -> Ints:
    """The winning class's position for each row of scores."""
    columns = scores.reshape(len(scores), -1)
    return (columns[:, 0] >= 0).astype(np.int64) if columns.shape[1] == 1 else columns.argmax(axis=1)


def class_scores(model: Any, X: Any) -> Floats:
    """Any classifier's scores as (n, scores), laid out as `ScoringClassifier`'s."""
    if hasattr(model, "decision_function"):
        scores = np.asarray(model.decision_function(X), dtype=np.float64)
        if scores.ndim == 2 and _scores_pairs(model):
            raise ValueError(_PAIRS_REFUSAL)
        return scores.reshape(len(scores), -1)
    if hasattr(model, "predict_proba"):
        return two_as_one(model.predict_proba(X))
    return two_as_one((np.asarray(model.predict(X))[:, None] == model.classes_).astype(np.float64))


def two_as_one(by_class: Floats) -> Floats:
    """A column a class, as scores: two columns become their difference."""
    return by_class[:, 1:] - by_class[:, :1] if by_class.shape[1] == 2 else by_class


def bag_weights(classes: Array, codes: Ints, class_weight: Any, sample_weight: ArrayLike | None) -> Floats:
    """Each bag's own weight times its class's."""
    weights = checked_sample_weight(sample_weight, codes, classes)
    if class_weight is None:
        return weights
    if isinstance(class_weight, dict):
        # Labels read from a file are text, and so are the keys of JSON.
        by_name, names = {str(k): v for k, v in class_weight.items()}, [str(c) for c in classes.tolist()]
        if unknown := [key for key in class_weight if key not in classes.tolist() and str(key) not in names]:
            raise ValueError(f"class_weight names {unknown[0]!r}, which is not among the labels")
        factors = np.array([class_weight.get(c, by_name.get(str(c), 1.0)) for c in classes.tolist()], float)
    elif isinstance(class_weight, str) and class_weight == "balanced":
        factors = weights.sum() / (len(classes) * np.bincount(codes, weights))
    else:
        raise ValueError(f'class_weight must be "balanced", a dict or None, not {class_weight!r}')
    return checked_sample_weight(weights * factors[codes], codes, classes)
