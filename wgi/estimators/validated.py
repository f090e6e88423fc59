"""The validated convex model: follow a path on inner folds, and solve its best problem on all the bags."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from wgi.core._engine.process_state import blas_threads, ignoring_warnings
from wgi.core.types import Floats
from wgi.estimators.held_out import HeldOut, Path, held_out_scores, no_scores
from wgi.estimators.joint_model import JointModel
from wgi.estimators.training import Training
from wgi.estimators.validation import Fold, tuning_folds
from wgi.solvers import JointProblem, Point, Result, solve

# A held-out loss above this fraction of a constant model's is near chance.
_NEAR_CHANCE = 0.85
# A path is flat until its training loss has fallen by these fractions: from a useful model, and from chance.
_USEFUL_FALL = 0.05
_CHANCE_FALL = 0.6


class FoldFit(NamedTuple):
    """A fold's solution at one place on a path, and its total loss on the bags that it was fitted to."""

    point: Point
    training_loss: float


@dataclass(frozen=True)
class Validation:
    """A `problem` on the bags of `data`, and their inner `folds`."""

    problem: JointProblem
    data: Training
    folds: Sequence[Fold]

    def candidates(self, path: Callable[..., Iterable[Result | Point]], *by_fold: Any) -> Iterator[HeldOut]:
        """The held-out scores along `path(problem)`, which is given each fold's problem in turn.

        It also gets that fold's item of each of `by_fold`. A candidate's `models` are `FoldFit`s.
        """

        def scored(fold: Fold, *own: Any) -> Path:
            costs = fold.inside(self.data.costs)
            for found in path(self.problem.replace(sample_weight=costs), *own):
                point = found.point if isinstance(found, Result) else found
                scores = self.problem.scores(*point)
                training_loss = float(np.sum(costs @ self.problem.loss.value(self.problem.y, scores)))
                yield FoldFit(point, training_loss), scores[fold.test]

        return held_out_scores(self.data, self.folds, map(scored, self.folds, *by_fold))


class Choice(NamedTuple):
    """The `problem` to solve from `init`, and its `held_out` scores if the bags allowed a fold."""

    problem: JointProblem
    init: Point | None
    held_out: HeldOut | None


class ValidatedModel(JointModel):
    """A joint model whose regularisation is chosen by held-out loss, which also calibrates it.

    A subclass's `_train` gives `_solve_validated` a problem and a solver, and its `_choose` says which path
    to follow.
    """

    _holds_out = True
    _gives_log_odds = True
    # What we expect before validating.
    _usual_temperature: ClassVar[float] = 1.0

    tol: float
    random_state: int | None

    def _choose(self, validation: Validation, mean_cost: float) -> Choice:
        """The problem's costs have mean 1, so its C is `mean_cost` times the user's."""
        raise NotImplementedError

    def _solve_validated(self, data: Training, problem: JointProblem, solver: Any) -> Floats:
        """Keep the solution of the best `problem`, with the costs of `data`. Returns held-out scores."""
        mean_cost = float(data.costs.mean())
        data = data.normalized()
        problem = problem.replace(sample_weight=data.costs)
        folds = tuning_folds(data.targets, data.groups, self.random_state)
        # A model that scores all bags alike is an answer here, not a sign of too small a C.
        with blas_threads(problem.n_values), ignoring_warnings(".*w = 0"):
            chosen, init, held_out = self._choose(Validation(problem, data, folds), mean_cost)
            self._keep(data, chosen, solve(chosen, solver, self.tol, init=init))
        if held_out is None:
            self.temperature_ = self._usual_temperature
            return no_scores(data)
        self.temperature_ = held_out.calibrated(self._usual_temperature).temperature
        return data.in_given_units(held_out.scores)

    def _calibrated_loss(self, candidate: HeldOut) -> float:
        return candidate.calibrated(self._usual_temperature).loss

    def _is_flat(self, candidate: HeldOut, best: HeldOut) -> bool:
        """Whether `candidate` fits so little closer than `best` that its held-out loss shows no overfitting.

        A path first fits the directions that vary most, such as a level that a bag's features share, and its
        held-out loss may rise a little before the telling ones enter.
        """
        is_near_chance = best.loss_ratio(self._usual_temperature) > _NEAR_CHANCE
        return fits_no_closer(_CHANCE_FALL if is_near_chance else _USEFUL_FALL, candidate, best)


def fits_no_closer(fraction: float, candidate: HeldOut, best: HeldOut) -> bool:
    """Whether `candidate` lowers the training loss of `best` by less than this `fraction`."""
    loss = sum(fit.training_loss for fit in candidate.models)
    loss_before = sum(fit.training_loss for fit in best.models)
    return loss > (1 - fraction) * loss_before
