"""All that reads what earlier releases stored: pickles, model files and rows of results.

The rest of wgi knows only today's form. `tests/stored` holds what each release wrote, and what it must give.
Every layer may use this module, so it imports the others only when old data needs them.
"""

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
_AUTO = _WEIGHED | {"ordered": False, "robust": False}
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
_TUNED_JOINT = _WEIGHED | {
    "C": None,
    "ridge": None,
    "path": ((2.0, 2.0), (8.0, 3.0), (32.0, 4.0)),
    "loss": None,
    "tol": 0.01,
}
_WEIGHTED = _WEIGHED | {"statistic": "mean", "C": None, "max_strength": 4096.0, "tol": 0.01}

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
    "TunedJointRegressor": _TUNED_JOINT,
    "TunedJointSVM": _TUNED_JOINT,
    "TunedRegressor": _TUNED,
    "WeightedClassifier": _WEIGHTED,
    "WeightedRegressor": _WEIGHTED,
    "Dataset": dict.fromkeys(["task", "label_names", "instance_labels", "carried", "provenance"]),
    "MappedBags": {"as_stored": False},
    "JointProblem": {
        "ridge": 0.0,
        "covariate_ridge": 1.0,
        "matrix_penalty": None,
        "matrix_constraints": None,
        "_covariates": None,
    },
}

# Fitted attributes that came after a class's first release, with the values that leave its scores alone.
_LATER_FITTED: dict[str, State] = {
    "AutoClassifier": {"task_": "classification", "mixing_": None, "reduce_": None},
    "BiasedClassifier": {"task_": "classification"},
    "GaussianIntegrator": {"noise_": None},
    "InstanceVoting": {"task_": "classification"},
    "JointSVM": {"task_": "classification", "start_": None},
    "JointRegressor": {"start_": None},
    "KernelRidgeClassifier": {"task_": "classification"},
    "LeastSquaresClassifier": {"task_": "classification"},
    "LinearClassifier": {"task_": "classification"},
    "PoolingClassifier": {"task_": "classification"},
    "Standardize": {"limits_": None},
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
    if "bags" in state:
        state["_source"] = _named("wgi.solvers._products.sources:BagSource")(state.pop("bags"))
        state.pop("products", None)


_MIGRATIONS: dict[str, Callable[[State], None]] = {
    "Dataset": _dataset,
    "JointProblem": _joint_problem,
    "ShardedArray": _sharded_array,
}


# Names that have moved

_PRODUCTS = ["wgi.core.augmented_moments", "wgi.solvers._products.stored", "wgi.solvers._products.instances"]
# A pickle names each class by its module. These released modules are gone, and have these successors.
_MOVED_MODULES = {
    "wgi.core.identities": ["wgi.solvers.identities"],
    "wgi.core.lazy": ["wgi.core.bags", "wgi.core._engine.lazy"],
    "wgi.core.limits": ["wgi.core._engine.limits"],
    "wgi.core.moments": _PRODUCTS,
    "wgi.estimators.weightings": ["wgi.estimators.integrator"],
    "wgi.experiments.comparison": ["wgi.experiments.evaluate.rows"],
    "wgi.solvers.hinge_qp": ["wgi.solvers._qp.hinge_qp"],
    "wgi.solvers.products": _PRODUCTS,
}


class _MovedModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED_MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        for successor in _MOVED_MODULES[module.__name__]:
            vars(module).update(vars(import_module(successor)) | vars(module))


sys.meta_path.append(_MovedModules())
