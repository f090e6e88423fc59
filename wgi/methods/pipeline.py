"""The pipeline of a named method."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from wgi.core._engine.progress import stage
from wgi.core.bags import as_bags
from wgi.estimators.base import checked_labels
from wgi.estimators.copies import join_copies
from wgi.estimators.inspection import holds_out, takes_bags
from wgi.estimators.parameters import parameters
from wgi.estimators.routing import routed_groups
from wgi.estimators.validation import checked_groups
from wgi.migrations import Versioned


@parameters(positional=1)
class MethodPipeline(Versioned, Pipeline):
    """The `Pipeline` of a named method. It checks the labels first, and weighs the bags alike in every step.

    Parameters
    ----------
    steps : list of (str, estimator)
        The named steps.
    task : {"classification", "multilabel", "regression"}, optional
        What the labels must be.
    transform_input : list of str, optional
        As for scikit-learn's `Pipeline`.
    memory : str or joblib.Memory, optional
        Caches the fitted transformers.
    verbose : bool, default=False
        Print the time of each step.
    """

    steps: list[tuple[str, Any]]
    task: str | None = None
    transform_input: list[str] | None = None
    memory: Any = None
    verbose: bool = False

    @stage("training")
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit the steps in turn.

        Parameters
        ----------
        X : Bags, or sequence of arrays of shape (n_instances, n_features)
            The bags.
        y : array of shape (n_bags,) or (n_bags, n_scores)
            Classes, a 0/1 matrix of labels, or numbers. A label that all training bags have, or none has, is
            predicted so with a warning, and a constant target among several is predicted as that constant.
            Such columns are left out of the fit, and so of any `result_`.
        sample_weight : array of shape (n_bags,), optional
            A weight of k counts a bag k times, in the scaling, the weighting and the classifier. Steps that
            draw or hold out bags still take them whole, so there only 0 is exact, and where C is validated
            only the weights' ratios matter. A step that takes no weights is fitted on all bags, but a last
            step that takes none is an error. `classify__sample_weight` means the same.
        groups : array of shape (n_bags,), optional
            Bags of one group, such as a patient's, stay on one side of each inner fold, as copies do.
        **params
            Keywords for the steps' `fit`, as `step__keyword`.

        Returns
        -------
        self
            The fitted estimator.
        """
        last = self.steps[-1][0]
        # A search around the pipeline can hand these on only as a step's.
        sample_weight = params.pop(f"{last}__sample_weight", sample_weight)
        groups = params.pop(f"{last}__groups", groups)
        with checked_labels(self, y):
            if takes_bags(self):
                X = as_bags(X)
                groups = checked_groups(groups, len(X))
                if holds_out(self):
                    # Later steps see copies only to within rounding, or as vectors.
                    groups = join_copies(X, groups)
            weighing = {}
            if sample_weight is not None:
                takers = [name for name, step in self.steps if has_fit_parameter(step, "sample_weight")]
                weighing = {f"{name}__sample_weight": sample_weight for name in [*takers, last]}
            with routed_groups(self, y, groups) as grouping:
                return super().fit(X, y, **(weighing | grouping | params))
