"""Models as JSON and arrays, and back. Only the classes listed here are ever built from a file.

An estimator is its parameters and its public fitted attributes, so those names are part of the format.
"""

import math
import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from wgi import estimators, solvers
from wgi.core.types import Array
from wgi.estimators.kernel_ridge import KernelRidgeClassifier
from wgi.estimators.landmarks import KernelMean, NearestInstance
from wgi.methods.auto import AutoClassifier
from wgi.methods.pipeline import MethodPipeline
from wgi.solvers.result import Point, Record, Status

_CLASSES: dict[str, Any] = {name: getattr(estimators, name) for name in estimators.__all__} | {
    kind.__name__: kind
    for kind in (
        *(AutoClassifier, KernelMean, KernelRidgeClassifier, NearestInstance),
        *(solvers.Alternating, solvers.Lagrangian, solvers.Multistart, solvers.Nuclear, solvers.Result),
        *(Point, Record, Status),
    )
}
_CLASSES["Pipeline"] = MethodPipeline
_NAMES = {kind: name for name, kind in _CLASSES.items()} | {Pipeline: "Pipeline"}
_FITTED_NAME = re.compile(r"[a-z]\w*_")


def encode(value: Any, arrays: list[Array]) -> Any:
    """`value` as JSON data, with each of its arrays appended to `arrays`."""
    if type(value) in _NAMES:
        params, state = _parts(value)
        return {
            "class": _NAMES[type(value)],
            "params": {name: encode(item, arrays) for name, item in params.items()},
            "state": {name: encode(item, arrays) for name, item in state.items()},
        }
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": encode(value.tolist(), arrays)}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, np.generic):
        return encode(value.item(), arrays)
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": [encode(list(pair), arrays) for pair in value.items()]}
    raise ValueError(
        f"cannot save a model that holds a {type(value).__name__}: a model file takes only wgi's own "
        "estimators and plain values. Use pickle for this one"
    )


def _parts(value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    if isinstance(value, Pipeline):
        return {"steps": value.steps} | ({"task": value.task} if getattr(value, "task", None) else {}), {}
    if isinstance(value, BaseEstimator):
        state = {name: item for name, item in vars(value).items() if _FITTED_NAME.fullmatch(name)}
        state.pop("feature_names_", None)
        return _as_set(value, value.get_params(deep=False)), state
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}, {}
    return {"value": value.value} if isinstance(value, Status) else value._asdict(), {}


def _as_set(estimator: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Less the parameters left at a class-level default, which an earlier release would not know."""
    return {name: item for name, item in params.items() if item is not getattr(type(estimator), name, ...)}


def decode(data: Any, array_at: Callable[[int], Array]) -> Any:
    """Undo `encode`."""
    if isinstance(data, list):
        return [decode(item, array_at) for item in data]
    if not isinstance(data, dict):
        return data
    if "class" in data:
        if data["class"] not in _CLASSES:
            raise ValueError(f"it holds an unknown class {data['class']!r}")
        value = _CLASSES[data["class"]](**{k: decode(v, array_at) for k, v in data["params"].items()})
        for name, item in data["state"].items():
            if not _FITTED_NAME.fullmatch(name):
                raise ValueError(f"it holds an unknown attribute {name!r}")
            setattr(value, name, decode(item, array_at))
        return value
    ((kind, content),) = data.items()
    builders: dict[str, Callable[[Any], Any]] = {
        "array": array_at,
        "objects": lambda items: np.array(items, dtype=object),
        "float": float,
        "tuple": tuple,
        "dict": dict,
    }
    return builders[kind](decode(content, array_at))
