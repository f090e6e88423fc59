"""Held-out scores: each training bag's scores from a model that was fitted without it.

All that wgi chooses inside the training data, `best_on_path` chooses from these. An estimator says how it
fits one fold, as a generator with a step for each candidate, and `held_out_scores` takes the folds in step:

    def path(fold):
        inside = problem.replace(sample_weight=fold.inside(data.costs))
        for result in follow_path(inside.replace(C=C) for C in (1, 10, 100)):
            yield result, problem.scores(*result.point)[fold.test]

    folds = tuning_folds(data.targets, data.groups, seed)  # folds[:1] is one split
    candidates = held_out_scores(data, folds, map(path, folds))
    best, losses = best_on_path(candidates, lambda candidate: candidate.loss(problem.loss), patience=1)

Nothing is fitted before its scores are asked for, so a search that stops early pays for no more.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import logit
from sklearn.base import clone

from wgi.core.targets import Targets
from wgi.core.types import Array, Floats
from wgi.estimators.inspection import class_scores, two_as_one
from wgi.estimators.routing import fit_with_groups
from wgi.estimators.training import Training
from wgi.estimators.validation import Fold
from wgi.solvers import Loss
from wgi.solvers.losses import likelihood_loss

# For each candidate in turn: what was fitted on a fold's `train` bags, and its scores for the `test` bags.
Path = Iterable[tuple[Any, Floats]]


class Calibration(NamedTuple):
    """The mean `loss` of the scores times `temperature`, and each held-out bag's loss times its cost."""

    loss: float
    temperature: float
    by_bag: Floats


class HeldOut(NamedTuple):
    """One candidate's `place` on its path, its `models` (one a fold), and their `scores` for the `data`.

    `scores` is (n_bags, n_scores), and NaN for a bag that no fold holds out.
    """

    place: int
    models: tuple[Any, ...]
    scores: Floats
    data: Training

    @property
    def is_tested(self) -> Array:
        return ~np.isnan(self.scores[:, 0])

    @property
    def tested(self) -> tuple[Floats, Targets, Floats]:
        """The scores, targets and costs of the bags that were held out."""
        seen = self.is_tested
        return self.scores[seen], self.data.targets[seen], self.data.costs[seen]

    def loss(self, loss: Loss) -> float:
        """The mean of `loss` over the bags that were held out, weighted by their costs."""
        scores, targets, costs = self.tested
        return float(np.sum(costs @ loss.value(targets.matrix, scores)) / costs.sum())

    def calibrated(self, prior: float) -> Calibration:
        """At the temperature, near `prior`, that gives the least negative log-likelihood."""
        scores, targets, costs = self.tested
        likelihood = likelihood_loss(targets)
        y = targets.matrix

        def losses(temperature: float) -> Floats:
            return costs * likelihood.value(y, temperature * scores).reshape(len(y), -1).sum(axis=1)

        if targets.task == "regression":
            return Calibration(float(losses(1.0).sum() / costs.sum()), 1.0, losses(1.0))
        # A weak prior keeps the temperature finite where every held-out bag is right.
        found = optimize.minimize_scalar(
            lambda log: losses(np.exp(log)).sum() + np.square(log - np.log(prior)) / 2,
            bounds=(-3, 4),
            options={"xatol": 1e-3},
        )
        temperature = float(np.exp(found.x))
        return Calibration(float(found.fun / costs.sum()), temperature, losses(temperature))

    def loss_ratio(self, prior: float) -> float:
        """Its `calibrated` loss over that of the best constant scores, so about 1 at chance."""
        constant = constant_scores(self.data.targets, self.data.costs)
        at_chance = self._replace(scores=np.where(self.is_tested[:, None], constant, np.nan))
        return self.calibrated(prior).loss / (at_chance.loss(likelihood_loss(self.data.targets)) or 1.0)

    def gain_over(self, other: "HeldOut", prior: float) -> float:
        """How much lower its `calibrated` loss is than `other`'s, in standard errors over bags or groups."""
        gains = other.calibrated(prior).by_bag - self.calibrated(prior).by_bag
        costs = self.data.costs[self.is_tested]
        groups = self.data.groups
        residuals = gains - costs * gains.sum() / costs.sum()
        if groups is not None:
            residuals = np.bincount(np.unique_inverse(groups[self.is_tested]).inverse_indices, residuals)
        return float(gains.sum() / (np.linalg.norm(residuals) or np.finfo(float).eps))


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


def constant_scores(targets: Targets, weights: Floats) -> Floats:
    """The likeliest scores for a model that cannot tell the bags apart."""
    if targets.task == "classification":
        return two_as_one(np.log(np.bincount(targets.values, weights) / weights.sum())[None])[0]
    if targets.task == "multilabel":
        return logit((weights @ targets.values + 0.5) / (weights.sum() + 1))
    return weights @ targets.matrix / weights.sum()


def best_on_path(
    candidates: Iterable[HeldOut],
    loss: Callable[[HeldOut], Any],
    *,
    patience: float = np.inf,
    least_gain: float = 0.0,
    is_flat: Callable[[HeldOut, HeldOut], bool] = lambda candidate, best: False,
    is_trivial: Callable[[HeldOut], bool] = lambda candidate: False,
) -> tuple[HeldOut | None, list[Any]]:
    """The candidate with the least held-out loss, or the first of them. With `patience`, it may stop early.

    Parameters
    ----------
    loss
        A number, or a tuple whose later entries break ties.
    patience
        How many candidates in a row may fail to take the best one's place.
    least_gain
        The fraction by which a candidate must lower the best loss so far to do that.
    is_flat
        Marks a candidate that is too much like the best to stop at, since the loss may fall further on.
    is_trivial
        Marks a candidate that gives way to the next whatever their losses.

    Returns
    -------
    best, losses
        The chosen candidate, or None if there are none; and the loss of each that was tried.
    """
    best = None
    loss_to_beat = None
    losses = []
    for candidate in candidates:
        losses.append(loss(candidate))
        if best is None or is_trivial(best) or losses[-1] < loss_to_beat:
            best = candidate
            loss_to_beat = (1 - least_gain) * losses[-1] if least_gain else losses[-1]
        elif candidate.place - best.place >= patience and not is_flat(candidate, best):
            break
    return best, losses


def refitted(
    template: Any,
    data: Training,
    folds: Sequence[Fold],
    as_y: Any = np.asarray,
    keep: Callable[[Any, Any], Any] = lambda model, tested: None,
) -> HeldOut:
    """The held-out scores of any estimator, from a `fitted_copy` for each of one or more `folds`.

    The copies may be large, so `models` holds only what `keep` takes from each and its held-out bags.
    """

    def path(fold: Fold) -> Path:
        model = fitted_copy(template, data.subset(fold.train), as_y)
        tested = data.X[fold.test]
        return [(keep(model, tested), class_scores(model, tested))]

    return next(held_out_scores(data, folds, map(path, folds)))


def fitted_copy(template: Any, data: Training, as_y: Any = np.asarray) -> Any:
    """A clone fitted on `data`, with its weights and groups. `as_y` gives it the `Targets` in its form."""
    weighing = {"sample_weight": data.weights} if (data.weights != 1).any() else {}
    return fit_with_groups(clone(template), data.X, as_y(data.targets), data.groups, **weighing)
