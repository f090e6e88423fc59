"""Model files: a zip of `model.json` and .npy arrays, with no pickle and no code.

An estimator is its parameters and its public fitted attributes, so those names are part of the format.
Only the classes listed here are ever built from a file.
"""

import json
import math
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from operator import attrgetter
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from wgi import __version__, estimators, solvers
from wgi.core.errors import InputError
from wgi.core.types import Array
from wgi.estimators.features import describe_input, input_description
from wgi.estimators.inspection import final_step, n_outputs, takes_bags
from wgi.estimators.kernel_ridge import KernelRidgeClassifier, KernelRidgeRegressor
from wgi.estimators.landmarks import KernelMean, NearestInstance
from wgi.estimators.linear import LinearRegressor
from wgi.estimators.matrix import MatrixClassifier, MatrixRegressor, StandardizeMatrices
from wgi.estimators.pooling import PoolingRegressor
from wgi.estimators.voting import InstanceAveraging
from wgi.estimators.weighted import WeightedClassifier, WeightedRegressor
from wgi.io.files import AnyPath, atomic_path
from wgi.methods.auto import AutoClassifier, AutoRegressor
from wgi.methods.pipeline import MethodPipeline
from wgi.methods.tuning import TunedClassifier, TunedRegressor
from wgi.migrations import RENAMED_CLASSES, STATE_VERSION, migrated
from wgi.solvers._common.algorithm import SOLVERS
from wgi.solvers.losses import LOSSES
from wgi.solvers.penalties import PENALTIES
from wgi.solvers.result import Point, Record, Result, Status
from wgi.solvers.user_code import UserCode

_FORMAT = "wgi-model"
_MANIFEST = "model.json"
# The lists of names that are stored beside a model, and how long each must be.
_COUNTS: dict[str, Callable[[Any], int]] = {"feature": attrgetter("n_features_in_"), "label": n_outputs}


def save(
    model: Any,
    path: AnyPath,
    *,
    feature_names: Sequence[str] | None = None,
    label_names: Sequence[str] | None = None,
) -> None:
    """Write a fitted model to a file, whole or not at all.

    The file is a zip of `model.json` and `.npy` arrays, with no pickle and no code.

    Parameters
    ----------
    model : estimator
        A fitted model of wgi's own estimators and plain values. The feature names and the provenance of its
        training bags are kept too.
    path : str or path
        The file.
    feature_names : sequence of str, optional
        In place of those of the training bags. The loaded model matches new data to them, and has them as
        `feature_names_`.
    label_names : sequence of str, optional
        For the columns of several labels or of numbers. They come back as `label_names_`.

    Raises
    ------
    ValueError
        If the model holds anything else, such as another library's estimator. Use `pickle` for that.
    """
    arrays: list[Array] = []
    encoded = encode(model, arrays)
    try:
        check_is_fitted(model)
    except (NotFittedError, TypeError):
        raise NotFittedError("only a fitted model can be saved: call fit first") from None
    trained_names, provenance = input_description(model)
    if feature_names is None:
        feature_names = trained_names or getattr(model, "feature_names_", None)
    if label_names is None:
        label_names = getattr(model, "label_names_", None)
    manifest = {
        "format": _FORMAT,
        "version": STATE_VERSION,
        "written_by": f"wgi {__version__}",
        "feature_names": _checked_names(feature_names, "feature", model),
        "label_names": _checked_names(label_names, "label", model),
        "provenance": provenance,
        "model": encoded,
    }
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
        archive.writestr(
            zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False), zipfile.ZIP_DEFLATED
        )
        for index, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _checked_names(names: Sequence[str] | None, kind: str, model: Any) -> list[str] | None:
    if names is None:
        return None
    if len(names) != (count := _COUNTS[kind](model)):
        raise InputError(f"the model has {count} {kind}s, but {len(names)} names were given")
    return [str(name) for name in names]


def load(path: AnyPath) -> Any:
    """Read a model that `save` wrote, in this release or any earlier one.

    It builds only wgi's own classes, and runs no code from the file.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    estimator
        The fitted model, with `feature_names_` and `label_names_`, which may be None.

    Raises
    ------
    ValueError
        If the file is damaged, is no model file, or has a newer format version.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(archive.read(_MANIFEST))
                if manifest["format"] != _FORMAT:
                    raise InputError(f"its format is {manifest['format']!r}")
                if manifest["version"] <= STATE_VERSION:
                    return _model(manifest, archive)
        # Damage can surface as almost any exception of zipfile, json, NumPy or a constructor.
        except Exception as error:
            cause = " ".join(str(error).split())
            raise InputError(f"{path} is not a wgi model file, or is damaged or truncated: {cause}") from None
    raise InputError(
        f"{path} is a model file of version {manifest['version']}, newer than this wgi reads "
        f"({STATE_VERSION}): upgrade wgi"
    )


def _model(manifest: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    def array_at(index: int) -> Array:
        with archive.open(f"{index}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    model = decode(manifest["model"], array_at, manifest["version"])
    check_is_fitted(model)
    if takes_bags(model) and hasattr(model, "predict"):
        # A missing or misshapen part should fail here, where the file can be named.
        model.predict(np.ones((1, getattr(final_step(model), "n_rows_", 1), model.n_features_in_)))
    for kind, count in _COUNTS.items():
        names = manifest.get(f"{kind}_names")
        if names is not None and not (
            isinstance(names, list) and [type(name) for name in names] == [str] * count(model)
        ):
            raise InputError(f"its {kind}_names are not a list of {count(model)} names")
        setattr(model, f"{kind}_names_", names)
    provenance = {key: str(value) for key, value in (manifest.get("provenance") or {}).items()}
    if provenance:
        model.provenance_ = provenance
    if takes_bags(model):
        describe_input(model, model.feature_names_ or input_description(model)[0], provenance)
    return model


_KINDS: list[Any] = [
    *(getattr(estimators, name) for name in estimators.__all__),
    *(AutoClassifier, KernelMean, KernelRidgeClassifier, NearestInstance),
    *(AutoRegressor, InstanceAveraging, KernelRidgeRegressor, LinearRegressor, PoolingRegressor),
    *(*map(type, [*LOSSES.values(), *SOLVERS.values()]), *PENALTIES.values()),
    *(TunedClassifier, TunedRegressor, WeightedClassifier, WeightedRegressor),
    *(MatrixClassifier, MatrixRegressor, StandardizeMatrices),
    *(solvers.LBFGS, solvers.VariableProjection, solvers.ProximalNewton),
    *(solvers.GaussNewton, solvers.Kronecker),
    *(solvers.AugmentedLagrangian, solvers.Continuation),
    *(Point, Record, Result, Status),
]
CLASSES = {kind.__name__: kind for kind in _KINDS} | {"Pipeline": MethodPipeline}
_NAMES = {kind: name for name, kind in CLASSES.items()} | {Pipeline: "Pipeline"}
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
    if isinstance(value, UserCode):
        # Its name alone, which is never run: the fitted model needs none of the code.
        return str(value)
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
    raise InputError(
        f"cannot save a model that holds a {type(value).__name__}: a model file takes only wgi's own "
        "estimators and plain values. Use pickle for this one, or cloudpickle if it holds code from a "
        "file.py:name"
    )


def _parts(value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    if isinstance(value, Pipeline):
        return {"steps": value.steps} | ({"task": value.task} if getattr(value, "task", None) else {}), {}
    if isinstance(value, BaseEstimator):
        state = {name: vars(value)[name] for name in sorted(vars(value)) if _FITTED_NAME.fullmatch(name)}
        for kind in _COUNTS:
            state.pop(f"{kind}_names_", None)
        return value.get_params(deep=False), state
    if is_dataclass(value):
        return {item.name: getattr(value, item.name) for item in fields(value)}, {}
    return {"value": value.value} if isinstance(value, Status) else value._asdict(), {}


def decode(data: Any, array_at: Callable[[int], Array], version: int = STATE_VERSION) -> Any:
    """Undo `encode`, as it was in that `version` of the format."""
    if isinstance(data, list):
        return [decode(item, array_at, version) for item in data]
    if not isinstance(data, dict):
        return data
    if "class" in data:
        stored = data["params"] | data["state"]
        attributes = {name: decode(item, array_at, version) for name, item in stored.items()}
        return _built(data["class"], attributes, version)
    ((kind, content),) = data.items()
    builders: dict[str, Callable[[Any], Any]] = {
        "array": array_at,
        "objects": lambda items: np.array(items, dtype=object),
        "float": float,
        "tuple": tuple,
        "dict": dict,
    }
    return builders[kind](decode(content, array_at, version))


def _built(class_name: str, attributes: dict[str, Any], version: int) -> Any:
    """An object of one of `CLASSES`, from its parameters and its fitted attributes."""
    class_name = RENAMED_CLASSES.get(class_name, class_name)
    if class_name not in CLASSES:
        raise InputError(f"it holds an unknown class {class_name!r}")
    kind = CLASSES[class_name]
    if unknown := [name for name in attributes if name.startswith("__")]:
        raise InputError(f"it holds an unknown attribute {unknown[0]!r}")
    if version < STATE_VERSION:
        attributes = migrated(kind, attributes)
    value = kind(**{name: item for name, item in attributes.items() if not _FITTED_NAME.fullmatch(name)})
    for name in filter(_FITTED_NAME.fullmatch, attributes):
        setattr(value, name, attributes[name])
    return value
