"""What one round of the Burer–Monteiro method minimises, and the forms of the parts that do so."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wgi.core.types import Floats, Ints
from wgi.solvers._products.pullback import Pullback, Scorer
from wgi.solvers._smooth.bfgs import Trial, least_along
from wgi.solvers._smooth.smoothing import MoreauEnvelope, SmoothLoss
from wgi.solvers.problem import JointProblem
from wgi.solvers.result import Point, never_late


class _Evaluation(NamedTuple):
    x: Floats
    scores: Floats
    pullback: Pullback


class Subproblem:
    """The smooth function of one vector x that a round of `Lagrangian` hands to its inner method.

    Calling it with x gives the value and the gradient, as `scipy.optimize.minimize` takes them with
    `jac=True`. x holds each score's w and √covariate_ridge · v in turn, then r, then b. So without a ridge
    on W, the regulariser is half the squared norm of all but b.

    Parameters
    ----------
    problem : JointProblem
        The whole problem.
    point : Point
        Where the round starts. It sets the number of heads.
    scores : ndarray of shape (n_bags, n_scores)
        Those of all the bags at `point`.
    term : SmoothLoss
        The loss term, on all the bags.
    accuracy : float
        The round is done at a gradient of this size, beside that of the factors.
    bags : ndarray of int, optional
        The only bags to sum over.
    is_rough : bool, default=False
        Whether the scores may be off by `problem.products.rough_error`. It needs `bags`.
    is_late : callable, optional
        As `Run.is_late`.
    record : callable, optional
        `record(point)` adds a step to the run's history, and returns True if the round should end there. It
        is for an inner method whose steps are few and costly.

    Attributes
    ----------
    start : ndarray
        The vector of `point`.
    gradient_tol : float
        The norm of the gradient that `accuracy` stands for.
    """

    def __init__(
        self,
        problem: JointProblem,
        point: Point,
        scores: Floats,
        term: SmoothLoss,
        accuracy: float,
        bags: Ints | None = None,
        is_rough: bool = False,
        is_late: Callable[[], bool] = never_late,
        record: Callable[[Point], bool] | None = None,
    ) -> None:
        self.problem = problem
        self.point = point
        self.scores = scores
        self.term = term
        self.accuracy = accuracy
        self.bags = bags
        self.is_rough = is_rough
        self.is_late = is_late
        self.record = record or (lambda _: is_late())

        self._w_shape = point.w.shape
        self._n_scores = problem.n_scores
        self._n_own = point.w.size + problem.n_scores * problem.n_covariates
        self._v_unit = problem.covariate_ridge**-0.5
        self._covariates = problem.covariates
        self._own_term = term
        if bags is not None:
            self._own_term = term.of_bags(bags)
            self._covariates = None if problem.covariates is None else problem.covariates[bags]
        self._ones = np.ones(len(self._own_term.y))
        self._latest_theta = np.zeros_like(self._own_term.y)
        self._latest: _Evaluation | None = None

        self.start = self.vector_of(point)
        self.gradient_tol = accuracy * (float(np.linalg.norm(self.start[: -self._n_scores])) or 1.0)

    @cached_property
    def _scorer(self) -> Scorer:
        products = self.problem.products
        return products.scores if self.bags is None else products.scores_of(self.bags, self.is_rough)

    def vector_of(self, point: Point) -> Floats:
        """The vector x of a point.

        Parameters
        ----------
        point : Point
            With the round's number of heads.

        Returns
        -------
        ndarray
            The inverse of `point_of`.
        """
        v = None if point.v is None else point.v / self._v_unit
        return flattened(point.w, point.r, point.b, v)

    def point_of(self, x: Floats) -> Point:
        """The point of a vector.

        Parameters
        ----------
        x : ndarray
            Shaped as `start`.

        Returns
        -------
        Point
            The tuple (w, r, b), with v if there are covariates. Its parts may be views of x.
        """
        return Point(*self._parts(x))

    def _parts(self, x: Floats) -> tuple[Floats, Floats, Floats, Any]:
        n_scores, height, n_heads = self._w_shape
        own = x[: self._n_own]
        r = x[self._n_own : -n_scores].reshape(-1, n_heads)
        b = x[-n_scores:]
        if self._covariates is None:
            return own.reshape(self._w_shape), r, b, None
        own = own.reshape(n_scores, -1)
        w = own[:, : height * n_heads].reshape(self._w_shape)
        return w, r, b, own[:, height * n_heads :] * self._v_unit

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        here = self._at(x)
        return self._value_and_gradient(here, *self._own_term(here.scores))

    def _at(self, x: Floats) -> _Evaluation:
        if self._latest is None or not np.array_equal(x, self._latest.x):
            w, r, b, v = self._parts(x)
            scores, pullback = self._scorer(w, r)
            self._latest = _Evaluation(x.copy(), scores + self._offsets(b, v), pullback)
        return self._latest

    def _offsets(self, b: Floats, v: Any) -> Floats:
        return -b if self._covariates is None else self._covariates @ v.T - b

    def line_search(self, x: Floats, value: float, direction: Floats, slope: float) -> Trial | None:
        """Go to about the least point along a line, for the cost of one gradient.

        The scores are quadratic in the step's length, so trying a length reads no bags.

        Parameters
        ----------
        x : ndarray
            Shaped as `start`.
        value : float
            The value at x.
        direction : ndarray
            Shaped as `start`.
        slope : float
            The derivative along `direction`, which must be negative.

        Returns
        -------
        tuple or None
            The new x, with its value and gradient; or None if no length gains.
        """
        here = self._at(x)
        dw, dr, db, dv = self._parts(direction)
        line = here.pullback.line(dw, dr)
        linear = line.linear + self._offsets(db, dv)
        quadratic = line.quadratic
        norms = self._norms_along(x, direction)

        def along(t: float) -> tuple[float, float, tuple[Floats, float, Floats]]:
            scores = here.scores + t * (linear + t * quadratic)
            loss, theta = self._own_term(scores)
            rise = sum(term * t**power for power, term in enumerate(norms))
            derivative = sum(power * term * t ** (power - 1) for power, term in enumerate(norms))
            return loss + rise, derivative - np.vdot(theta, linear + 2 * t * quadratic), (scores, loss, theta)

        found = least_along(along, value, slope)
        if found is None:
            return None
        t, (scores, loss, theta) = found
        self._latest = _Evaluation(x + t * direction, scores, line.at(t))
        return Trial(self._latest.x.copy(), *self._value_and_gradient(self._latest, loss, theta))

    def _norms_along(self, x: Floats, direction: Floats) -> list[float]:
        """The regulariser as a polynomial in the step's length, from the constant up."""
        own = x[: -self._n_scores]
        moved = direction[: -self._n_scores]
        terms = np.array([own.dot(own) / 2, own.dot(moved), moved.dot(moved) / 2])
        if self.problem.ridge:
            w, r = self._parts(x)[:2]
            dw, dr = self._parts(direction)[:2]
            products = _gram_terms(np.concatenate(w), np.concatenate(dw)) @ _gram_terms(r, dr).T
            powers = np.add.outer(range(3), range(3)).ravel()
            terms = np.append(terms, [0.0, 0.0]) + self.problem.ridge / 2 * np.bincount(
                powers, products.ravel()
            )
        return terms.tolist()

    def _value_and_gradient(self, here: _Evaluation, value: float, theta: Floats) -> tuple[float, Floats]:
        """From the loss term's value and negative gradient."""
        x = here.x
        w, r = self._parts(x)[:2]
        covariates = self._covariates
        self._latest_theta = theta

        # These are negative gradients, of all but the squared norms.
        in_w, in_r = here.pullback(theta)
        in_v = None if covariates is None else theta.T @ covariates * self._v_unit
        if self.problem.ridge:
            of_w, of_r = ridge_gradients(self.problem.ridge, w, r)
            value += float(np.vdot(r, of_r)) / 2
            in_w = in_w - of_w
            in_r = in_r - of_r

        # The bias is subtracted from the scores, so its part already has the gradient's sign.
        gradient = flattened(in_w, in_r, self._ones.dot(theta), in_v)
        factors = x[: -self._n_scores]
        in_factors = gradient[: -self._n_scores]
        np.subtract(factors, in_factors, out=in_factors)
        return value + factors.dot(factors) / 2, gradient

    def update_multipliers(self, n_steps: int) -> bool:
        """Move an envelope's multipliers to those of the latest x, if its `period` is up.

        An inner method need not call this. One that can follow a changing function saves rounds by it.

        Parameters
        ----------
        n_steps : int
            The steps taken so far.

        Returns
        -------
        bool
            True if the function has changed, so that its value and gradient must be taken again.
        """
        term = self._own_term
        if not (isinstance(term, MoreauEnvelope) and term.period and n_steps and n_steps % term.period == 0):
            return False
        self._own_term = replace(term, theta=self._latest_theta)
        return True

    def theta_at(self, scores: Floats) -> Floats:
        """The loss term's negative gradient, after any `update_multipliers`.

        Parameters
        ----------
        scores : ndarray of shape (n_bags, n_scores)
            Those of all the bags.

        Returns
        -------
        ndarray of shape (n_bags, n_scores)
            The multipliers θ there.
        """
        if self.bags is None:
            return self._own_term(scores)[1]
        theta = self.term(scores)[1]
        theta[self.bags] = self._own_term(scores[self.bags])[1]
        return theta


# A guess at the inverse Hessian, applied to a vector.
InverseHessian = Callable[[Floats], Floats]
# It makes that guess at a round's start, or gives None to do without.
Preconditioner = Callable[[Subproblem], InverseHessian | None]
InnerMethod = Callable[[Subproblem, Preconditioner], Point]


def flattened(w: Floats, r: Floats, b: Floats, v: Floats | None) -> Floats:
    """Parts in the order of a `Subproblem`'s vector."""
    own = w if v is None else np.hstack([w.reshape(len(w), -1), v])
    return np.concatenate([own.ravel(), r.ravel(), b])


def _gram_terms(factor: Floats, step: Floats) -> Floats:
    """The Gram matrix of `factor` + t `step`, flattened: a row for each power of t."""
    crossed = factor.T @ step
    return np.array([factor.T @ factor, crossed + crossed.T, step.T @ step]).reshape(3, -1)


def ridge_gradients(ridge: float, w: Floats, r: Floats) -> tuple[Floats, Floats]:
    """Those of ½ ridge ‖w rᵀ‖², in w and in r."""
    stacked = w.reshape(-1, r.shape[1])
    return w @ (ridge * r.T @ r), r @ (ridge * stacked.T @ stacked)
