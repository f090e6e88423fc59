"""The `matrix` method: bags of one shape as matrices, scored by a W whose trace norm is penalised."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from wgi.core._engine.lazy import map_instances
from wgi.core._engine.limits import require_memory
from wgi.core._engine.progress import report, stage
from wgi.core._engine.segments import uniform_weights
from wgi.core.bags import Bags, BagsLike
from wgi.core.checks import check_number
from wgi.core.errors import InputError
from wgi.core.labels import without_weightless
from wgi.core.scaling import Spread
from wgi.core.types import Array, Floats
from wgi.estimators.base import ScoringClassifier, ScoringRegressor, rows_by_block
from wgi.estimators.held_out import HeldOut, best_on_path
from wgi.estimators.parameters import parameters
from wgi.estimators.preprocessing import BagTransformer
from wgi.estimators.training import Training
from wgi.estimators.validated import Choice, ValidatedModel, Validation
from wgi.solvers import JointProblem, Result, follow_path, numerical_rank
from wgi.solvers.losses import likelihood_loss

# For each norm, how often C may double. A squared norm needs twice as many to reach as faint a direction.
_MOST_DOUBLINGS = {"trace": 14, "frobenius": 28}
# For standardised matrices, this ridge outweighs the trace norm in all but the faint directions of W.
_RIDGE = 4.0
_PATIENCE = 2
_UNVALIDATED_DOUBLINGS = 4
# Twice the C must lower the held-out loss by this fraction, since it costs time and rank.
_LEAST_GAIN = 0.003
# Held-out scores settle long before the gap closes.
_SEARCH_TOL = 1e-2
_BALANCING_ROUNDS = 200


@parameters()
class StandardizeMatrices(BagTransformer):
    """Subtract the mean matrix from bags of one shape, and scale each of their rows and columns.

    Each row and each column gets a mean variance of 1 over its entries that vary, so their units do not
    matter. Scaling whole rows and columns keeps the rank of a linear model, which scaling each entry would
    not. Symmetric matrices stay symmetric.

    Parameters
    ----------
    robust : bool, default=False
        First clip each entry, in new bags too, to twice the range of its central 90%.

    Attributes
    ----------
    mean_ : ndarray of shape (n_rows, n_features)
        What is subtracted.
    scale_ : ndarray of shape (n_rows, n_features)
        What the result is divided by: a factor for the row times one for the column.
    limits_ : ndarray of shape (2, n_rows, n_features) or None
        The least and the greatest values that `robust` lets through.
    """

    robust: bool = False

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        weights, T = without_weightless(weights, _as_matrices(bags))
        self.limits_ = None
        if self.robust:
            low, high = np.quantile(T, [0.05, 0.95], axis=0)
            self.limits_ = np.array([low - (high - low) / 2, high + (high - low) / 2])
            T = T.clip(*self.limits_)
        spread = Spread.of(T.reshape(len(T), -1), weights)
        deviations = np.sqrt(spread.squares / spread.count).reshape(T.shape[1:])
        if (bad := ~np.isfinite(deviations)).any():
            raise InputError(f"entry {np.argwhere(bad)[0].tolist()} is too large to square: rescale it")
        self.mean_ = spread.mean.reshape(T.shape[1:])
        # What is less than this is rounding.
        self.scale_ = _row_and_column_scale(deviations * (deviations > 1e-14 * np.abs(self.mean_)))

    def _mapped(self, bags: Bags) -> Bags:
        _require_size(bags, len(self.mean_))
        standardized = partial(_standardized, self.mean_, self.scale_, self.limits_)
        return map_instances(bags, standardized, bags.n_features)

    def _names(self, names: list[str]) -> list[str]:
        return names


def _standardized(mean: Floats, scale: Floats, limits: Floats | None, block: Bags) -> Floats:
    T = block.instances.reshape(-1, *mean.shape)
    if limits is not None:
        T = T.clip(*limits)
    return ((T - mean) / scale).reshape(-1, block.n_features)


def _row_and_column_scale(deviations: Floats) -> Floats:
    """Ruiz's equilibration. It treats rows and columns alike and at once, which keeps any symmetry."""
    varies = deviations > 0
    scale = np.full(deviations.shape, deviations.max() or 1.0)
    for _ in range(_BALANCING_ROUNDS):
        variances = np.square(deviations / scale)
        factors = np.outer(_row_means(variances, varies), _row_means(variances.T.copy(), varies.T)) ** 0.25
        scale *= factors
        if np.abs(factors - 1).max() < 1e-13:
            break
    return scale


def _row_means(variances: Floats, varies: Array) -> Floats:
    counts = varies.sum(axis=1)
    return np.divide(variances.sum(axis=1), counts, out=np.ones(len(counts)), where=counts > 0)


def _as_matrices(bags: Bags) -> Floats:
    """All of them in memory, as (n_bags, n_rows, n_features)."""
    if (differs := bags.sizes != bags.sizes[0]).any():
        bag = np.argmax(differs)
        raise InputError(
            f"matrix needs bags of one shape, but bag 0 has {bags.sizes[0]} rows and bag {bag} has "
            f"{bags.sizes[bag]}: cut or resample them to one length, or use a method such as weighted"
        )
    require_memory(
        4.0 * bags.n_instances * bags.n_features,
        f"Holding {len(bags):,} matrices of {bags.sizes[0]:,} by {bags.n_features:,}",
        "Use fewer or smaller ones, or a method that streams, such as weighted.",
    )
    return bags.load().instances.reshape(len(bags), -1, bags.n_features)


def _require_size(bags: Bags, n_rows: int) -> None:
    if (differs := bags.sizes != n_rows).any():
        bag = np.argmax(differs)
        raise InputError(
            f"bag {bag} has {bags.sizes[bag]} rows, but the model was trained on matrices of {n_rows} rows"
        )


@parameters()
class _Matrix(ValidatedModel):
    C: float | None = None
    ridge: float | None = None
    norm: str = "trace"
    tol: float = 1e-3
    class_weight: Any = None
    random_state: int | None = 0
    task: str | None = None

    @stage("matrix")
    def _train(self, data: Training) -> Floats:
        if self.norm not in _MOST_DOUBLINGS:
            raise InputError(f"norm must be trace or frobenius, not {self.norm!r}")
        if self.ridge and self.norm == "frobenius":
            raise InputError("norm=frobenius is a ridge already: set its strength by C")
        check_number("tol", self.tol, allow_zero=True)
        T = _as_matrices(data.X)
        self.n_rows_ = T.shape[1]
        settings: dict[str, Any] = {"n_heads": None, "loss": likelihood_loss(data.targets)}
        if self.norm == "frobenius":
            # The coefficients of covariates have just that penalty.
            settings["covariates"] = T.reshape(len(T), -1)
            T = np.zeros((len(T), 1, 1))
        return self._solve_validated(data, JointProblem.from_matrices(T, data.targets, **settings), None)

    def _choose(self, validation: Validation, mean_cost: float) -> Choice:
        costs = self._costs(validation.problem) if self.C is None else [mean_cost * check_number("C", self.C)]
        self.path_: list[dict[str, float]] = []
        chosen = self._search(validation, costs, self.ridge or 0.0, mean_cost)
        if chosen.held_out and self.norm == "trace" and self.C is None and self.ridge is None:
            # A ridge only adds to the penalty, so its best C is no lower.
            higher = chosen.problem.C * 2.0 ** np.arange(_MOST_DOUBLINGS["trace"] + 1)
            other = self._search(validation, higher.tolist(), _RIDGE, mean_cost)
            loss_to_beat = (1 - _LEAST_GAIN) * self._calibrated_loss(chosen.held_out)
            if other.held_out and self._calibrated_loss(other.held_out) < loss_to_beat:
                chosen = other
        self.C_ = chosen.problem.C / mean_cost
        self.ridge_ = chosen.problem.ridge
        return chosen

    def _search(self, validation: Validation, costs: list[float], ridge: float, mean_cost: float) -> Choice:
        """The best of the `costs` at one `ridge`. Those that it tries are added to `path_`."""

        def path(inside: JointProblem) -> Iterator[Result]:
            problems = (inside.replace(C=C, ridge=ridge) for C in costs)
            return follow_path(problems, tol=_SEARCH_TOL, certify=False)

        def recorded_loss(candidate: HeldOut) -> float:
            ranks = sorted(numerical_rank(fit.point) for fit in candidate.models)
            loss = self._calibrated_loss(candidate)
            C = costs[candidate.place] / mean_cost
            self.path_.append(
                {"C": C, "ridge": ridge, "n_heads": ranks[len(ranks) // 2], "held_out_loss": loss}
            )
            report(f"C {C:.3g}, ridge {ridge:g}: held-out loss {loss:.4g}")
            return loss

        best, _ = best_on_path(
            validation.candidates(path),
            recorded_loss,
            patience=_PATIENCE,
            least_gain=_LEAST_GAIN,
            is_flat=self._is_flat,
        )
        C = costs[best.place if best else min(_UNVALIDATED_DOUBLINGS, len(costs) - 1)]
        return Choice(
            validation.problem.replace(C=C, ridge=ridge), best.models[0].point if best else None, best
        )

    def _costs(self, problem: JointProblem) -> list[float]:
        """The path of C, from where the model is all but constant."""
        if problem.covariates is None:
            first = problem.critical_C()
        else:
            # The penalty's curvature here exceeds the loss's, in every direction.
            total = problem.n_bags * problem.covariates.var(axis=0).sum()
            first = 1 / total if total else np.inf
        if np.isinf(first):
            return [1.0]
        return (first * 2.0 ** np.arange(_MOST_DOUBLINGS[self.norm] + 1)).tolist()

    def _keep(self, data: Training, problem: JointProblem, result: Result) -> None:
        W = result.w @ result.r.T if result.v is None else result.v.reshape(len(result.v), self.n_rows_, -1)
        self.coef_, self.intercept_ = data.units.restored(W, -result.b)
        self.result_ = result
        self.n_iter_ = result.n_iter

    def _new_input(self, X: Any) -> Bags:
        bags = super()._new_input(X)
        _require_size(bags, self.n_rows_)
        return bags

    def instance_weights(self, X: BagsLike) -> Floats:
        """Give each row the weight 1/η, since the model pools nothing.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_rows, n_features)
            The matrices.

        Returns
        -------
        ndarray of shape (n_rows_in_all, 1)
            The weights.
        """
        return uniform_weights(self._new_input(X))[:, None]

    def instance_contributions(self, X: BagsLike) -> Floats:
        shares = partial(_row_shares, self.coef_)
        return rows_by_block(shares, self._new_input(X), len(self.coef_), row_an_instance=True)

    def _scores(self, bags: Bags) -> Floats:
        return rows_by_block(partial(_inner_products, self.coef_), bags, len(self.coef_)) + self.intercept_


def _row_shares(W: Floats, block: Bags) -> Floats:
    return np.einsum("iab,lab->ial", block.instances.reshape(-1, *W.shape[1:]), W).reshape(-1, len(W))


def _inner_products(W: Floats, block: Bags) -> Floats:
    return block.instances.reshape(len(block), -1) @ W.reshape(len(W), -1).T


class MatrixClassifier(ScoringClassifier, _Matrix):
    """Trace-norm logistic regression on bags of one shape, each taken as a matrix Tᵢ.

    It minimises ‖W‖_* + C Σᵢ ℓ(yᵢ, ⟨W, Tᵢ⟩ − b), which is convex and favours a W of low rank. Several scores'
    matrices are stacked, so they share their column patterns. C doubles from its critical value, up to which
    W = 0, while the held-out loss falls. A second path adds ½ ridge ‖W‖², which suits a W that is not of low
    rank, and is kept if it validates better. Scale the bags first, by `StandardizeMatrices`.

    Parameters
    ----------
    C : float, optional
        The weight of the loss. By default it is validated.
    ridge : float, optional
        By default 0 or 4, whichever validates better, and 0 if `C` is given.
    norm : {"trace", "frobenius"}, default="trace"
        `frobenius` penalises ½‖W‖² instead. That is ridge on the flattened matrices, and the control.
    tol : float, default=1e-3
        The relative duality gap to prove.
    class_weight : "balanced" or dict, optional
        Weighs each class's bags in the loss.
    random_state : int or None, default=0
        Seeds the inner folds.
    task : {"classification", "multilabel"}, optional
        By default a 0/1 matrix y is several labels, and anything else is classes.

    Attributes
    ----------
    coef_ : ndarray of shape (n_scores, n_rows, n_features)
        Each score's W. Its singular vectors are the row and column patterns.
    intercept_ : ndarray of shape (n_scores,)
        What is added to ⟨W, T⟩.
    n_rows_ : int
        The rows that each bag must have.
    C_, ridge_ : float
        The chosen setting.
    path_ : list of dict
        Each `C` and `ridge` that was tried, with its `n_heads` (the median rank over the inner folds) and its
        `held_out_loss`. It is empty where the bags are too few for a fold.
    result_ : Result
        The certified solution. With `frobenius`, the flattened W is its `v`.
    temperature_ : float
        The multiple of the scores that calibrates `predict_proba`.

    References
    ----------
    Tomioka and Aihara, Classifying matrices with a spectral regularization (2007).

    Luo, Xie, Zhang and Li, Support matrix machines (2015).
    """


class MatrixRegressor(ScoringRegressor, _Matrix):
    """`MatrixClassifier` for numbers: it standardises them, and takes the squared loss."""
