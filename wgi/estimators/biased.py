"""Moving a two-class decision along its ROC curve."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from wgi.core.bags import BagsLike
from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.core.roc import bias_for_false_positive_rate
from wgi.core.targets import Targets
from wgi.core.types import Array, Floats
from wgi.estimators.base import (
    BagEstimator,
    ScoringClassifier,
    Training,
    checks_labels,
    class_scores,
    n_outputs,
    task_of,
)
from wgi.estimators.held_out import refitted
from wgi.estimators.parameters import parameters
from wgi.estimators.validation import fit_with_groups, inner_folds


@parameters(positional=1)
class BiasedClassifier(ScoringClassifier, BagEstimator):
    """A two-class model on bags, with a bias B added to its score.

    B moves the decision `score + B ≥ 0` along the ROC curve. The model gives no probabilities.

    Parameters
    ----------
    estimator : estimator
        A two-class classifier of bags.
    bias : float, default=0.0
        B, unless `false_positive_rate` is given.
    false_positive_rate : float, optional
        Choose the B that finds the most positives while it keeps to this rate on held-out training bags.
    positive : label, optional
        The class that counts as positive for that rate. By default the one that sorts last.
    folds : int, default=5
        The number of inner folds that give the held-out scores.
    random_state : int or None, default=0
        Seeds those folds.
    task : {"classification"}, optional
        Says that numeric labels are classes.

    Attributes
    ----------
    estimator_ : estimator
        The model, fitted on all the bags.
    bias_ : float
        The given or chosen B.
    classes_ : ndarray of shape (2,)
        The sorted classes.

    See Also
    --------
    wgi.bias_sweep : The confusion table at every B.
    """

    estimator: Any
    bias: float = 0.0
    false_positive_rate: float | None = None
    positive: Any = None
    folds: int = 5
    random_state: int | None = 0
    task: str | None = None

    @checks_labels
    def fit(self, X: BagsLike, y: ArrayLike, groups: Array | None = None) -> Self:
        """Choose the bias, and fit a copy of `estimator`.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.
        y : array of shape (n_bags,)
            Two classes.
        groups : array of shape (n_bags,), optional
            Bags of one group, such as a patient's, stay on one side of each inner fold.

        Returns
        -------
        self
            The fitted estimator.
        """
        bags = self._fit_bags(X)
        targets = Targets.of(y, len(bags), self.task)
        _require_two(targets.task, len(targets.names))
        self.bias_ = self._choose_bias(bags, y, groups)
        self.estimator_ = fit_with_groups(clone(self.estimator), bags, y, groups)
        self.classes_ = self.estimator_.classes_
        return self

    def around_fitted(self, X: BagsLike | None = None, y: Any = None, groups: Array | None = None) -> Self:
        """Choose the bias for an `estimator` that is already fitted, and keep that as it is.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features), optional
            Its training bags. Only a false-positive rate needs them.
        y : array of shape (n_bags,), optional
            Their classes.
        groups : array of shape (n_bags,), optional
            Bags of one group, such as a patient's, stay on one side of each inner fold.

        Returns
        -------
        self
            The fitted estimator.
        """
        _require_two(task_of(self.estimator), n_outputs(self.estimator))
        self.estimator_, self.classes_ = self.estimator, self.estimator.classes_
        self.n_features_in_ = self.estimator.n_features_in_
        self.bias_ = self._choose_bias(X, y, groups)
        return self

    def _choose_bias(self, X: BagsLike | None, y: ArrayLike, groups: Array | None) -> float:
        if self.false_positive_rate is None:
            if not np.isfinite(self.bias):
                raise InputError(f"the bias must be a finite number, not {self.bias}")
            return float(self.bias)
        bags = self._new_bags([] if X is None else X)
        targets = Targets.of(y, len(bags), self.task)
        _require_two(targets.task, len(targets.names))
        rate = check_number("the false-positive rate", self.false_positive_rate, allow_zero=True, at_most=1.0)
        names = targets.names.astype(str).tolist()
        if self.positive is not None and str(self.positive) not in names:
            raise InputError(f"the positive class {self.positive!r} is not among the labels {names}")
        sign = -1 if self.positive is not None and str(self.positive) == names[0] else 1
        data = Training.of(bags, targets, None, groups)
        n_folds = check_count("folds", self.folds, at_least=2)
        folds = inner_folds(targets, data.groups, n_folds, self.random_state)
        if len({code for fold in folds for code in targets.values[fold.test]}) < 2:
            raise InputError("a false-positive rate needs at least two bags or groups of each class")
        scores, truth, _ = refitted(self.estimator, data, folds).tested
        return sign * bias_for_false_positive_rate(sign * truth.values, sign * scores[:, 0], rate)

    def _scores(self, X: BagsLike) -> Floats:
        bags = self._new_bags(X)
        return class_scores(self.estimator_, bags) + self.bias_


def _require_two(task: str, n_classes: int) -> None:
    if task != "classification":
        raise InputError(f"a bias needs two classes, but the task is {task}")
    if n_classes != 2:
        raise InputError(f"a bias needs two classes, but there are {n_classes}")
