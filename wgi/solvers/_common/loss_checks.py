"""Checking that a loss suits its targets, and that a user's own loss agrees with itself."""

from typing import Any

import numpy as np

from wgi.core.errors import InputError
from wgi.core.targets import Targets
from wgi.core.types import Floats
from wgi.solvers.losses import LOSSES, Logistic, Loss, Multinomial

_N_TRIALS = 64
_SUITED = {
    "classification": "hinge, squared_hinge, logistic or multinomial",
    "multilabel": "hinge, squared_hinge or logistic",
    "regression": "squared or huber",
}


def suited_to(loss: Loss, y: Any, n_bags: int, columns: Any = None) -> tuple[Loss, Targets]:
    """The loss as it applies to the targets, and the targets as it takes them."""
    is_numeric = loss.task == "regression"
    is_raw = not isinstance(y, Targets)
    targets = Targets.of(y, n_bags, "regression" if is_numeric and is_raw else None, columns)
    names = targets.names
    if is_raw and names.dtype.kind == "f" and (names % 1).any() and max(10, n_bags / 2) < len(names):
        raise InputError(
            f"y holds {len(names)} different numbers, but the {loss.name} loss is for classes: "
            "use the squared or huber loss"
        )
    is_exclusive = isinstance(loss, Multinomial)
    if is_numeric != (targets.task == "regression") or (is_exclusive and targets.task == "multilabel"):
        raise InputError(
            f"the {loss.name} loss does not suit the {targets.task} task: use {_SUITED[targets.task]}"
        )
    if is_exclusive and targets.n_scores == 1:
        return Logistic(), targets
    return loss, targets


def check_consistent(loss: Loss, y: Floats) -> None:
    """Refuse a user's loss whose methods disagree at some trial scores. Every bound rests on them."""
    if type(loss) in map(type, LOSSES.values()):
        return
    if not loss.has("value") or loss.task not in ("classification", "regression"):
        raise InputError(
            f'the loss {loss.name} needs a value method, and a task of "classification" or "regression"'
        )
    y = y[np.arange(_N_TRIALS) * len(y) // _N_TRIALS]
    rng = np.random.default_rng(0)
    f = y + rng.standard_normal(y.shape) * np.geomspace(0.1, 10, _N_TRIALS)[:, None]
    if loss.has("conjugate") and (loss.has("gradient") or loss.has("prox")):
        _check_conjugate(loss, y, f)
    elif loss.has("gradient"):
        _check_gradient(loss, y, f, 1e-6 * rng.standard_normal(y.shape) * (1 + np.abs(f)))


def _check_gradient(loss: Loss, y: Floats, f: Floats, move: Floats) -> None:
    change = _by_bag(loss.value(y, f + move) - loss.value(y, f - move))
    predicted = 2 * np.vecdot(loss.gradient(y, f), move)
    # A few trial scores may straddle a kink.
    if np.isclose(change, predicted, rtol=1e-2, atol=1e-10).mean() < 0.9:
        raise InputError(f"the gradient of the loss {loss.name} is not the derivative of its value in f")


def _check_conjugate(loss: Loss, y: Floats, f: Floats) -> None:
    """Fenchel and Young's ℓ(f) + ℓ*(slope) ≥ slope · f must hold, with equality at ℓ's own slope."""
    if loss.has("gradient"):
        source = "gradient"
        slope = loss.gradient(y, f)
    else:
        source = "prox"
        nearer = loss.prox(y, f, np.ones((len(y), 1)))
        slope = f - nearer
        f = nearer

    def excess(f: Floats, slope: Floats) -> Floats:
        with np.errstate(all="ignore"):
            parts = (loss.value(y, f), loss.conjugate(y, slope), -slope * f)
            terms = np.array([_by_bag(part) for part in parts])
            return terms.sum(axis=0) / (1 + np.abs(terms).sum(axis=0))

    is_tight = np.all(np.abs(excess(f, slope * (1 - 1e-9))) <= 1e-6)
    # Far scores and steep slopes show a conjugate that is finite where it should not be.
    others = [excess(far * f, steep * slope) for far in (1, 1e3, -1e3) for steep in (-1, 0.5, 1.1, 10)]
    if not is_tight or np.any(np.array(others) < -1e-6):
        raise InputError(
            f"the value, {source} and conjugate of the loss {loss.name} disagree: value(f) + "
            "conjugate(slope) must be at least slope · f, and equal to it at the loss's own slope"
        )


def _by_bag(values: Floats) -> Floats:
    """Each bag's sum, whether there is a value for each score or for each bag."""
    return np.reshape(values, (len(values), -1)).sum(axis=1)
