"""The user's own cvxpy penalty and constraints, as numbers at a point and as terms of a step."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from wgi.core.types import Floats
from wgi.solvers.result import UnsupportedProblemError

Terms = Callable[[Any, Any], Any]


def penalty_value(penalty: Terms, w: Floats, r: Floats) -> float:
    value = penalty(cp.Constant(w), cp.Constant(r))
    _require_constant("penalty", [value] if isinstance(value, cp.Expression) else [])
    value = np.asarray(getattr(value, "value", value), dtype=np.float64)
    if value.size != 1:
        raise ValueError(f"penalty must return a scalar, not an expression of shape {value.shape}")
    return value.item()


def constraint_list(constraints: Terms, w: Any, r: Any) -> list[Any]:
    made = constraints(w, r)
    listed = list(made) if isinstance(made, list | tuple) else [made]
    if not all(isinstance(item, cp.Constraint) for item in listed):
        raise ValueError("constraints must return a list of cvxpy constraints")
    return listed


def constraint_violation(constraints: Terms, w: Floats, r: Floats) -> float:
    listed = constraint_list(constraints, cp.Constant(w), cp.Constant(r))
    _require_constant("constraints", listed)
    return max((float(np.max(item.violation())) for item in listed), default=0.0)


def _require_constant(name: str, terms: list[Any]) -> None:
    """At a point the terms must be numbers, or nothing could judge the point."""
    if any(term.variables() or any(item.value is None for item in term.parameters()) for term in terms):
        raise UnsupportedProblemError(
            f"{name} may depend on w and r alone, not on a cp.Variable of its own or a cp.Parameter with no "
            "value: write it with cvxpy's atoms, such as cp.max or cp.norm1"
        )
