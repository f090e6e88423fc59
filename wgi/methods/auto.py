"""`auto`: several views of a bag, each tuned and then blended by validation inside the training data."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline, make_pipeline

from wgi.core.bags import Bags, BagsLike
from wgi.core.labels import encode_labels
from wgi.core.limits import require_memory
from wgi.core.logistic import probabilities
from wgi.core.process_state import blas_threads
from wgi.core.segments import uniform_weights
from wgi.core.types import Array, Floats, Ints
from wgi.estimators import (
    AppendPosition,
    GaussianIntegrator,
    LinearClassifier,
    PoolingClassifier,
    Standardize,
)
from wgi.estimators.base import (
    BagEstimator,
    ScoringClassifier,
    bag_weights,
    checks_labels,
    class_scores,
    decide,
)
from wgi.estimators.kernel_ridge import KernelRidgeClassifier
from wgi.estimators.landmarks import KernelMean, NearestInstance
from wgi.estimators.validation import inner_folds
from wgi.solvers.blending import blend

LOG_COV_FEATURES = 24
_FEW_BAGS = 1000
# Each path runs from the most regularised setting, so that each fit starts from the one before.
_LOGISTIC_PATH = ({"C": 0.01}, {"C": 0.1}, {"C": 1.0})
_SOFTMAX_PATH = ({"C": 0.03, "anchor": 1.0}, {"C": 0.3, "anchor": 3.0})


class _Part(NamedTuple):
    model: Any
    held_out: Floats
    settings: dict[str, float]


class AutoClassifier(ScoringClassifier, BagEstimator):
    """A blend of six classifiers, with nothing to tune. What it chooses may improve between releases.

    The parts are logistic regression on the mean and variance, softmax pooling, and a Gaussian-kernel
    classifier on each of the mean, the log-covariance, the kernel mean and the nearest-instance distances.
    Their held-out scores set the blend, which stays near a plain average unless the evidence favours some.
    Set `ordered` where a bag is a sequence. `class_weight` weighs the blend's loss.

    Fitted: `choices_`, a row for each part with its settings, held-out accuracy and share of the blend.
    """

    def __init__(
        self,
        *,
        ordered: bool = False,
        class_weight: Any = None,
        random_state: int | None = 0,
        task: str | None = None,
    ) -> None:
        self.ordered, self.class_weight, self.random_state = ordered, class_weight, random_state
        self.task = task

    @checks_labels
    def fit(self, X: BagsLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        bags = self._fit_bags(X)
        classes, codes = encode_labels(y, len(bags))
        weights = bag_weights(classes, codes, self.class_weight, None)
        require_memory(
            7.0 * bags.n_instances * (bags.n_features + 3) + 8.0 * len(bags) * min(len(bags), _FEW_BAGS),
            f"The auto method on {len(bags):,} bags of {bags.n_instances:,} instances in all",
            "Choose mean-var, lda or joint, which stream the instances.",
        )
        self.prepare_ = make_pipeline(*([AppendPosition()] if self.ordered else []), Standardize())
        with blas_threads(len(bags) ** 2):
            prepared = self.prepare_.fit_transform(bags).load()
            parts = self._fit_parts(prepared, codes, None if groups is None else np.asarray(groups))

        held_out = np.array([part.held_out for part in parts.values()])
        seen = ~np.isnan(held_out).any(axis=(0, 2))
        self.blend_, self.intercept_, shares = blend(held_out[:, seen], codes[seen], weights[seen])
        self.parts_ = {name: part.model for name, part in parts.items()}
        self.choices_ = [
            {
                "part": name,
                "share": float(share),
                "held_out_accuracy": _accuracy(part.held_out[seen], codes[seen]),
                "settings": part.settings,
            }
            for (name, part), share in zip(parts.items(), shares, strict=True)
        ]
        self.classes_ = classes
        return self

    def _fit_parts(self, bags: Bags, codes: Ints, groups: Array | None) -> dict[str, _Part]:
        seed = self.random_state
        folds = inner_folds(codes, groups, 5 if len(bags) <= _FEW_BAGS else 3, seed)

        def kernel_part(*pooling: Any) -> _Part:
            pool = make_pipeline(*pooling)
            model = KernelRidgeClassifier(random_state=seed).fit(pool.fit_transform(bags), codes, groups)
            whole = Pipeline([*pool.steps, ("classify", model)])
            return _Part(whole, model.held_out_scores_, {"gamma": model.gamma_, "ridge": model.ridge_})

        pool = GaussianIntegrator("mean_var")
        linear = _tuned(LinearClassifier, _LOGISTIC_PATH, pool.fit_transform(bags), codes, folds)
        return {
            "mean-var": linear._replace(model=make_pipeline(pool, linear.model)),
            "softmax": _tuned(
                lambda: PoolingClassifier("mean", tol=1e-4, warm_start=True),
                _SOFTMAX_PATH,
                bags,
                codes,
                folds,
            ),
            "mean, kernel": kernel_part(GaussianIntegrator("mean")),
            "log-cov, kernel": kernel_part(
                Standardize(max_features=LOG_COV_FEATURES), GaussianIntegrator("log_cov")
            ),
            "kernel mean, kernel": kernel_part(KernelMean(random_state=seed)),
            "nearest, kernel": kernel_part(NearestInstance(random_state=seed)),
        }

    def _prepared(self, X: BagsLike) -> Bags:
        bags = self._new_bags(X)
        return self.prepare_.transform(bags)

    def _scores(self, X: BagsLike) -> Floats:
        bags = self._prepared(X)
        scores = np.tile(self.intercept_, (len(bags), 1))
        for weight, part in zip(self.blend_, self.parts_.values(), strict=True):
            if weight:
                scores += weight * class_scores(part, bags)
        return scores

    def predict_proba(self, X: BagsLike) -> Floats:
        return probabilities(self._scores(X))

    def instance_weights(self, X: BagsLike) -> Floats:
        """The softmax part's weights, (N, 1); uniform if the blend leaves that part out."""
        bags = self._prepared(X)
        is_used = dict(zip(self.parts_, self.blend_, strict=True))["softmax"] > 0
        return self.parts_["softmax"].instance_weights(bags) if is_used else uniform_weights(bags)[:, None]


def _tuned(
    make: Callable[[], Any],
    path: Sequence[dict[str, float]],
    X: Any,
    codes: Ints,
    folds: list[tuple[Ints, Ints]],
) -> _Part:
    """The model refitted at the setting on `path` whose held-out probabilities have the least Brier score."""
    n_classes = int(codes.max()) + 1
    held_out = np.full((len(path), len(codes), 1 if n_classes == 2 else n_classes), np.nan)
    for train, test in folds:
        model, inside, outside = make(), X[train], X[test]
        for scores, settings in zip(held_out, path, strict=True):
            scores[test] = class_scores(model.set_params(**settings).fit(inside, codes[train]), outside)
    truth = np.eye(n_classes)[codes]
    best = int(np.argmin([np.nansum(np.square(probabilities(scores) - truth)) for scores in held_out]))
    return _Part(make().set_params(**path[best]).fit(X, codes), held_out[best], dict(path[best]))


def _accuracy(scores: Floats, codes: Ints) -> float | None:
    return float(np.mean(decide(scores) == codes)) if len(codes) else None
