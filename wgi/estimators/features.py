"""Matching the features of new bags to those of training: by name where both have names, else by position."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from wgi.core._engine.lazy import map_instances
from wgi.core.bags import Bags, as_bags, described
from wgi.core.errors import InputError, warn
from wgi.core.types import Floats
from wgi.estimators.inspection import unwrap
from wgi.io.faults import listed
from wgi.io.roles import plain


def matched(
    bags: Bags,
    n_features: int | None,
    names: Sequence[str] | None,
    provenance: Mapping[str, str] | None,
    source: str = "the data",
) -> Bags:
    """`bags` with the training features in their order. `source` is what messages call them."""
    for key, trained in (provenance or {}).items():
        found = (bags.provenance or {}).get(key, trained)
        if plain(found) != plain(trained):
            raise InputError(
                f"the {key} of {source} is {found!r}, but the model was trained on {trained!r}. Give it "
                "features of the same kind or, if both names mean the same, give --ignore-provenance (in "
                "Python, dataclasses.replace(data, provenance=None))"
            )
    own = bags.feature_names
    if names is None or own is None or list(names) == own:
        return as_bags(bags, n_features)
    positions = {name: place for place, name in enumerate(own)}
    if missing := [name for name in names if name not in positions]:
        raise InputError(
            f"{source} lacks the model's feature {listed(missing)}; it has {listed(own)}. "
            "If the file has that column, read it with --feature-column (feature_columns=)"
        )
    used = set(names)
    if len(positions) < len(own) or len(used) < len(names):
        raise InputError(f"the features of {source} cannot be matched by name, since some names repeat")
    if extra := [name for name in own if name not in used]:
        warn(f"The model does not use the column {listed(extra)} of {source}.")
    chosen = map_instances(bags, partial(_columns, [positions[name] for name in names]), len(names))
    return described(chosen, list(names), bags.provenance)


def _columns(positions: list[int], block: Bags) -> Floats:
    return np.ascontiguousarray(block.instances[:, positions])


def matched_to(estimator: Any, bags: Bags) -> Bags:
    """`matched` to what `estimator` was fitted on. Inner steps get no names to match again."""
    names, provenance = _description(estimator)
    bags = matched(bags, getattr(estimator, "n_features_in_", None), names, provenance)
    return bags if names is None else described(bags, None, bags.provenance)


def keep_description(
    estimator: Any, names: Sequence[str] | None, provenance: Mapping[str, str] | None
) -> None:
    """As in scikit-learn, an attribute is absent where the training data had nothing for it."""
    vars(estimator).pop("feature_names_in_", None)
    vars(estimator).pop("provenance_", None)
    if names is not None:
        estimator.feature_names_in_ = np.array(names, dtype=object)
    if provenance:
        estimator.provenance_ = dict(provenance)


def input_description(model: Any) -> tuple[list[str] | None, dict[str, str] | None]:
    """The feature names and the provenance of a fitted model's training data."""
    return _description(unwrap(model).steps[0])


def describe_input(model: Any, names: Sequence[str] | None, provenance: Mapping[str, str] | None) -> None:
    """Make a fitted model on bags match new ones to these names and this provenance, as after `load`."""
    first, *later = unwrap(model).steps
    if getattr(model, "_takes_bags", False):
        keep_description(model, names, provenance)
    keep_description(first, names, provenance)
    for step in later:
        # Its names were made from the first step's.
        if getattr(step, "_takes_bags", False):
            keep_description(step, None, None)


def _description(estimator: Any) -> tuple[list[str] | None, dict[str, str] | None]:
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else names.tolist(), getattr(estimator, "provenance_", None)
