"""The joint problem: what is solved."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wgi.core._engine.limits import require_memory
from wgi.core.augmented_moments import augmented_moments
from wgi.core.bags import Bags, BagsLike, as_bags
from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.core.targets import Targets
from wgi.core.types import Array, Floats, Ints
from wgi.solvers._products import Products
from wgi.solvers._products.sources import BagSource, MatrixSource
from wgi.solvers.covariates import Covariates
from wgi.solvers.duality import Certificate, Dual, Spectrum, weighted_sum
from wgi.solvers.losses import LOSSES, Hinge, Loss, check_consistent, named_loss, suited_to
from wgi.solvers.penalties import Terms, checked_function, constraint_violation, named_penalty, penalty_value
from wgi.solvers.result import InvalidPointError, Point, UnsupportedProblemError
from wgi.solvers.user_code import loaded

FEASIBILITY_TOL = 1e-6
FACTOR_TERMS = ("anchor", "nonnegative", "penalty", "constraints")
MATRIX_TERMS = ("matrix_penalty", "matrix_constraints")
TERMS = ("covariates", "ridge", *FACTOR_TERMS, *MATRIX_TERMS)
_FREE_RANK_GUESS = 4
_FOR_SOLVERS = re.compile(
    r"(has|is)_.*|balanced|checked_point|codes|dual_signs|lift|point_at|products|score_unit"
)
# The methods that say what is solved.
_DEFINITION = (
    *("objective", "regularizer", "violation", "margins", "scores", "pool", "adjoint", "total"),
    *("dual_matrix", "balanced", "certificate", "feasible_dual", "dual_bound"),
)
_CHECKS: dict[str, Callable[[Any], Any]] = {
    "C": partial(check_number, "C", allow_infinite=True),
    "n_heads": lambda k: None if k is None else check_count("n_heads", k),
    "covariate_ridge": partial(check_number, "covariate_ridge"),
    "nonnegative": bool,
    "constraints": partial(checked_function, "constraints", "(w, r)"),
    **{name: partial(check_number, name, allow_zero=True) for name in ("ridge", "anchor")},
    **{name: partial(checked_function, name, "the stacked W") for name in MATRIX_TERMS},
}
# What may be assigned. Nothing else can be, so a shallow copy is safe from a solver.
_SETTINGS = (*_CHECKS, "penalty", "sample_weight")


class JointProblem:
    r"""The joint problem: a low-rank linear model of bags' moments, or of any matrices.

    .. math:: \min_{w, r, b} \ \tfrac12 \|w\|^2 + \tfrac12 \|r\|^2 + \tfrac{\text{ridge}}{2} \|W\|^2
        + C \sum_i s_i\, \ell(y_i, f(A_i)), \qquad f_l(A) = \sum_j w_{lj}^\top \bar A\, r_j - b_l

    Ā = [A Aᵀ | A 1] / η holds a bag's augmented moments, and W = w rᵀ stacks the scores' matrices. Each
    column of r = [q; c] is a head, so their number k bounds W's rank. At a free rank the first two terms are
    W's nuclear norm, and the problem is convex. `from_matrices` puts any matrices in the place of Ā.

    Parameters
    ----------
    bags : Bags, or sequence of arrays of shape (n_instances, n_features)
        They are used as given, so standardise them first.
    y : array of shape (n_bags,) or (n_bags, n_scores)
        Classes, a 0/1 matrix of labels, or numbers. Two classes have one score, with +1 for the later.
        More classes have one each, and so do the columns of a matrix. All scores share the heads. Numbers
        are used as given, so their spread acts as C does: standardise them too.
    C : float, default=1.0
        The weight of the loss. `inf` is the hinge's hard margin, which solvers approach by raising C tenfold
        until no slack is left.
    n_heads : int or None, default=1
        The rank k. None leaves it free.
    sample_weight : array of shape (n_bags,), optional
        The weights s.
    nonnegative : bool, default=False
        Require Aᵀq + c ≥ 0 on the training instances.
    penalty : Penalty, str or callable, optional
        `L1`, `GroupL1`, text such as `l1:0.1`, or a function of (w, r) that gives a cvxpy expression to add.
        A function may be negative, so it leaves no lower bound. It may not make a `cp.Variable` of its own.
    constraints : callable, optional
        A function of (w, r) that gives a list of cvxpy constraints. Like `penalty`, it must be convex in
        each of w and r alone, and needs a fixed rank.
    anchor : float, default=0.0
        Add ½ anchor ‖r[:,j] − [0; 1]‖² for each head, which shrinks it toward no weighting.
    loss : str or Loss, default="hinge"
        `hinge`, `squared_hinge`, `logistic`, `multinomial`, or for numbers `squared` or `huber`. With two
        classes `multinomial` is `logistic`. With many classes and one head, the hinge often gives w = 0 to
        the classes that it cannot separate from the rest: use `multinomial`, or more heads.
    ridge : float, default=0.0
        The weight of ½‖W‖². A large one spreads W over many heads, and tends to plain ridge on the
        unweighted second moments.
    covariates : array of shape (n_bags, n_covariates), optional
        Z, which adds v[l]ᵀZ[i] to the scores. A point is then (w, r, b, v).
    covariate_ridge : float, default=1.0
        The weight of ½‖v‖².
    matrix_penalty, matrix_constraints : callable, optional
        Like `penalty` and `constraints`, but convex functions of the stacked W, of shape
        (n_scores · n_features, n_features + 1). They allow a free rank. The penalty leaves no lower bound,
        and the constraints leave that of the problem without them.

    Attributes
    ----------
    y, costs : ndarray of shape (n_bags, n_scores)
        The targets as ±1 or numbers, and the products C s.
    loss : Loss
        The loss as an object, with its `value`, and its `gradient` or `prox`.

    Notes
    -----
    Ā is stored only where that is cheaper than multiplying by the instances, so wide bags need no
    n_features² numbers each. A subclass that overrides `objective`, or another method that defines it, needs
    a solver of your own, and gets no bound.

    References
    ----------
    On Weighted Gaussian Integration of Feature Bags (2015).
    """

    # Set in `vars(self)`, since `__setattr__` is for the user.
    loss: Loss
    targets: Targets
    y: Floats
    costs: Floats
    sample_weight: Floats
    C: float
    n_heads: int | None
    ridge: float
    covariate_ridge: float = 1.0
    anchor: float
    nonnegative: bool
    penalty: Any
    constraints: Terms | None
    matrix_penalty: Terms | None = None
    matrix_constraints: Terms | None = None
    _source: Any
    _covariates: Covariates | None = None

    def __init__(
        self,
        bags: BagsLike | MatrixSource,
        y: ArrayLike | Targets,
        C: float = 1.0,
        n_heads: int | None = 1,
        sample_weight: ArrayLike | None = None,
        nonnegative: bool = False,
        penalty: Terms | str | None = None,
        constraints: Terms | None = None,
        *,
        anchor: float = 0.0,
        loss: str | Loss = "hinge",
        ridge: float = 0.0,
        covariates: ArrayLike | None = None,
        covariate_ridge: float = 1.0,
        matrix_penalty: Terms | None = None,
        matrix_constraints: Terms | None = None,
    ) -> None:
        given = locals()
        source = bags if isinstance(bags, MatrixSource) else BagSource(as_bags(bags))
        loss, targets = suited_to(named_loss(loss), y, source.shape[0])
        vars(self).update(_source=source, loss=loss, targets=targets, y=_frozen(targets.matrix))
        if covariates is not None:
            vars(self).update(_covariates=Covariates.checked(covariates, self.n_bags))
        if type(loss) not in map(type, LOSSES.values()):
            check_consistent(loss, self.y)
        self._change(**{name: given[name] for name in _SETTINGS})

    @classmethod
    def from_matrices(cls, T: ArrayLike, y: ArrayLike | Targets, *settings: Any, **named: Any) -> Self:
        """The same problem on any matrices Tᵢ, with the scores fₗ = ⟨Wₗ, Tᵢ⟩ − b[l].

        A fixed rank gives the bilinear SVM. A free one gives trace-norm classification or regression, and
        with a `ridge` the support matrix machine.

        Parameters
        ----------
        T : array or tensor of shape (n_matrices, n_rows, n_columns)
            They are copied and used as given, and need be neither square nor symmetric.
        y : array of shape (n_matrices,) or (n_matrices, n_scores)
            Classes, a 0/1 matrix of labels, or numbers.
        *settings, **named
            As for `JointProblem`. `anchor`, `nonnegative` and the `lda` start belong to bags, and are
            refused. `L1` and `GroupL1` act on every row of r, and so choose columns of the matrices.

        Returns
        -------
        JointProblem
            Wherever a shape is given for bags, read n_matrices for n_bags, n_rows for n_features, and
            n_columns for n_features + 1.

        References
        ----------
        Pirsiavash, Ramanan and Fowlkes, Bilinear classifiers for visual recognition (2009).

        Tomioka and Aihara, Classifying matrices with a spectral regularization (2007).

        Luo, Xie, Zhang and Li, Support matrix machines (2015).
        """
        return cls(MatrixSource(T), y, *settings, **named)

    def _change(self, **given: Any) -> None:
        """Check the settings together, and then take them all."""
        penalty = partial(named_penalty, n_constants=self._source.n_constants)
        checks: Any = _CHECKS | {"penalty": penalty, "sample_weight": self.targets.checked_weights}
        new = vars(self) | {name: checks[name](loaded(value)) for name, value in given.items()}
        if np.isinf(new["C"]) and not self.is_hinge:
            raise InputError(f"C=inf is the hinge's hard margin: the {self.loss.name} loss needs a finite C")
        if not hasattr(self, "bags") and (new["anchor"] or new["nonnegative"]):
            raise UnsupportedProblemError(
                "anchor and nonnegative are about the weights of instances, which matrices do not have: "
                "write a penalty or constraints on r instead"
            )
        k = new["n_heads"] or 1
        longest = max(self._source.shape[1:])
        require_memory(
            3.0 * (self.n_bags + 10) * self.n_scores * (longest + 4) * k + 8.0 * k * k,
            f"The joint problem on {self.n_bags:,} bags with {self.n_scores:,} scores and {k:,} heads",
            "Use fewer heads or bags, or the lda method.",
        )
        weights = _frozen(new["sample_weight"])
        costs = np.outer(np.where(weights > 0, new["C"], 0.0) * weights, np.ones(self.n_scores))
        vars(self).update(new, sample_weight=weights, costs=_frozen(costs))

    def __setattr__(self, name: str, value: Any) -> None:
        is_defined = "costs" in vars(self)
        if is_defined and name in _SETTINGS:
            self._change(**{name: value})
        elif is_defined and (name in dir(JointProblem) or name in JointProblem.__annotations__):
            raise AttributeError(f"a problem's {name} cannot be changed: make a new problem")
        else:
            super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "loss" not in state:
            # The first release's pickles are of the hinge loss on classes.
            targets = Targets("classification", state.pop("codes"), state.pop("classes"))
            state |= {"targets": targets, "y": state.pop("signs"), "loss": Hinge(), "ridge": 0.0}
        if "bags" in state:
            state["_source"] = BagSource(state.pop("bags"))
            state.pop("products", None)
        vars(self).update(state)

    def __repr__(self) -> str:
        n, height, width = self._source.shape
        kind = f"{self.targets.task}, {self.loss.name}"
        data = f"bags of {height} features" if hasattr(self, "bags") else f"matrices of {height}x{width}"
        stated = [f"{name}={_briefly(getattr(self, name))}" for name in ("C", "n_heads", *self.terms)]
        return f"{type(self).__name__}({n} {data}, {kind}, {', '.join(stated)})"

    def __dir__(self) -> list[str]:
        """For tab completion: without the public names that only wgi's own solvers need."""
        return [name for name in super().__dir__() if not _FOR_SOLVERS.fullmatch(name)]

    def replace(self, **settings: Any) -> Self:
        """The same problem with other settings. The two share their data, so this is cheap.

        Assigning a setting works too, but `solve` judges by the problem as it was given.

        Parameters
        ----------
        **settings
            Any parameters of `JointProblem` but `bags`, `y`, `loss` and `covariates`.

        Returns
        -------
        JointProblem
            A new problem. This one stays as it is.
        """
        if unknown := settings.keys() - _SETTINGS:
            raise TypeError(f"replace takes {', '.join(_SETTINGS)}, not {min(unknown)}")
        changed = copy.copy(self)
        changed._change(**settings)
        return changed

    @property
    def bags(self) -> Bags:
        """The bags. A problem of matrices has none."""
        if isinstance(self._source, MatrixSource):
            raise AttributeError("a problem of matrices has no bags: see its matrices")
        return self._source.bags

    @property
    def matrices(self) -> Floats:
        """The matrices Ā, of shape (n_bags, n_features, n_features + 1). Those of bags are not kept."""
        return augmented_moments(self.bags) if hasattr(self, "bags") else self._source.matrices

    @property
    def covariates(self) -> Floats | None:
        """The matrix Z, of shape (n_bags, n_covariates), or None."""
        return None if self._covariates is None else self._covariates.values

    @property
    def _n_covariates(self) -> int:
        return 0 if self.covariates is None else self.covariates.shape[1]

    @property
    def n_bags(self) -> int:
        """The number of bags, or of matrices."""
        return self._source.shape[0]

    @property
    def n_features(self) -> int:
        """The number of features, or of a matrix's rows."""
        return self._source.shape[1]

    @property
    def n_scores(self) -> int:
        """The number of scores: one for two classes, and else one for each class or column of y."""
        return self.y.shape[1]

    @property
    def signs(self) -> Floats:
        """The targets as ±1, of shape (n_bags, n_scores). Numeric targets have none."""
        if self.targets.task == "regression":
            raise AttributeError("numeric targets have no signs or margins: use problem.y and problem.scores")
        return self.y

    @property
    def classes(self) -> Array:
        """The sorted classes, or the names of y's columns."""
        return self.targets.names

    @property
    def codes(self) -> Array:
        """Each bag's position in `classes`, or its row of labels or numbers."""
        return self.targets.values

    @property
    def _dual(self) -> Dual:
        ridges = self.ridge, self.covariate_ridge
        return Dual(self.loss, self.y, self.costs, self.is_hard_margin, self.covariates, *ridges)

    @property
    def dual_signs(self) -> Floats | float:
        """What turns the multipliers `alpha` into θ."""
        return self._dual.signs

    @property
    def score_unit(self) -> float:
        """The size of a score that matters: a margin, or the spread of numeric targets."""
        is_numeric = self.targets.task == "regression"
        return (is_numeric and float(self.y[self.sample_weight > 0].std(axis=0).max())) or 1.0

    @property
    def is_hinge(self) -> bool:
        """True where each step of the alternation is a `HingeQP`."""
        return type(self.loss) is Hinge

    @property
    def _n_columns(self) -> int:
        # A ridge spreads a free W over many heads.
        return self.n_scores * (self.n_heads or (self.n_features if self.ridge else _FREE_RANK_GUESS))

    @property
    def products(self) -> Products:
        """The linear map through which wgi's solvers see the data. It is made on first use."""
        return self._source.products(self._n_columns)

    @property
    def terms(self) -> list[str]:
        """What the problem has beside its loss and the norms of w and r."""
        return [name for name in TERMS if not _is_absent(getattr(self, name))]

    @property
    def is_hard_margin(self) -> bool:
        """True where C is infinite."""
        return np.inf == self.C

    @property
    def has_cvxpy_terms(self) -> bool:
        """True with any penalty or constraints, on the factors or on W."""
        return self.penalty is not None or self.constraints is not None or self.has_matrix_terms

    @property
    def has_matrix_terms(self) -> bool:
        """True with a `matrix_penalty` or `matrix_constraints`."""
        return self.matrix_penalty is not None or self.matrix_constraints is not None

    @property
    def is_redefined(self) -> bool:
        """True for a subclass that changes what is solved, which only its author's solver can honour."""
        return any(getattr(type(self), name) is not getattr(JointProblem, name) for name in _DEFINITION)

    @property
    def has_bound(self) -> bool:
        """False where the dual bounds nothing: a user's penalty may be negative, and a subclass anything."""
        is_non_negative = self.penalty is None or getattr(self.penalty, "is_nonnegative", False)
        is_non_negative = is_non_negative and self.matrix_penalty is None
        return is_non_negative and self.loss.has("conjugate") and not self.is_redefined

    @property
    def is_plain(self) -> bool:
        """True with no constraint, penalty or anchor."""
        return not (self.has_cvxpy_terms or self.nonnegative or self.anchor)

    def pool(self, r: ArrayLike) -> Floats:
        """The weighted means Āᵢ r, on which the scores are linear in w.

        Parameters
        ----------
        r : array of shape (n_features + 1, n_heads)
            The heads.

        Returns
        -------
        ndarray of shape (n_bags, n_features, n_heads)
            Each bag's mean under each head.
        """
        return self.products.pool(np.asarray(r, dtype=np.float64).reshape(self._source.shape[2], -1))

    def adjoint(self, w: ArrayLike) -> Floats:
        """The products Āᵢᵀ w[l], on which the scores are linear in r.

        Parameters
        ----------
        w : array of shape (n_scores, n_features, n_heads)
            The left factor.

        Returns
        -------
        ndarray of shape (n_bags, n_scores, n_features + 1, n_heads)
            Each score's derivative in r.
        """
        return self.products.adjoint(np.asarray(w, np.float64).reshape(self.n_scores, self.n_features, -1))

    def scores(self, w: Floats, r: Floats, b: Floats, v: Floats | None = None) -> Floats:
        """The scores fₗ(Aᵢ) of the problem's own bags at a point.

        Parameters
        ----------
        w : array of shape (n_scores, n_features, n_heads)
            The left factor.
        r : array of shape (n_features + 1, n_heads)
            The right factor, whose columns are the heads.
        b : array of shape (n_scores,)
            The bias.
        v : array of shape (n_scores, n_covariates), optional
            The covariates' coefficients, needed if the problem has covariates.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            The scores. For new bags, see `Result.decision_function`.
        """
        return self.products.scores(w, r)[0] + self._offsets(b, v)

    def gradient(self, w: Floats, r: Floats, b: Floats, v: Any = None, bags: Any = None) -> Point:
        """A gradient of the loss term C Σᵢ sᵢ ℓ(yᵢ, fᵢ), or a subgradient at a kink.

        The regulariser is left out; without other terms, its gradient is w and r themselves.

        Parameters
        ----------
        w, r, b, v : arrays
            The point, shaped as in `Result`. Without covariates there is no v, and `bags` may come fourth.
        bags : array of int, slice or mask, optional
            Sum over these bags alone, and read no others, even from shards. The sum is not rescaled: times
            `n_bags / len(bags)`, that of a uniform sample is an unbiased estimate of the whole.

        Returns
        -------
        Point
            The gradients in w, r, b and any v, each in that part's shape.
        """
        if self.covariates is None and bags is None and np.ndim(v) < 2:
            v, bags = None, v
        if self.is_hard_margin:
            raise UnsupportedProblemError("a hard margin has no loss term to differentiate: use a finite C")
        point = self.checked_point(Point(w, r, b, v))
        rows = slice(None) if bags is None else self._rows(bags)
        scores, pullback = (self.products.scores if bags is None else self._source.scorer(rows))(*point[:2])
        in_scores = self.loss._subgradient(self.y[rows], scores + self._offsets(point.b, point.v, rows))
        in_scores = self.costs[rows] * in_scores
        in_v = None if self.covariates is None else in_scores.T @ self.covariates[rows]
        in_w, in_r = pullback(in_scores)
        return Point(in_w, in_r, -in_scores.sum(axis=0), in_v)

    def _rows(self, bags: Any) -> Ints:
        with suppress(IndexError):
            if (rows := self._positions[bags if isinstance(bags, slice) else np.ravel(bags)]).size:
                return rows
        raise InputError(f"bags must be one or more indices below {self.n_bags}, a slice or a mask")

    @cached_property
    def _positions(self) -> Ints:
        return np.arange(self.n_bags)

    def _offsets(self, b: Floats, v: Any = None, rows: Any = slice(None)) -> Floats:
        """The part of the scores that is not W's."""
        if (v is None) != (self.covariates is None):
            raise InvalidPointError(f"a point of this problem is (w, r, b{', v' * (v is None)})")
        linear = 0.0 if self.covariates is None else self.covariates[rows] @ np.transpose(v)
        return linear - np.asarray(b, dtype=np.float64)

    def margins(self, w: Floats, r: Floats, b: Floats, v: Floats | None = None) -> Floats:
        """The margins yᵢₗ fₗ(Aᵢ) at a point, for classes or labels.

        Parameters
        ----------
        w : array of shape (n_scores, n_features, n_heads)
            The left factor.
        r : array of shape (n_features + 1, n_heads)
            The right factor, whose columns are the heads.
        b : array of shape (n_scores,)
            The bias.
        v : array of shape (n_scores, n_covariates), optional
            The covariates' coefficients, needed if the problem has covariates.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            Positive where a score has the right sign.
        """
        return self.signs * self.scores(*Point(w, r, b, v))

    def initial_point(self) -> Point:
        """The `unweighted` start: w = 0 and b = 0, with distinct unit vectors for heads.

        Returns
        -------
        Point
            The tuple (w, r, b), with v = 0 if there are covariates. The first head is q = 0, c = 1, or for
            matrices the direction in which their rows vary most.
        """
        return self.point_at(self._source.first_head[:, None])

    def point_at(self, r: Floats) -> Point:
        """The point with w = 0 and b = 0 at given heads.

        Parameters
        ----------
        r : ndarray of shape (n_features + 1, n_given)
            The heads, which are cut to the problem's number, or filled up with random unit vectors.

        Returns
        -------
        Point
            The tuple (w, r, b), with v = 0 if there are covariates.
        """
        k = self.n_heads or r.shape[1]
        extra = np.random.default_rng(0).standard_normal((max(0, k - r.shape[1]), len(r))).T
        heads = self.lift(np.hstack([r[:, :k], extra / np.linalg.norm(extra, axis=0)]))
        return Point(*map(np.zeros, self._shapes(k)))._replace(r=heads)

    def _shapes(self, k: int) -> tuple[tuple[int, ...], ...]:
        L = self.n_scores
        _, height, width = self._source.shape
        return ((L, height, k), (width, k), (L,), (L, self._n_covariates))[: 3 + bool(self._n_covariates)]

    def lift(self, r: Floats) -> Floats:
        """Raise each c just enough for non-negative weights, where the problem asks for them.

        Parameters
        ----------
        r : ndarray of shape (n_features + 1, n_heads)
            The heads.

        Returns
        -------
        ndarray of shape (n_features + 1, n_heads)
            Heads that meet `nonnegative`.
        """
        if not self.nonnegative:
            return r
        return np.vstack([r[:-1], r[-1] + np.maximum(-self._source.least_weights(r), 0.0)])

    def checked_point(self, point: Any) -> Point:
        """Copy a point, or raise a `ValueError` if its shapes do not fit the problem.

        Parameters
        ----------
        point : sequence of arrays
            The arrays (w, r, b), and v if there are covariates.

        Returns
        -------
        Point
            A tuple of float64 arrays, which are also its attributes `w`, `r`, `b` and `v`.
        """
        names = "(w, r, b)" if self.covariates is None else "(w, r, b) and the covariates' v"
        try:
            found = Point(*(np.array(part, dtype=np.float64) for part in point))
        except (TypeError, ValueError):
            raise InvalidPointError(f"expected the arrays {names}, not {type(point).__name__}") from None
        expected = self._shapes(self.n_heads or max(1, found.r.shape[-1] if found.r.ndim else 1))
        if (shapes := tuple(part.shape for part in found)) != expected:
            raise InvalidPointError(f"the arrays {names} must have shapes {expected}, not {shapes}")
        return found

    def total(self, losses: Floats) -> float:
        """The weighted sum C Σᵢ sᵢ lossesᵢ.

        Parameters
        ----------
        losses : ndarray of shape (n_bags, n_scores) or (n_bags,)
            What `Loss.value` gives.

        Returns
        -------
        float
            The objective's loss term.
        """
        return weighted_sum(self.costs, losses)

    def regularizer(self, w: Floats, r: Floats, v: Floats | None = None) -> float:
        """Every term of the objective but the loss.

        Parameters
        ----------
        w : array of shape (n_scores, n_features, n_heads)
            The left factor.
        r : array of shape (n_features + 1, n_heads)
            The right factor.
        v : array of shape (n_scores, n_covariates), optional
            The covariates' coefficients.

        Returns
        -------
        float
            The sum of the norms, the ridges, the anchor and any penalty.
        """
        value = 0.5 * (np.vdot(w, w) + np.vdot(r, r))
        if v is not None:
            value += 0.5 * self.covariate_ridge * np.vdot(v, v)
        if self.ridge:
            stacked = w.reshape(-1, r.shape[1])
            value += 0.5 * self.ridge * np.vdot(stacked.T @ stacked, r.T @ r)
        if self.anchor:
            value += 0.5 * self.anchor * np.square(r - self._source.first_head[:, None]).sum()
        if self.penalty is not None:
            value += penalty_value(self.penalty, w, r)
        if self.matrix_penalty is not None:
            value += penalty_value(self.matrix_penalty, np.concatenate(w @ r.T))
        return float(value)

    def _regularizer_at(self, point: Point) -> float:
        # A subclass written without covariates takes no v.
        return self.regularizer(*point[:2], *point[3:])

    def objective(self, w: Floats, r: Floats, b: Floats, v: Floats | None = None) -> float:
        """The objective at a point, with any penalty.

        Parameters
        ----------
        w : array of shape (n_scores, n_features, n_heads)
            The left factor.
        r : array of shape (n_features + 1, n_heads)
            The right factor, whose columns are the heads.
        b : array of shape (n_scores,)
            The bias.
        v : array of shape (n_scores, n_covariates), optional
            The covariates' coefficients, needed if the problem has covariates.

        Returns
        -------
        float
            Infinite where a hard margin is missed by over 1e-6. Other constraints show in `violation`.
        """
        losses = self.loss.value(self.y, self.scores(*(point := Point(w, r, b, v))))
        if not self.is_hard_margin:
            return self._regularizer_at(point) + self.total(losses)
        return self._regularizer_at(point) if losses[self.costs > 0].max() <= FEASIBILITY_TOL else np.inf

    def violation(self, w: Floats, r: Floats, b: Floats, v: Floats | None = None) -> float:
        """The largest breach of a hard margin, of non-negativity or of your constraints.

        Parameters
        ----------
        w : array of shape (n_scores, n_features, n_heads)
            The left factor.
        r : array of shape (n_features + 1, n_heads)
            The right factor, whose columns are the heads.
        b : array of shape (n_scores,)
            The bias.
        v : array of shape (n_scores, n_covariates), optional
            The covariates' coefficients, needed if the problem has covariates.

        Returns
        -------
        float
            Zero if nothing is breached. Up to 1e-6 counts as feasible.
        """
        breaches = [0.0]
        if self.is_hard_margin:
            breaches.append(1.0 - self.margins(*Point(w, r, b, v))[self.costs > 0].min())
        if self.nonnegative:
            breaches.append(-self._source.least_weights(r).min())
        if self.constraints is not None:
            breaches.append(constraint_violation(self.constraints, w, r))
        if self.matrix_constraints is not None:
            breaches.append(constraint_violation(self.matrix_constraints, np.concatenate(w @ r.T)))
        return float(np.max(breaches)) if len(breaches) > 1 else 0.0

    def dual_matrix(self, alpha: Floats) -> Floats:
        """The stacked sums Σᵢ θᵢₗ Āᵢ, whose singular values above 1 show the heads that would gain.

        Parameters
        ----------
        alpha : array of shape (n_bags, n_scores)
            Any multipliers, in the form that `certificate` describes.

        Returns
        -------
        ndarray of shape (n_scores · n_features, n_features + 1)
            At a smooth loss's own multipliers, it is the loss term's negative gradient in W.
        """
        require_memory(
            (4 * self.n_scores + 6) * max(self._source.shape[1:]) ** 2,
            f"The dual problem for {self.n_features:,} features",
            "Use alternating:native, or reduce the features first with PCA.",
        )
        return self.products.combine(alpha * self.dual_signs).reshape(-1, self._source.shape[2])

    def balanced(self, alpha: ArrayLike) -> Floats:
        """Clip multipliers to the loss's domain, and shrink them until each score's θ sums to zero.

        Parameters
        ----------
        alpha : array of shape (n_bags, n_scores)
            Any multipliers, in the form that `certificate` describes.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            Multipliers that meet the dual's constraints on the loss and the bias.
        """
        given = np.asarray(alpha, dtype=np.float64)
        if given.shape != self.y.shape and not (self.n_scores == 1 and given.shape == (self.n_bags,)):
            raise InvalidPointError(f"alpha must have shape {self.y.shape}, not {given.shape}")
        # Beyond this size, the dual matrix could not be squared.
        usable = np.clip(np.where(np.isfinite(given), given, 0.0), -1e100, 1e100)
        return self._dual.balanced(usable.reshape(self.y.shape))

    def certificate(self, alpha: ArrayLike) -> Certificate:
        r"""Make any multipliers feasible for the Fenchel dual, and find the bound that they then prove.

        .. math:: -\sum_i u_i\, \ell^*(y_i, -\theta_i / u_i)
            - \frac{\sum_j \max(\sigma_j - 1, 0)^2}{2\, \text{ridge}}
            - \frac{\|Z^\top \theta\|^2}{2\, \text{covariate ridge}}

        Here u = C s, and σ are the singular values of `dual_matrix`. Without a ridge, the second term is the
        constraint σ ≤ 1.

        Parameters
        ----------
        alpha : array of shape (n_bags, n_scores)
            The multipliers α = θ y for `hinge`, `squared_hinge` and `logistic`, and θ for other losses. At
            the optimum θ = −u ∂ℓ/∂f.

        Returns
        -------
        dual : ndarray of shape (n_bags, n_scores)
            The feasible multipliers, in the same form.
        bound : float
            The dual objective there, less an allowance for rounding.
        """
        return self._dual.certificate(self._spectrum(alpha), self.products.entry_bounds)

    def _spectrum(self, alpha: ArrayLike) -> Spectrum:
        return Spectrum.of(balanced := self.balanced(alpha), self.dual_matrix(balanced))

    def feasible_dual(self, alpha: ArrayLike) -> Floats:
        """The multipliers that prove `dual_bound`.

        Parameters
        ----------
        alpha : array of shape (n_bags, n_scores)
            Any multipliers, in the form that `certificate` describes.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            A feasible point of the dual.
        """
        return self.certificate(alpha).dual

    def dual_bound(self, alpha: ArrayLike) -> float | None:
        """A lower bound on the objective, at every rank.

        Parameters
        ----------
        alpha : array of shape (n_bags, n_scores)
            Any multipliers, in the form that `certificate` describes.

        Returns
        -------
        float or None
            None for a penalty that may be negative, a loss with no conjugate, or a redefined objective.
        """
        return self.certificate(alpha).bound if self.has_bound else None


def _is_absent(term: Any) -> bool:
    return term is None or (isinstance(term, bool | float) and not term)


def _briefly(setting: Any) -> Any:
    return setting.shape[1] if isinstance(setting, np.ndarray) else getattr(setting, "__name__", setting)


def _frozen(array: Floats) -> Floats:
    """A read-only copy: the objective that judges a solver must not be the solver's to change."""
    array = array.copy()
    array.flags.writeable = False
    return array
