"""`auto`: several views of a bag, each tuned and then blended by validation inside the training data."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.pipeline import Pipeline, make_pipeline

from wgi.core._engine.limits import require_memory
from wgi.core._engine.process_state import blas_threads
from wgi.core._engine.segments import uniform_weights
from wgi.core.bags import Bags, BagsLike
from wgi.core.labels import checked_weights, encode_labels, without_weightless
from wgi.core.logistic import probabilities
from wgi.core.targets import Targets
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
    fit_weighted,
    require_moderate,
    two_as_one,
)
from wgi.estimators.kernel_ridge import KernelRidgeClassifier
from wgi.estimators.landmarks import KernelMean, NearestInstance
from wgi.estimators.validation import inner_folds
from wgi.methods.blending import blend

LOG_COV_FEATURES = 24
_FEW_BAGS = 1000
# Each path runs from the most regularised setting, so that each fit starts from the one before.
_LOGISTIC_PATH = ({"C": 0.01}, {"C": 0.1}, {"C": 1.0})
_SOFTMAX_PATH = ({"C": 0.03, "anchor": 1.0}, {"C": 0.3, "anchor": 3.0})


class _Part(NamedTuple):
    model: Any
    held_out: Floats
    settings: dict[str, float]
    # A part that scores all bags alike has held-out scores that show only which bags were left out.
    varies: bool


class AutoClassifier(ScoringClassifier, BagEstimator):
    """A blend of six classifiers, with nothing to tune. What it chooses may improve between releases.

    The parts are logistic regression on the mean and variance, softmax pooling, and a Gaussian-kernel
    classifier on each of the mean, the log-covariance, the kernel mean and the nearest-instance distances.
    Their held-out scores set the blend, which stays near a plain average unless the evidence favours some.
    Set `ordered` where a bag is a sequence. `class_weight` weighs the blend's loss.
    `robust` is `Standardize`'s.

    Fitted: `choices_`, a row for each part with its settings, held-out accuracy and share of the blend.
    """

    robust: bool = False

    def __init__(
        self,
        *,
        ordered: bool = False,
        class_weight: Any = None,
        random_state: int | None = 0,
        task: str | None = None,
        robust: bool = False,
    ) -> None:
        self.ordered, self.class_weight, self.random_state = ordered, class_weight, random_state
        self.task, self.robust = task, robust

    @checks_labels
    def fit(
        self,
        X: BagsLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        bags = self._fit_bags(X)
        classes, codes = encode_labels(y, len(bags))
        costs = bag_weights(Targets.of(y, len(bags)), self.class_weight, sample_weight)
        weights = checked_weights(sample_weight, len(bags))
        groups = None if groups is None else np.asarray(groups)
        if groups is not None and len(groups) != len(bags):
            raise ValueError(f"there are {len(bags)} bags but {len(groups)} groups entries")
        require_memory(
            _peak_values(bags, len(classes)),
            f"The auto method on {len(bags):,} bags of {bags.n_instances:,} instances in all",
            "Choose mean-var, lda or joint, which stream the instances.",
        )
        position = [AppendPosition()] if self.ordered else []
        self.prepare_ = make_pipeline(*position, Standardize(robust=self.robust))
        with blas_threads(len(bags) ** 2), config_context(transform_output="default"):
            for step in self.prepare_:
                bags = fit_weighted(step, bags, None, weights).transform(bags)
            weights, bags, codes, costs, groups = without_weightless(weights, bags, codes, costs, groups)
            parts = self._fit_parts(bags.load(), codes, weights, groups)

        held_out = np.array([part.held_out for part in parts.values()])
        seen = ~np.isnan(held_out).any(axis=(0, 2))
        varies = np.array([part.varies for part in parts.values()])
        self.blend_, shares = np.zeros(len(parts)), np.zeros(len(parts))
        if varies.any():
            blended = blend(held_out[np.ix_(varies, seen)], codes[seen], costs[seen])
            self.blend_[varies], self.intercept_, shares[varies] = blended
        else:
            self.intercept_ = two_as_one(np.log(np.bincount(codes, costs) / costs.sum())[None])[0]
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

    def _fit_parts(self, bags: Bags, codes: Ints, weights: Floats, groups: Array | None) -> dict[str, _Part]:
        seed = self.random_state
        folds = inner_folds(Targets.of(codes, len(bags)), groups, 5 if len(bags) <= _FEW_BAGS else 3, seed)

        def kernel_part(pool: Any, *before: Any) -> _Part:
            inputs = make_pipeline(*before).transform(bags) if before else bags
            rows = fit_weighted(pool, inputs, None, weights).transform(inputs)
            model = KernelRidgeClassifier(random_state=seed).fit(rows, codes, groups, weights)
            whole = Pipeline([*make_pipeline(*before, pool).steps, ("classify", model)])
            settings = {"gamma": model.gamma_, "ridge": model.ridge_}
            return _Part(whole, model.held_out_scores_, settings, _varies(rows))

        pool = GaussianIntegrator("mean_var").fit(bags, sample_weight=weights)
        linear = _tuned(LinearClassifier, _LOGISTIC_PATH, pool.transform(bags), codes, weights, folds)
        softmax = partial(PoolingClassifier, "mean", tol=1e-4, warm_start=True)
        return {
            "mean-var": linear._replace(model=make_pipeline(pool, linear.model)),
            "softmax": _tuned(softmax, _SOFTMAX_PATH, bags, codes, weights, folds),
            "mean, kernel": kernel_part(GaussianIntegrator("mean")),
            "log-cov, kernel": kernel_part(
                GaussianIntegrator("log_cov"),
                Standardize(max_features=LOG_COV_FEATURES)._fit_quietly(bags, weights),
            ),
            "kernel mean, kernel": kernel_part(KernelMean(random_state=seed)),
            "nearest, kernel": kernel_part(NearestInstance(random_state=seed)),
        }

    def _prepared(self, X: BagsLike) -> Bags:
        bags = self._new_bags(X)
        prepared = self.prepare_.transform(bags)
        require_moderate(prepared)
        return prepared

    def _scores(self, X: BagsLike) -> Floats:
        bags = self._prepared(X)
        scores = np.tile(self.intercept_, (len(bags), 1))
        with config_context(transform_output="default"):
            for weight, part in zip(self.blend_, self.parts_.values(), strict=True):
                if weight:
                    scores += weight * class_scores(part, bags)
        return scores

    def predict_proba(self, X: BagsLike) -> Floats:
        return probabilities(self._finite_scores(X))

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
    weights: Floats,
    folds: list[tuple[Ints, Ints]],
) -> _Part:
    """The model refitted at the setting on `path` whose held-out probabilities have the least Brier score."""
    n_classes = int(codes.max()) + 1
    held_out = np.full((len(path), len(codes), 1 if n_classes == 2 else n_classes), np.nan)
    for train, test in folds:
        model, inside, outside = make(), X[train], X[test]
        for scores, settings in zip(held_out, path, strict=True):
            model.set_params(**settings).fit(inside, codes[train], weights[train])
            scores[test] = class_scores(model, outside)
    truth = np.eye(n_classes)[codes]
    losses = [np.nansum(weights[:, None] * np.square(probabilities(scores) - truth)) for scores in held_out]
    best = int(np.argmin(losses))
    model = make().set_params(**path[best]).fit(X, codes, weights)
    return _Part(model, held_out[best].copy(), dict(path[best]), _varies(class_scores(model, X)))


def _varies(rows: Floats) -> bool:
    """For scores, or views of standardised bags, which are both of about unit size."""
    return bool(np.ptp(rows, axis=0).max() > 1e-6)


def _peak_values(bags: Bags, n_classes: int) -> float:
    """Copies of the instances, kernel matrices and their inputs, and scores and coefficients."""
    n, m = len(bags), bags.n_features + 3
    kernels = n * (8.0 * min(n, _FEW_BAGS) + 1600)
    return 7.0 * bags.n_instances * m + kernels + n_classes * (28.0 * n + 80.0 * m)


def _accuracy(scores: Floats, codes: Ints) -> float | None:
    return float(np.mean(decide(scores) == codes)) if len(codes) else None
