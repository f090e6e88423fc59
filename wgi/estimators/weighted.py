"""The `weighted` method: the unweighted linear model, plus the heads that validation supports."""

from functools import partial
from itertools import count, takewhile
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from wgi.core._engine.lazy import map_instances
from wgi.core._engine.process_state import blas_threads, ignoring_warnings
from wgi.core._engine.progress import report, stage
from wgi.core._engine.segments import uniform_weights
from wgi.core.bags import Bags, BagsLike
from wgi.core.checks import check_number
from wgi.core.errors import InputError
from wgi.core.integration import integrate, output_length
from wgi.core.shares import ADDITIVE_STATISTICS, instance_shares
from wgi.core.types import Floats
from wgi.estimators.base import LogOddsClassifier, ScoringRegressor, Training, checks_labels
from wgi.estimators.held_out import HeldOut, Path, best_on_path, held_out_scores, no_scores
from wgi.estimators.joint_svm import JointModel
from wgi.estimators.parameters import parameters
from wgi.estimators.validation import Fold, tuning_folds
from wgi.solvers import JointProblem, Lagrangian, solve
from wgi.solvers._common.factors import numerical_rank
from wgi.solvers._products.instances import WIDE_FEATURES
from wgi.solvers._smooth.covariance import Covariance
from wgi.solvers._smooth.rank_zero import rank_zero_optimum
from wgi.solvers.losses import likelihood_loss
from wgi.solvers.strength_path import StrengthPath

# The start's costs, from the least. Its held-out loss is flat at first, so the search must be patient.
_COSTS = 10 ** np.arange(-4, 3.1, 0.5)
_COST_PATIENCE = 3
_UNVALIDATED_COST = 0.1
# How near the linear model comes to its optimum: for held-out scores, and for the critical strength.
_SEARCH_TOL = 1e-5
_FINAL_TOL = 1e-7
# Twice the strength must lower the held-out loss by this fraction, since it costs time and heads.
_LEAST_GAIN = 0.003
# The nuclear norm favours directions of large variance. Fewer bags than this gain by that, and more lose.
_WHITENED_BAGS = 1000


@parameters()
class _Weighted(JointModel):
    statistic: str = "mean"
    C: float | None = None
    max_strength: float = 4096.0
    tol: float = 1e-2
    class_weight: Any = None
    random_state: int | None = 0
    task: str | None = None

    @checks_labels
    def fit(self, X: BagsLike, y: Any, groups: Any = None, *, sample_weight: ArrayLike | None = None) -> Self:
        """Validate the start and the strength inside the bags, then solve on all of them.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The training bags.
        y : array of shape (n_bags,) or (n_bags, n_scores)
            Classes, a 0/1 matrix of labels, or for a regressor numbers.
        groups : array of shape (n_bags,), optional
            Bags of one group, such as a patient's, stay on one side of each inner fold.
        sample_weight : array of shape (n_bags,), optional
            Each bag's weight in the loss. A weight of 0 leaves it out.

        Returns
        -------
        self
            The fitted model.
        """
        self._fit_held_out(X, y, groups=groups, sample_weight=sample_weight)
        return self

    def _fit_held_out(self, X: BagsLike, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Floats:
        """Fit, and return the chosen strength's held-out scores; see `SelfValidating`."""
        data = self._training(self._fit_bags(X), y, sample_weight, groups)
        whitening = _whitening(data.X)
        problem = self._problem(data, whitening)
        folds = tuning_folds(data.targets, data.groups, self.random_state)
        self.path_: list[dict[str, float]] = []
        with blas_threads(problem.products.n_values), stage("weighted"):
            start = self._validated_start(problem, data, folds)
            problem = problem.replace(C=self.C_)
            best = start and self._validated_strength(problem, data, folds, start)
            self.strength_, guess = (2.0**best.place, best.models[0]) if best else (1.0, None)
            path = StrengthPath(problem, guess, _FINAL_TOL)
            self.critical_, chosen = path.critical, path.problem_at(self.strength_)
            init = guess if self.strength_ > 1 else path.start
            # Its float32 copy of the bags would stay beside the solver's.
            del path
            report(f"proving the optimum at strength {self.strength_:g}")
            # A model that scores all bags alike is an answer here, not a sign of too small a C.
            with ignoring_warnings(".*w = 0"):
                result = solve(chosen, Lagrangian(), self.tol, init=init)
        w = result.w
        r = result.r
        if whitening is not None:
            w = whitening.whitened(w.mT).mT
            r = np.vstack([whitening.whitened(r[:-1].T).T, r[-1]])
        self._keep(data, chosen, result, (w, r))
        self.v_ = data.units.restored(result.point.v, result.b)[0]
        self.temperature_ = best.calibrated(1.0)[1] if best else 1.0
        return data.in_given_units(best.scores if best else no_scores(data))

    def _problem(self, data: Training, whitening: Covariance | None) -> JointProblem:
        if self.statistic not in ADDITIVE_STATISTICS:
            raise InputError(
                f"statistic must be one of {', '.join(ADDITIVE_STATISTICS)}, not {self.statistic!r}"
            )
        if check_number("max_strength", self.max_strength) < 1:
            raise InputError(
                f"max_strength must be at least 1, the critical strength, not {self.max_strength}"
            )
        check_number("tol", self.tol, allow_zero=True)
        output_length(data.X, self.statistic, 1, copies=4)
        loss = likelihood_loss(data.targets)
        pooled = integrate(data.X, self.statistic)
        bags = data.X
        if whitening is not None:
            bags = map_instances(bags, partial(_whitened, whitening), bags.n_features)
        problem = JointProblem(bags, data.targets, 1.0, None, data.costs, loss=loss, covariates=pooled)
        Lagrangian().check(problem)
        return problem

    def _validated_start(self, problem: JointProblem, data: Training, folds: list[Fold]) -> HeldOut | None:
        """The linear model with the least held-out loss, whose cost becomes `C_`."""
        costs = _COSTS if self.C is None else [check_number("C", self.C)]

        def path(fold: Fold) -> Path:
            inside = problem.replace(sample_weight=fold.inside(data.costs))
            point = None
            for C in costs:
                point = rank_zero_optimum(inside.replace(C=C), point, _SEARCH_TOL)
                yield point, problem.scores(*point)[fold.test]

        candidates = held_out_scores(data, folds, map(path, folds))
        best, _ = best_on_path(candidates, lambda one: one.loss(problem.loss), patience=_COST_PATIENCE)
        self.C_ = float(costs[best.place] if best else self.C or _UNVALIDATED_COST)
        return best

    def _validated_strength(
        self, problem: JointProblem, data: Training, folds: list[Fold], start: HeldOut
    ) -> HeldOut:
        """Double the strength while the held-out loss falls, and fill `path_`."""

        def path(fold: Fold, point: Any) -> Path:
            yield point, start.scores[fold.test]
            for strength in takewhile(
                lambda strength: strength <= self.max_strength, (2**k for k in count(1))
            ):
                if strength == 2:
                    own = StrengthPath(
                        problem.replace(sample_weight=fold.inside(data.costs)), point, _SEARCH_TOL
                    )
                point = own.point_at(strength, point)
                yield point, problem.scores(*point)[fold.test]

        def recorded(candidate: HeldOut) -> float:
            ranks = sorted(map(numerical_rank, candidate.models))
            loss = candidate.calibrated(1.0)[0]
            row = {"strength": 2.0**candidate.place, "n_heads": ranks[len(ranks) // 2], "held_out_loss": loss}
            report("strength {strength:g}: {n_heads} heads, held-out loss {held_out_loss:.4g}".format(**row))
            self.path_.append(row)
            return loss

        candidates = held_out_scores(data, folds, map(path, folds, start.models))
        best, _ = best_on_path(candidates, recorded, least_gain=_LEAST_GAIN)
        start = start._replace(place=0)
        return best if best and best.gain_over(start, 1.0) > 1 else start

    def instance_contributions(self, X: BagsLike) -> Floats:
        bags = self._new_bags(X)
        unweighted = instance_shares(bags, self.statistic, uniform_weights(bags)[:, None], self.v_)
        return unweighted + super().instance_contributions(bags)

    def _scores(self, X: BagsLike) -> Floats:
        bags = self._new_bags(X)
        return integrate(bags, self.statistic) @ self.v_.T + super()._scores(bags)


def _whitening(bags: Bags) -> Covariance | None:
    return Covariance.of(bags) if len(bags) >= _WHITENED_BAGS and bags.n_features >= WIDE_FEATURES else None


def _whitened(covariance: Covariance, block: Bags) -> Floats:
    return covariance.whitened(block.instances)


class WeightedClassifier(LogOddsClassifier, _Weighted):
    """Logistic regression on the bags' unweighted statistic zᵢ, plus learned weightings where they help.

    It minimises ‖W‖_* + (t/2) ‖v‖² + t C Σᵢ ℓ(yᵢ, ⟨W, Āᵢ⟩ + vᵀzᵢ − b), which is convex. Up to a critical t
    the optimum has W = 0, and is the unweighted model. The *strength*, t over that critical value, doubles
    while the held-out loss falls. Heads are kept only if they lower it by more than one standard error.
    Standardise the bags first.

    With 1,000 bags or more, of 200 features or more, Āᵢ is that of instances whose 64 leading principal
    directions are shrunk to equal variance. Only `result_` shows this: `w_` and `q_` are in the given units.

    Parameters
    ----------
    statistic : {"mean", "var", "cov", "mean_var", "mean_cov"}, default="mean"
        The unweighted term.
    C : float, optional
        The unweighted model's cost. By default it is validated.
    max_strength : float, default=4096
        Where the path ends at the latest. At 1 the model is the unweighted one, which is its control.
    tol : float, default=1e-2
        The relative duality gap to prove.
    class_weight : "balanced" or dict, optional
        Weighs each class's bags in the loss.
    random_state : int, default=0
        Seeds the inner folds.
    task : {"classification", "multilabel"}, optional
        By default a 0/1 matrix y is several labels, and anything else is classes.

    Attributes
    ----------
    path_ : list of dict
        Each `strength` that was tried, with its `n_heads` (the median over the inner folds) and its
        `held_out_loss`. It is empty where the bags are too few for a fold.
    result_ : Result
        The certified solution at t = `strength_` · `critical_`. Without heads, its w and r are zero.
    C_, strength_, critical_ : float
        The chosen cost and strength, and the critical t.
    v_ : array of shape (n_scores, n_pooled_features)
        The coefficients of the unweighted statistic.
    w_, q_, c_, intercept_ : arrays
        The heads and the bias, as in `JointSVM`.
    temperature_ : float
        The multiple of the scores that calibrates `predict_proba`.
    """


class WeightedRegressor(ScoringRegressor, _Weighted):
    """`WeightedClassifier` for numbers: it standardises them, and starts from ridge regression."""
