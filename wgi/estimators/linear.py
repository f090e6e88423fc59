"""The five linear classifiers behind one interface, whose fitted state is two arrays."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Perceptron
from sklearn.svm import LinearSVC
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from wgi.core._engine.process_state import blas_threads, ignoring_warnings
from wgi.core.checks import check_count, check_number
from wgi.core.labels import checked_weights, encode_labels, without_weightless
from wgi.core.logistic import probabilities
from wgi.core.scaling import Spread
from wgi.core.types import Floats
from wgi.estimators.base import ScoringClassifier, bag_weights, checks_labels
from wgi.estimators.least_squares import LeastSquaresClassifier

KINDS: dict[str, Callable[[Any], Any]] = {
    "least-squares": lambda own: LeastSquaresClassifier(),
    "fisher": lambda own: LinearDiscriminantAnalysis(),
    "perceptron": lambda own: Perceptron(max_iter=own.max_iter, random_state=own.random_state),
    "svm": lambda own: LinearSVC(C=own.C, dual=False, max_iter=own.max_iter),
    "logistic": lambda own: LogisticRegression(max_iter=own.max_iter),
}


class LinearClassifier(ScoringClassifier, BaseEstimator):
    """A linear classifier on vectors: `least-squares`, `fisher`, `perceptron`, `svm` or `logistic`.

    It centres the columns and, if `standardize`, scales them, since means and variances differ in size.
    `C` is for `svm` (squared hinge) and `logistic`. Fitted: `coef_` and `intercept_`, in the input's units.
    """

    def __init__(
        self,
        kind: str = "logistic",
        *,
        C: float = 1.0,
        standardize: bool = True,
        class_weight: Any = None,
        max_iter: int = 2000,
        random_state: int | None = 0,
        task: str | None = None,
    ) -> None:
        self.kind, self.C, self.standardize, self.class_weight = kind, C, standardize, class_weight
        self.max_iter, self.random_state = max_iter, random_state
        self.task = task

    @checks_labels
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        check_kind(self.kind)
        check_number("C", self.C)
        check_count("max_iter", self.max_iter)
        rows = validate_data(self, X, dtype=np.float64)
        self.classes_, codes = encode_labels(y, len(rows))
        weights = bag_weights(self.classes_, codes, self.class_weight, sample_weight)
        own, rows, codes, weights = without_weightless(
            checked_weights(sample_weight, len(rows)), rows, codes, weights
        )
        spread = Spread.of(rows, own)
        scale = spread.common_scale if self.standardize else np.ones(rows.shape[1])
        scaled = rows - spread.mean
        scaled /= scale
        model = KINDS[self.kind](self)
        with blas_threads(rows.size), ignoring_warnings("The number of unique classes is greater than 50%"):
            if self.kind != "fisher":
                # Versions of scikit-learn name the logistic penalty differently, but weights can carry it.
                model.fit(scaled, codes, sample_weight=weights * (self.C if self.kind == "logistic" else 1))
            elif (own != 1).any():
                raise ValueError(
                    "Fisher's discriminant takes class_weight, but no sample_weight other than 0 and 1"
                )
            elif not any(np.ptp(scaled[codes == code], axis=0).any() for code in range(len(self.classes_))):
                raise ValueError("Fisher's discriminant needs some spread within the classes: use logistic")
            else:
                model.set_params(priors=np.bincount(codes, weights) / weights.sum()).fit(scaled, codes)
        self.coef_ = np.ascontiguousarray(model.coef_ / scale)
        self.intercept_ = model.intercept_ - self.coef_ @ spread.mean
        return self

    def _scores(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_.T + self.intercept_

    @available_if(lambda self: self.kind in ("logistic", "fisher"))
    def predict_proba(self, X: ArrayLike) -> Floats:
        return probabilities(self._finite_scores(X))


def check_kind(kind: Any) -> None:
    if not isinstance(kind, str) or kind not in KINDS:
        raise ValueError(f"unknown classifier {kind!r}: choose from {', '.join(KINDS)}")
