"""The problem of unconstrained rank (free heads), with C and the ridge chosen along a regularisation path."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from wgi.core._engine.process_state import blas_threads, ignoring_warnings
from wgi.core.bags import BagsLike
from wgi.core.errors import InputError
from wgi.core.types import Floats
from wgi.estimators.base import (
    LogOddsClassifier,
    ScoringRegressor,
    checks_labels,
)
from wgi.estimators.held_out import Path, best_on_path, held_out_scores, no_scores
from wgi.estimators.joint_svm import JointModel
from wgi.estimators.parameters import parameters
from wgi.estimators.validation import Fold, tuning_folds
from wgi.solvers import JointProblem, Loss, solve

# (C, ridge) from the most regularised on, for moments that lie about 1 from their mean. Both the nuclear
# norm's weight, 1/C, and the ridge's, ridge/C, fall along it. A longer path chose no better.
PATH = ((2.0, 2.0), (8.0, 3.0), (32.0, 4.0))
# Held-out scores settle long before the gap closes.
_SEARCH_TOL = 0.15
# Less regularisation must lower the held-out loss by this fraction, since it costs time and heads.
_LEAST_GAIN = 0.01
# What we expect before validating: that a score on the margin has a probability of 0.88.
_USUAL_TEMPERATURE = 2.0


@parameters()
class _TunedJoint(JointModel):
    C: float | None = None
    ridge: float | None = None
    path: Sequence[tuple[float, float]] = PATH
    loss: str | Loss | None = None
    tol: float = 1e-2
    class_weight: Any = None
    random_state: int | None = 0
    task: str | None = None

    @checks_labels
    def fit(
        self, X: BagsLike, y: Any, groups: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Validate along the path inside the bags, then solve on all of them.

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
        """Fit, and return the chosen setting's held-out scores; see `SelfValidating`."""
        data = self._training(self._fit_bags(X), y, sample_weight, groups)
        settings = self._settings()
        loss = self.loss or ("squared" if self.task_ == "regression" else "squared_hinge")
        problem = JointProblem(data.X, data.targets, 1.0, None, data.costs, loss=loss)
        solver = "proximal" if problem.loss.has("gradient") else None

        def path(fold: Fold) -> Path:
            result = None
            for setting in settings:
                inside = problem.replace(**setting, sample_weight=fold.inside(data.costs))
                with ignoring_warnings(".*w = 0"):
                    result = solve(inside, solver, _SEARCH_TOL, init=result)
                yield result, problem.scores(*result.point)[fold.test]

        folds = tuning_folds(data.targets, data.groups, self.random_state)
        with blas_threads(problem.products.n_values):
            best, losses = best_on_path(
                held_out_scores(data, folds, map(path, folds)),
                lambda candidate: candidate.calibrated(_USUAL_TEMPERATURE)[0],
                least_gain=_LEAST_GAIN,
                is_trivial=lambda candidate: not candidate.models[0].w.any(),
            )
            chosen = problem.replace(**settings[best.place if best else len(settings) // 2])
            self._keep(data, chosen, solve(chosen, solver, self.tol, init=best and best.models[0]))
        self.C_ = chosen.C
        self.ridge_ = chosen.ridge
        self.temperature_ = best.calibrated(_USUAL_TEMPERATURE)[1] if best else _USUAL_TEMPERATURE
        self.path_ = [own | {"held_out_loss": loss} for own, loss in zip(settings, losses, strict=False)]
        return data.in_given_units(best.scores if best else no_scores(data))

    def _settings(self) -> list[dict[str, Any]]:
        """The path's distinct points, after any given C or ridge has replaced their own."""
        try:
            path = [{"C": float(C), "ridge": float(ridge)} for C, ridge in self.path]
        except (TypeError, ValueError):
            path = []
        if not path:
            raise InputError(f"path must be a list of (C, ridge) pairs, not {self.path!r}")
        given = {name: getattr(self, name) for name in path[0] if getattr(self, name) is not None}
        path = [point | given for point in path]
        return [point for place, point in enumerate(path) if point not in path[:place]]


class TunedJointSVM(LogOddsClassifier, _TunedJoint):
    """`JointSVM` with free heads, at the (C, ridge) that validates best inside the training bags.

    Parameters
    ----------
    C, ridge : float, optional
        A given value replaces the path's.
    path : sequence of (C, ridge)
        The settings to try, from the most regularised on. It stops when the held-out loss no longer falls.
    loss : str or Loss, optional
        By default `squared_hinge`.
    tol : float, default=1e-2
        The relative duality gap to prove.
    class_weight : "balanced" or dict, optional
        Weighs each class's bags in the loss.
    random_state : int or None, default=0
        Seeds the inner folds.
    task : {"classification", "multilabel"}, optional
        By default a 0/1 matrix y is several labels, and anything else is classes.

    Attributes
    ----------
    C_, ridge_ : float
        The chosen setting.
    path_ : list of dict
        Each setting that was tried, with its `held_out_loss`.
    temperature_ : float
        The multiple of the scores that calibrates `predict_proba`.
    w_, q_, c_, intercept_, result_
        As in `JointSVM`.
    """


class TunedJointRegressor(ScoringRegressor, _TunedJoint):
    """`TunedJointSVM` for numbers, which it standardises. Its `loss` is `squared` unless given."""
