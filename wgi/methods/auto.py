"""`auto`: several views of a bag, blended by validation inside the training data."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.pipeline import Pipeline, make_pipeline

from wgi.core._engine.limits import require_memory
from wgi.core._engine.passes import accumulate
from wgi.core._engine.process_state import blas_threads, ignoring_warnings, recording_warnings
from wgi.core._engine.progress import stage
from wgi.core._engine.sampling import thinned
from wgi.core._engine.segments import uniform_weights
from wgi.core.bags import Bags, BagsLike
from wgi.core.labels import checked_weights, without_weightless
from wgi.core.targets import Targets
from wgi.core.types import Array, Floats
from wgi.estimators import GaussianIntegrator, HalfWhiten, KernelLift, PoolingClassifier
from wgi.estimators.base import (
    BagEstimator,
    BagModel,
    LogOddsClassifier,
    ScoringRegressor,
    Training,
    checks_labels,
    class_scores,
    decide,
    final_step,
    fit_weighted,
    require_moderate,
    seeded,
    unwrap,
)
from wgi.estimators.held_out import SelfValidating
from wgi.estimators.kernel_ridge import KernelRidgeClassifier, KernelRidgeRegressor
from wgi.estimators.landmarks import KernelMean, NearestInstance
from wgi.estimators.parameters import parameters
from wgi.estimators.pooling import PoolingRegressor, tol_for
from wgi.estimators.preprocessing import AppendPosition, BagTransformer, Standardize
from wgi.estimators.tuned_joint import TunedJointRegressor, TunedJointSVM
from wgi.methods.blending import blend, constant_scores
from wgi.methods.catalogue import LOG_COV_FEATURES
from wgi.solvers._common.starts import can_hide_instances

_KERNEL_CENTRES = 1000
# Of a part's parameters or fitted choices, those that `choices_` reports.
_SETTINGS = ("C", "anchor", "gamma", "ridge")
# The softmax part's C. Weights that single out rare instances are costly, so where bags can hide any, C rises
# within its range until its total over the bags can pay for them.
_SOFTMAX_TOTAL_C = 50.0
_SOFTMAX_C_RANGE = (0.03, 0.3)
# More numbers than this are streamed. Landmarks and projections are then fitted on a sample, and all parts
# but softmax see only the leading principal components.
_HELD_VALUES = 1 << 25
_SAMPLED_VALUES = 1 << 23
_STREAMED_FEATURES = 64


def _parts(data: Training, seed: int | None) -> dict[str, Any]:
    """Each part by name: a `SelfValidating` estimator, alone or after the steps that make its view of a bag.

    The blend sets each part's scale, so one middling setting does as well as a search, in half the time.
    """
    joint, pooling, kernel = (
        (TunedJointRegressor, PoolingRegressor, KernelRidgeRegressor)
        if data.targets.task == "regression"
        else (TunedJointSVM, PoolingClassifier, KernelRidgeClassifier)
    )
    C = np.clip(can_hide_instances(data.X) * _SOFTMAX_TOTAL_C / data.weights.sum(), *_SOFTMAX_C_RANGE)
    # Each step on streamed bags is a pass over the disk, and the last ones change no score.
    tol = tol_for(data.X, 1e-4 if data.X.in_memory else 1e-3)
    project = Standardize(max_features=LOG_COV_FEATURES)
    parts: dict[str, list[Any]] = {
        "lifted": [KernelLift(), HalfWhiten(), joint(C=3.0, ridge=2.0, tol=5e-2)],
        "softmax": [pooling("mean", C=float(C), anchor=1.0, tol=tol, init="spectral")],
        "log-cov, kernel": [project, GaussianIntegrator("log_cov"), kernel()],
        "kernel mean, kernel": [KernelMean(), kernel()],
        "nearest, kernel": [NearestInstance(), kernel()],
    }
    return {name: seeded(_chain(*steps), seed) for name, steps in parts.items()}


@parameters()
class _Auto(BagModel):
    # From the parts' scores to the user's, for labels and numbers: (scores, learned scores).
    mixing_: Floats | None = None
    reduce_: Standardize | None = None

    ordered: bool = False
    class_weight: Any = None
    random_state: int | None = 0
    task: str | None = None
    robust: bool = False

    @checks_labels
    def fit(self, X: BagsLike, y: Any, groups: Any = None, *, sample_weight: ArrayLike | None = None) -> Self:
        """Fit each part, and blend them by their held-out scores.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The training bags.
        y : array of shape (n_bags,) or (n_bags, n_scores)
            Classes, a 0/1 matrix of labels, or for a regressor numbers.
        groups : array of shape (n_bags,), optional
            Bags of one group, such as a patient's, stay on one side of each inner fold.
        sample_weight : array of shape (n_bags,), optional
            Each bag's weight in the loss. A weight of 0 leaves it out.

        Returns
        -------
        self
            The fitted model.
        """
        bags = self._fit_bags(X)
        data = self._training(bags, y, sample_weight, groups)
        weights = checked_weights(sample_weight, len(bags))
        require_memory(
            _peak_values(bags, len(data.targets.names)),
            f"The auto method on {len(bags):,} bags of {bags.n_instances:,} instances in all",
            "Choose mean-var, lda, joint or softmax, which hold less for each bag.",
        )
        position = [AppendPosition()] if self.ordered else []
        self.prepare_ = make_pipeline(*position, Standardize(robust=self.robust))
        # Bags cannot overflow once their own spread has scaled them, and each check would be a pass.
        with blas_threads(len(bags) ** 2), config_context(transform_output="default", assume_finite=True):
            with stage("scaling"):
                _, bags = without_weightless(weights, _fit_view(list(self.prepare_), bags, bags, weights))
            held_out, varies = self._fit_parts(data._replace(X=bags))
        self._fit_blend(held_out, varies, data)
        return self

    def _fit_parts(self, data: Training) -> tuple[Floats, Array]:
        """Their held-out scores (parts, n, scores), and for each whether it tells any bags apart.

        They learn `data.targets`, whose numbers are standardised.
        """
        bags = data.X
        self.reduce_ = None
        if bags.n_instances * bags.n_features <= _HELD_VALUES:
            sample = bags = bags.load()
        else:
            most = max(1, _SAMPLED_VALUES // (len(bags) * bags.n_features))
            with stage("sampling"):
                sample = thinned(bags, most, np.random.default_rng(self.random_state))
            if bags.n_features > _STREAMED_FEATURES:
                self.reduce_ = Standardize(max_features=_STREAMED_FEATURES)
                with recording_warnings():
                    self.reduce_.fit(sample, None, data.weights)
        self.parts_ = _parts(data._replace(X=bags), self.random_state)
        reduced = self._reduced(bags)
        sample = self._reduced(sample).load()
        found = {}
        pooled = {}
        for name, part in self.parts_.items():
            *steps, model = unwrap(part).steps
            with stage(name):
                # The scaling has warned of any outliers already.
                with recording_warnings():
                    seen = _fit_view(steps, reduced, sample, data.weights) if steps else bags
                if isinstance(model, BagEstimator):
                    found[name] = _fit_model(model, seen, data)
                else:
                    pooled[name] = part[:-1].transform
        with stage("kernel views"):
            for name, rows in zip(pooled, _in_one_pass(list(pooled.values()), reduced), strict=True):
                found[name] = _fit_model(self.parts_[name][-1], rows, data)
        held_out, varies = zip(*map(found.get, self.parts_), strict=True)
        return np.array(held_out), np.array(varies)

    def _fit_blend(self, held_out: Floats, varies: Array, data: Training) -> None:
        seen = ~np.isnan(held_out).any(axis=(0, 2))
        self.blend_, fractions = np.zeros((2, len(varies)))
        intercept = constant_scores(data.targets, data.costs)
        # A part that scores all bags alike has held-out scores that show only which bags were left out.
        if varies.any():
            blended = blend(held_out[np.ix_(varies, seen)], data.targets[seen], data.costs[seen])
            self.blend_[varies], intercept, fractions[varies] = blended
        mixing, self.intercept_ = data.units.restored(np.eye(len(intercept)), intercept)
        self.mixing_ = None if self.task_ == "classification" else mixing
        self.choices_ = [
            {"part": name, "share": float(fraction)}
            | _held_out_quality(scores[seen], data.targets[seen])
            | {"settings": _settings(final_step(part))}
            for (name, part), scores, fraction in zip(self.parts_.items(), held_out, fractions, strict=True)
        ]

    def _reduced(self, bags: Bags) -> Bags:
        """The bags as each part that makes a view of them sees them."""
        return bags if self.reduce_ is None else self.reduce_.transform(bags)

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
        scores = np.tile(self.intercept_, (len(bags), 1))
        reduced = self._reduced(bags)
        for weight, part in zip(self.blend_, self.parts_.values(), strict=True):
            if weight:
                own = weight * class_scores(part, reduced if isinstance(part, Pipeline) else bags)
                scores += own if self.mixing_ is None else own @ self.mixing_.T
        return scores

    def instance_importance(self, X: BagsLike) -> Floats:
        """Compute each instance's share of what the additive parts supply to each score.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_instances_in_all, n_scores)
            Where the blend leaves all those parts out, it is the sum of their own shares.
        """
        bags = self._prepared(X)
        parts = list(self.parts_.values())
        additive = np.flatnonzero([hasattr(final_step(part), "instance_contributions") for part in parts])
        with config_context(transform_output="default"):
            own = [self._shares(parts[place], bags) for place in additive]
        weights = self.blend_[additive]
        shares = np.tensordot(weights if weights.any() else np.ones_like(weights), own, 1)
        return shares if self.mixing_ is None else shares @ self.mixing_.T

    def _shares(self, part: Any, bags: Bags) -> Floats:
        seen = part[:-1].transform(self._reduced(bags)) if isinstance(part, Pipeline) else bags
        return final_step(part).instance_contributions(seen)

    def instance_weights(self, X: BagsLike) -> Floats:
        """Compute the softmax part's weights.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_instances_in_all, 1)
            They are uniform if the blend leaves that part out.
        """
        bags = self._prepared(X)
        is_used = dict(zip(self.parts_, self.blend_, strict=True))["softmax"] > 0
        return self.parts_["softmax"].instance_weights(bags) if is_used else uniform_weights(bags)[:, None]


class AutoClassifier(LogOddsClassifier, _Auto):
    """A blend of five classifiers, with nothing to tune. What it chooses may improve between releases.

    The parts are the `lifted` model, softmax pooling, and a Gaussian-kernel classifier on each of the
    log-covariance, the kernel mean and the nearest-instance distances.
    Their held-out scores set the blend, which stays near a plain average unless the evidence favours some.

    Parameters
    ----------
    ordered : bool, default=False
        Append each instance's position, for bags that are sequences.
    class_weight : "balanced" or dict, optional
        Weighs each class's bags in the blend's loss.
    random_state : int or None, default=0
        Seeds the landmarks and the inner folds.
    task : {"classification", "multilabel"}, optional
        By default a 0/1 matrix y is several labels, and anything else is classes.
    robust : bool, default=False
        Clip outliers, as `Standardize` does.

    Attributes
    ----------
    choices_ : list of dict
        A row for each part, with its settings, held-out accuracy and share of the blend.
    """


class AutoRegressor(ScoringRegressor, _Auto):
    """`AutoClassifier` for numbers: the same parts under the squared loss, each with its `held_out_r2`."""


def _chain(*steps: Any) -> Any:
    return Pipeline([*make_pipeline(*steps[:-1]).steps, ("classify", steps[-1])]) if steps[1:] else steps[0]


def _fit_view(steps: list[Any], bags: Bags, sample: Bags, weights: Floats) -> Bags:
    """Fit the `steps`, the first on a `sample` of the instances. Returns the bags, short of any pooling."""
    for step in steps:
        if isinstance(fit_weighted(step, sample, None, weights), BagTransformer):
            sample = bags = step.transform(bags)
    return bags


def _fit_model(model: SelfValidating, X: Any, data: Training) -> tuple[Floats, bool]:
    with ignoring_warnings(".*w = 0"):
        held_out = model._fit_held_out(X, data.targets, groups=data.groups, sample_weight=data.weights)
    # Scores are of about unit size. The first few bags nearly always settle it.
    return held_out, any(np.ptp(class_scores(model, some), axis=0).max() > 1e-6 for some in (X[:4], X))


def _settings(model: Any) -> dict[str, float]:
    found = {name: getattr(model, f"{name}_", getattr(model, name, None)) for name in _SETTINGS}
    return {name: value for name, value in found.items() if value is not None}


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


def _peak_values(bags: Bags, n_classes: int) -> float:
    """The instances or their sample, kernel matrices and their inputs, and scores and coefficients."""
    n = len(bags)
    m = bags.n_features + 3
    kernels = n * (8.0 * min(n, _KERNEL_CENTRES) + 1600)
    # 50 lifted features an instance, and their moments in full and by half.
    lifted = 100.0 * min(bags.n_instances, 200_000) + 3900.0 * n + 30_000.0 * n_classes
    instances = 5.0 * min(bags.n_instances * m, _HELD_VALUES) + 6.0 * n * m
    return instances + max(kernels, lifted) + n_classes * (28.0 * n + 80.0 * m)


def _held_out_quality(scores: Floats, targets: Targets) -> dict[str, float | None]:
    """The fraction of right classes or labels, or R²; None where no bag could be held out."""
    if targets.task == "regression":
        r2 = float(1 - np.square(scores - targets.matrix).mean()) if len(targets) else None
        return {"held_out_accuracy": None, "held_out_r2": r2}
    if not len(targets):
        return {"held_out_accuracy": None}
    predicted = scores >= 0 if targets.task == "multilabel" else decide(scores)
    return {"held_out_accuracy": float(np.mean(predicted == targets.values))}
