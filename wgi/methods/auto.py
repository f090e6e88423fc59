"""`auto`: several views of a bag, blended by validation inside the training data."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.pipeline import Pipeline, make_pipeline

from wgi.core._engine.limits import require_memory
from wgi.core._engine.passes import accumulate
from wgi.core._engine.process_state import blas_threads, ignoring_warnings
from wgi.core._engine.progress import stage
from wgi.core._engine.sampling import thinned
from wgi.core._engine.segments import uniform_weights
from wgi.core.bags import Bags, BagsLike
from wgi.core.labels import checked_weights, without_weightless
from wgi.core.targets import Targets
from wgi.core.types import Array, Floats
from wgi.estimators import (
    AppendPosition,
    GaussianIntegrator,
    HalfWhiten,
    KernelLift,
    PoolingClassifier,
    Standardize,
)
from wgi.estimators.base import (
    BagEstimator,
    Scoring,
    ScoringClassifier,
    ScoringRegressor,
    Training,
    checks_labels,
    class_scores,
    decide,
    fit_weighted,
    require_moderate,
)
from wgi.estimators.kernel_ridge import KernelRidgeClassifier, KernelRidgeRegressor
from wgi.estimators.landmarks import KernelMean, NearestInstance
from wgi.estimators.pooling import PoolingRegressor
from wgi.estimators.tuned_joint import TunedJointRegressor, TunedJointSVM
from wgi.estimators.validation import kept_groups, tuning_folds
from wgi.methods.blending import blend, constant_scores
from wgi.solvers._common.starts import can_hide_instances

LOG_COV_FEATURES = 24
_KERNEL_CENTRES = 1000
# The blend sets each part's scale, so one middling setting does as well as a search, in half the time.
_LIFTED_SETTINGS = {"C": 3.0, "ridge": 2.0}
_SOFTMAX_SETTINGS = {"C": 0.03, "anchor": 1.0}
# Weights that single out rare instances are costly, and this total of C over the bags can pay for them.
_SEARCHING_COST, _LARGEST_C = 50.0, 0.3
# More numbers than this are streamed. Landmarks and projections are then fitted on a sample, and all parts
# but softmax see only the leading principal components.
_HELD_VALUES, _SAMPLED_VALUES, _STREAMED_FEATURES = 1 << 25, 1 << 23, 64


class _Part(NamedTuple):
    model: Any
    held_out: Floats
    settings: dict[str, float]
    # A part that scores all bags alike has held-out scores that show only which bags were left out.
    varies: bool


class _Auto(Scoring, BagEstimator):
    # The estimator for each kind of part.
    _MODELS: ClassVar[dict[str, Any]]
    # From the parts' scores to the user's, for labels and numbers: (scores, learned scores).
    mixing_: Floats | None = None
    robust: bool = False
    __metadata_request__fit: ClassVar = {"groups": True}
    reduce_: Standardize | None = None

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
        y: Any,
        groups: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        bags = self._fit_bags(X)
        data = self._training(bags, y, sample_weight)
        weights = checked_weights(sample_weight, len(bags))
        groups = kept_groups(groups, data.kept)
        require_memory(
            _peak_values(bags, len(data.targets.names)),
            f"The auto method on {len(bags):,} bags of {bags.n_instances:,} instances in all",
            "Choose mean-var, lda, joint or softmax, which hold less for each bag.",
        )
        position = [AppendPosition()] if self.ordered else []
        self.prepare_ = make_pipeline(*position, Standardize(robust=self.robust))
        with blas_threads(len(bags) ** 2), config_context(transform_output="default"):
            with stage("scaling"):
                for step in self.prepare_:
                    bags = fit_weighted(step, bags, None, weights).transform(bags)
            _, bags = without_weightless(weights, bags)
            parts = self._fit_parts(data._replace(X=bags), groups)
        self._fit_blend(parts, data)
        return self

    def _fit_blend(self, parts: dict[str, _Part], data: Training) -> None:
        held_out = np.array([part.held_out for part in parts.values()])
        seen = ~np.isnan(held_out).any(axis=(0, 2))
        varies = np.array([part.varies for part in parts.values()])
        self.blend_, shares = np.zeros(len(parts)), np.zeros(len(parts))
        intercept = constant_scores(data.targets, data.costs)
        if varies.any():
            blended = blend(held_out[np.ix_(varies, seen)], data.targets[seen], data.costs[seen])
            self.blend_[varies], intercept, shares[varies] = blended
        mixing, self.intercept_ = data.units.restored(np.eye(len(intercept)), intercept)
        self.mixing_ = None if self.task_ == "classification" else mixing
        self.parts_ = {name: part.model for name, part in parts.items()}
        self.choices_ = [
            {"part": name, "share": float(share)}
            | _held_out_quality(part.held_out[seen], data.targets[seen])
            | {"settings": part.settings}
            for (name, part), share in zip(parts.items(), shares, strict=True)
        ]

    def _fit_parts(self, data: Training, groups: Array | None) -> dict[str, _Part]:
        """Each part by name. They learn `data.targets`, whose numbers are standardised."""
        bags, seed, self.reduce_ = data.X, self.random_state, None
        if bags.n_instances * bags.n_features <= _HELD_VALUES:
            sample = bags = bags.load()
        else:
            most = max(1, _SAMPLED_VALUES // (len(bags) * bags.n_features))
            with stage("sampling"):
                sample = thinned(bags, most, np.random.default_rng(seed))
            if bags.n_features > _STREAMED_FEATURES:
                self.reduce_ = Standardize(max_features=_STREAMED_FEATURES)._fit_quietly(sample, data.weights)
        reduced, reduced_sample = data._replace(X=self._reduced(bags)), self._reduced(sample).load()
        return {
            "lifted": self._lifted_part(reduced, reduced_sample, groups),
            "softmax": self._softmax_part(data._replace(X=bags), sample, groups),
            **self._kernel_parts(reduced, reduced_sample, groups),
        }

    def _reduced(self, bags: Bags) -> Bags:
        """The bags as every part but softmax sees them."""
        return bags if self.reduce_ is None else self.reduce_.transform(bags)

    @stage("lifted")
    def _lifted_part(self, data: Training, sample: Bags, groups: Array | None) -> _Part:
        lift = fit_weighted(KernelLift(random_state=self.random_state), sample, None, data.weights)
        lifted = lift._lifted(data.X)
        whiten = fit_weighted(HalfWhiten(), lifted, None, data.weights)
        model = self._MODELS["lifted"](tol=5e-2, random_state=self.random_state, **_LIFTED_SETTINGS)
        with ignoring_warnings(".*w = 0"):
            model.fit(whiten.transform(lifted), data.targets, groups, data.weights)
        return _Part(
            _chain([lift, whiten], model), model._held_out, dict(_LIFTED_SETTINGS), bool(model.w_.any())
        )

    def _softmax_part(self, data: Training, sample: Bags, groups: Array | None) -> _Part:
        settings = dict(_SOFTMAX_SETTINGS)
        if can_hide_instances(data.X):
            settings["C"] = float(np.clip(_SEARCHING_COST / data.weights.sum(), settings["C"], _LARGEST_C))
        # Each step on streamed bags is a pass over the disk, and the last ones change no score.
        tol = 1e-4 if data.X.in_memory else 1e-3
        model = self._MODELS["pooling"]("mean", tol=tol, init="spectral", **settings)
        tests = [test for _, test in tuning_folds(data.targets, groups, self.random_state)]
        held_out = model._fit_with_folds(data.X, data.targets, data.weights, tests)
        return _Part(model, held_out, settings, _varies(class_scores(model, sample)))

    @stage("kernel views")
    def _kernel_parts(self, data: Training, sample: Bags, groups: Array | None) -> dict[str, _Part]:
        seed, weights = self.random_state, data.weights
        project = Standardize(max_features=LOG_COV_FEATURES)._fit_quietly(sample, weights)
        log_cov = fit_weighted(GaussianIntegrator("log_cov"), project.transform(data.X), None, weights)
        views = {
            "log-cov, kernel": [project, log_cov],
            "kernel mean, kernel": [fit_weighted(KernelMean(random_state=seed), sample, None, weights)],
            "nearest, kernel": [fit_weighted(NearestInstance(random_state=seed), sample, None, weights)],
        }
        pools = [make_pipeline(*steps).transform for steps in views.values()]
        parts = {}
        for (name, steps), rows in zip(views.items(), _in_one_pass(pools, data.X), strict=True):
            model = self._MODELS["kernel"](random_state=seed).fit(rows, data.targets, groups, weights)
            settings = {"gamma": model.gamma_, "ridge": model.ridge_}
            parts[name] = _Part(_chain(steps, model), model.held_out_scores_, settings, _varies(rows))
        return parts

    def _prepared(self, X: BagsLike) -> Bags:
        bags = self._new_bags(X)
        prepared = self.prepare_.transform(bags)
        require_moderate(prepared)
        return prepared

    def _scores(self, X: BagsLike) -> Floats:
        bags = self._prepared(X)
        with stage("scoring"):
            return _in_one_pass([self._blended_scores], bags)[0]

    def _blended_scores(self, bags: Bags) -> Floats:
        scores, reduced = np.tile(self.intercept_, (len(bags), 1)), self._reduced(bags)
        for weight, (name, part) in zip(self.blend_, self.parts_.items(), strict=True):
            if weight:
                own = weight * class_scores(part, bags if name == "softmax" else reduced)
                scores += own if self.mixing_ is None else own @ self.mixing_.T
        return scores

    def instance_importance(self, X: BagsLike) -> Floats:
        """Each instance's share of the part of each score that `lifted` and `softmax` supply: (N, scores).

        Where the blend leaves both out, it is the sum of their own shares.
        """
        bags, weights = self._prepared(X), dict(zip(self.parts_, self.blend_, strict=True))
        seen = {"lifted": self._reduced(bags), "softmax": bags}
        additive = [name for name in seen if name in weights]
        is_used = any(weights[name] for name in additive)
        with config_context(transform_output="default"):
            own = [_shares(self.parts_[name], seen[name]) for name in additive]
        shares = np.tensordot([weights[name] if is_used else 1.0 for name in additive], own, 1)
        return shares if self.mixing_ is None else shares @ self.mixing_.T

    def instance_weights(self, X: BagsLike) -> Floats:
        """The softmax part's weights, (N, 1); uniform if the blend leaves that part out."""
        bags = self._prepared(X)
        is_used = dict(zip(self.parts_, self.blend_, strict=True))["softmax"] > 0
        return self.parts_["softmax"].instance_weights(bags) if is_used else uniform_weights(bags)[:, None]


class AutoClassifier(ScoringClassifier, _Auto):
    """A blend of five classifiers, with nothing to tune. What it chooses may improve between releases.

    The parts are the `lifted` model, softmax pooling, and a Gaussian-kernel classifier on each of the
    log-covariance, the kernel mean and the nearest-instance distances.
    Their held-out scores set the blend, which stays near a plain average unless the evidence favours some.
    Set `ordered` where a bag is a sequence. `class_weight` weighs the blend's loss.
    `robust` is `Standardize`'s.

    Fitted: `choices_`, a row for each part with its settings, held-out accuracy and share of the blend.
    """

    _MODELS: ClassVar = {
        "lifted": TunedJointSVM,
        "pooling": PoolingClassifier,
        "kernel": KernelRidgeClassifier,
    }

    def predict_proba(self, X: BagsLike) -> Floats:
        return self._logistic_probabilities(X)


class AutoRegressor(ScoringRegressor, _Auto):
    """`AutoClassifier` for numbers: the same parts under the squared loss, each with its `held_out_r2`."""

    _MODELS: ClassVar = {
        "lifted": TunedJointRegressor,
        "pooling": PoolingRegressor,
        "kernel": KernelRidgeRegressor,
    }


def _chain(steps: list[Any], model: Any) -> Pipeline:
    return Pipeline([*make_pipeline(*steps).steps, ("classify", model)])


def _in_one_pass(functions: list[Callable[[Bags], Floats]], bags: Bags) -> list[Floats]:
    """Each function's rows for the bags. Bags that are not in memory are read once for all of them."""
    if bags.in_memory:
        return _applied(functions, bags)
    return accumulate(partial(_applied, functions), _stacked, bags, block_scale=8)


def _applied(functions: list[Callable[[Bags], Floats]], bags: Bags) -> list[Floats]:
    with config_context(transform_output="default"):
        return [function(bags) for function in functions]


def _stacked(first: list[Floats], second: list[Floats]) -> list[Floats]:
    return [np.vstack(pair) for pair in zip(first, second, strict=True)]


def _shares(part: Any, bags: Bags) -> Floats:
    if isinstance(part, Pipeline):
        part, bags = part[-1], part[:-1].transform(bags)
    return part.instance_contributions(bags)


def _varies(rows: Floats) -> bool:
    """For scores, or views of standardised bags, which are both of about unit size."""
    return bool(np.ptp(rows, axis=0).max() > 1e-6)


def _peak_values(bags: Bags, n_classes: int) -> float:
    """The instances or their sample, kernel matrices and their inputs, and scores and coefficients."""
    n, m = len(bags), bags.n_features + 3
    kernels = n * (8.0 * min(n, _KERNEL_CENTRES) + 1600)
    # 50 lifted features an instance, and their moments in full and by half.
    lifted = 100.0 * min(bags.n_instances, 200_000) + 3900.0 * n + 30_000.0 * n_classes
    instances = 3.0 * min(bags.n_instances * m, _HELD_VALUES) + 6.0 * n * m
    return instances + max(kernels, lifted) + n_classes * (28.0 * n + 80.0 * m)


def _held_out_quality(scores: Floats, targets: Targets) -> dict[str, float | None]:
    """The share of right classes or labels, or R²; None where no bag could be held out."""
    if targets.task == "regression":
        r2 = float(1 - np.square(scores - targets.matrix).mean()) if len(targets) else None
        return {"held_out_accuracy": None, "held_out_r2": r2}
    if not len(targets):
        return {"held_out_accuracy": None}
    predicted = scores >= 0 if targets.task == "multilabel" else decide(scores)
    return {"held_out_accuracy": float(np.mean(predicted == targets.values))}
