"""Moving a two-class decision along its ROC curve."""

from typing import Any, Self

import numpy as np

from wgi.core.bags import Bags, BagsLike
from wgi.core.checks import check_count, check_number
from wgi.core.errors import InputError
from wgi.core.roc import bias_for_false_positive_rate
from wgi.core.targets import Targets
from wgi.core.types import Array, Floats
from wgi.estimators.base import ScoringClassifier
from wgi.estimators.copies import join_copies
from wgi.estimators.features import input_description, keep_description
from wgi.estimators.held_out import fitted_copy, refitted
from wgi.estimators.inspection import class_scores, n_outputs, task_of
from wgi.estimators.parameters import parameters
from wgi.estimators.training import Training
from wgi.estimators.validation import checked_groups, inner_folds


@parameters(positional=1)
class BiasedClassifier(ScoringClassifier):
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
        A `sample_weight` is for the `estimator`: in the rate, each bag of some weight counts once.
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

    @property
    def _holds_out(self) -> bool:
        return self.false_positive_rate is not None

    def _fit_targets(self, y: Any, n_bags: int) -> Targets:
        targets = super()._fit_targets(y, n_bags)
        _require_two(targets.task, len(targets.names))
        return targets

    def _train(self, data: Training) -> None:
        self.bias_ = self._validated_bias(data) if self._holds_out else self._given_bias()
        self.estimator_ = fitted_copy(self.estimator, data)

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
        self.n_features_in_ = self.estimator.n_features_in_
        keep_description(self, *input_description(self.estimator))
        if self._holds_out:
            bags = self._new_input([] if X is None else X)
            groups = join_copies(bags, checked_groups(groups, len(bags)))
            self.bias_ = self._validated_bias(self._training(bags, y, np.ones(len(bags)), groups))
        else:
            self.bias_ = self._given_bias()
        self.estimator_ = self.estimator
        self.classes_ = self.estimator.classes_
        self.task_ = "classification"
        return self

    def _given_bias(self) -> float:
        if not np.isfinite(self.bias):
            raise InputError(f"the bias must be a finite number, not {self.bias}")
        return float(self.bias)

    def _validated_bias(self, data: Training) -> float:
        targets = data.targets
        rate = check_number("the false-positive rate", self.false_positive_rate, allow_zero=True, at_most=1.0)
        names = targets.names.astype(str).tolist()
        if self.positive is not None and str(self.positive) not in names:
            raise InputError(f"the positive class {self.positive!r} is not among the labels {names}")
        sign = -1 if self.positive is not None and str(self.positive) == names[0] else 1
        n_folds = check_count("folds", self.folds, at_least=2)
        folds = inner_folds(targets, data.groups, n_folds, self.random_state)
        if len({code for fold in folds for code in targets.values[fold.test]}) < 2:
            raise InputError("a false-positive rate needs at least two bags or groups of each class")
        scores, truth, _ = refitted(self.estimator, data, folds).tested
        return sign * bias_for_false_positive_rate(sign * truth.values, sign * scores[:, 0], rate)

    def _scores(self, bags: Bags) -> Floats:
        return class_scores(self.estimator_, bags) + self.bias_


def _require_two(task: str, n_classes: int) -> None:
    if task != "classification":
        raise InputError(f"a bias needs two classes, but the task is {task}")
    if n_classes != 2:
        raise InputError(f"a bias needs two classes, but there are {n_classes}")
