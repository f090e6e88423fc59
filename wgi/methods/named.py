"""The named methods."""

from collections.abc import Callable
from typing import Any

from sklearn.pipeline import Pipeline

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
    # The many late rounds that gain less than this change the objective, but hardly a prediction.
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
    `shrinkage`; a full path such as `pool__statistic` works too.
    """
    name = checked_method_name(name)
    known = method_parameters(name)
    if unknown := [key for key in params if key not in known and "__" not in key]:
        raise ValueError(f"{name} has no parameter {unknown[0]!r}: it takes {', '.join(known)}")
    ordered = params.pop("ordered", False)
    if not isinstance(ordered, bool):
        raise ValueError(f"ordered must be true or false, not {ordered!r}")
    model = _build(name, ordered, params.pop("classifier", "logistic"))
    paths = _paths(model)
    if "n_terms" in params and not ordered:
        raise ValueError("n_terms needs ordered=True")
    return model.set_params(**{paths.get(key, key): value for key, value in params.items()})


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
        own = _WITH_CLASSIFIER[name](classifier)
    steps = ({"position": AppendPosition()} if ordered else {}) | {"scale": Standardize()} | own
    return Pipeline(list(steps.items()))


def _paths(model: Any) -> dict[str, str]:
    """Each parameter's last name, to its full path."""
    is_pipeline = isinstance(model, Pipeline)
    return {path.rpartition("__")[2]: path for path in model.get_params() if "__" in path or not is_pipeline}
