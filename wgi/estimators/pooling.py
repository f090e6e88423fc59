"""The models whose weights are trained through the mean and the variance."""

import warnings
from functools import partial
from typing import Any

import numpy as np

from wgi.core._engine.limits import require_memory
from wgi.core._engine.progress import stage
from wgi.core.bags import Bags, BagsLike
from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.core.integration import integrate
from wgi.core.shares import instance_shares
from wgi.core.targets import Units
from wgi.core.types import Floats
from wgi.core.weights import canonical_heads, linear_weights, softmax_within_bags
from wgi.estimators.base import Model, ScoringClassifier, ScoringRegressor, rows_by_block
from wgi.estimators.held_out import Path, held_out_scores, no_scores
from wgi.estimators.joint_svm import can_hide_instances
from wgi.estimators.parameters import parameters
from wgi.estimators.training import Training
from wgi.estimators.validation import Fold, tuning_folds
from wgi.solvers.pooling import PoolingModel, PoolingProblem, solve_pooling
from wgi.solvers.result import REMEDIES, SolverWarning, Status

# About as many numbers as a block of a pass holds.
_PASS_VALUES = 1 << 20
_MANY_VALUES = 1 << 23
_LBFGS_COPIES = 45.0
_SMALLER = "Use fewer heads, or reduce the features first with PCA."
_STALLED = "stalled before converging. Standardise the features, lower C, or raise anchor."


@parameters(positional=2)
class _Pooling(Model):
    statistic: str = "mean_var"
    link: str = "softmax"
    n_heads: int = 1
    C: float = 1.0
    anchor: float = 10.0
    class_weight: Any = None
    tol: float | None = 1e-6
    max_iter: int = 2000
    warm_start: bool = False
    random_state: int | None = 0
    task: str | None = None
    init: str = "unweighted"

    _gives_log_odds = True

    def _train(self, data: Training) -> None:
        self._train_with(data, folds=[])

    def _train_held_out(self, data: Training) -> Floats:
        """Train, and return held-out scores from folds that share its passes."""
        folds = tuning_folds(data.targets, data.groups, self.random_state)

        def path(fold: Fold, model: PoolingModel) -> Path:
            yield model, self._scores_of(data.X[fold.test], model)

        found = next(held_out_scores(data, folds, map(path, folds, self._train_with(data, folds))), None)
        return data.in_given_units(found.scores if found else no_scores(data))

    @stage("learning weights")
    def _train_with(self, data: Training, folds: list[Fold]) -> list[PoolingModel]:
        """Fit all the bags and, in the same passes, each of the `folds`, whose models it returns."""
        n_heads = check_count("n_heads", self.n_heads)
        bags = data.X
        # L-BFGS keeps dozens of copies of each fit's heads and coefficients; a pass, their weights and sums.
        unknowns = (1 + len(folds)) * (bags.n_features + 1) * (1 + 2 * data.targets.n_scores)
        held = min(bags.n_instances + 6 * len(bags) * bags.n_features, _PASS_VALUES) + bags.sizes.max()
        require_memory(
            n_heads * (_LBFGS_COPIES * unknowns + held), f"Pooling with n_heads={n_heads}", _SMALLER
        )
        problem = PoolingProblem(
            data.X,
            data.targets,
            check_number("C", self.C) * data.costs,
            statistic=self.statistic,
            link=self.link,
            n_heads=n_heads,
            anchor=check_number("anchor", self.anchor, allow_zero=True),
            sample_weight=data.weights,
        )
        tol = check_number("tol", tol_for(bags, 1e-6) if self.tol is None else self.tol, allow_zero=True)
        max_iter = check_count("max_iter", self.max_iter)
        costs = np.array(
            [problem.likelihood.costs, *(fold.inside(problem.likelihood.costs) for fold in folds)]
        )
        starts = self._starts(problem, data.units, costs)
        result, *others = solve_pooling(problem, starts, costs, tol=tol, max_iter=max_iter)
        if result.status in REMEDIES:
            remedy = REMEDIES[result.status] if result.status is Status.MAX_ITER else _STALLED
            warnings.warn(f"{type(self).__name__} {remedy}", SolverWarning, stacklevel=2)
        self.q_ = result.model.q
        self.c_ = result.model.c
        self.coef_, self.intercept_ = data.units.restored(result.model.coef, result.model.intercept)
        heads = np.vstack([self.q_, self.c_])
        canonical = canonical_heads(heads, np.average(problem.means, 0, data.weights))
        self.head_scales_ = 1 / np.einsum("ij,ij->j", heads, canonical)
        self.objective_ = result.objective
        self.status_ = result.status
        self.n_iter_ = result.n_iter
        return [other.model for other in others]

    def _starts(self, problem: PoolingProblem, units: Units, costs: Floats) -> list[Floats]:
        if self.init not in ("unweighted", "spectral"):
            raise InputError(f"init must be unweighted or spectral, not {self.init!r}")
        plain = problem.initial_vector(np.random.default_rng(self.random_state))
        if self.warm_start and hasattr(self, "q_") and len(self.coef_) == len(units.offset):
            previous = PoolingModel(self.q_, self.c_, *units.reduced(self.coef_, self.intercept_))
            if all(a.shape == b.shape for a, b in zip(previous, problem.model_of(plain), strict=True)):
                return [problem.vector_of(previous)] * len(costs)
        if self.init == "spectral" and can_hide_instances(problem.bags):
            return problem.spectral_starts(plain, costs)
        return [plain] * len(costs)

    def instance_weights(self, X: BagsLike) -> Floats:
        """Compute each head's weights.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_instances_in_all, n_heads)
            Linear heads are given at unit length and positive mean weight.
        """
        weights = self._weights(self._new_input(X))
        return weights if self.link == "softmax" else weights * self.head_scales_

    def instance_contributions(self, X: BagsLike) -> Floats:
        """Compute each instance's exact share of each of its bag's scores.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_instances_in_all, n_scores)
            A bag's shares and `intercept_` add up to its scores.
        """
        bags = self._new_input(X)
        return instance_shares(bags, self.statistic, self._weights(bags), self.coef_)

    def _weights(self, bags: Bags) -> Floats:
        weigh = partial(_weights, self.link, self.q_, self.c_)
        return rows_by_block(weigh, bags, len(self.c_), row_an_instance=True, block_scale=4)

    def _scores(self, bags: Bags) -> Floats:
        return self._scores_of(bags, PoolingModel(self.q_, self.c_, self.coef_, self.intercept_))

    def _scores_of(self, bags: Bags, model: PoolingModel) -> Floats:
        score = partial(_block_scores, self.statistic, self.link, model)
        return rows_by_block(score, bags, len(model.coef), block_scale=4)


class PoolingClassifier(ScoringClassifier, _Pooling):
    r"""Logistic regression on the bags' weighted mean and variance, with learned weights.

    .. math:: \min \ C \sum_i \ell(y_i, \beta \varphi_i + \beta_0) + \tfrac12 \|\beta\|^2
        + \tfrac{\text{anchor}}{2} \|r - [0; 1]\|^2

    φᵢ is the weighted statistic, in units of the unweighted one's spread, and r = [q; c] holds the heads,
    which all labels share. The problem is not convex, so the answer is a local optimum.

    Parameters
    ----------
    statistic : {"mean_var", "mean", "var"}, default="mean_var"
        What is pooled.
    link : {"softmax", "linear"}, default="softmax"
        The weights are softmax(Aᵀq), or (Aᵀq + c)/η.
    n_heads : int, default=1
        The number of weightings.
    C : float, default=1.0
        The weight of the loss.
    anchor : float, default=10.0
        The weight of the ridge that shrinks the heads toward no weighting.
    class_weight : "balanced" or dict, optional
        Weighs each class's bags in the loss.
    tol : float or None, default=1e-6
        It stops when a step gains less than this fraction of the objective. None, which the `softmax` method
        has, is 1e-6, or 1e-3 where the bags hold more than 2²³ numbers.
    max_iter : int, default=2000
        The most steps.
    warm_start : bool, default=False
        Start from the last fit, if it has the right shape.
    random_state : int or None, default=0
        Seeds the start of every head after the first.
    task : {"classification", "multilabel"}, optional
        By default a 0/1 matrix y is several labels, and anything else is classes.
    init : {"unweighted", "spectral"}, default="unweighted"
        On large bags, `spectral` first looks in the second moments for rare, telling instances.

    Attributes
    ----------
    q_, c_ : ndarray of shape (n_features, n_heads) and (n_heads,)
        The heads.
    coef_, intercept_ : ndarray of shape (n_scores, n_pooled_features) and (n_scores,)
        The classifier on the pooled vectors.
    status_ : Status
        Whether it converged.
    """


class PoolingRegressor(ScoringRegressor, _Pooling):
    """`PoolingClassifier` for numbers, with the squared loss on the standardised targets."""


def tol_for(bags: Bags, usual: float) -> float:
    """Each step is a pass over the instances, and on many of them the last steps add no accuracy."""
    return usual if bags.n_instances * bags.n_features <= _MANY_VALUES else 1e-3


def _weights(link: str, q: Floats, c: Floats, bags: Bags) -> Floats:
    return linear_weights(bags, q, c) if link == "linear" else softmax_within_bags(bags, bags.instances @ q)


def _block_scores(statistic: str, link: str, model: PoolingModel, block: Bags) -> Floats:
    pooled = integrate(block, statistic, _weights(link, model.q, model.c, block))
    return pooled @ model.coef.T + model.intercept
