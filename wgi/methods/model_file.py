"""Model files: a zip of `model.json` and .npy arrays, with no pickle and no code."""

import json
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from wgi import __version__
from wgi.core.types import Array
from wgi.estimators.base import BagEstimator
from wgi.files import AnyPath, atomic_path
from wgi.methods.model_codec import decode, encode

FORMAT_VERSION = 2
_FORMAT = "wgi-model"
_MANIFEST = "model.json"


def save(model: Any, path: AnyPath, *, feature_names: Sequence[str] | None = None) -> None:
    """Write a fitted model, whole or not at all.

    With `feature_names`, `wgi predict` matches columns by name; they come back as `feature_names_`.
    """
    arrays: list[Array] = []
    encoded = encode(model, arrays)
    try:
        check_is_fitted(model)
    except (NotFittedError, TypeError):
        raise NotFittedError("only a fitted model can be saved: call fit first") from None
    names = (
        getattr(model, "feature_names_", None) if feature_names is None else [str(n) for n in feature_names]
    )
    if names is not None and len(names) != model.n_features_in_:
        raise ValueError(f"the model has {model.n_features_in_} features, but {len(names)} names were given")
    manifest = {
        "format": _FORMAT,
        "version": FORMAT_VERSION,
        "written_by": f"wgi {__version__}",
        "feature_names": names,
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


def load(path: AnyPath) -> Any:
    """The model that `save` wrote, in this release or any earlier one."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = json.loads(archive.read(_MANIFEST))
                if manifest["format"] != _FORMAT:
                    raise ValueError(f"its format is {manifest['format']!r}")
                if manifest["version"] <= FORMAT_VERSION:
                    return _model(manifest, archive)
        # Damage can surface as almost any exception of zipfile, json, NumPy or a constructor.
        except Exception as error:
            cause = " ".join(str(error).split())
            raise ValueError(f"{path} is not a wgi model file, or is damaged or truncated: {cause}") from None
    raise ValueError(
        f"{path} is a model file of version {manifest['version']}, newer than this wgi reads "
        f"({FORMAT_VERSION}): upgrade wgi"
    )


def _model(manifest: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    def array_at(index: int) -> Array:
        with archive.open(f"{index}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    model = decode(manifest["model"], array_at)
    check_is_fitted(model)
    first = model.steps[0][1] if isinstance(model, Pipeline) else model
    if isinstance(first, BagEstimator) and hasattr(model, "predict"):
        # A missing or misshapen part should fail here, where the file can be named.
        model.predict(np.zeros((1, 1, model.n_features_in_)))
    names = manifest["feature_names"]
    if names is not None and not (
        isinstance(names, list) and [type(name) for name in names] == [str] * model.n_features_in_
    ):
        raise ValueError(f"its feature_names are not a list of {model.n_features_in_} names")
    model.feature_names_ = names
    return model
