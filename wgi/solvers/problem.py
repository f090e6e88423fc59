"""The joint problem: what is solved."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, Final

import numpy as np
from numpy.typing import ArrayLike

from wgi.core._engine.limits import require_memory
from wgi.core.bags import BagsLike, as_bags
from wgi.core.checks import check_count, check_number
from wgi.core.labels import checked_sample_weight, encode_labels, one_against_rest
from wgi.core.moments import Products, choose_products
from wgi.core.types import Floats
from wgi.core.weights import linear_weights, unweighted_head
from wgi.solvers.result import InvalidPointError, Point

FEASIBILITY_TOL = 1e-6
_UNCHANGED: Final[Any] = object()
_FREE_HEADS_GUESS = 4
_EPSILON = float(np.finfo(float).eps)
# The methods that say what is solved.
_DEFINITION = (
    "objective",
    "regularizer",
    "violation",
    "margins",
    "scores",
    "pool",
    "adjoint",
    "dual_matrix",
    "balanced",
    "feasible_dual",
    "dual_bound",
)
_DATA = (
    "bags",
    "classes",
    "codes",
    "sample_weight",
    "n_bags",
    "n_features",
    "n_scores",
    "signs",
    "costs",
    "products",
)
_SETTINGS = ("C", "n_heads", "nonnegative", "penalty", "constraints", "anchor")


class JointProblem:
    """minimise ½‖w‖² + ½‖r‖² + C Σᵢ sᵢ Σₗ max(0, 1 − yᵢₗ fₗ(Aᵢ)),  fₗ(A) = Σⱼ w[l,:,j]ᵀ Ā r[:,j] − b[l].

    w is (scores, m, k), r = [q; c] is (m+1, k) and b is (scores,). Two classes have one score, with +1
    for the later label; more have one a class. The bags are used as given: standardise them first.

    `C`: the cost of slack; `inf` is the hard margin. `n_heads`: k; None leaves it free, which is convex.
    `sample_weight`: s. `nonnegative`: require Aᵀq + c ≥ 0 on the training instances.
    `penalty(w, r)`: a cvxpy expression to add. `constraints(w, r)`: a list of cvxpy constraints.
    Both must be convex in w for fixed r, and in r for fixed w.
    `anchor`: add ½ anchor ‖r[:,j] − [0; 1]‖² for each head, which shrinks it toward no weighting.

    A problem cannot be changed: `replace` makes another.
    """

    _is_frozen = False

    def __init__(
        self,
        bags: BagsLike,
        y: ArrayLike,
        C: float = 1.0,
        n_heads: int | None = 1,
        sample_weight: ArrayLike | None = None,
        nonnegative: bool = False,
        penalty: Callable[[Any, Any], Any] | None = None,
        constraints: Callable[[Any, Any], Any] | None = None,
        *,
        anchor: float = 0.0,
    ) -> None:
        self.bags = as_bags(bags)
        self.classes, self.codes = encode_labels(y, len(self.bags))
        self.sample_weight = checked_sample_weight(sample_weight, self.codes, self.classes).copy()
        self.n_bags, self.n_features = len(self.bags), self.bags.n_features
        self.n_scores = 1 if len(self.classes) == 2 else len(self.classes)
        for name, function in (("penalty", penalty), ("constraints", constraints)):
            if function is not None and not callable(function):
                raise ValueError(f"{name} must be a function of (w, r), written in cvxpy")
        self.nonnegative, self.penalty, self.constraints = bool(nonnegative), penalty, constraints
        self.anchor = check_number("anchor", anchor, allow_zero=True)
        self._set(C, n_heads)

    def _set(self, C: float, n_heads: int | None) -> None:
        self.C = check_number("C", C, allow_infinite=True)
        self.n_heads = None if n_heads is None else check_count("n_heads", n_heads)
        require_memory(
            3.0 * self.n_bags * self.n_scores * (self.n_features + 5) * (self.n_heads or 1),
            f"The joint problem on {self.n_bags:,} bags in {len(self.classes):,} classes",
            "Use fewer heads or bags, or the lda method.",
        )
        self.signs = one_against_rest(self.codes, len(self.classes))
        costs = np.where(self.sample_weight > 0, self.C, 0.0) * self.sample_weight
        self.costs = np.repeat(costs[:, None], self.n_scores, axis=1)
        # The objective that judges a solver must not be the solver's to change.
        self.signs.flags.writeable = self.costs.flags.writeable = self.sample_weight.flags.writeable = False
        self._is_frozen = True

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_frozen and name in (*_DEFINITION, *_DATA, *_SETTINGS):
            raise AttributeError(
                f"a problem's {name} cannot be changed: use problem.replace(C=, n_heads=), or make a new one"
            )
        super().__setattr__(name, value)

    def replace(self, *, C: float = _UNCHANGED, n_heads: int | None = _UNCHANGED) -> JointProblem:
        """The same problem with another C or number of heads. The two share their moments."""
        changed = copy.copy(self)
        vars(changed).update(products=self.products, _is_frozen=False)
        changed._set(self.C if C is _UNCHANGED else C, self.n_heads if n_heads is _UNCHANGED else n_heads)
        return changed

    @cached_property
    def products(self) -> Products:
        return choose_products(self.bags, self.n_scores * (self.n_heads or _FREE_HEADS_GUESS))

    @property
    def is_hard_margin(self) -> bool:
        return bool(np.isinf(self.C))

    @property
    def has_cvxpy_terms(self) -> bool:
        return self.penalty is not None or self.constraints is not None

    @property
    def is_redefined(self) -> bool:
        """True for a subclass that changes what is solved, which only its author's solver can honour."""
        return any(getattr(type(self), name) is not getattr(JointProblem, name) for name in _DEFINITION)

    @property
    def has_bound(self) -> bool:
        """False where the dual bounds nothing: a penalty may be negative, and a subclass may be anything."""
        return self.penalty is None and not self.is_redefined

    @property
    def is_plain(self) -> bool:
        """True with no constraint or penalty beyond the margins."""
        return not (self.has_cvxpy_terms or self.nonnegative or self.anchor)

    def pool(self, r: ArrayLike) -> Floats:
        """Āᵢ r for r (m+1, k): (n, m, k)."""
        return self.products.pool(np.asarray(r, dtype=np.float64).reshape(self.n_features + 1, -1))

    def adjoint(self, w: ArrayLike) -> Floats:
        """Āᵢᵀ w[l] for w (scores, m, k): (n, scores, m+1, k)."""
        return self.products.adjoint(
            np.asarray(w, dtype=np.float64).reshape(self.n_scores, self.n_features, -1)
        )

    def scores(self, w: Floats, r: Floats, b: Floats) -> Floats:
        """fₗ(Aᵢ): (n, scores)."""
        return self.products.scores(w, r)[0] - b

    def margins(self, w: Floats, r: Floats, b: Floats) -> Floats:
        """yᵢₗ fₗ(Aᵢ): (n, scores)."""
        return self.signs * self.scores(w, r, b)

    def initial_point(self) -> Point:
        """w = 0 and b = 0. The first head is unweighted, and the others are fixed, distinct unit vectors."""
        return self.point_at(unweighted_head(self.n_features)[:, None])

    def point_at(self, r: Floats) -> Point:
        """w = 0 and b = 0 at the heads `r`, filled up or cut to the problem's number of heads."""
        k = self.n_heads or r.shape[1]
        extra = np.random.default_rng(0).standard_normal((max(0, k - r.shape[1]), self.n_features + 1)).T
        heads = self.lift(np.hstack([r[:, :k], extra / np.linalg.norm(extra, axis=0)]))
        return Point(np.zeros((self.n_scores, self.n_features, k)), heads, np.zeros(self.n_scores))

    def lift(self, r: Floats) -> Floats:
        """`r` with each c raised just enough for non-negative weights, where the problem asks for them."""
        if not self.nonnegative:
            return r
        return np.vstack([r[:-1], r[-1] + np.maximum(-self._least_weights(r), 0.0)])

    def _least_weights(self, r: Floats) -> Floats:
        sizes = self.bags.sizes
        return (linear_weights(self.bags, r[:-1], r[-1]) * np.repeat(sizes, sizes)[:, None]).min(axis=0)

    def checked_point(self, point: Any) -> Point:
        """A float64 copy of (w, r, b), or `InvalidPointError` if its shapes do not fit."""
        try:
            w, r, b = (np.array(part, dtype=np.float64) for part in point)
        except (TypeError, ValueError):
            raise InvalidPointError(f"expected three arrays (w, r, b), not {type(point).__name__}") from None
        k = self.n_heads or max(1, r.shape[-1] if r.ndim else 1)
        expected = ((self.n_scores, self.n_features, k), (self.n_features + 1, k), (self.n_scores,))
        if (w.shape, r.shape, b.shape) != expected:
            raise InvalidPointError(
                f"w, r and b must have shapes {expected}, not {w.shape, r.shape, b.shape}"
            )
        return Point(w, r, b)

    def regularizer(self, w: Floats, r: Floats) -> float:
        """Every term of the objective but the hinge loss."""
        value = 0.5 * (np.vdot(w, w) + np.vdot(r, r))
        if self.anchor:
            value += 0.5 * self.anchor * np.square(r - unweighted_head(self.n_features)[:, None]).sum()
        if self.penalty is not None:
            from wgi.solvers.penalties import penalty_value

            value += penalty_value(self.penalty, w, r)
        return float(value)

    def objective(self, w: Floats, r: Floats, b: Floats) -> float:
        """The objective, penalty included. A hard margin that is missed by over 1e-6 makes it infinite."""
        slack = np.maximum(1.0 - self.margins(w, r, b), 0.0)
        if self.is_hard_margin:
            return self.regularizer(w, r) if slack[self.costs > 0].max() <= FEASIBILITY_TOL else np.inf
        return self.regularizer(w, r) + float(np.vdot(self.costs, slack))

    def violation(self, w: Floats, r: Floats, b: Floats) -> float:
        """The largest breach of a hard margin, of non-negativity or of the user's constraints; else 0."""
        breaches = [0.0]
        if self.is_hard_margin:
            breaches.append(1.0 - self.margins(w, r, b)[self.costs > 0].min())
        if self.nonnegative:
            breaches.append(-self._least_weights(r).min())
        if self.constraints is not None:
            from wgi.solvers.penalties import constraint_violation

            breaches.append(constraint_violation(self.constraints, w, r))
        return float(np.max(breaches))

    def rounding_error(self, w: Floats, r: Floats, b: Floats) -> float:
        """How far rounding can move the objective, which is far where the scores' terms nearly cancel."""
        sizes = self.products.sizes
        errors = _EPSILON * np.einsum("lik,ik->il", sizes @ np.abs(w), sizes @ np.abs(r[:-1]) + np.abs(r[-1]))
        if self.is_hard_margin:
            return float(errors[self.costs > 0].max() * (np.vdot(w, w) + np.vdot(r, r)) / 2)
        return float(np.vdot(self.costs, np.clip(1.0 + errors - self.margins(w, r, b), 0.0, errors)))

    def dual_matrix(self, alpha: Floats) -> Floats:
        """The stacked Σᵢ αᵢₗ yᵢₗ Āᵢ: (scores·m, m+1)."""
        require_memory(
            (4 * self.n_scores + 6) * (self.n_features + 1) ** 2,
            f"The dual problem for {self.n_features:,} features",
            "Use alternating:native, or reduce the features first with PCA.",
        )
        return self.products.combine(alpha * self.signs).reshape(-1, self.n_features + 1)

    def balanced(self, alpha: ArrayLike) -> Floats:
        """`alpha` (n, scores) clipped to [0, C s], with each score's heavier side shrunk to Σ α y = 0."""
        given = np.asarray(alpha, dtype=np.float64)
        if given.shape != self.signs.shape and not (self.n_scores == 1 and given.shape == (self.n_bags,)):
            raise InvalidPointError(f"alpha must have shape {self.signs.shape}, not {given.shape}")
        clipped = np.clip(np.where(np.isfinite(given), given, 0.0).reshape(self.signs.shape), 0.0, self.costs)
        return clipped * balancing_factors(clipped * self.signs, np.arange(self.n_scores))

    def feasible_dual(self, alpha: ArrayLike) -> Floats:
        """`alpha` balanced, then scaled until its `dual_matrix` has a spectral norm of at most 1."""
        balanced = self.balanced(alpha)
        matrix = self.dual_matrix(balanced)
        return self.within_unit_norm(balanced, np.sqrt(np.linalg.eigvalsh(matrix.T @ matrix)[-1]))

    def within_unit_norm(self, balanced: Floats, norm: float) -> Floats:
        """`balanced` over its dual matrix's spectral `norm`, allowing for what rounding may have hidden."""
        squares = np.einsum("ij,ij->i", self.products.sizes, self.products.sizes)
        rounding = _EPSILON * np.linalg.norm(np.sqrt(squares * (squares + 1)) @ balanced)
        return balanced / max(1.0, norm * (1 + 1e-12) + rounding)

    def dual_bound(self, alpha: ArrayLike) -> float | None:
        """A lower bound on the objective for every number of heads, from any multipliers (n, scores).

        None with a `penalty`, which may be negative.
        """
        return float(self.feasible_dual(alpha).sum()) if self.has_bound else None


def balancing_factors(signed: Floats, scores: Any) -> Floats:
    """Factors of at most 1 that shrink each score's heavier sign until its `signed` entries sum to zero."""
    sides = 2 * scores + (signed > 0)
    totals = np.bincount(sides.ravel(), np.abs(signed).ravel(), minlength=2 * np.max(scores) + 2).reshape(
        -1, 2
    )
    lighter = totals.min(axis=1, keepdims=True)
    return np.divide(lighter, totals, out=np.ones_like(totals), where=totals > lighter).ravel()[sides]
