"""Extra terms: penalties on the weighting r, and the user's own penalty and constraints in cvxpy."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from wgi.core.checks import check_number
from wgi.core.errors import InputError
from wgi.core.types import Floats
from wgi.solvers._common import lazy_cvxpy as cp
from wgi.solvers.result import UnsupportedProblemError

Terms = Callable[..., Any]


class Penalty:
    """A convex penalty on the weighting r. Subclass it for your own, or give any object with these methods.

    `proximal` needs `value` and `prox`, and the cvxpy solvers need `__call__`.

    Attributes
    ----------
    is_nonnegative : bool, default=False
        Set it if the penalty is never below zero. The problem then keeps its lower bound.
    """

    is_nonnegative: ClassVar[bool] = False

    def value(self, r: Floats) -> float:
        """The penalty at given heads.

        Parameters
        ----------
        r : ndarray of shape (n_features + 1, n_heads)
            The heads [q; c].

        Returns
        -------
        float
            The term to add to the objective.
        """
        raise NotImplementedError

    def prox(self, r: Floats, steps: Floats) -> Floats:
        """The proximal map, which for `L1` and `GroupL1` is soft thresholding.

        Parameters
        ----------
        r : ndarray of shape (n_features + 1, n_heads)
            The heads [q; c].
        steps : ndarray of shape (n_features + 1, 1)
            A step for each row of r.

        Returns
        -------
        ndarray of shape (n_features + 1, n_heads)
            The x that minimises value(x) + ½ Σ (x − r)² / steps.
        """
        raise NotImplementedError

    def __call__(self, w: Any, r: Any) -> Any:
        """`value` for a cvxpy expression r."""
        raise NotImplementedError


def has(penalty: Any, method: str) -> bool:
    """Whether it defines `method`, beyond the placeholder of `Penalty`. It need not be a subclass."""
    found = getattr(type(penalty), method, None) if hasattr(penalty, method) else None
    return found is not None and found is not getattr(Penalty, method)


@dataclass(frozen=True)
class Sparsity(Penalty):
    """`strength` times a sum of norms of groups of q's entries.

    For bags q is all of r but its last row, c. For matrices, which have no c, it is all of r.
    """

    strength: float

    is_nonnegative = True
    # The problem sets this on its own copy.
    _n_constants = 1

    def __post_init__(self) -> None:
        check_number("strength", self.strength, allow_zero=True)

    def _norms(self, q: Floats) -> Floats:
        """Each group's norm, in a shape that broadcasts against q."""
        raise NotImplementedError

    def _q(self, r: Any) -> Any:
        return r[: r.shape[0] - self._n_constants]

    def value(self, r: Floats) -> float:
        return self.strength * float(self._norms(self._q(r)).sum())

    def prox(self, r: Floats, steps: Floats) -> Floats:
        q = self._q(r)
        norms = self._norms(q)
        amount = self.strength * self._q(steps)
        shrunk = np.where(norms > amount, q * (1 - amount / np.where(norms > 0, norms, 1.0)), 0.0)
        return np.vstack([shrunk, r[len(q) :]])

    def least_subgradient(self, r: Floats, gradient: Floats) -> Floats:
        """The shortest sum of a gradient and a subgradient of the penalty.

        Parameters
        ----------
        r, gradient : ndarray of shape (n_features + 1, n_heads)
            The heads, and the gradient there of the objective's other terms.

        Returns
        -------
        ndarray of shape (n_features + 1, n_heads)
            Zero just where r is optimal.
        """
        q = self._q(r)
        norms = self._norms(q)
        least = self.prox(gradient, np.ones((len(r), 1)))
        moved = self._q(gradient) + self.strength * q / np.where(norms > 0, norms, 1.0)
        return np.vstack([np.where(norms > 0, moved, self._q(least)), gradient[len(q) :]])


@dataclass(frozen=True)
class L1(Sparsity):
    r"""The lasso penalty, which sets single entries of q to zero. As text it is `l1:0.1`.

    .. math:: \text{strength} \cdot \sum_{a, j} |q_{aj}|

    With a smooth loss, `proximal` solves the problem and its zeros are exact. With the hinge, Clarabel does,
    and they are only near zero. The problem keeps its lower bound, and a model with it can be saved. A
    feature with q = 0 is still pooled, and still has its w. For matrices, q is all of r.

    Parameters
    ----------
    strength : float
        The penalty's weight, at least 0.

    References
    ----------
    Tibshirani, Regression shrinkage and selection via the lasso (1996).
    """

    def _norms(self, q: Floats) -> Floats:
        return np.abs(q)

    def __call__(self, w: Any, r: Any) -> Any:
        return self.strength * cp.sum(cp.abs(self._q(r)))


@dataclass(frozen=True)
class GroupL1(Sparsity):
    r"""The group lasso, which sets a feature's q to zero in all heads at once. As text it is `group_l1:0.1`.

    .. math:: \text{strength} \cdot \sum_a \|q_{a, :}\|

    It is solved as `L1` is, and with one head it is the same.

    Parameters
    ----------
    strength : float
        The penalty's weight, at least 0.

    References
    ----------
    Yuan and Lin, Model selection and estimation in regression with grouped variables (2006).
    """

    def _norms(self, q: Floats) -> Floats:
        return np.linalg.norm(q, axis=1, keepdims=True)

    def __call__(self, w: Any, r: Any) -> Any:
        return self.strength * cp.sum(cp.norm(self._q(r), 2, axis=1))


PENALTIES: dict[str, Callable[[float], Any]] = {"l1": L1, "group_l1": GroupL1}


def named_penalty(penalty: Any, n_constants: int = 1) -> Terms | None:
    """The penalty, or the one that text such as `l1:0.1` names. It spares r's last `n_constants` rows."""
    if not (penalty is None or callable(penalty) or has(penalty, "value")):
        name, _, strength = str(penalty).lower().partition(":")
        try:
            penalty = PENALTIES[name.strip().replace("-", "_")](float(strength))
        except (KeyError, ValueError):
            raise InputError(
                f"penalty must be a Penalty, text such as {':0.1 or '.join(PENALTIES)}:0.1, "
                f"or a function of (w, r) written in cvxpy, not {penalty!r}"
            ) from None
    if isinstance(penalty, Sparsity) and penalty._n_constants != n_constants:
        penalty = copy(penalty)
        object.__setattr__(penalty, "_n_constants", n_constants)
    return penalty


def checked_function(name: str, arguments: str, function: Any) -> Terms | None:
    if function is not None and (not callable(function) or isinstance(function, Penalty)):
        raise InputError(f"{name} must be a function of {arguments}, written in cvxpy")
    return function


def penalty_value(penalty: Any, *unknowns: Floats) -> float:
    """At w and r, or at W."""
    if has(penalty, "value"):
        return float(penalty.value(unknowns[-1]))
    value = penalty(*map(cp.Constant, unknowns))
    if value is None:
        raise InputError("penalty must return a scalar cvxpy expression, not None")
    _require_constant("penalty", [value] if isinstance(value, cp.Expression) else [])
    value = np.asarray(getattr(value, "value", value), dtype=np.float64)
    if value.size != 1:
        raise InputError(f"penalty must return a scalar, not an expression of shape {value.shape}")
    return value.item()


def constraint_list(constraints: Terms | None, *unknowns: Any) -> list[Any]:
    made = [] if constraints is None else constraints(*map(cp.Expression.cast_to_const, unknowns))
    listed = list(made) if isinstance(made, list | tuple) else [made]
    if not all(isinstance(item, cp.Constraint) for item in listed):
        raise InputError("constraints must return a list of cvxpy constraints")
    return listed


def constraint_violation(constraints: Terms, *unknowns: Floats) -> float:
    listed = constraint_list(constraints, *unknowns)
    _require_constant("constraints", listed)
    return max((float(np.max(item.violation())) for item in listed), default=0.0)


def _require_constant(name: str, terms: list[Any]) -> None:
    """At a point the terms must be numbers, or nothing could judge the point."""
    if any(term.variables() or any(item.value is None for item in term.parameters()) for term in terms):
        raise UnsupportedProblemError(
            f"{name} may depend on its arguments alone, not on a cp.Variable of its own or a cp.Parameter "
            "with no value: write it with cvxpy's atoms, such as cp.max or cp.norm1"
        )
