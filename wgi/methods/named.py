"""The named methods."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from wgi.core.labels import check_task
from wgi.estimators import (
    AppendPosition,
    GaussianIntegrator,
    InstanceVoting,
    JointSVM,
    LDAWeighting,
    LinearClassifier,
    PoolingClassifier,
    Standardize,
)
from wgi.estimators.linear import check_kind
from wgi.methods.auto import LOG_COV_FEATURES, AutoClassifier
from wgi.methods.pipeline import MethodPipeline

Steps = dict[str, Any]


def _pooled(statistic: str) -> Callable[[Any], Steps]:
    return lambda classifier: {"pool": GaussianIntegrator(statistic), "classify": classifier}


def _log_cov(classifier: Any) -> Steps:
    if isinstance(classifier, LinearClassifier):
        # The entries of a matrix logarithm are already in like units.
        classifier.standardize = False
    return {"scale": Standardize(max_features=LOG_COV_FEATURES)} | _pooled("log_cov")(classifier)


_WITH_CLASSIFIER: dict[str, Callable[[Any], Steps]] = {
    "vote": lambda classifier: {"classify": InstanceVoting(classifier)},
    "mean": _pooled("mean"),
    "mean-var": _pooled("mean_var"),
    "mean-cov": _pooled("mean_cov"),
    "lda": lambda classifier: {
        "pool": GaussianIntegrator("mean_var", LDAWeighting()),
        "classify": classifier,
    },
    "log-cov": _log_cov,
}
_SELF_CONTAINED: dict[str, Callable[[], Any]] = {
    # This skips the long tail of rounds that gain almost nothing.
    "joint": lambda: JointSVM(tol=3e-4),
    "convex": lambda: JointSVM(n_heads=None),
    "softmax": PoolingClassifier,
}
METHODS = ("vote", "mean", "mean-var", "mean-cov", "lda", "joint", "convex", "softmax", "log-cov", "auto")
DEFAULT_METHODS = METHODS[:6]


def make_method(name: str, **params: Any) -> Any:
    """A scikit-learn classifier on bags: for all but `auto`, a `Pipeline` of `scale`, `pool`, `classify`.

    `ordered=True` first appends each instance's position. `classifier=` (`least-squares`, `fisher`,
    `perceptron`, `svm`, `logistic`, or an estimator) is for methods that end in a separate classifier.
    Any other keyword sets the parameter of that name in whichever step has it, such as `C`, `n_heads` or
    `shrinkage`; a full path such as `pool__statistic` works too. `task="classification"` says that
    numeric labels are classes even where most of them are distinct.
    """
    name = checked_method_name(name)
    known = method_parameters(name)
    if unknown := [key for key in params if key not in known and "__" not in key]:
        raise ValueError(f"{name} has no parameter {unknown[0]!r}: it takes {', '.join(known)}")
    ordered = params.pop("ordered", False)
    _check_type("ordered", ordered, False)
    check_task(None, params.get("task"))
    model = _build(name, ordered, params.pop("classifier", "logistic"))
    paths = _paths(model)
    if "n_terms" in params and not ordered:
        raise ValueError("n_terms needs ordered=True")
    if "random_state" not in paths:
        params.pop("random_state", None)
    params, defaults = {paths.get(key, key): value for key, value in params.items()}, model.get_params()
    for path, value in params.items():
        _check_type(path.rpartition("__")[2], value, defaults.get(path))
    return model.set_params(**params)


def _check_type(name: str, value: Any, default: Any) -> None:
    """Text from a command line must not pass for a flag, a number or an estimator."""
    if isinstance(default, bool):
        kind, is_right = "true or false", isinstance(value, bool | np.bool_)
    elif name == "random_state":
        kind, is_right = "a whole number", isinstance(value, Integral) or not isinstance(value, str | Real)
    elif name == "weighting":
        kind, is_right = "an estimator, set from Python", value is None or hasattr(value, "instance_weights")
    else:
        kind, is_right = "a number", not (isinstance(default, Real) and isinstance(value, str))
    if not is_right:
        raise ValueError(f"{name} must be {kind}, not {value!r}")


def checked_method_name(name: str) -> str:
    spelled = str(name).lower().replace("_", "-")
    if spelled not in METHODS:
        raise ValueError(f"unknown method {name!r}: choose from {', '.join(METHODS)}")
    return spelled


def method_parameters(name: str) -> list[str]:
    """The short keywords that `make_method(name)` takes."""
    name = checked_method_name(name)
    short = {"ordered", "random_state", *_paths(_build(name, True, "logistic"))} - {"kind", "classifier"}
    return sorted(short | {"classifier"} if name in _WITH_CLASSIFIER else short, key=str.lower)


def _build(name: str, ordered: bool, classifier: Any) -> Any:
    if name == "auto":
        return AutoClassifier(ordered=ordered)
    if name in _SELF_CONTAINED:
        own = {"classify": _SELF_CONTAINED[name]()}
    else:
        if not hasattr(classifier, "fit"):
            check_kind(classifier)
            classifier = LinearClassifier(classifier)
        own = _WITH_CLASSIFIER[name](clone(classifier))
    steps = ({"position": AppendPosition()} if ordered else {}) | {"scale": Standardize()} | own
    return MethodPipeline(list(steps.items()))


def _paths(model: Any) -> dict[str, str]:
    """Each parameter's last name, to its full path."""
    is_pipeline = isinstance(model, Pipeline)
    paths = {path.rpartition("__")[2]: path for path in model.get_params() if "__" in path or not is_pipeline}
    return paths | {"task": "task"}
