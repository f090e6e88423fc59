"""The voting baseline."""

from copy import copy
from functools import partial
from typing import Any, ClassVar

import numpy as np

from wgi.core._engine.limits import require_memory
from wgi.core._engine.segments import uniform_weights
from wgi.core.bags import Bags, BagsLike
from wgi.core.types import Array, Floats
from wgi.estimators.base import Model, ScoringClassifier, ScoringRegressor, require_moderate, rows_by_block
from wgi.estimators.held_out import fitted_copy
from wgi.estimators.inspection import class_scores, decide, holds_out, n_outputs, two_as_one
from wgi.estimators.linear import LinearClassifier, LinearRegressor
from wgi.estimators.parameters import parameters
from wgi.estimators.training import Training

# Small enough never to outweigh one vote.
_TIE_BREAK = 1e-9
_FEWEST_TO_HOLD_OUT = 3


@parameters(positional=1)
class _ByInstance(Model):
    """Instances take their bag's target, and a bag's score is the sum of its instances' shares."""

    _DEFAULT: ClassVar[type]

    classifier: Any = None
    task: str | None = None

    @property
    def _template(self) -> Any:
        return self._DEFAULT() if self.classifier is None else self.classifier

    @property
    def _holds_out(self) -> bool:
        return holds_out(self._template)

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        """The instances take their bag's target, as it was given, and its weight and group."""
        targets = self._fit_targets(y, len(bags))
        require_memory(
            3.0 * bags.n_instances * (bags.n_features + len(targets.names)),
            f"Voting over {bags.n_instances:,} instances",
            "The methods mean, mean-var, lda and joint stream the instances instead.",
        )
        data = Training.of(bags, targets, weights, groups)
        owners = np.repeat(np.arange(len(data.X)), data.X.sizes)
        template = self._template
        instances = Training(
            X=data.X.load().instances,
            targets=data.targets[owners],
            weights=data.weights[owners],
            costs=data.costs[owners],
            groups=None if data.groups is None else data.groups[owners],
            units=data.units,
        )
        if data.groups is None and holds_out(template) and len(data.X) >= _FEWEST_TO_HOLD_OUT:
            # Its folds must hold out whole bags.
            instances = instances._replace(groups=owners)
        # Our own classifiers learn the task from the targets.
        self.classifier_ = fitted_copy(
            template, instances, copy if isinstance(template, Model) else np.asarray
        )

    def instance_contributions(self, X: BagsLike) -> Floats:
        """Compute each instance's share of each score. A bag's shares add up to its score.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_instances, n_scores)
            A row for each instance, bag after bag.
        """
        return rows_by_block(self._shares, self._new_input(X), self._n_scores, row_an_instance=True)

    @property
    def _n_scores(self) -> int:
        return 1 if self.task_ == "classification" and n_outputs(self) == 2 else n_outputs(self)

    def _scores(self, bags: Bags) -> Floats:
        require_moderate(bags)
        return rows_by_block(partial(_sum_over_bags, self._shares), bags, self._n_scores)

    def _shares(self, block: Bags) -> Floats:
        return class_scores(self.classifier_, block.instances) * uniform_weights(block)[:, None]


class InstanceAveraging(ScoringRegressor, _ByInstance):
    """`InstanceVoting` for numbers: a bag gets the mean of its instances' predictions. None means ridge."""

    _DEFAULT = LinearRegressor


class InstanceVoting(ScoringClassifier, _ByInstance):
    """The voting baseline: classify the instances, and give a bag their commonest prediction.

    In training, each instance takes its bag's label. The scores are fractions of the vote, and the instances'
    own scores break ties. Several labels get a vote each.

    Parameters
    ----------
    classifier : estimator, optional
        A classifier of vectors. By default `LinearClassifier()`, which is logistic regression.
    task : {"classification", "multilabel"}, optional
        By default a matrix y is several labels, and numbers are classes unless most are distinct.

    Attributes
    ----------
    classifier_ : estimator
        A fitted copy of `classifier`.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes, or the names of the labels.
    """

    _DEFAULT = LinearClassifier

    def predict_proba(self, X: BagsLike) -> Floats:
        """Compute each class's fraction of the votes.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_bags, n_classes) or (n_bags, n_labels)
            In a tie, the predicted class leads by a trace.
        """
        bags = self._new_input(X)
        scores = self._scores(bags)
        if self.task_ == "multilabel":
            return np.clip((1 + scores) / 2, 0.0, 1.0)
        winners = decide(scores)
        votes = rows_by_block(partial(_sum_over_bags, self._votes), bags, len(self.classes_))
        leaders = votes.argmax(axis=1)
        tied = np.flatnonzero(leaders != winners)
        votes[tied, leaders[tied]] -= _TIE_BREAK
        votes[tied, winners[tied]] += _TIE_BREAK
        return votes

    def _votes(self, block: Bags) -> Floats:
        """For each class; or, for each label, those for it less those against."""
        predicted = np.asarray(self.classifier_.predict(block.instances))
        votes = 2 * predicted - 1 if self.task_ == "multilabel" else predicted[:, None] == self.classes_
        return votes * uniform_weights(block)[:, None]

    def _shares(self, block: Bags) -> Floats:
        leaning = np.tanh(class_scores(self.classifier_, block.instances)) * uniform_weights(block)[:, None]
        votes = self._votes(block)
        return (votes if self.task_ == "multilabel" else two_as_one(votes)) + _TIE_BREAK * leaning


def _sum_over_bags(function: Any, block: Bags) -> Floats:
    return np.add.reduceat(function(block), block.offsets[:-1])
