"""The SVM that learns its weighting."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wgi.core._engine.passes import collect
from wgi.core.bags import Bags, BagsLike
from wgi.core.integration import integrate
from wgi.core.labels import checked_weights, encode_labels, without_weightless
from wgi.core.targets import Targets
from wgi.core.types import Floats
from wgi.core.weights import canonical_heads, linear_weights
from wgi.estimators.base import BagEstimator, ScoringClassifier, bag_weights, checks_labels
from wgi.estimators.integrator import fill_with
from wgi.solvers import JointProblem, Result, Status, solve


class JointSVM(ScoringClassifier, BagEstimator):
    """A linear SVM on the weighted mean, learned together with the weights; see `JointProblem` and `solve`.

    It uses the bags as given, so standardise them first. `n_heads=None` leaves the heads free.
    Fitted: `result_`, the solver's own; and the same model with each head at unit length and positive
    mean weight, as `q_` (m, k), `c_` (k,), `w_` (scores, m, k) and `intercept_` (scores,), which is −b.
    """

    def __init__(
        self,
        C: float = 1.0,
        n_heads: int | None = 1,
        solver: Any = None,
        *,
        nonnegative: bool = False,
        anchor: float = 0.0,
        penalty: Callable[[Any, Any], Any] | None = None,
        constraints: Callable[[Any, Any], Any] | None = None,
        class_weight: Any = None,
        init: Any = None,
        tol: float | None = None,
        max_iter: int | None = None,
        time_limit: float | None = None,
        warm_start: bool = False,
        random_state: int | None = 0,
        task: str | None = None,
    ) -> None:
        self.C, self.n_heads, self.solver = C, n_heads, solver
        self.nonnegative, self.anchor, self.penalty, self.constraints = (
            nonnegative,
            anchor,
            penalty,
            constraints,
        )
        self.class_weight, self.init, self.warm_start = class_weight, init, warm_start
        self.tol, self.max_iter, self.time_limit, self.random_state = tol, max_iter, time_limit, random_state
        self.task = task

    @checks_labels
    def fit(self, X: BagsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        bags = self._fit_bags(X)
        classes, codes = encode_labels(y, len(bags))
        weights = bag_weights(Targets.of(y, len(bags)), self.class_weight, sample_weight)
        own, bags, codes, weights = without_weightless(
            checked_weights(sample_weight, len(bags)), bags, codes, weights
        )
        problem = JointProblem(
            bags,
            codes,
            self.C,
            self.n_heads,
            weights,
            self.nonnegative,
            self.penalty,
            self.constraints,
            anchor=self.anchor,
        )
        previous = getattr(self, "result_", None) if self.warm_start else None
        fits = previous is not None and previous.w.shape[:2] == (problem.n_scores, problem.n_features)
        init = previous if fits else self.init
        result: Result = solve(
            problem, self.solver, self.tol, self.max_iter, init, self.random_state, self.time_limit
        )
        if not all(np.isfinite(part).all() for part in result.point):
            raise ValueError(f"the solver {result.solver} {Status.FAILED}: its point holds NaN or infinity")

        heads = canonical_heads(result.r, np.average(integrate(bags, "mean"), 0, own))
        self.q_, self.c_ = heads[:-1], heads[-1]
        self.w_, self.intercept_ = result.w * np.einsum("ij,ij->j", result.r, heads), -result.b
        self.classes_, self.result_, self.n_iter_ = classes, result, result.n_iter
        return self

    def instance_weights(self, X: BagsLike) -> Floats:
        """Each head's weights: (N, k)."""
        return linear_weights(self._new_bags(X), self.q_, self.c_)

    def instance_contributions(self, X: BagsLike) -> Floats:
        """Each instance's share of each score: (N, scores). A bag's shares and `intercept_` add up to it."""
        bags = self._new_bags(X)
        kernel = partial(fill_with, partial(_shares, self.w_, self.q_, self.c_))
        return collect(kernel, bags, (len(self.w_),), row_an_instance=True)

    def _scores(self, X: BagsLike) -> Floats:
        bags = self._new_bags(X)
        kernel = partial(fill_with, partial(_totals, self.w_, self.q_, self.c_))
        return collect(kernel, bags, (len(self.w_),)) + self.intercept_


def _shares(w: Floats, q: Floats, c: Floats, block: Bags) -> Floats:
    return np.einsum("ltk,tk->tl", block.instances @ w, linear_weights(block, q, c))


def _totals(w: Floats, q: Floats, c: Floats, block: Bags) -> Floats:
    return integrate(block, "mean", linear_weights(block, q, c)) @ w.transpose(2, 1, 0).reshape(-1, len(w))
