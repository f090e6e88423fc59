"""The linear models that learn their weighting: the joint problem as estimators."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from wgi.core._engine.process_state import recording_warnings
from wgi.core.bags import Bags, BagsLike
from wgi.core.types import Floats
from wgi.estimators.base import ScoringClassifier, ScoringRegressor
from wgi.estimators.held_out import best_on_path
from wgi.estimators.joint_model import JointModel
from wgi.estimators.parameters import parameters
from wgi.estimators.training import Training
from wgi.estimators.validated import Validation
from wgi.estimators.validation import tuning_folds
from wgi.solvers import Alternating, JointProblem, Loss, Result, solve
from wgi.solvers.losses import named_loss
from wgi.solvers.penalties import Terms

# A head has 2m unknowns, which can separate about 4m bags by noise alone.
_MOST_BAGS_A_FEATURE = 4
# In smaller bags no instance is rare enough to vanish from the mean.
_LEAST_BAG_SIZE = 50
# A start from second moments costs m³ a bag.
_MOST_FEATURES = 1024
_STARTS = ("unweighted", "lda")


@parameters(positional=3)
class _Joint(JointModel):
    C: float = 1.0
    n_heads: int | None = 1
    solver: Any = None
    loss: str | Loss = "hinge"
    ridge: float = 0.0
    nonnegative: bool = False
    anchor: float = 0.0
    penalty: Terms | str | None = None
    constraints: Terms | None = None
    init: Any = None
    tol: float | None = None
    max_iter: int | None = None
    time_limit: float | None = None
    warm_start: bool = False
    random_state: int | None = 0

    @property
    def _holds_out(self) -> bool:
        return isinstance(self.init, str) and self.init == "validated"

    def _train(self, data: Training) -> None:
        problem = JointProblem(
            data.X,
            data.targets,
            self.C,
            self.n_heads,
            data.costs,
            self.nonnegative,
            self.penalty,
            self.constraints,
            anchor=self.anchor,
            loss=self.loss,
            ridge=self.ridge,
        )
        init = self._start(problem, data)
        solver = self._solver(problem)
        result = solve(problem, solver, self.tol, self.max_iter, init, self.random_state, self.time_limit)
        self._keep(data, problem, result)

    def _solver(self, problem: JointProblem) -> Any:
        # A start that is chosen for its predictions needs a solver that stays near it.
        if self.solver is None and self._holds_out and Alternating().objection(problem) is None:
            return Alternating()
        return self.solver

    def _start(self, problem: JointProblem, data: Training) -> Any:
        self.start_: str | None = None
        previous = getattr(self, "result_", None) if self.warm_start else None
        if previous is not None and previous.w.shape[:2] == (problem.n_scores, problem.n_features):
            return previous
        if not self._holds_out:
            return self.init
        if self.solver is None and self.time_limit is None and _start_matters(problem):
            self.start_ = self._validated_start(problem, data)
        return self.start_

    def _validated_start(self, problem: JointProblem, data: Training) -> str | None:
        """The start with the least held-out loss, or None to leave it to the solver.

        The objective cannot choose: on wide bags the lower one is often the closer fit to noise.
        """

        def from_each_start(inside: JointProblem) -> Iterator[Result]:
            for start in _STARTS:
                yield solve(inside, self._solver(inside), self.tol, self.max_iter, start, self.random_state)

        validation = Validation(problem, data, tuning_folds(data.targets, data.groups, self.random_state))
        # The heuristic is undefined on some bags. Any other fault or warning recurs in the final solve.
        with suppress(ValueError), recording_warnings():
            best, _ = best_on_path(validation.candidates(from_each_start), lambda one: one.loss(problem.loss))
            return None if best is None else _STARTS[best.place]
        return None


def _start_matters(problem: JointProblem) -> bool:
    """True for few, wide, large bags, whose means can hold more noise than signal."""
    return (
        problem.n_heads is not None
        and problem.targets.task != "regression"
        and problem.n_bags / _MOST_BAGS_A_FEATURE <= problem.n_features
        and can_hide_instances(problem.bags)
    )


def can_hide_instances(bags: Bags) -> bool:
    """Whether a start from the second moments is both worth its cost and affordable."""
    return bags.n_features <= _MOST_FEATURES and bool(np.median(bags.sizes) >= _LEAST_BAG_SIZE)


@parameters(positional=3)
class JointSVM(ScoringClassifier, _Joint):
    r"""A linear classifier on the weighted mean, learned together with the weights.

    .. math:: \min_{w, r, b} \ \tfrac12 \|w\|^2 + \tfrac12 \|r\|^2 + C \sum_i \ell(y_i, f(A_i)),
        \qquad f_l(A) = \sum_j w_{lj}^\top \bar A\, r_j - b_l

    This is `JointProblem` as an estimator. It uses the bags as given, so standardise them first.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the loss.
    n_heads : int or None, default=1
        The number of weightings. None leaves it free, which makes the problem convex.
    solver : str or callable, optional
        One of `solve`'s. By default, the best that can honour the problem.
    loss : str or Loss, default="hinge"
        `hinge`, `squared_hinge`, `logistic`, `multinomial`, or your own.
    ridge : float, default=0.0
        The weight of ½‖W‖², for W = w rᵀ.
    nonnegative : bool, default=False
        Keep the training instances' weights from being negative.
    anchor : float, default=0.0
        The weight of a ridge that shrinks each head toward no weighting.
    penalty : Penalty, str or callable, optional
        A further penalty on (w, r), such as `l1:0.1`; see `JointProblem`.
    constraints : callable, optional
        A function of (w, r) that gives a list of cvxpy constraints.
    init : Result, tuple, array, str or callable, optional
        One of `solve`'s starts, or `validated`; see the notes of `JointSVM`.
    tol : float, optional
        The solver's tolerance, which at a free rank is the relative duality gap. By default its own.
    max_iter : int, optional
        The most rounds. By default the solver's own.
    time_limit : float, optional
        The most seconds.
    warm_start : bool, default=False
        Start from the last fit's solution, if it has the right shape.
    random_state : int or None, default=0
        Seeds the solver and any inner folds.
    class_weight : "balanced" or dict, optional
        Weighs each class's bags in the loss.
    task : {"classification", "multilabel"}, optional
        By default a 0/1 matrix y is several labels, and anything else is classes.

    Attributes
    ----------
    q_, c_ : ndarray of shape (n_features, n_heads) and (n_heads,)
        The heads, each at unit length and with a positive mean weight.
    w_ : ndarray of shape (n_scores, n_features, n_heads)
        The classifier on each head's weighted mean.
    intercept_ : ndarray of shape (n_scores,)
        The bias −b.
    result_ : Result
        The solver's own answer, which leaves out any constant label.
    start_ : str or None
        The start that `init="validated"` chose, or None where there was no search.

    Notes
    -----
    Where informative instances are rare and features are many, the bags' means are mostly noise, and the
    unweighted start separates the training bags on that noise. The LDA start sees the rare instances in the
    second moments, but predicts worse on small bags, and the objective cannot choose between them. So
    `init="validated"` takes the start with the lower loss on up to four inner folds. That costs up to nine
    fits, and is done only for classes or labels, with a fixed number of heads and no `solver` or
    `time_limit`, where the median bag has 50 instances or more, and there are at most 1,024 features and four
    bags a feature. The limit on the bags' size was set after seeing results on the classic data sets.

    With `init="validated"` and no `solver`, the hinge is solved by the alternation alone. The default solver
    finds lower objectives, which on few bags of many features are closer fits to noise.

    References
    ----------
    On Weighted Gaussian Integration of Feature Bags (2015).
    """

    class_weight: Any = None
    task: str | None = None

    @available_if(lambda self: named_loss(self.loss).has("probabilities"))
    def predict_proba(self, X: BagsLike) -> Floats:
        """Compute the probabilities, for a loss that is a likelihood.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.

        Returns
        -------
        ndarray of shape (n_bags, n_classes) or (n_bags, n_labels)
            The columns are in the order of `classes_`.
        """
        found = named_loss(self.loss).probabilities(self._finite_scores(X))
        if self.task_ == "multilabel":
            return found
        if found.shape[1] == 1:
            return np.hstack([1 - found, found])
        # Each class's own probability can underflow.
        found = np.maximum(found, np.finfo(float).tiny)
        return found / found.sum(axis=1, keepdims=True)


@parameters(positional=3)
class JointRegressor(ScoringRegressor, _Joint):
    """`JointSVM` for one or several numbers a bag, with the same fitted attributes.

    It solves the problem as given, so C and Huber's delta go with the targets' units.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the loss.
    n_heads : int or None, default=1
        The number of weightings. None leaves it free, which makes the problem convex.
    solver : str or callable, optional
        One of `solve`'s. By default, the best that can honour the problem.
    loss : str or Loss, default="squared"
        `squared`, `huber`, or your own.
    ridge : float, default=0.0
        The weight of ½‖W‖², for W = w rᵀ.
    nonnegative : bool, default=False
        Keep the training instances' weights from being negative.
    anchor : float, default=0.0
        The weight of a ridge that shrinks each head toward no weighting.
    penalty : Penalty, str or callable, optional
        A further penalty on (w, r), such as `l1:0.1`; see `JointProblem`.
    constraints : callable, optional
        A function of (w, r) that gives a list of cvxpy constraints.
    init : Result, tuple, array, str or callable, optional
        One of `solve`'s starts, or `validated`; see the notes of `JointSVM`.
    tol : float, optional
        The solver's tolerance, which at a free rank is the relative duality gap. By default its own.
    max_iter : int, optional
        The most rounds. By default the solver's own.
    time_limit : float, optional
        The most seconds.
    warm_start : bool, default=False
        Start from the last fit's solution, if it has the right shape.
    random_state : int or None, default=0
        Seeds the solver and any inner folds.
    standardize_targets : bool, default=False
        Solve for targets of mean 0 and deviation 1, which `result_` then describes. The other attributes, the
        predictions and the shares are in the given units either way.
    """

    loss: str | Loss = "squared"
    standardize_targets: bool = False
