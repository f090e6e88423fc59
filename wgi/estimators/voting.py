"""The voting baseline."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from wgi.core._engine.limits import require_memory
from wgi.core._engine.passes import collect
from wgi.core._engine.segments import uniform_weights
from wgi.core.bags import Bags, BagsLike
from wgi.core.labels import checked_sample_weight, encode_labels, without_weightless
from wgi.core.types import Floats
from wgi.estimators.base import (
    BagEstimator,
    ScoringClassifier,
    checks_labels,
    class_scores,
    decide,
    require_moderate,
    two_as_one,
)
from wgi.estimators.integrator import fill_with
from wgi.estimators.linear import LinearClassifier

# Small enough never to outweigh one vote.
_TIE_BREAK = 1e-9


class InstanceVoting(ScoringClassifier, BagEstimator):
    """Train `classifier` on instances that take their bag's label; a bag gets its commonest prediction.

    The scores are shares of the vote, and the instances' own scores break ties. None means logistic.
    """

    def __init__(self, classifier: Any = None, *, task: str | None = None) -> None:
        self.classifier = classifier
        self.task = task

    @checks_labels
    def fit(self, X: BagsLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        bags = self._fit_bags(X)
        classes, codes = encode_labels(y, len(bags))
        require_memory(
            3.0 * bags.n_instances * (bags.n_features + len(classes)),
            f"Voting over {bags.n_instances:,} instances",
            "The methods mean, mean-var, lda and joint stream the instances instead.",
        )
        weights = checked_sample_weight(sample_weight, codes, classes)
        weights, bags, codes = without_weightless(weights, bags, codes)
        options = {} if (weights == 1).all() else {"sample_weight": np.repeat(weights, bags.sizes)}
        self.classifier_ = LinearClassifier() if self.classifier is None else clone(self.classifier)
        self.classifier_.fit(bags.load().instances, np.repeat(classes[codes], bags.sizes), **options)
        self.classes_ = classes
        return self

    def instance_contributions(self, X: BagsLike) -> Floats:
        """Each instance's share of each score: (N, scores)."""
        bags = self._new_bags(X)
        return collect(partial(fill_with, self._shares), bags, (self._n_scores,), row_an_instance=True)

    def predict_proba(self, X: BagsLike) -> Floats:
        """Each class's share of the votes. In a tie the predicted class leads by a trace."""
        bags = self._new_bags(X)
        winners = decide(self._scores(bags))
        shares = collect(partial(_sum_over_bags, self._votes), bags, (len(self.classes_),))
        leaders = shares.argmax(axis=1)
        tied = np.flatnonzero(leaders != winners)
        shares[tied, leaders[tied]] -= _TIE_BREAK
        shares[tied, winners[tied]] += _TIE_BREAK
        return shares

    @property
    def _n_scores(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _scores(self, X: BagsLike) -> Floats:
        bags = self._new_bags(X)
        require_moderate(bags)
        return collect(partial(_sum_over_bags, self._shares), bags, (self._n_scores,))

    def _votes(self, block: Bags) -> Floats:
        predicted = np.asarray(self.classifier_.predict(block.instances))
        return (predicted[:, None] == self.classes_) * uniform_weights(block)[:, None]

    def _shares(self, block: Bags) -> Floats:
        leaning = np.tanh(class_scores(self.classifier_, block.instances)) * uniform_weights(block)[:, None]
        return two_as_one(self._votes(block)) + _TIE_BREAK * leaning


def _sum_over_bags(function: Any, block: Bags, out: Floats) -> None:
    out[:] = np.add.reduceat(function(block), block.offsets[:-1])
