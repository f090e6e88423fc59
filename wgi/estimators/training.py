"""The checked data that a model is trained on."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wgi.core.errors import InputError
from wgi.core.labels import class_key
from wgi.core.targets import Targets, Units
from wgi.core.types import Array, Floats


class Training(NamedTuple):
    """The bags or rows of some weight, with their targets, and the `units` that lead back to the user's.

    `weights` are their own, and `costs` are those times their class's.
    """

    X: Any
    targets: Targets
    weights: Floats
    costs: Floats
    groups: Array | None
    units: Units

    @staticmethod
    def of(
        X: Any, targets: Targets, sample_weight: Any, groups: Array | None, class_weight: Any = None
    ) -> "Training":
        """Leave out the bags of weight 0. The targets stay as they are."""
        weights = targets.checked_weights(sample_weight)
        costs = bag_weights(targets, class_weight, weights)
        n_scores = targets.n_scores
        units = Units(learned=np.ones(n_scores, bool), scale=np.ones(n_scores), offset=np.zeros(n_scores))
        data = Training(X, targets, weights, costs, groups, units)
        return data if weights.all() else data.subset(weights > 0)

    def subset(self, bags: Array | slice) -> "Training":
        groups = None if self.groups is None else self.groups[bags]
        return Training(
            self.X[bags], self.targets[bags], self.weights[bags], self.costs[bags], groups, self.units
        )

    def normalized(self) -> "Training":
        """With weights and costs of mean 1, for which the grids of C were made.

        A C for the result is `costs.mean()` times the C that does the same for these data.
        """
        return self._replace(weights=self.weights / self.weights.mean(), costs=self.costs / self.costs.mean())

    def in_given_units(self, scores: Floats) -> Floats:
        """Scores for `targets`, (n_bags, n_scores), as scores for those that the user gave."""
        return self.units.restored(scores.T, 0 * self.units.scale)[0].T + self.units.offset


def bag_weights(targets: Targets, class_weight: Any, sample_weight: ArrayLike | None) -> Floats:
    """Each bag's own weight times its class's."""
    weights = targets.checked_weights(sample_weight)
    if class_weight is None:
        return weights
    if targets.task != "classification":
        raise InputError(f"class_weight needs one class a bag: for {targets.task}, give sample_weight")
    classes = targets.names
    codes = targets.values
    if isinstance(class_weight, dict):
        # Labels read from a file are text, and so are the keys of JSON. As a key, True is also 1.
        places = {
            key: place for place, name in enumerate(classes.tolist()) for key in (name, class_key(name))
        }
        factors = np.ones(len(classes))
        for name, factor in class_weight.items():
            place = places.get(name, places.get(class_key(name)))
            if place is None:
                raise InputError(f"class_weight names {name!r}, which is not among the labels")
            factors[place] = factor
    elif isinstance(class_weight, str) and class_weight == "balanced":
        factors = weights.sum() / (len(classes) * np.bincount(codes, weights))
    else:
        raise InputError(f'class_weight must be "balanced", a dict or None, not {class_weight!r}')
    return targets.checked_weights(weights * factors[codes])
