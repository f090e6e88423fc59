"""Held-out scores: each training bag's scores from a model that was fitted without it.

All that wgi chooses inside the training data, it chooses from these. An estimator says how it fits one
fold, as a generator with a step for each of its candidates, and `held_out_scores` takes the folds in step:

    def path(fold):
        result = None
        for C in (1, 10, 100):
            result = solve(problem.replace(C=C, sample_weight=fold.inside(data.costs)), init=result)
            yield result, problem.scores(*result.point)[fold.test]

    folds = tuning_folds(data.targets, data.groups, seed)  # folds[:1] is one split
    candidates = held_out_scores(data, folds, map(path, folds))
    best, losses = best_on_path(candidates, lambda candidate: candidate.loss(problem.loss))

Nothing is fitted before its scores are asked for, so a search that stops early pays for no more.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import optimize
from sklearn.base import clone

from wgi.core.targets import Targets
from wgi.core.types import Array, Floats
from wgi.estimators.base import Training, class_scores
from wgi.estimators.validation import Fold, fit_with_groups
from wgi.solvers import Loss
from wgi.solvers.losses import likelihood_loss

# For each candidate in turn: what was fitted on a fold's `train` bags, and its scores for the `test` bags.
Path = Iterable[tuple[Any, Floats]]


class SelfValidating(Protocol):
    """An estimator that gets held-out scores as it fits, which is all that a part of `auto` must do."""

    def _fit_held_out(self, X: Any, y: Any, *, groups: Array | None, sample_weight: Floats | None) -> Floats:
        """Fit on all the bags. Returns `HeldOut.scores` in the user's units, for the bags of some weight."""


class HeldOut(NamedTuple):
    """One candidate's `place` on its path, its `models` (one a fold), and their `scores` for the `data`.

    `scores` is (n_bags, n_scores), and NaN for a bag that no fold holds out.
    """

    place: int
    models: tuple[Any, ...]
    scores: Floats
    data: Training

    @property
    def tested(self) -> tuple[Floats, Targets, Floats]:
        """The scores, targets and costs of the bags that were held out."""
        seen = ~np.isnan(self.scores[:, 0])
        return self.scores[seen], self.data.targets[seen], self.data.costs[seen]

    def loss(self, loss: Loss) -> float:
        """The mean of `loss` over the bags that were held out, weighted by their costs."""
        scores, targets, costs = self.tested
        return float(np.sum(costs @ loss.value(targets.matrix, scores)) / costs.sum())

    def calibrated(self, prior: float) -> tuple[float, float]:
        """The mean negative log-likelihood, and the scores' multiple, near `prior`, at which it is least."""
        costs = self.tested[2]
        if self.data.targets.task == "regression":
            return float(self._losses(1.0).sum() / costs.sum()), 1.0
        # A weak prior keeps the multiple finite where every held-out bag is right.
        found = optimize.minimize_scalar(
            lambda log: self._losses(np.exp(log)).sum() + np.square(log - np.log(prior)) / 2,
            bounds=(-3, 4),
            options={"xatol": 1e-3},
        )
        return float(found.fun / costs.sum()), float(np.exp(found.x))

    def gain_over(self, other: "HeldOut", prior: float) -> float:
        """How much lower its `calibrated` loss is than `other`'s, in standard errors over bags or groups."""
        theirs, ours = (one._losses(one.calibrated(prior)[1]) for one in (other, self))
        gains = theirs - ours
        costs = self.tested[2]
        groups = self.data.groups
        residuals = gains - costs * gains.sum() / costs.sum()
        if groups is not None:
            residuals = np.bincount(np.unique_inverse(groups[~np.isnan(self.scores[:, 0])])[1], residuals)
        return float(gains.sum() / (np.linalg.norm(residuals) or np.finfo(float).eps))

    def _losses(self, temperature: float) -> Floats:
        """Each held-out bag's negative log-likelihood, times its cost."""
        scores, targets, costs = self.tested
        losses = likelihood_loss(targets).value(targets.matrix, temperature * scores)
        return costs * losses.reshape(len(costs), -1).sum(axis=1)


def held_out_scores(data: Training, folds: Sequence[Fold], paths: Iterable[Path]) -> Iterator[HeldOut]:
    """Each candidate's scores, from a path for each fold. It ends with the shortest, or at once if none."""
    for place, steps in enumerate(zip(*paths, strict=False)):
        scores = no_scores(data)
        for fold, (_, own) in zip(folds, steps, strict=True):
            scores[fold.test] = own
        yield HeldOut(place, tuple(model for model, _ in steps), scores, data)


def no_scores(data: Training) -> Floats:
    """The held-out scores where the bags are too few for any fold."""
    return np.full((len(data.targets), data.targets.n_scores), np.nan)


def best_on_path(
    candidates: Iterable[HeldOut],
    loss: Callable[[HeldOut], float],
    *,
    least_gain: float = 0.0,
    patience: int = 1,
    is_trivial: Callable[[HeldOut], bool] = lambda candidate: False,
) -> tuple[HeldOut | None, list[float]]:
    """Early stopping: follow the `candidates` while their held-out `loss` falls.

    Parameters
    ----------
    least_gain
        The fraction by which a candidate must lower the best loss so far to take its place.
    patience
        How many candidates in a row may fail to do so.
    is_trivial
        Marks a candidate that gives way to the next whatever their losses.

    Returns
    -------
    best, losses
        The chosen candidate, or None if there are none; and the loss of each that was tried.
    """
    best = None
    losses = []
    for candidate in candidates:
        losses.append(loss(candidate))
        if best is None or is_trivial(best) or losses[-1] < (1 - least_gain) * losses[best.place]:
            best = candidate
        elif candidate.place - best.place >= patience:
            break
    return best, losses


def refitted(
    template: Any, data: Training, folds: Sequence[Fold], as_y: Any = np.asarray, predict: bool = False
) -> HeldOut:
    """The held-out scores of any estimator, from a `fitted_copy` for each of one or more `folds`.

    The copies may be large, so `models` holds only their predictions, and those if asked to `predict`.
    """

    def path(fold: Fold) -> Path:
        model = fitted_copy(template, data.subset(fold.train), as_y)
        tested = data.X[fold.test]
        return [(model.predict(tested) if predict else None, class_scores(model, tested))]

    return next(held_out_scores(data, folds, map(path, folds)))


def fitted_copy(template: Any, data: Training, as_y: Any = np.asarray) -> Any:
    """A clone fitted on `data`, with its weights and groups. `as_y` gives it the `Targets` in its form."""
    weighing = {"sample_weight": data.weights} if (data.weights != 1).any() else {}
    return fit_with_groups(clone(template), data.X, as_y(data.targets), data.groups, **weighing)
