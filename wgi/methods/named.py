"""Building the named methods of the catalogue, with the user's options."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from wgi.core.checks import check_count
from wgi.core.errors import InputError
from wgi.core.labels import check_task
from wgi.estimators import AppendPosition, LinearClassifier, Standardize
from wgi.estimators.base import Model
from wgi.estimators.inspection import final_step, gives_numbers, seeded
from wgi.estimators.linear import LinearRegressor
from wgi.methods.brackets import combinations, variants
from wgi.methods.catalogue import CHOSEN, METHODS, Step
from wgi.methods.model_file import CLASSES
from wgi.methods.pipeline import MethodPipeline
from wgi.methods.tuning import INNER_FOLDS, TunedClassifier, TunedRegressor
from wgi.methods.user_methods import user_method, user_parameters
from wgi.solvers.user_code import user_code

# The parameters that may be written `file.py:name`.
_USER_CODE = ("solver", "loss", "penalty", "constraints", "weighting")


def make_method(
    name: str,
    *,
    tune: Mapping[str, Iterable[Any]] | None = None,
    inner_folds: int = INNER_FOLDS,
    metric: str | None = None,
    **params: Any,
) -> Any:
    """Build a named method: a scikit-learn model whose samples are bags.

    Each method standardises the instances first. These are their own options, which the class in brackets
    describes:

    `weighted`
        Half-whitens each bag. Then logistic or ridge regression on the mean, plus the learned weightings that
        validation supports. It is convex and certified. `whiten=False` takes the instances as they are.
        `statistic`, `C`, `max_strength`, `tol` (`ShrinkLeading`, `HalfWhiten`, `WeightedClassifier`).
    `auto`
        A blend of five models, with nothing to tune (`AutoClassifier`).
    `vote`
        Classifies the instances, and takes a vote or, for numbers, their mean. `classifier`, `C`
        (`InstanceVoting`).
    `mean`, `mean-var`, `mean-cov`
        Pool without weights. `classifier`, `C`, `as_printed` (`GaussianIntegrator`, `LinearClassifier`).
    `lda`
        Pools the mean and variance with the heuristic's weights, and refuses regression. `n_heads`,
        `shrinkage`, `anchor`, `statistic`, `classifier`, `C` (`LDAWeighting`).
    `joint`
        The joint problem with one head, to `tol=3e-4` and from `init="validated"`. `C`, `n_heads`, `loss`,
        `ridge`, `penalty`, `constraints`, `nonnegative`, `anchor`, `solver`, `max_iter`, `time_limit`
        (`JointSVM`, `JointRegressor`).
    `convex`
        The joint problem with `n_heads=None`. `C`, `loss`, `ridge`, `solver`, `tol` (`JointSVM`).
    `softmax`
        Attention pooling of the mean and variance, from `init="spectral"`. `C`, `anchor`, `n_heads`, `link`,
        `statistic` (`PoolingClassifier`).
    `log-cov`
        Pools the log-covariance of at most 24 principal components. `epsilon`, `max_features`, `classifier`,
        `C` (`GaussianIntegrator`, `Standardize`).
    `lifted`
        Ridge on the half-whitened moments of kernel features and leading directions, and on the mean. It is
        convex and certified. `gamma`, `n_components`, `n_landmarks`, `loss`, `C`, `ridge` (`MixedLift`,
        `HalfWhiten`, `WeightedClassifier`).
    `matrix`
        Takes bags of one shape as matrices, which it scales by row and column, and validates a model of low
        rank. `C`, `ridge`, `norm`, `tol` (`StandardizeMatrices`, `MatrixClassifier`).

    Parameters
    ----------
    name : str
        One of the names above. Options may follow it, as in `joint[C=0.1,n_heads=2]`, and there they prevail.
        Or `file.py:function`, which gets the options as keywords, and returns an unfitted estimator of bags.
    tune : dict of str to list, optional
        Values to choose among inside the training data, such as `{"C": [0.1, 1]}`. Every combination is
        tried.
    inner_folds : int, default=5
        The number of folds for `tune`.
    metric : str, optional
        What `tune` goes by. By default that of `wgi.evaluate`: for classes accuracy or, where one is rare,
        balanced accuracy.
    **params
        Each sets the parameter of that name in whichever step has it. A full path such as `pool__statistic`
        works too. A `solver`, `loss`, `penalty`, `constraints` or `weighting` may be your own, written
        `file.py:name`. These are common to the methods:

        - `task` is "classification", "multilabel" or "regression". Without it, a 0/1 matrix y is several
          labels, and numbers are classes unless more than half are distinct, which is an error. Up to 20
          whole numbers, or 10 fractions, always count as classes.
        - `ordered=True` first appends each instance's position (`AppendPosition`, with `n_terms`).
        - `robust=True` clips outliers (`Standardize`).
        - `class_weight` is "balanced" or a dict, and weighs only the loss.
        - `random_state` seeds every step.
        - `classifier`, where the last step is a separate one, is `logistic` (the default), `least-squares`,
          `fisher`, `perceptron`, `svm` or an estimator. For regression it is `ridge` (the default),
          `least-squares` or a regressor.

    Returns
    -------
    estimator
        An unfitted model. For all but `auto` it is a `MethodPipeline` of `position` (if ordered), `scale`,
        `pool` (if separate) and `classify`, whatever the task. In place of `pool`, `weighted` has `shrink`
        and `whiten`, and `lifted` has `lift` and `whiten`. With `tune` it is a `TunedClassifier` or
        `TunedRegressor` of such models.

    Notes
    -----
    Numeric targets are standardised, so their unit and offset do not matter, and Huber's `delta` is in
    standard deviations. Predictions and shares come back in the given units. Without a `C`, `ridge` chooses
    its `C_` from 1e-6 to 100 on inner folds, which also decide whether to shrink columns that are mostly
    constant, since scaling inflates a rare bit.

    Several labels share the heads, and get a score each. A `classifier` of your own gets the label matrix
    whole, so wrap one that takes a single column in `OneVsRestClassifier`. With three classes or more,
    `SVC(decision_function_shape="ovo")` is refused, since it scores pairs of classes. Equal numbers and
    Unicode forms are one class. Labels that differ only in case, or one such as `NA`, are an error unless
    `task` says that they are classes.

    New bags' features are matched by name where both they and the training bags have names, as DataFrames and
    the bags of `wgi.read` do, and otherwise by position. A missing feature, or another provenance such as
    another encoder, is an error. Under scikit-learn's metadata routing, every estimator asks for weights and
    groups.

    Examples
    --------
    >>> data = wgi.datasets.make_bags(120)
    >>> model = wgi.make_method("lda", n_heads=2, classifier="svm").fit(data.bags, data.labels)
    >>> model.predict(data.bags).shape
    (120,)
    """
    first, *others = variants(str(name))
    if others:
        raise InputError(f"{name} is several models: give each option one value, or tune it (--tune)")
    name = checked_method_name(first.name)
    params = params | first.options
    if not tune:
        return _configured(name, params)
    settings = combinations({key: _tuned_values(name, key, values, params) for key, values in tune.items()})
    return (TunedRegressor if params.get("task") == "regression" else TunedClassifier)(
        [_configured(name, params | own) for own in settings],
        settings,
        folds=check_count("inner_folds", inner_folds, at_least=2),
        metric=metric,
        **{key: params[key] for key in ("class_weight", "random_state", "task") if key in params},
    )


def _tuned_values(name: str, key: str, values: Any, params: dict[str, Any]) -> list[Any]:
    if isinstance(values, str) or not isinstance(values, Iterable) or not (listed := list(values)):
        raise InputError(f"tuning needs a list of values for {key}, not {values!r}")
    if key == "task":
        raise InputError("the task cannot be tuned")
    if key in params:
        raise InputError(f"{key} is both set and tuned for {name}: choose one")
    return listed


def _configured(name: str, params: dict[str, Any]) -> Any:
    if code := user_code(name, "method"):
        return user_method(code, params)
    task = params.get("task")
    check_task(None, task)
    known = method_parameters(name, task)
    if unknown := [key for key in params if key not in known and "__" not in key]:
        raise InputError(f"{name} has no parameter {unknown[0]!r}: it takes {', '.join(known)}")
    ordered = params.pop("ordered", False)
    _check_type("ordered", ordered, False)
    model = _build(name, task, ordered, params.pop("classifier", None))
    whiten = params.pop("whiten", True)
    _check_type("whiten", whiten, True)
    if not whiten:
        model.steps = [step for step in model.steps if step[0] not in METHODS[name].whitening]
    if task == "multilabel" and isinstance(last := final_step(model), Model):
        # The shape alone would not tell one label from two classes.
        last.task = task
    paths = _paths(model)
    if "n_terms" in params and not ordered:
        raise InputError("n_terms needs ordered=True")
    if unused := [key for key in params if key in known and key not in {*paths, "random_state"}]:
        raise InputError(f"{unused[0]} belongs to a step that whiten=False leaves out")
    if "random_state" in params:
        _check_type("random_state", params["random_state"], None)
        seeded(model, params.pop("random_state"))
    params = {paths.get(key, key): value for key, value in params.items()}
    defaults = model.get_params()
    for path, value in params.items():
        key = path.rpartition("__")[2]
        if key in _USER_CODE and (code := user_code(value, key)):
            params[path] = code
            if inner := [other.rpartition("__")[2] for other in params if other.startswith(f"{path}__")]:
                raise InputError(f"{inner[0]} belongs to the {key} that {code} replaces: set it in that file")
        else:
            _check_type(key, value, defaults.get(path))
    return model.set_params(**params)


def _check_type(name: str, value: Any, default: Any) -> None:
    """Text from a command line must not pass for a flag, a number or an estimator."""
    if isinstance(default, bool):
        kind = "true or false"
        is_right = isinstance(value, bool | np.bool_)
    elif name == "random_state":
        kind = "a whole number"
        is_right = isinstance(value, Integral) or not isinstance(value, str | Real)
    elif name == "weighting":
        kind = "an estimator, or a class written file.py:name"
        is_right = value is None or hasattr(value, "instance_weights")
    else:
        kind = "a number"
        is_right = not (isinstance(default, Real) and isinstance(value, str))
    if not is_right:
        raise InputError(f"{name} must be {kind}, not {value!r}")


def checked_method_name(name: str) -> str:
    if user_code(name, "method"):
        return name
    spelled = str(name).lower().replace("_", "-")
    if spelled not in METHODS:
        raise InputError(f"unknown method {name!r}: choose from {', '.join(METHODS)}")
    return spelled


def method_parameters(name: str, task: str | None = None) -> list[str]:
    """The short keywords that `make_method(name, task=task)` takes."""
    if code := user_code(name, "method"):
        return user_parameters(code)
    paths = _paths(_build(checked_method_name(name), task, True, None))
    # Users choose a linear model's kind as their classifier.
    short = {"classifier" if key == "kind" else key for key in ("ordered", "random_state", *paths)}
    if METHODS[checked_method_name(name)].whitening:
        short.add("whiten")
    return sorted(short, key=str.lower)


def _build(name: str, task: str | None, ordered: bool, classifier: Any) -> Any:
    if not hasattr(classifier, "fit"):
        linear = LinearRegressor if task == "regression" else LinearClassifier
        classifier = linear() if classifier is None else linear(classifier).check_kind()
    method = METHODS[name]
    if method.last_step(task) is None:
        others = [other for other in METHODS if METHODS[other].last_step(task)]
        raise InputError(f"{name} cannot serve {task or 'classification'}: choose from {', '.join(others)}")
    # A regressor as the `classifier` needs no task.
    last = method.regressor if gives_numbers(classifier) and method.regressor else method.classifier
    if method.steps is None:
        return _built(last, classifier).set_params(ordered=ordered)
    steps: dict[str, Any] = {"position": AppendPosition()} if ordered else {}
    steps |= {"scale": Standardize(), **method.steps, "classify": last}
    return MethodPipeline([(title, _built(step, classifier)) for title, step in steps.items()])


def _built(step: Any, classifier: Any) -> Any:
    if not isinstance(step, Step):
        return step
    params = {key: _built(value, classifier) for key, value in step.params.items()}
    if step.kind != CHOSEN:
        return CLASSES[step.kind](**params)
    is_ours = isinstance(classifier, LinearClassifier | LinearRegressor)
    return clone(classifier).set_params(**params) if is_ours else clone(classifier)


def _paths(model: Any) -> dict[str, str]:
    """Each parameter's last name, to its full path."""
    is_pipeline = isinstance(model, Pipeline)
    paths = {path.rpartition("__")[2]: path for path in model.get_params() if "__" in path or not is_pipeline}
    return paths | {"task": "task"}
