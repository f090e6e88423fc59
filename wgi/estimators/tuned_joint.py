"""The problem of unconstrained rank (free heads), with C and the ridge chosen along a regularisation path."""

from collections.abc import Iterator, Sequence
from typing import Any

from wgi.core.checks import check_number
from wgi.core.errors import InputError
from wgi.core.types import Floats
from wgi.estimators.base import ScoringClassifier, ScoringRegressor
from wgi.estimators.held_out import best_on_path
from wgi.estimators.parameters import parameters
from wgi.estimators.training import Training
from wgi.estimators.validated import Choice, ValidatedModel, Validation
from wgi.solvers import JointProblem, Loss, Result, follow_path

# (C, ridge) from the most regularised on, for moments that lie about 1 from their mean. Both the nuclear
# norm's weight, 1/C, and the ridge's, ridge/C, fall along it. A longer path chose no better.
PATH = ((2.0, 2.0), (8.0, 3.0), (32.0, 4.0))
# Held-out scores settle long before the gap closes.
_SEARCH_TOL = 0.15
# Less regularisation must lower the held-out loss by this fraction, since it costs time and heads.
_LEAST_GAIN = 0.01


@parameters()
class _TunedJoint(ValidatedModel):
    # A score on the margin then has a probability of 0.88.
    _usual_temperature = 2.0

    C: float | None = None
    ridge: float | None = None
    path: Sequence[tuple[float, float]] = PATH
    loss: str | Loss | None = None
    tol: float = 1e-2
    class_weight: Any = None
    random_state: int | None = 0
    task: str | None = None

    def _train(self, data: Training) -> Floats:
        loss = self.loss or ("squared" if self.task_ == "regression" else "squared_hinge")
        problem = JointProblem(data.X, data.targets, n_heads=None, loss=loss)
        return self._solve_validated(data, problem, _solver_for(problem))

    def _choose(self, validation: Validation, mean_cost: float) -> Choice:
        settings = self._settings(mean_cost)

        def path(inside: JointProblem) -> Iterator[Result]:
            problems = (inside.replace(**setting) for setting in settings)
            return follow_path(problems, _solver_for(inside), tol=_SEARCH_TOL)

        best, losses = best_on_path(
            validation.candidates(path),
            self._calibrated_loss,
            patience=1,
            least_gain=_LEAST_GAIN,
            is_flat=self._is_flat,
            is_trivial=lambda candidate: not candidate.models[0].point.w.any(),
        )
        chosen = validation.problem.replace(**settings[best.place if best else len(settings) // 2])
        self.C_ = chosen.C / mean_cost
        self.ridge_ = chosen.ridge
        self.path_ = [
            {"C": setting["C"] / mean_cost, "ridge": setting["ridge"], "held_out_loss": loss}
            for setting, loss in zip(settings, losses, strict=False)
        ]
        return Choice(chosen, best.models[0].point if best else None, best)

    def _settings(self, mean_cost: float) -> list[dict[str, Any]]:
        """The path's distinct points, after any given C or ridge has replaced their own."""
        try:
            path = [{"C": float(C), "ridge": float(ridge)} for C, ridge in self.path]
        except (TypeError, ValueError):
            path = []
        if not path:
            raise InputError(f"path must be a list of (C, ridge) pairs, not {self.path!r}")
        for point in path:
            if self.C is not None:
                point["C"] = mean_cost * check_number("C", self.C, allow_infinite=True)
            if self.ridge is not None:
                point["ridge"] = self.ridge
        return [point for place, point in enumerate(path) if point not in path[:place]]


def _solver_for(problem: JointProblem) -> str | None:
    return "proximal" if problem.loss.has("gradient") else None


class TunedJointSVM(ScoringClassifier, _TunedJoint):
    """`JointSVM` with free heads, at the (C, ridge) that validates best inside the training bags.

    Parameters
    ----------
    C, ridge : float, optional
        A given value replaces the path's.
    path : sequence of (C, ridge)
        The settings to try, from the most regularised on. It stops when the held-out loss no longer falls.
        Its C is for bags whose weights have mean 1.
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
