"""The named methods."""

from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from wgi.core.labels import check_task
from wgi.estimators import (
    AppendPosition,
    GaussianIntegrator,
    HalfWhiten,
    InstanceVoting,
    JointRegressor,
    JointSVM,
    KernelLift,
    LDAWeighting,
    LinearClassifier,
    PoolingClassifier,
    Standardize,
)
from wgi.estimators.base import Scoring, final_step, gives_numbers
from wgi.estimators.linear import LinearRegressor
from wgi.estimators.pooling import PoolingRegressor
from wgi.estimators.tuned_joint import TunedJointRegressor, TunedJointSVM
from wgi.estimators.voting import InstanceAveraging
from wgi.methods.auto import LOG_COV_FEATURES, AutoClassifier, AutoRegressor
from wgi.methods.pipeline import MethodPipeline

Steps = dict[str, Any]


def _pooled(statistic: str) -> Callable[[Any], Steps]:
    return lambda classifier: {"pool": GaussianIntegrator(statistic), "classify": classifier}


def _log_cov(classifier: Any) -> Steps:
    if isinstance(classifier, LinearClassifier | LinearRegressor):
        # The entries of a matrix logarithm are already in like units.
        classifier.standardize = False
    return {"scale": Standardize(max_features=LOG_COV_FEATURES)} | _pooled("log_cov")(classifier)


def _vote(classifier: Any) -> Steps:
    return {"classify": (InstanceAveraging if gives_numbers(classifier) else InstanceVoting)(classifier)}


_WITH_CLASSIFIER: dict[str, Callable[[Any], Steps]] = {
    "vote": _vote,
    "mean": _pooled("mean"),
    "mean-var": _pooled("mean_var"),
    "mean-cov": _pooled("mean_cov"),
    "lda": lambda classifier: {
        "pool": GaussianIntegrator("mean_var", LDAWeighting()),
        "classify": classifier,
    },
    "log-cov": _log_cov,
}
_STANDARDIZED_JOINT = partial(JointRegressor, standardize_targets=True)
# A classifier, a regressor, and the parameters of both.
_SELF_CONTAINED: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    # This skips the long tail of rounds that gain almost nothing.
    "joint": (partial(JointSVM, init="validated"), _STANDARDIZED_JOINT, {"tol": 3e-4}),
    "convex": (JointSVM, _STANDARDIZED_JOINT, {"n_heads": None}),
    "lifted": (TunedJointSVM, TunedJointRegressor, {}),
    "softmax": (PoolingClassifier, PoolingRegressor, {}),
}
METHODS = (
    "vote",
    "mean",
    "mean-var",
    "mean-cov",
    "lda",
    "joint",
    "convex",
    "softmax",
    "log-cov",
    "lifted",
    "auto",
)
DEFAULT_METHODS = METHODS[:6]


def make_method(name: str, **params: Any) -> Any:
    """A scikit-learn model on bags: for all but `auto`, a `Pipeline` of `scale`, `pool`, `classify`.

    `lifted` has `lift` and `whiten` in place of `pool`.

    `ordered=True` first appends each instance's position. `classifier=` (`least-squares`, `fisher`,
    `perceptron`, `svm`, `logistic`, or an estimator) is for methods that end in a separate classifier.
    Any other keyword sets the parameter of that name in whichever step has it, such as `C`, `n_heads` or
    `shrinkage`; a full path such as `pool__statistic` works too.

    `task` is "classification", "multilabel" or "regression". Without it, a 0/1 matrix y is several labels,
    and numbers are classes unless most are distinct. For regression, `classifier` is `ridge`,
    `least-squares` or a regressor.
    """
    name = checked_method_name(name)
    task = params.get("task")
    check_task(None, task)
    if name == "lda" and task == "regression":
        raise ValueError("lda separates classes, so it cannot serve regression: use joint or softmax")
    known = method_parameters(name, task)
    if unknown := [key for key in params if key not in known and "__" not in key]:
        raise ValueError(f"{name} has no parameter {unknown[0]!r}: it takes {', '.join(known)}")
    ordered = params.pop("ordered", False)
    _check_type("ordered", ordered, False)
    model = _build(name, task, ordered, params.pop("classifier", None))
    if task == "multilabel" and isinstance(last := final_step(model), Scoring):
        # The shape alone would not tell one label from two classes.
        last.task = task
    paths = _paths(model)
    if "n_terms" in params and not ordered:
        raise ValueError("n_terms needs ordered=True")
    if "random_state" in params:
        seed = params.pop("random_state")
        params = {path: seed for path in model.get_params() if path.endswith("random_state")} | params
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


def method_parameters(name: str, task: str | None = None) -> list[str]:
    """The short keywords that `make_method(name, task=task)` takes."""
    name = checked_method_name(name)
    short = {"ordered", "random_state", *_paths(_build(name, task, True, None))} - {"kind", "classifier"}
    return sorted(short | {"classifier"} if name in _WITH_CLASSIFIER else short, key=str.lower)


def _build(name: str, task: str | None, ordered: bool, classifier: Any) -> Any:
    is_numeric = task == "regression"
    if name == "auto":
        return (AutoRegressor if is_numeric else AutoClassifier)(ordered=ordered)
    if name in _SELF_CONTAINED:
        for_labels, for_numbers, params = _SELF_CONTAINED[name]
        own = {"lift": KernelLift(), "whiten": HalfWhiten()} if name == "lifted" else {}
        own["classify"] = (for_numbers if is_numeric else for_labels)(**params)
    else:
        if not hasattr(classifier, "fit"):
            linear = LinearRegressor if is_numeric else LinearClassifier
            classifier = linear() if classifier is None else linear(classifier).check_kind()
        own = _WITH_CLASSIFIER[name](clone(classifier))
    steps = ({"position": AppendPosition()} if ordered else {}) | {"scale": Standardize()} | own
    return MethodPipeline(list(steps.items()))


def _paths(model: Any) -> dict[str, str]:
    """Each parameter's last name, to its full path."""
    is_pipeline = isinstance(model, Pipeline)
    paths = {path.rpartition("__")[2]: path for path in model.get_params() if "__" in path or not is_pipeline}
    return paths | {"task": "task"}
