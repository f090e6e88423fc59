"""The joint problem, and its objective, gradient and constraints at a point.

Its data and settings are in `statement.py`, its dual is in `duality.py`, and `presolve.py` restates it.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self, final

import numpy as np
from numpy.typing import ArrayLike

from wgi.core.bags import Bags, BagsLike, as_bags
from wgi.core.errors import InputError
from wgi.core.targets import Targets
from wgi.core.types import Floats, Ints
from wgi.core.weights import linear_weights
from wgi.solvers._common.critical import find_critical_C
from wgi.solvers._common.loss_checks import check_consistent, suited_to
from wgi.solvers._common.settings import (
    FACTOR_TERMS,
    MATRIX_TERMS,
    read_only,
)
from wgi.solvers._common.unseen import with_stand_ins
from wgi.solvers._products.sources import BagSource, MatrixSource
from wgi.solvers.covariates import Covariates
from wgi.solvers.losses import Loss, named_loss, weighted_sum
from wgi.solvers.penalties import Terms, constraint_violation, penalty_value
from wgi.solvers.presolve import Presolvable
from wgi.solvers.result import InvalidPointError, Point, UnsupportedProblemError

FEASIBILITY_TOL = 1e-6


@final
class JointProblem(Presolvable):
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
        are used as given, so their spread acts as C does: standardise them too. NaN is a target that was
        not seen, and costs nothing. Each score needs one that was.
    C : float, default=1.0
        The weight of the loss. `inf` is the hinge's hard margin, which solvers approach by raising C tenfold
        until no slack is left.
    n_heads : int or None, default=1
        The rank k. None leaves it free.
    sample_weight : array of shape (n_bags,) or (n_bags, n_scores), optional
        The weights s, for each bag or for each of its targets. `multinomial` takes only the first kind.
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
        The targets as ±1 or numbers, and the cost C s of each. One that was not seen has a cost of 0, and a
        finite stand-in in `y`, so a solver that multiplies by `costs` honours it.
    loss : Loss
        The loss as an object, with its `value`, and its `gradient` or `prox`.

    Notes
    -----
    Ā is stored only where that is cheaper than multiplying by the instances, so wide bags need no
    n_features² numbers each. A problem is frozen: `replace` makes one with other settings.

    References
    ----------
    On Weighted Gaussian Integration of Feature Bags (2015).
    """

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
        covariates: ArrayLike | Covariates | None = None,
        covariate_ridge: float = 1.0,
        matrix_penalty: Terms | None = None,
        matrix_constraints: Terms | None = None,
    ) -> None:
        source = bags if isinstance(bags, MatrixSource) else BagSource(as_bags(bags))
        n_bags = source.shape[0]
        filled, unseen = with_stand_ins(y)
        loss, targets = suited_to(named_loss(loss), filled, n_bags, getattr(y, "columns", None))
        check_consistent(loss, targets.matrix)
        vars(self).update(
            _source=source,
            _unseen=unseen,
            _covariates=None if covariates is None else Covariates.checked(covariates, n_bags),
            loss=loss,
            targets=targets,
            y=read_only(targets.matrix),
        )
        self._adopt(
            C=C,
            n_heads=n_heads,
            sample_weight=sample_weight,
            ridge=ridge,
            covariate_ridge=covariate_ridge,
            anchor=anchor,
            nonnegative=nonnegative,
            penalty=penalty,
            constraints=constraints,
            matrix_penalty=matrix_penalty,
            matrix_constraints=matrix_constraints,
        )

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
            Classes, a 0/1 matrix of labels, or numbers, with NaN for a target that was not seen.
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

    def __init_subclass__(cls) -> None:
        raise TypeError("JointProblem cannot be subclassed: give it your own loss, penalty or constraints")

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
        return self.products.pool(np.asarray(r, dtype=np.float64).reshape(self.matrix_shape[1], -1))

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
        w, r, b, v : arrays
            The point, shaped as in `Result`. Only a problem with covariates has a v.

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
            bags = v
            v = None
        if self.is_hard_margin:
            raise UnsupportedProblemError("a hard margin has no loss term to differentiate: use a finite C")
        point = self.checked_point(Point(w, r, b, v))
        rows: Ints | slice = slice(None)
        if bags is None:
            scores, pullback = self.products.scores(point.w, point.r)
        else:
            rows = self._rows(bags)
            scores, pullback = self._source.scorer(rows)(point.w, point.r)
        scores = scores + self._offsets(point.b, point.v, rows)
        in_scores = self.costs[rows] * self.loss.subgradient(self.y[rows], scores)
        in_w, in_r = pullback(in_scores)
        in_v = None if self.covariates is None else in_scores.T @ self.covariates[rows]
        return Point(in_w, in_r, -in_scores.sum(axis=0), in_v)

    def _rows(self, bags: Any) -> Ints:
        message = f"bags must be one or more indices below {self.n_bags}, a slice or a mask"
        try:
            rows = self._positions[bags if isinstance(bags, slice) else np.ravel(bags)]
        except IndexError:
            raise InputError(message) from None
        if not rows.size:
            raise InputError(message)
        return rows

    @cached_property
    def _positions(self) -> Ints:
        return np.arange(self.n_bags)

    def _offsets(self, b: Floats, v: Any = None, rows: Any = slice(None)) -> Floats:
        """The part of the scores that is not W's."""
        if (v is None) != (self.covariates is None):
            parts = "(w, r, b)" if self.covariates is None else "(w, r, b, v)"
            raise InvalidPointError(f"a point of this problem is {parts}")
        bias = np.asarray(b, dtype=np.float64)
        if self._covariates is None:
            return -bias
        if isinstance(rows, slice):
            return self._covariates.times(np.asarray(v, dtype=np.float64))[rows] - bias
        return self._covariates.values[rows] @ np.transpose(v) - bias

    def margins(self, w: Floats, r: Floats, b: Floats, v: Floats | None = None) -> Floats:
        """The margins yᵢₗ fₗ(Aᵢ) at a point, for classes or labels.

        Parameters
        ----------
        w, r, b, v : arrays
            The point, shaped as in `Result`. Only a problem with covariates has a v.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            Positive where a score has the right sign.
        """
        return self.signs * self.scores(w, r, b, v)

    def initial_point(self) -> Point:
        """The `unweighted` start: w = 0 and b = 0, with distinct unit vectors for heads.

        Returns
        -------
        Point
            The tuple (w, r, b), with v = 0 if there are covariates. The first head is q = 0, c = 1, or for
            matrices the direction in which their rows vary most.
        """
        return self.point_at(self.first_head[:, None])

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
        """Those of a point's parts, with k heads."""
        height, width = self.matrix_shape
        shapes = ((self.n_scores, height, k), (width, k), (self.n_scores,))
        return shapes if self.covariates is None else (*shapes, (self.n_scores, self.n_covariates))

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
        return np.vstack([r[:-1], r[-1] + np.maximum(-_least_weights(self.bags, r), 0.0)])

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
        shapes = tuple(part.shape for part in found)
        if shapes != expected:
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
            value += 0.5 * self.anchor * np.square(r - self.first_head[:, None]).sum()
        if self.penalty is not None:
            value += penalty_value(self.penalty, w, r)
        if self.matrix_penalty is not None:
            value += penalty_value(self.matrix_penalty, np.concatenate(w @ r.T))
        return float(value)

    def objective(self, w: Floats, r: Floats, b: Floats, v: Floats | None = None) -> float:
        """The objective at a point, with any penalty.

        Parameters
        ----------
        w, r, b, v : arrays
            The point, shaped as in `Result`. Only a problem with covariates has a v.

        Returns
        -------
        float
            Infinite where a hard margin is missed by over 1e-6. Other constraints show in `violation`.
        """
        losses = self.loss.value(self.y, self.scores(w, r, b, v))
        if not self.is_hard_margin:
            return self.regularizer(w, r, v) + self.total(losses)
        return self.regularizer(w, r, v) if losses[self.costs > 0].max() <= FEASIBILITY_TOL else np.inf

    def violation(self, w: Floats, r: Floats, b: Floats, v: Floats | None = None) -> float:
        """The largest breach of a hard margin, of non-negativity or of your constraints.

        Parameters
        ----------
        w, r, b, v : arrays
            The point, shaped as in `Result`. Only a problem with covariates has a v.

        Returns
        -------
        float
            Zero if nothing is breached. Up to 1e-6 counts as feasible.
        """
        breaches = [0.0]
        if self.is_hard_margin:
            breaches.append(1.0 - self.margins(w, r, b, v)[self.costs > 0].min())
        if self.nonnegative:
            breaches.append(-_least_weights(self.bags, r).min())
        if self.constraints is not None:
            breaches.append(constraint_violation(self.constraints, w, r))
        if self.matrix_constraints is not None:
            breaches.append(constraint_violation(self.matrix_constraints, np.concatenate(w @ r.T)))
        return float(np.max(breaches)) if len(breaches) > 1 else 0.0

    def critical_C(self) -> float:
        """The C up to which W = 0 is optimal, and above which it is not. A path of models starts there.

        Let θ be the multipliers of the best constant scores at C = 1. Then it is 1 / σ₁ of `dual_matrix`, at
        any rank and with any `ridge`. With covariates θ changes with C, and it is found by root finding.

        Returns
        -------
        float
            Infinite if no C brings a head, as when all the matrices are the same. With covariates the search
            ends at 10¹² times the value without them.

        Raises
        ------
        UnsupportedProblemError
            If the loss is not smooth, or the problem has a penalty, constraints or an anchor.
        """
        if not self.loss.has("gradient"):
            raise UnsupportedProblemError(
                f"the critical C needs a smooth loss, such as logistic or squared, not {self.loss.name}"
            )
        if not self.is_plain:
            extra = [term for term in self.terms if term in FACTOR_TERMS + MATRIX_TERMS]
            raise UnsupportedProblemError(f"the critical C needs a problem without {' or '.join(extra)}")
        presolved = self.presolved()
        return find_critical_C(presolved.problem) / presolved.unit


def _least_weights(bags: Bags, r: Floats) -> Floats:
    """Each head's least Aᵀq + c over the instances."""
    sizes = np.repeat(bags.sizes, bags.sizes)
    return (linear_weights(bags, r[:-1], r[-1]) * sizes[:, None]).min(axis=0)
