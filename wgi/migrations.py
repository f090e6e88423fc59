"""All that reads what earlier releases stored: pickles, model files and rows of results.

The rest of wgi knows only today's form. `tests/stored` holds what each release wrote, and what it must give.
Every layer may use this module, so it imports the others only when old data needs them.
"""

import re
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

State = dict[str, Any]

# The version of objects' attributes, in model files and pickles alike. Earlier pickles state no version.
STATE_VERSION = 5
_VERSION_KEY = "_state_version"


class Versioned:
    """The base of classes whose pickles are migrated."""

    def __getstate__(self) -> State:
        return {**vars(self), _VERSION_KEY: STATE_VERSION}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        if state.pop(_VERSION_KEY, 0) < STATE_VERSION:
            state = migrated(type(self), state)
        vars(self).update(state)


def migrated(kind: type, state: State) -> State:
    """Today's attributes of an object of class `kind`, from those that an earlier release stored."""
    names = [base.__name__ for base in kind.__mro__ if base.__module__.startswith("wgi.")]
    is_fitted = any(name.endswith("_") for name in state)
    for name in names:
        state = _RELEASED_DEFAULTS.get(name, {}) | state
        if is_fitted:
            state = _LATER_FITTED.get(name, {}) | state
    for name in names:
        if name in _MIGRATIONS:
            _MIGRATIONS[name](state)
    return state


def _named(name: str) -> Any:
    """What `module:attribute` names."""
    module, attribute = name.split(":")
    return getattr(import_module(module), attribute)


# Attributes that older data lacks

_WEIGHED: State = {"class_weight": None, "random_state": 0, "task": None}
_AUTO = _WEIGHED | {"ordered": False, "robust": False, "max_held_values": 2**25}
_JOINT: State = {
    "C": 1.0,
    "n_heads": 1,
    "solver": None,
    "ridge": 0.0,
    "nonnegative": False,
    "anchor": 0.0,
    "penalty": None,
    "constraints": None,
    "init": None,
    "tol": None,
    "max_iter": None,
    "time_limit": None,
    "warm_start": False,
    "random_state": 0,
}
_POOLING = _WEIGHED | {
    "statistic": "mean_var",
    "link": "softmax",
    "n_heads": 1,
    "C": 1.0,
    "anchor": 10.0,
    "tol": 1e-6,
    "max_iter": 2000,
    "warm_start": False,
    "init": "unweighted",
}
_TUNED = _WEIGHED | {"folds": 5, "metric": None}
_WEIGHTED = _WEIGHED | {
    "statistic": "mean",
    "C": None,
    "max_strength": 4096.0,
    "ridge": None,
    "n_moments": None,
    "loss": None,
    "tol": 0.01,
}

# Model files before version 5 leave out parameters at these values, and pickles lack those that came later.
# They are the defaults of that time, and must not follow today's.
_RELEASED_DEFAULTS: dict[str, State] = {
    "AutoClassifier": _AUTO,
    "AutoRegressor": _AUTO,
    "BiasedClassifier": {
        "bias": 0.0,
        "false_positive_rate": None,
        "positive": None,
        "folds": 5,
        "random_state": 0,
        "task": None,
    },
    "GaussianIntegrator": {"statistic": "mean_var", "weighting": None, "as_printed": False, "epsilon": 0.1},
    "HalfWhiten": {"standardize": False, "n_whitened": None},
    "InstanceAveraging": {"task": None},
    "InstanceVoting": {"task": None},
    "JointRegressor": _JOINT | {"loss": "squared", "standardize_targets": False},
    "JointSVM": _JOINT | _WEIGHED | {"loss": "hinge"},
    "KernelLift": {"gamma": None, "n_components": 48, "n_landmarks": 512, "random_state": 0},
    "LeastSquaresClassifier": {"task": None},
    "LinearClassifier": _WEIGHED | {"kind": "logistic", "C": 1.0, "standardize": True, "max_iter": 2000},
    "LinearRegressor": {"kind": "ridge", "C": None, "standardize": True},
    "PoolingClassifier": _POOLING,
    "PoolingRegressor": _POOLING,
    "Standardize": {"robust": False},
    "TunedClassifier": _TUNED,
    "TunedRegressor": _TUNED,
    "WeightedClassifier": _WEIGHTED,
    "WeightedRegressor": _WEIGHTED,
    "Dataset": dict.fromkeys(["task", "label_names", "instance_labels", "carried", "provenance"]),
    "MappedBags": {"as_stored": False},
    "Comparison": {
        "task": "classification",
        "baselines": None,
        "metric": None,
        "grouped_by": None,
        "notes": (),
    },
    "JointProblem": {
        "ridge": 0.0,
        "covariate_ridge": 1.0,
        "matrix_penalty": None,
        "matrix_constraints": None,
        "_covariates": None,
        "_unseen": None,
    },
}

# Fitted attributes that came after a class's first release, with the values that leave its scores alone.
_LATER_FITTED: dict[str, State] = {
    "AutoClassifier": {"task_": "classification", "mixing_": None, "reduce_": None},
    "AutoRegressor": {"mixing_": None, "reduce_": None},
    "BiasedClassifier": {"task_": "classification"},
    "GaussianIntegrator": {"noise_": None},
    "HalfWhiten": {"carried_scale_": 1.0, "mean_": None, "deviation_": None},
    "InstanceVoting": {"task_": "classification"},
    "JointSVM": {"task_": "classification", "start_": None},
    "JointRegressor": {"start_": None},
    "KernelRidgeClassifier": {"task_": "classification"},
    "LeastSquaresClassifier": {"task_": "classification"},
    "LinearClassifier": {"task_": "classification"},
    "PoolingClassifier": {"task_": "classification"},
    "Standardize": {"limits_": None, "fences_": None},
}


# Attributes that have changed their form


def _dataset(state: State) -> None:
    """The bags did not carry the names and the provenance."""
    described = _named("wgi.core.bags:described")
    state["bags"] = described(state["bags"], state["feature_names"], state["provenance"])


def _sharded_array(state: State) -> None:
    state.setdefault("_fingerprints", {})


def _joint_problem(state: State) -> None:
    """The first release had only the hinge loss on classes, and the first two had only bags."""
    if "loss" not in state:
        targets = _named("wgi.core.targets:Targets")
        state["targets"] = targets("classification", state.pop("codes"), state.pop("classes"))
        state["y"] = state.pop("signs")
        state["loss"] = _named("wgi.solvers.losses:Hinge")()
    # A fresh source drops the products that were cached.
    state.pop("products", None)
    source = vars(state["_source"]) if "_source" in state else {"bags": state.pop("bags")}
    if "bags" in source:
        state["_source"] = _named("wgi.solvers._products.sources:BagSource")(source["bags"])
    else:
        state["_source"] = _named("wgi.solvers._products.sources:MatrixSource")(source["matrices"])


def _comparison(state: State) -> None:
    """The AUC of three or more classes was wrong, and `grouped_by` could name a file by its whole path."""
    if state["grouped_by"]:
        state["grouped_by"] = re.sub(r" of .*[/\\]", " of ", state["grouped_by"])
    predictions = state["predictions"]
    if state["task"] == "classification" and len(predictions.filter(regex="^score_").columns) > 2:
        fold_metrics = _named("wgi.experiments.evaluate.metrics:fold_metrics")
        keys = ["method", "repeat", "fold"]
        aucs = {key: fold_metrics("classification", own)["auc"] for key, own in predictions.groupby(keys)}
        folds = state["folds"]
        state["folds"] = folds.assign(
            auc=[aucs[key] for key in folds[keys].itertuples(index=False, name=None)]
        )


def _loaded_model(state: State) -> None:
    """A model from `wgi.load` kept its names and provenance on itself, and only the commands matched them."""
    if not (state.get("feature_names_") or state.get("provenance_")):
        return
    inner = (
        state["steps"][0][1] if "steps" in state else state.get("best_estimator_", state.get("estimator_"))
    )
    if inner is not None and _named("wgi.estimators.inspection:takes_bags")(inner):
        describe_input = _named("wgi.estimators.features:describe_input")
        describe_input(inner, state.get("feature_names_"), state.get("provenance_"))
    elif state.get("feature_names_") and inner is None:
        state["feature_names_in_"] = _named("numpy:array")(state["feature_names_"], dtype=object)


def _tuned_joint(state: State) -> None:
    """The last step of `lifted` was a class of its own, with a path of settings and no unweighted term."""
    state.pop("path", None)
    if "w_" in state:
        state.setdefault("v_", _named("numpy:zeros")(state["w_"].shape[:2]))


_MIGRATIONS: dict[str, Callable[[State], None]] = {
    "Comparison": _comparison,
    "Dataset": _dataset,
    "Estimator": _loaded_model,
    "JointProblem": _joint_problem,
    "MethodPipeline": _loaded_model,
    "ShardedArray": _sharded_array,
    "_Weighted": _tuned_joint,
}


def race_row(row: State) -> State:
    """A row of runs.jsonl before version 4. It was not timed from fresh state, and has no reference."""
    unknown = ["tol", "max_iter", "time_limit", "init", "path", "upper_bound", "cpu_seconds", "peak_mb"]
    lacking: State = dict.fromkeys([*unknown, "n_bags", "n_features"])
    # Versions 1 and 2 have no fingerprints.
    lacking |= dict.fromkeys(["problem", "data_id", "problem_id", "solver_id", "code"], "")
    lacking |= {"loss": "hinge", "fresh": False, "raw": False, "maximize": False, "threshold": 0.01}
    lacking |= {"Cs": [row["C"]], "reference": []}
    lacking["start_objective"] = row["history"][0][2] if row["history"] else None
    return row | {name: value for name, value in lacking.items() if name not in row}


# Names that have moved


class _Discarded:
    """Stands for the products that a pickled problem had cached, which `_joint_problem` drops."""

    def __new__(cls, *fields: Any) -> "_Discarded":
        return super().__new__(cls)


# For model files, which name a class without its module.
RENAMED_CLASSES = {"TunedJointSVM": "WeightedClassifier", "TunedJointRegressor": "WeightedRegressor"}

_DISCARDED = "wgi.migrations:_Discarded"
_PRODUCTS = dict.fromkeys(["StoredMoments", "InstanceProducts", "_Packed"], _DISCARDED)

# A pickle names each class and function by its module. For each released module, these names have
# left it, and are now in these places.
_MOVED: dict[str, dict[str, str]] = {
    "wgi.core._engine.lazy": {"ShardedArray": "wgi.core._engine.sharded"},
    "wgi.core.identities": dict.fromkeys(["Check", "Verification"], "wgi.solvers.identities"),
    "wgi.core.lazy": {
        "MappedBags": "wgi.core._engine.lazy",
        "ShardedArray": "wgi.core._engine.sharded",
        "StoredBags": "wgi.core.bags",
    },
    "wgi.core.limits": {"TooLargeError": "wgi.core._engine.limits"},
    "wgi.core.moments": _PRODUCTS,
    "wgi.core.scaling": {"shift_and_scale": "wgi.core._engine.lazy"},
    "wgi.estimators.lifts": dict.fromkeys(["HalfWhiten", "_half_whitened"], "wgi.estimators.whitening"),
    "wgi.estimators.preprocessing": {"_projected": "wgi.core._engine.lazy:project"},
    "wgi.estimators.tuned_joint": {
        old: f"wgi.estimators.weighted:{new}" for old, new in RENAMED_CLASSES.items()
    },
    "wgi.estimators.weightings": dict.fromkeys(
        ["LDAWeighting", "LinearWeighting"], "wgi.estimators.integrator"
    ),
    "wgi.experiments.comparison": {"Comparison": "wgi.experiments.evaluate.rows"},
    "wgi.solvers._products.stored": {"_Packed": _DISCARDED},
    "wgi.solvers.hinge_qp": {"HingeQP": "wgi.solvers"},
    "wgi.solvers.products": _PRODUCTS,
}


def former_names(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for a `module` that some names have left, by which pickles still find them."""

    def find(name: str) -> Any:
        if name not in _MOVED[module]:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        place = _MOVED[module][name]
        return _named(place if ":" in place else f"{place}:{name}")

    return find


class _FormerModules(MetaPathFinder, Loader):
    """Asked last, so only for those modules of `_MOVED` that are gone."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = former_names(module.__name__)


sys.meta_path.append(_FormerModules())
