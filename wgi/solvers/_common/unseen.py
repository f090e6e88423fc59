"""Targets that were not seen, and weights for single entries of y. An entry of weight 0 costs nothing."""

from typing import Any

import numpy as np

from wgi.core.checks import as_array
from wgi.core.errors import InputError
from wgi.core.targets import Targets
from wgi.core.types import Array, Floats
from wgi.solvers.losses import Loss


def with_stand_ins(y: Any) -> tuple[Any, Array | None]:
    """y with a seen value of its column in the place of each NaN or masked entry; and where those were."""
    if isinstance(y, Targets):
        return y, None
    try:
        values = np.ma.filled(np.ma.asarray(as_array(y), dtype=np.float64), np.nan)
    except (TypeError, ValueError):
        # Text, or what `Targets` will refuse.
        return y, None
    unseen = np.isnan(values)
    if values.ndim not in (1, 2) or not unseen.any():
        return y, None
    if (is_empty := unseen.all(axis=0)).any():
        column = f" in column {np.argmax(is_empty)}" if values.ndim == 2 else ""
        raise InputError(f"every target{column} is NaN, so its score has nothing to learn from")
    first_seen = np.take_along_axis(values, unseen.argmin(axis=0, keepdims=True), axis=0)
    return np.where(unseen, first_seen, values), unseen.reshape(len(unseen), -1)


def checked_entry_weights(sample_weight: Any, targets: Targets, unseen: Array | None, loss: Loss) -> Floats:
    """The weights, with 0 for what is `unseen`: (n,) if each bag's entries have one, and else (n, scores)."""
    given = as_array(sample_weight)
    if np.ndim(given) == 2:
        weights = _checked_table(given, (len(targets), targets.n_scores))
    else:
        weights = targets.checked_weights(given)[:, None]
    if unseen is not None:
        weights = np.where(unseen, 0.0, weights)
    by_bag = targets.checked_weights(weights.max(axis=1))
    if (weights == by_bag[:, None]).all():
        return by_bag
    y = targets[:2].matrix
    if np.shape(loss.value(y, y)) != y.shape:
        raise InputError(
            f"the {loss.name} loss joins all of a bag's scores, so they cannot have weights of their own, "
            "nor be unseen: give one weight a bag, or use a loss of each score alone, such as logistic"
        )
    if not (has_weight := weights.any(axis=0)).all():
        raise InputError(
            f"every target of score {np.argmin(has_weight)} is NaN or has zero weight, "
            "so it has nothing to learn from"
        )
    return weights


def _checked_table(given: Any, shape: tuple[int, int]) -> Floats:
    weights = np.asarray(given, dtype=np.float64)
    if weights.shape != shape:
        raise InputError(
            f"sample_weight has shape {weights.shape}, but needs one weight for each bag, {shape[:1]}, "
            f"or for each of their scores, {shape}"
        )
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        bag, score = np.argwhere(bad)[0]
        raise InputError(
            f"sample_weight must be finite and not negative, but bag {bag} has {weights[bag, score]} "
            f"for score {score}"
        )
    return weights
