"""`weighted` without the low rank: the same model with plain ridge on the second moments.

It has the same start, moments, inner folds, held-out loss and rule of one standard error. Only the penalty on
W differs: the path raises the moments' scale beside the means', which weakens their ridge.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import wgi
from wgi.core.targets import Targets
from wgi.estimators.copies import join_copies
from wgi.estimators.held_out import best_on_path, held_out_scores
from wgi.estimators.training import Training
from wgi.estimators.validation import Fold, tuning_folds
from wgi.estimators.weighted import leading_whitening

# The moments' total variance over the means'. The first is the unweighted model.
SHARES = [0.0, *4.0 ** np.arange(-3, 9)]
_PATIENCE = 3
_MOST_EXPLICIT = 1000
_BAGS_A_BLOCK = 32


class RidgeMoments:
    def __init__(self, *, ordered: bool = False) -> None:
        self.control = wgi.make_method("weighted", ordered=ordered, max_strength=1)

    def fit(self, bags: wgi.Bags, y: Any) -> "RidgeMoments":
        scaled = self.control.fit(bags, y)[:-1].transform(bags).load()
        self.whitening = leading_whitening(scaled)
        moments, self.moment_features = _moment_features(self._whitened(scaled))
        means = wgi.integrate(scaled, "mean")
        self.unit = np.sqrt(means.var(axis=0).sum() / (moments.var(axis=0).sum() or 1.0))
        # As weights, since versions of scikit-learn name the penalty differently.
        costs = np.full(len(y), self.control[-1].C_)

        def path(fold: Fold) -> Iterator[Any]:
            model = _classifier()
            for share in SHARES:
                rows = self._joined(means, moments, share)
                model.fit(rows[fold.train], y[fold.train], costs[fold.train])
                yield None, model.decision_function(rows[fold.test]).reshape(len(fold.test), -1)

        targets = Targets.of(y, len(bags))
        data = Training.of(scaled, targets, None, join_copies(scaled))
        folds = tuning_folds(targets, data.groups, 0)
        candidates = held_out_scores(data, folds, map(path, folds))
        start = next(candidates)
        later = (one._replace(place=one.place - 1) for one in candidates)
        best, _ = best_on_path(later, lambda one: one.calibrated(1.0).loss, patience=_PATIENCE)
        self.share = SHARES[best.place + 1] if best and best.gain_over(start, 1.0) > 1 else 0.0
        self.model = _classifier().fit(self._joined(means, moments, self.share), y, costs)
        return self

    def predict(self, bags: wgi.Bags) -> Any:
        return self.model.predict(self._joined(*self._features(bags), self.share))

    def _joined(self, means: Any, moments: Any, share: float) -> Any:
        return np.hstack([means, np.sqrt(share) * self.unit * moments])

    def _whitened(self, bags: wgi.Bags) -> list[Any]:
        return [bag if self.whitening is None else self.whitening.whitened(bag) for bag in bags]

    def _features(self, bags: wgi.Bags) -> tuple[Any, Any]:
        scaled = self.control[:-1].transform(bags).load()
        return wgi.integrate(scaled, "mean"), self.moment_features(self._whitened(scaled))


def _classifier() -> LogisticRegression:
    return LogisticRegression(max_iter=20_000, warm_start=True)


def _moment_features(train: list[Any]) -> tuple[Any, Callable[[list[Any]], Any]]:
    """Rows for the training bags whose inner products are those of their Ā, and the same map for others."""
    if train[0].shape[1] ** 2 <= _MOST_EXPLICIT:
        return _flattened(train), _flattened
    values, vectors = np.linalg.eigh(_kernel(train, train))
    kept = values > 1e-6 * values.mean()
    roots = np.sqrt(values[kept])
    vectors = vectors[:, kept]
    return vectors * roots, lambda bags: _kernel(bags, train) @ (vectors / roots)


def _flattened(bags: list[Any]) -> Any:
    return np.array([np.append(bag.T @ bag, bag.sum(axis=0)) / len(bag) for bag in bags])


def _kernel(first: list[Any], second: list[Any]) -> Any:
    """⟨Āᵢ, Āⱼ⟩, which is the mean of g (g + 1) over the inner products g of their instances."""

    def part(left: Any, to_left: Any, right: Any, to_right: Any) -> Any:
        inner = left @ right.T
        return to_left @ (inner * (inner + 1)) @ to_right.T

    columns = list(_blocks(second))
    return np.block([[part(*row, *column) for column in columns] for row in _blocks(first)]).astype(float)


def _blocks(bags: list[Any]) -> Iterator[tuple[Any, Any]]:
    """A few bags' instances in float32, and the matrix that averages them by bag."""
    for start in range(0, len(bags), _BAGS_A_BLOCK):
        sizes = np.array([len(bag) for bag in bags[start : start + _BAGS_A_BLOCK]])
        averaging = np.repeat(np.diag(1 / sizes), sizes, axis=1)
        yield np.vstack(bags[start : start + _BAGS_A_BLOCK], dtype=np.float32), averaging.astype(np.float32)
