"""The least-squares linear discriminant, on plain vectors."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from wgi.core.errors import InputError
from wgi.core.types import Floats
from wgi.estimators.base import ScoringClassifier
from wgi.estimators.parameters import parameters
from wgi.estimators.training import Training


@parameters()
class LeastSquaresClassifier(ScoringClassifier):
    """The least-squares linear discriminant, on vectors.

    .. math:: W = X^+ T

    The targets T are ±1 for two classes or several labels, and one-hot for more classes. X and T are centred
    first, so neither a large offset nor more features than rows does harm. The decision regions are convex.
    Outliers move them more than they move Fisher's discriminant or the perceptron.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        A factor for each class's loss. "balanced" gives the classes equal total weights.
    task : {"classification", "multilabel"}, optional
        By default a matrix y is several labels, and numbers are classes unless most are distinct.

    Attributes
    ----------
    coef_ : ndarray of shape (n_scores, n_features)
        The coefficients.
    intercept_ : ndarray of shape (n_scores,)
        The intercepts.
    classes_ : ndarray of shape (n_classes,)
        The sorted classes, or the names of the labels.

    References
    ----------
    Bishop, Pattern Recognition and Machine Learning (2006), section 4.1.
    """

    _takes_bags = False

    class_weight: Any = None
    task: str | None = None

    def _train(self, data: Training) -> None:
        rows = data.X
        weights = data.costs
        targets = data.targets.matrix
        if self.task_ == "classification" and targets.shape[1] > 1:
            targets = np.maximum(targets, 0.0)
        masses = weights / weights.sum()
        roots = np.sqrt(weights)[:, None]
        # Centring twice removes the rounding that a large offset leaves in the first mean.
        centred = rows - rows[0]
        shift = masses @ centred
        target_mean = masses @ targets
        centred -= shift
        centred *= roots
        coef = np.linalg.lstsq(centred, (targets - target_mean) * roots)[0].T.copy()
        self.coef_, self.intercept_ = data.units.restored(coef, target_mean - coef @ (rows[0] + shift))

    def _scores(self, rows: Floats) -> Floats:
        return rows @ self.coef_.T + self.intercept_

    def confidences(self, X: ArrayLike) -> Floats:
        """Compute the outputs of the fit to one-hot targets.

        Parameters
        ----------
        X : array of shape (n_samples, n_features)
            The vectors.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples, n_labels)
            Over classes they sum to one, but they may leave [0, 1].
        """
        scores = self._finite_scores(X)
        if self.task_ == "multilabel":
            return (1 + scores) / 2
        return np.hstack([1 - scores, 1 + scores]) / 2 if scores.shape[1] == 1 else scores

    def hyperplane(self, first: Any = None, second: Any = None) -> tuple[Floats, float]:
        """Describe the boundary between two classes.

        Parameters
        ----------
        first, second : label, optional
            The two classes. They need not be named if there are no others.

        Returns
        -------
        normal : ndarray of shape (n_features,)
            The unit normal w/‖w‖, which points to `second`.
        distance : float
            The signed distance w₀/‖w‖ from the origin.
        """
        check_is_fitted(self)
        if self.task_ == "multilabel":
            raise InputError("labels have no boundary between them: each has its own in coef_")
        classes = self.classes_.tolist()
        if first is None and second is None and len(classes) == 2:
            first, second = classes
        if first not in classes or second not in classes or first == second:
            raise InputError(f"name two different classes from {classes}")
        functions = np.column_stack([self.coef_, self.intercept_])
        functions = np.vstack([-functions, functions]) if len(functions) == 1 else functions
        difference = functions[classes.index(second)] - functions[classes.index(first)]
        length = np.linalg.norm(difference[:-1])
        if length == 0:
            raise InputError("w is zero, so there is no boundary between these classes")
        return difference[:-1] / length, float(difference[-1] / length)

    @property
    def normal_(self) -> Floats:
        """The two-class hyperplane's unit normal."""
        return self._only_hyperplane()[0]

    @property
    def distance_(self) -> float:
        """The two-class hyperplane's signed distance from the origin."""
        return self._only_hyperplane()[1]

    def _only_hyperplane(self) -> tuple[Floats, float]:
        if len(self.classes_) > 2 or self.task_ == "multilabel":
            raise AttributeError("with more than two classes, use hyperplane(first, second)")
        return self.hyperplane()
