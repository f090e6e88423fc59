"""Checking the settings of a `JointProblem`, each alone and then together."""

from typing import Any

import numpy as np

from wgi.core._engine.limits import require_memory
from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.core.types import Floats
from wgi.solvers.losses import Hinge, Loss
from wgi.solvers.penalties import checked_function, named_penalty
from wgi.solvers.result import UnsupportedProblemError
from wgi.solvers.user_code import loaded

FACTOR_TERMS = ("anchor", "nonnegative", "penalty", "constraints")
MATRIX_TERMS = ("matrix_penalty", "matrix_constraints")
TERMS = ("covariates", "ridge", *FACTOR_TERMS, *MATRIX_TERMS)
# What `JointProblem.replace` takes.
SETTINGS = ("C", "n_heads", "sample_weight", "ridge", "covariate_ridge", *FACTOR_TERMS, *MATRIX_TERMS)


def checked_setting(name: str, value: Any, n_constants: int) -> Any:
    """`value` as the problem holds it. The last `n_constants` rows of r belong to no feature."""
    value = loaded(value)
    match name:
        case "C":
            return check_number(name, value, allow_infinite=True)
        case "n_heads":
            return None if value is None else check_count(name, value)
        case "ridge" | "anchor":
            return check_number(name, value, allow_zero=True)
        case "covariate_ridge":
            return check_number(name, value)
        case "nonnegative":
            return bool(value)
        case "penalty":
            return named_penalty(value, n_constants)
        case "constraints":
            return checked_function(name, "(w, r)", value)
        case "matrix_penalty" | "matrix_constraints":
            return checked_function(name, "the stacked W", value)
    raise TypeError(f"replace takes {', '.join(SETTINGS)}, not {name}")


def check_together(loss: Loss, C: float, weighs_instances: bool, has_bags: bool) -> None:
    if np.isinf(C) and type(loss) is not Hinge:
        raise InputError(f"C=inf is the hinge's hard margin: the {loss.name} loss needs a finite C")
    if weighs_instances and not has_bags:
        raise UnsupportedProblemError(
            "anchor and nonnegative are about the weights of instances, which matrices do not have: "
            "write a penalty or constraints on r instead"
        )


def check_fits(n_bags: int, n_scores: int, matrix_shape: tuple[int, int], n_heads: int) -> None:
    """Refuse a problem whose pooled bags and factors would not fit in memory."""
    require_memory(
        3.0 * (n_bags + 10) * n_scores * (max(matrix_shape) + 4) * n_heads + 8.0 * n_heads**2,
        f"The joint problem on {n_bags:,} bags with {n_scores:,} scores and {n_heads:,} heads",
        "Use fewer heads or bags, or the lda method.",
    )


def entry_costs(C: float, weights: Floats, n_scores: int) -> Floats:
    """The cost of each entry of y, (n, scores). A weight of 0 costs nothing, even where C is infinite."""
    costs = np.where(weights > 0, C, 0.0) * weights
    return read_only(np.broadcast_to(costs.reshape(len(costs), -1), (len(costs), n_scores)))


def read_only(array: Floats) -> Floats:
    """A copy that cannot be written: the objective that judges a solver is not the solver's to change."""
    array = array.copy()
    array.flags.writeable = False
    return array
