"""`auto`: several views of a bag, blended by validation inside the training data."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.pipeline import Pipeline, make_pipeline

from wgi.core._engine.limits import require_memory
from wgi.core._engine.passes import accumulate
from wgi.core._engine.process_state import blas_threads
from wgi.core._engine.progress import stage
from wgi.core._engine.sampling import thinned
from wgi.core._engine.segments import uniform_weights
from wgi.core.bags import EAGER_VALUES, Bags, BagsLike
from wgi.core.checks import check_count
from wgi.core.labels import without_weightless
from wgi.core.targets import Targets
from wgi.core.types import Array, Floats
from wgi.estimators import GaussianIntegrator, HalfWhiten, MixedLift, PoolingClassifier
from wgi.estimators.base import Model, ScoringClassifier, ScoringRegressor, require_moderate
from wgi.estimators.held_out import constant_scores
from wgi.estimators.inspection import class_scores, decide, final_step, seeded, takes_bags, unwrap
from wgi.estimators.joint_svm import can_hide_instances
from wgi.estimators.kernel_ridge import KernelRidgeClassifier, KernelRidgeRegressor
from wgi.estimators.landmarks import KernelMean, NearestInstance
from wgi.estimators.lifts import KERNEL_FEATURES
from wgi.estimators.parameters import parameters
from wgi.estimators.pooling import PoolingRegressor, tol_for
from wgi.estimators.preprocessing import AppendPosition, BagTransformer, Standardize
from wgi.estimators.training import Training
from wgi.estimators.weighted import WeightedClassifier, WeightedRegressor
from wgi.methods.blending import blend
from wgi.methods.catalogue import LIFTED_FEATURES, LOG_COV_FEATURES

_KERNEL_CENTRES = 1000
# Of a part's parameters or fitted choices, those that `choices_` reports.
_SETTINGS = ("C", "anchor", "gamma", "ridge")
# The softmax part's C. Weights that single out rare instances are costly, so where bags can hide any, C rises
# within its range until its total over the bags can pay for them.
_SOFTMAX_TOTAL_C = 50.0
_SOFTMAX_C_RANGE = (0.03, 0.3)
# Of streamed bags, landmarks and projections are fitted on a sample of this fraction of `max_held_values`,
# and all parts but softmax see only the leading principal components.
_SAMPLED_FRACTION = 0.25
_STREAMED_FEATURES = 64
# How many copies a fit makes of the instances that it holds: of all, or of a sample.
_HELD_COPIES = 3.0
_SAMPLE_COPIES = 6.0


def _parts(data: Training, seed: int | None) -> dict[str, Any]:
    """Each part by name: a model that gives held-out scores, after any steps that make its view of a bag.

    The blend sets each part's scale, so one middling setting does as well as a search, in half the time.
    """
    is_regression = data.targets.task == "regression"
    weighted = WeightedRegressor if is_regression else WeightedClassifier
    pooling = PoolingRegressor if is_regression else PoolingClassifier
    kernel = KernelRidgeRegressor if is_regression else KernelRidgeClassifier
    C = _SOFTMAX_C_RANGE[0]
    if can_hide_instances(data.X):
        C = np.clip(_SOFTMAX_TOTAL_C / data.weights.sum(), *_SOFTMAX_C_RANGE)
    # Each step on streamed bags is a pass over the disk, and the last ones change no score.
    tol = tol_for(data.X, 1e-4 if data.X.in_memory else 1e-3)
    project = Standardize(max_features=LOG_COV_FEATURES)
    parts: dict[str, list[Any]] = {
        "lifted": [
            MixedLift(n_leading=LIFTED_FEATURES),
            HalfWhiten(n_whitened=LIFTED_FEATURES),
            weighted(ridge=1.0, n_moments=LIFTED_FEATURES + 1, tol=5e-2),
        ],
        "softmax": [pooling("mean", C=float(C), anchor=1.0, tol=tol, init="spectral")],
        "log-cov, kernel": [project, GaussianIntegrator("log_cov"), kernel()],
        "kernel mean, kernel": [KernelMean(), kernel()],
        "nearest, kernel": [NearestInstance(), kernel()],
    }
    return {name: seeded(_chain(*steps), seed) for name, steps in parts.items()}


@parameters()
class _Auto(Model):
    ordered: bool = False
    class_weight: Any = None
    random_state: int | None = 0
    task: str | None = None
    robust: bool = False
    max_held_values: int = 1 << 25

    _holds_out = True
    _gives_log_odds = True

    def _fit(self, bags: Bags, y: Any, weights: Floats, groups: Array | None) -> None:
        """Fit each part, and blend them by their held-out scores."""
        data = self._training(bags, y, weights, groups).normalized()
        n_values = data.X.n_instances * data.X.n_features
        n_held = n_values
        if n_values > check_count("max_held_values", self.max_held_values):
            n_held = int(_SAMPLED_FRACTION * self.max_held_values)
        require_memory(
            _peak_values(bags, n_held, len(data.targets.names)),
            f"The auto method on {len(bags):,} bags of {bags.n_instances:,} instances in all",
            "Lower max_held_values, or choose mean-var, lda, joint or softmax, which hold less for each bag.",
        )
        position = [AppendPosition()] if self.ordered else []
        steps = [*position, Standardize(robust=self.robust)]
        self.prepare_ = make_pipeline(*steps)
        # Bags cannot overflow once their own spread has scaled them, and each check would be a pass.
        with blas_threads(len(bags) ** 2), config_context(transform_output="default", assume_finite=True):
            with stage("scaling"):
                for step in steps:
                    bags = step.fit_transform(bags, y, sample_weight=weights)
            _, bags = without_weightless(weights, bags)
            held_out, varies = self._fit_parts(data._replace(X=bags), n_held)
        self._fit_blend(held_out, varies, data)

    def _fit_parts(self, data: Training, n_held: int) -> tuple[Floats, Array]:
        """Their held-out scores (parts, n, scores), and for each whether it tells any bags apart.

        They learn `data.targets`, whose numbers are standardised.
        """
        bags = data.X
        self.reduce_: Standardize | None = None
        if bags.n_instances * bags.n_features <= self.max_held_values:
            bags = bags.load()
            sample = bags
        else:
            most = max(1, n_held // (len(bags) * bags.n_features))
            with stage("sampling"):
                sample = thinned(bags, most, np.random.default_rng(self.random_state))
            if bags.n_features > _STREAMED_FEATURES:
                self.reduce_ = Standardize(max_features=_STREAMED_FEATURES)
                _fit_step(self.reduce_, sample, data)
        self.parts_ = _parts(data._replace(X=bags), self.random_state)
        reduced = self._reduced(bags)
        sample = self._reduced(sample).load()
        found = {}
        pooled = {}
        for name, part in self.parts_.items():
            *steps, model = unwrap(part).steps
            with stage(name):
                seen = _fit_view(steps, reduced, sample, data) if steps else bags
                if takes_bags(model):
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
        self.blend_ = np.zeros(len(varies))
        fractions = np.zeros(len(varies))
        intercept = constant_scores(data.targets, data.costs)
        # A part that scores all bags alike has held-out scores that show only which bags were left out.
        if varies.any():
            blended = blend(held_out[np.ix_(varies, seen)], data.targets[seen], data.costs[seen])
            self.blend_[varies], intercept, fractions[varies] = blended
        mixing, self.intercept_ = data.units.restored(np.eye(len(intercept)), intercept)
        # From the parts' scores to the user's, for labels and numbers: (scores, learned scores).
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

    def _prepared(self, bags: Bags) -> Bags:
        prepared = self.prepare_.transform(bags)
        require_moderate(prepared)
        return prepared

    def _scores(self, bags: Bags) -> Floats:
        bags = self._prepared(bags)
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
        bags = self._prepared(self._new_input(X))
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
        bags = self._prepared(self._new_input(X))
        is_used = dict(zip(self.parts_, self.blend_, strict=True))["softmax"] > 0
        return self.parts_["softmax"].instance_weights(bags) if is_used else uniform_weights(bags)[:, None]


class AutoClassifier(ScoringClassifier, _Auto):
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
    max_held_values : int, default=2**25
        Bags of more numbers than this are streamed. Landmarks are then drawn from a sample, and all parts but
        softmax see only 64 principal components.

    Attributes
    ----------
    choices_ : list of dict
        A row for each part, with its settings, held-out accuracy and share of the blend.
    """


class AutoRegressor(ScoringRegressor, _Auto):
    """`AutoClassifier` for numbers: the same parts under the squared loss, each with its `held_out_r2`."""


def _chain(*steps: Any) -> Any:
    return Pipeline([*make_pipeline(*steps[:-1]).steps, ("classify", steps[-1])]) if steps[1:] else steps[0]


def _fit_view(steps: list[Any], bags: Bags, sample: Bags, data: Training) -> Bags:
    """Fit the `steps`, the first on a `sample` of the instances. Returns the bags, short of any pooling."""
    for step in steps:
        _fit_step(step, sample, data)
        if isinstance(step, BagTransformer):
            bags = step.transform(bags)
            sample = bags
    return bags


def _fit_step(step: Any, sample: Bags, data: Training) -> None:
    step.fit(sample, data.targets.labels, data.weights)
    if isinstance(step, Standardize):
        # The first scaling has dealt with extremes. Here a rare instance that the sample lacks would be one.
        step.fences_ = None


def _fit_model(model: Model, X: Any, data: Training) -> tuple[Floats, bool]:
    own = model._training(model._fit_input(X), data.targets, data.weights, data.groups)
    held_out = model._train_held_out(own)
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


def _peak_values(bags: Bags, n_held: int, n_classes: int) -> float:
    """A measured bound on the numbers that a fit holds at once, given `n_held` of the bags' own."""
    n = len(bags)
    width = bags.n_features + 3
    is_streamed = n_held < bags.n_instances * bags.n_features
    copies = _SAMPLE_COPIES if is_streamed else _HELD_COPIES
    instances = copies * width * n_held / bags.n_features + 6.0 * n * width
    # The kernel matrices, and their inputs.
    kernels = n * (8.0 * min(n, _KERNEL_CENTRES) + 1600)
    # The lifted instances if they are few, each bag's triangle of moments, and each class's matrices.
    n_lifted = min(LIFTED_FEATURES, KERNEL_FEATURES + width) + 1
    lifted = 2.0 * min((n_lifted + width) * bags.n_instances, EAGER_VALUES)
    lifted += n_lifted**2 * (n + 12.0 * n_classes)
    scores_and_coefficients = n_classes * (28.0 * n + 80.0 * width)
    return instances + max(kernels, lifted) + scores_and_coefficients


def _held_out_quality(scores: Floats, targets: Targets) -> dict[str, float | None]:
    """The fraction of right classes or labels, or R²; None where no bag could be held out."""
    if targets.task == "regression":
        r2 = float(1 - np.square(scores - targets.matrix).mean()) if len(targets) else None
        return {"held_out_accuracy": None, "held_out_r2": r2}
    if not len(targets):
        return {"held_out_accuracy": None}
    predicted = scores >= 0 if targets.task == "multilabel" else decide(scores)
    return {"held_out_accuracy": float(np.mean(predicted == targets.values))}
