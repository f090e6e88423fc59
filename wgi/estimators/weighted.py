"""The last step of `weighted` and `lifted`: a linear model on the bags' means and second moments."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from wgi.core._engine.limits import memory_budget
from wgi.core._engine.progress import report, stage
from wgi.core._engine.sampling import rows_at
from wgi.core._engine.segments import uniform_weights
from wgi.core.bags import Bags, BagsLike
from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.core.integration import integrate, output_length
from wgi.core.shares import ADDITIVE_STATISTICS, instance_shares
from wgi.core.types import Floats
from wgi.estimators.base import ScoringClassifier, ScoringRegressor, rows_by_block
from wgi.estimators.held_out import HeldOut, best_on_path
from wgi.estimators.joint_model import leading_features
from wgi.estimators.moment_ridge import MomentRows
from wgi.estimators.parameters import parameters
from wgi.estimators.training import Training
from wgi.estimators.validated import Choice, FoldFit, ValidatedModel, Validation, fits_no_closer
from wgi.solvers import (
    Continuation,
    JointProblem,
    Lagrangian,
    Loss,
    Point,
    Result,
    Run,
    critical_point,
    follow_path,
    numerical_rank,
    rank_zero,
    solve,
)
from wgi.solvers.losses import likelihood_loss

# The start's costs, from the least.
_COSTS = 10 ** np.arange(-4, 3.1, 0.5)
_COST_PATIENCE = 3
_UNVALIDATED_COST = 0.1
# The costs under a ridge, for moments that lie about 1 from their mean.
_RIDGE_COSTS = 0.5 * 8.0 ** np.arange(5)
_RIDGE_LEAST_GAIN = 0.01
_RIDGE_SEARCH_TOL = 1e-2
# How near the linear model comes to its optimum: for held-out scores, and for the critical strength.
_SEARCH_TOL = 1e-5
_FINAL_TOL = 1e-7
# Twice the strength must lower the held-out loss by this fraction, since it costs time and heads.
_LEAST_GAIN = 0.003
# Costs are quick to try, so their path counts as flat until the training loss has fallen by this fraction.
_FLAT_COSTS = 0.5
_SAMPLED_INSTANCES = 4096
# A direction with less than this fraction of the leading one's variance is rounding.
_LEAST_VARIANCE = 1e-10
_MOST_HELD = 1 << 27


@parameters()
class _Weighted(ValidatedModel):
    statistic: str = "mean"
    C: float | None = None
    max_strength: float = 4096.0
    ridge: float | None = None
    n_moments: int | None = None
    loss: str | Loss | None = None
    tol: float = 1e-2
    class_weight: Any = None
    random_state: int | None = 0
    task: str | None = None

    @stage("weighted")
    def _train(self, data: Training) -> Floats:
        self._check_parameters()
        count = min(data.X.n_features, self.n_moments or data.X.n_features)
        settings: dict[str, Any] = {"n_heads": None, "loss": self.loss or likelihood_loss(data.targets)}
        if self.ridge:
            return self._train_under_ridge(data, count, self.ridge, settings)
        output_length(data.X, self.statistic, 1, copies=4)
        bags = _held_if_wide(data.X)
        covariates = integrate(bags, self.statistic)
        problem = JointProblem(leading_features(bags, count), data.targets, covariates=covariates, **settings)
        # Too large a problem is refused before the search.
        Lagrangian().check(problem)
        held_out = self._solve_validated(data, problem, Lagrangian())
        self.v_ = data.units.restored(np.asarray(self.result_.v), self.result_.b)[0]
        return held_out

    def _train_under_ridge(
        self, data: Training, count: int, ridge: float, settings: dict[str, Any]
    ) -> Floats:
        """The moments are covariates too, which leaves the nuclear norm nothing to act on."""
        rows = MomentRows(data.X, count, self.statistic, ridge)
        nothing = np.zeros((len(data.X), 1, 1))
        problem = JointProblem(nothing, data.targets, covariates=rows.covariates, **settings)
        solver = proved_rank_zero if problem.loss.has("gradient") else None
        held_out = self._solve_validated(data, problem, solver)
        w, self.q_, v, offsets = rows.model(np.asarray(self.result_.v))
        self.c_ = np.zeros(self.q_.shape[1])
        self.w_, self.intercept_ = data.units.restored(w, -self.result_.b - offsets)
        self.v_ = data.units.restored(v, offsets)[0]
        return held_out

    def _check_parameters(self) -> None:
        if self.statistic not in ADDITIVE_STATISTICS:
            raise InputError(
                f"statistic must be one of {', '.join(ADDITIVE_STATISTICS)}, not {self.statistic!r}"
            )
        if check_number("max_strength", self.max_strength) < 1:
            raise InputError(
                f"max_strength must be at least 1, the critical strength, not {self.max_strength}"
            )
        check_number("tol", self.tol, allow_zero=True)
        if self.ridge is not None:
            check_number("ridge", self.ridge, allow_zero=True)
        if self.n_moments is not None:
            check_count("n_moments", self.n_moments)

    def _choose(self, validation: Validation, mean_cost: float) -> Choice:
        if self.ridge:
            return self._choose_under_ridge(validation, mean_cost)
        C, start = self._validated_cost(validation, mean_cost)
        self.C_ = C / mean_cost
        self.strength_ = 1.0
        self.path_: list[dict[str, float]] = []
        best = None
        guess = None
        if start is not None:
            best = self._validated_strength(validation, C, start)
            self.strength_ = 2.0**best.place
            guess = best.models[0].point
        critical = critical_point(validation.problem.replace(C=C), guess, _FINAL_TOL)
        self.critical_ = critical.factor
        report(f"proving the optimum at strength {self.strength_:g}")
        init = guess if self.strength_ > 1 else critical.point
        return Choice(critical.problem_at(self.strength_), init, best)

    def _choose_under_ridge(self, validation: Validation, mean_cost: float) -> Choice:
        """The ridge fixes the moments' part beside the statistic's, so only C is left to choose."""
        costs = _RIDGE_COSTS if self.C is None else [mean_cost * check_number("C", self.C)]
        solver = rank_zero if validation.problem.loss.has("gradient") else None

        def path(inside: JointProblem) -> Iterator[Result]:
            problems = (inside.replace(C=C) for C in costs)
            return follow_path(problems, solver, tol=_RIDGE_SEARCH_TOL, certify=False)

        best, losses = best_on_path(
            validation.candidates(path),
            self._calibrated_loss,
            patience=1,
            least_gain=_RIDGE_LEAST_GAIN,
            is_flat=self._is_flat,
        )
        C = float(costs[best.place if best else len(costs) // 2])
        self.C_ = C / mean_cost
        self.path_ = [
            {"C": float(cost) / mean_cost, "held_out_loss": loss}
            for cost, loss in zip(costs, losses, strict=False)
        ]
        return Choice(validation.problem.replace(C=C), best.models[0].point if best else None, best)

    def _validated_cost(self, validation: Validation, mean_cost: float) -> tuple[float, HeldOut | None]:
        """The C of the linear model with the least held-out loss, and that model's scores."""
        costs = _COSTS if self.C is None else [mean_cost * check_number("C", self.C)]

        def path(inside: JointProblem) -> Iterator[Result]:
            problems = (inside.replace(C=C) for C in costs)
            return follow_path(problems, rank_zero, tol=_SEARCH_TOL, certify=False)

        best, _ = best_on_path(
            validation.candidates(path),
            lambda candidate: candidate.loss(validation.problem.loss),
            patience=_COST_PATIENCE,
            is_flat=partial(fits_no_closer, _FLAT_COSTS),
        )
        if best is None:
            return (_UNVALIDATED_COST if self.C is None else costs[0]), None
        return float(costs[best.place]), best._replace(place=0)

    def _validated_strength(self, validation: Validation, C: float, start: HeldOut) -> HeldOut:
        """Double the strength while the held-out loss falls, and fill `path_`."""
        strengths = 2.0 ** np.arange(1, int(np.log2(self.max_strength)) + 1)
        condition = cache(partial(_condition_number, validation.problem.bags))

        def path(inside: JointProblem, unweighted: FoldFit) -> Iterator[Result | Point]:
            yield unweighted.point
            if len(strengths):
                critical = critical_point(inside.replace(C=C), unweighted.point, _SEARCH_TOL)
                problems = map(critical.problem_at, strengths)
                yield from follow_path(problems, Continuation(), init=critical.point, certify=False)

        def recorded_loss(candidate: HeldOut) -> float:
            ranks = sorted(numerical_rank(fit.point) for fit in candidate.models)
            loss = self._calibrated_loss(candidate)
            row = {"strength": 2.0**candidate.place, "n_heads": ranks[len(ranks) // 2], "held_out_loss": loss}
            report("strength {strength:g}: {n_heads} heads, held-out loss {held_out_loss:.4g}".format(**row))
            self.path_.append(row)
            return loss

        def is_flat(candidate: HeldOut, best: HeldOut) -> bool:
            # Heads enter first in directions that vary most. Past this strength, all have had a turn.
            next_strength = 2.0 ** (candidate.place + 1)
            return self._is_flat(candidate, best) and next_strength <= condition()

        candidates = validation.candidates(path, start.models)
        best, _ = best_on_path(candidates, recorded_loss, patience=1, least_gain=_LEAST_GAIN, is_flat=is_flat)
        if best is not None and best.gain_over(start, self._usual_temperature) > 1:
            return best
        return start

    def instance_contributions(self, X: BagsLike) -> Floats:
        bags = self._new_input(X)
        unweighted = instance_shares(bags, self.statistic, uniform_weights(bags)[:, None], self.v_)
        return unweighted + super().instance_contributions(bags)

    def _scores(self, bags: Bags) -> Floats:
        # Both terms come from one pass, since the steps before may compute the bags on demand.
        return rows_by_block(self._block_scores, bags, len(self.w_), block_scale=8)

    def _block_scores(self, block: Bags) -> Floats:
        heads = super()._scores(leading_features(block, len(self.q_)))
        return integrate(block, self.statistic) @ self.v_.T + heads


def proved_rank_zero(problem: JointProblem, run: Run) -> Point:
    """`rank_zero`, ever more exactly until the gap closes."""
    point = run.init
    # The objective's error is only estimated, so it must lie well within the gap to prove.
    for error in run.tol * 0.2 ** np.arange(1, 16):
        point = solve(problem, rank_zero, error, init=point, certify=False).point
        if run.record(*point):
            break
    return point


def _held_if_wide(bags: Bags) -> Bags:
    """In memory where the solver would hold them too, so that the steps before compute them only once."""
    is_wide = bags.n_instances < len(bags) * bags.n_features
    fits = bags.n_instances * bags.n_features <= min(_MOST_HELD, memory_budget() / 16)
    return bags.load() if is_wide and fits else bags


def _condition_number(bags: Bags) -> float:
    """The instances' greatest second moment in any direction over their least, from a sample."""
    n_rows = min(bags.n_instances, _SAMPLED_INSTANCES)
    rows = rows_at(bags, np.arange(n_rows) * bags.n_instances // n_rows)
    moments = np.linalg.eigvalsh(rows.T @ rows if bags.n_features <= n_rows else rows @ rows.T)
    moments = moments[moments > _LEAST_VARIANCE * moments[-1]]
    return float(moments[-1] / moments[0]) if len(moments) else 1.0


class WeightedClassifier(ScoringClassifier, _Weighted):
    """Logistic regression on the bags' unweighted statistic zᵢ, plus learned weightings where they help.

    It minimises ‖W‖_* + (t/2) ‖v‖² + t C Σᵢ ℓ(yᵢ, ⟨W, Āᵢ⟩ + vᵀzᵢ − b), which is convex. Up to a critical t
    the optimum has W = 0, and is the unweighted model. The *strength*, t over that critical value, doubles
    while the held-out loss falls, or the training loss has hardly moved. Heads are kept only if they lower
    the held-out loss by more than one standard error. Standardise the bags first.

    With a `ridge`, it minimises (ridge/2) ‖W‖² + ½ ‖v‖² + C Σᵢ ℓ(yᵢ, ⟨W, Mᵢ⟩ + vᵀzᵢ − b) instead, for the
    second moments Mᵢ. That is convex too, and quicker, but W has full rank. Only C is validated, from 0.5 to
    2,048, which suits the scale that `HalfWhiten` gives.

    Parameters
    ----------
    statistic : {"mean", "var", "cov", "mean_var", "mean_cov"}, default="mean"
        The unweighted term.
    C : float, optional
        The unweighted model's cost or, with a `ridge`, the whole model's. By default it is validated.
    max_strength : float, default=4096
        Where the path ends at the latest. At 1 the model is the unweighted one, which is its control.
        A `ridge` has no such path.
    ridge : float, optional
        The weight of a squared norm on W, in place of the nuclear norm.
    n_moments : int, optional
        Take the second moments of only the first so many features. The `statistic` is of all.
    loss : str or Loss, optional
        By default the negative log-likelihood. Without a `ridge` it must be smooth.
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
        `held_out_loss`. With a `ridge`, each `C` and its loss. It is empty where the bags are too few for a
        fold.
    result_ : Result
        The certified solution at t = `strength_` · `critical_`. Without heads, its w and r are zero.
        They are with a `ridge` too, where its `v` holds all the coefficients, in a basis of the solver's own.
    C_, strength_, critical_ : float
        The chosen cost and, without a `ridge`, the chosen strength and the critical t.
    v_ : array of shape (n_scores, n_pooled_features)
        The coefficients of the unweighted statistic.
    w_, q_, c_, intercept_ : arrays
        The heads and the bias, as in `JointSVM`.
    temperature_ : float
        The multiple of the scores that calibrates `predict_proba`.
    """


class WeightedRegressor(ScoringRegressor, _Weighted):
    """`WeightedClassifier` for numbers: it standardises them, and starts from ridge regression."""
