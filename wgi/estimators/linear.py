"""The linear classifiers and regressors behind one interface, whose fitted state is two arrays."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Perceptron, Ridge
from sklearn.svm import LinearSVC

from wgi.core._engine.limits import require_memory
from wgi.core._engine.process_state import blas_threads, ignoring_warnings
from wgi.core.bags import as_bags
from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.core.scaling import Spread
from wgi.core.types import Array, Floats
from wgi.estimators.base import Model, ScoringClassifier, ScoringRegressor
from wgi.estimators.copies import first_copies
from wgi.estimators.held_out import Path, best_on_path, held_out_scores
from wgi.estimators.least_squares import LeastSquaresClassifier
from wgi.estimators.parameters import parameters
from wgi.estimators.training import Training
from wgi.estimators.validation import Fold, tuning_folds
from wgi.solvers.losses import Squared

# From the strongest ridge on, which suits a hundred thousand standardised columns of noise.
_RIDGE_CS = np.logspace(-6, 2, 17)
# The best ridge hardly depends on the number of rows, so no more than these choose it.
_MOST_VALIDATING_ROWS = 10_000


class _Copies(NamedTuple):
    """How many copies a fit holds of the rows, and of the coefficients."""

    rows: int = 4
    coefficients: int = 4


# L-BFGS keeps twenty past vectors and more.
_COPIES = {"logistic": _Copies(3, 40), "fisher": _Copies(7, 4), "ridge": _Copies(7, 40)}


@parameters(positional=1)
class _Linear(Model):
    _takes_bags = False
    _KINDS: ClassVar[tuple[str, ...]]
    kind: str
    C: float | None = 1.0
    standardize: bool = True

    def check_kind(self) -> Self:
        """Refuse an unknown `kind` now, rather than in `fit`.

        Returns
        -------
        self
            The estimator.
        """
        if not isinstance(self.kind, str) or self.kind not in self._KINDS:
            purpose = " for regression" if isinstance(self, ScoringRegressor) else ""
            raise InputError(
                f"unknown classifier {self.kind!r}{purpose}: choose from {', '.join(self._KINDS)}"
            )
        return self

    def _train(self, data: Training) -> None:
        self.check_kind()
        self._require_room(data)
        spread = Spread.of(data.X, data.weights)
        scale = spread.common_scale if self.standardize else np.ones(data.X.shape[1])
        scaled = data.X - spread.mean
        scaled /= scale
        values = data.targets.values
        columns = values.T if data.targets.task == "multilabel" else [values]
        with blas_threads(scaled.size), ignoring_warnings("The number of unique classes is greater than 50%"):
            self.C_, factors = self._penalty(data._replace(X=scaled))
            scaled *= factors
            models = [self._fitted(scaled, column, data) for column in columns]
        self.n_iter_ = max(int(np.max(getattr(model, "n_iter_", None) or 1)) for model in models)
        coef = np.ascontiguousarray(np.vstack([model.coef_ for model in models]) * factors / scale)
        intercept = np.hstack([model.intercept_ for model in models]) - coef @ spread.mean
        self.coef_, self.intercept_ = data.units.restored(coef, intercept)

    def _require_room(self, data: Training) -> None:
        n_rows, width = data.X.shape
        n_scores = data.targets.n_scores
        copies = _COPIES.get(self.kind, _Copies())
        if self.task_ == "multilabel":
            # Several labels are fitted one at a time.
            copies = copies._replace(coefficients=2)
        require_memory(
            copies.rows * n_rows * width + n_scores * (4 * n_rows + copies.coefficients * width),
            f"A {self.kind} model of {n_scores:,} scores on {n_rows:,} vectors of {width:,} values",
            "Pool into fewer values, as mean-var does, or reduce the features first with PCA.",
        )

    def _scores(self, rows: Floats) -> Floats:
        return rows @ self.coef_.T + self.intercept_

    def _penalty(self, data: Training) -> tuple[float, Any]:
        """C, and a factor for each column."""
        return check_number("C", self.C), 1.0

    def _fitted(self, rows: Floats, values: Array, data: Training) -> Any:
        """A model of this `kind` for one column of `values`.

        Versions of scikit-learn name some penalties differently, so there the weights carry C.
        """
        raise NotImplementedError


@parameters(positional=1)
class LinearClassifier(ScoringClassifier, _Linear):
    """One of five linear classifiers on vectors, whose columns it standardises.

    Pooled means and variances differ in size, so they need that scaling. Several labels get a classifier
    each. `logistic` and `fisher` have `predict_proba`. `fisher` takes no `sample_weight` but 0 and 1.

    Parameters
    ----------
    kind : {"logistic", "least-squares", "fisher", "perceptron", "svm"}, default="logistic"
        The classifier. `svm` has the squared hinge loss. All but `least-squares` are scikit-learn's.
    C : float, default=1.0
        The weight of the loss against ½‖β‖², for `logistic` and `svm`.
    standardize : bool, default=True
        Scale the columns as well as centring them.
    class_weight : "balanced" or dict, optional
        A factor for each class's loss. "balanced" gives the classes equal total weights.
    max_iter : int, default=2000
        The most iterations, for `logistic`, `perceptron` and `svm`.
    random_state : int or None, default=0
        Seeds the perceptron.
    task : {"classification", "multilabel"}, optional
        By default a matrix y is several labels, and numbers are classes unless most are distinct.

    Attributes
    ----------
    coef_ : ndarray of shape (n_scores, n_features)
        The coefficients, in the input's units.
    intercept_ : ndarray of shape (n_scores,)
        The intercepts.
    n_iter_ : int
        The iterations that it took, or 1 for a closed form.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes, or the names of the labels.
    """

    _KINDS = ("least-squares", "fisher", "perceptron", "svm", "logistic")

    kind: str = "logistic"
    class_weight: Any = None
    max_iter: int = 2000
    random_state: int | None = 0
    task: str | None = None

    def _fitted(self, rows: Floats, values: Array, data: Training) -> Any:
        check_count("max_iter", self.max_iter)
        match self.kind:
            case "least-squares":
                return LeastSquaresClassifier().fit(rows, values, data.costs)
            case "fisher":
                return _fitted_fisher(rows, values, data)
            case "perceptron":
                perceptron = Perceptron(max_iter=self.max_iter, random_state=self.random_state)
                return perceptron.fit(rows, values, sample_weight=data.costs)
            case "svm":
                return LinearSVC(C=self.C_, dual=False, max_iter=self.max_iter).fit(rows, values, data.costs)
        return LogisticRegression(max_iter=self.max_iter).fit(rows, values, self.C_ * data.costs)

    @property
    def _gives_log_odds(self) -> bool:
        return self.kind in ("logistic", "fisher")


def _fitted_fisher(rows: Floats, codes: Array, data: Training) -> LinearDiscriminantAnalysis:
    if (data.weights != 1).any():
        raise InputError("Fisher's discriminant takes class_weight, but no sample_weight other than 0 and 1")
    if not any(np.ptp(rows[codes == code], axis=0).any() for code in np.unique(codes)):
        raise InputError("Fisher's discriminant needs some spread within the classes: use logistic")
    priors = np.bincount(codes, data.costs) / data.costs.sum()
    return LinearDiscriminantAnalysis(priors=priors).fit(rows, codes)


@parameters(positional=1)
class LinearRegressor(ScoringRegressor, _Linear):
    """`LinearClassifier`'s counterpart: `ridge`, which minimises ½‖β‖² + C Σᵢ ½eᵢ², or `least-squares`.

    Without a `C`, the ridge chooses `C_` on inner folds that keep `groups` whole. If it may `standardize`, it
    also chooses whether to shrink the columns that are mostly constant, since scaling inflates a rare value.
    """

    _KINDS = ("ridge", "least-squares")

    kind: str = "ridge"
    C: float | None = None

    @property
    def _holds_out(self) -> bool:
        return self.C is None and self.kind == "ridge"

    def _fitted(self, rows: Floats, values: Array, data: Training) -> Any:
        if self.kind == "ridge":
            return Ridge(1.0).fit(rows, values, self.C_ * data.costs)
        return LinearRegression().fit(rows, values, data.costs)

    def _penalty(self, data: Training) -> tuple[float, Any]:
        if self.C is not None:
            return super()._penalty(data)
        if self.kind != "ridge":
            return 1.0, 1.0
        if data.groups is None:
            data = _repeats_as_weights(data)
        mean_cost = float(data.costs.mean())
        data = data.normalized()
        # A standardised column spans 2 or more, and a bit that is set in a share p of the rows about 1/√p.
        widths = np.maximum(np.ptp(data.X, axis=0), 2.0)
        data = data.subset(np.s_[:: 1 + len(data.X) // _MOST_VALIDATING_ROWS])
        folds = tuning_folds(data.targets, data.groups, 0)
        scalings = [1.0, (np.median(widths) / widths) ** 2] if self.standardize else [1.0]

        def path(fold: Fold) -> Path:
            own = data.subset(fold.train)
            for factors in scalings:
                # One fit serves every C, with a copy of the targets for each.
                ridge = Ridge(np.repeat(1 / _RIDGE_CS, own.targets.n_scores), copy_X=False)
                ridge.fit(own.X * factors, np.tile(own.targets.matrix, len(_RIDGE_CS)), own.costs)
                scores = np.hsplit(ridge.predict(data.X[fold.test] * factors), len(_RIDGE_CS))
                yield from zip(((C, factors) for C in _RIDGE_CS.tolist()), scores, strict=True)

        candidates = held_out_scores(data, folds, map(path, folds))
        best, _ = best_on_path(candidates, lambda one: one.loss(Squared()))
        C, factors = best.models[0] if best else (1.0, 1.0)
        return C / mean_cost, factors


def _repeats_as_weights(data: Training) -> Training:
    """Each row once with its target, so that no fold is tested on a repeat of what it was fitted to."""
    pairs = np.column_stack([first_copies(as_bags(data.X[:, None])), data.targets.matrix])
    _, firsts, codes = np.unique(pairs, axis=0, return_index=True, return_inverse=True)
    if len(firsts) == len(pairs):
        return data
    originals = firsts[codes.ravel()]
    kept = np.sort(firsts)
    weights = np.bincount(originals, data.weights)[kept].astype(float)
    costs = np.bincount(originals, data.costs)[kept].astype(float)
    return data.subset(kept)._replace(weights=weights, costs=costs)
