"""Why a model scored a bag as it did."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wgi.core._engine.limits import require_memory
from wgi.core._engine.segments import uniform_weights
from wgi.core.bags import Bags, BagsLike, as_bags
from wgi.core.shares import ADDITIVE_STATISTICS, instance_shares
from wgi.core.types import Floats
from wgi.estimators import GaussianIntegrator
from wgi.estimators.features import matched_to
from wgi.estimators.inspection import class_scores, n_outputs, unwrap

_WHOLE_SCORE = "An instance's importance is its share: a bag's shares and the bias add up to its score."
_PART_OF_SCORE = (
    "auto's score is not a sum over instances, so there are no shares. An instance's importance is its exact "
    "share of what auto's additive parts (lifted, softmax) supply to the score, or of their own scores if "
    "the blend leaves them out."
)


@dataclass(frozen=True, eq=False)
class Explanation:
    """What `explain` returns. Weights say where the model looked, and shares what it found there.

    The rows for instances run bag after bag, so `bags.offsets` divides them.

    Parameters
    ----------
    weights : ndarray of shape (n_instances, n_heads)
        Each head's weights, which are 1/η for a model that learns none.
    scores : ndarray of shape (n_bags, n_scores)
        The scores, or a regressor's predictions.
    shares : ndarray of shape (n_instances, n_scores) or None
        The instance attributions: a bag's shares and `bias` add up to its score. None where the score is no
        sum over instances, as for `log-cov` and `auto`.
    bias : ndarray of shape (n_scores,) or None
        The part of the score that belongs to no instance.
    importance : ndarray of shape (n_instances, n_scores) or None
        What ranks the instances: the shares or, for `auto`, the exact shares of what its `lifted` and softmax
        parts supply to the score.
    meaning : str
        Says which of those `importance` is.
    """

    weights: Floats
    scores: Floats
    shares: Floats | None = None
    bias: Floats | None = None
    importance: Floats | None = None
    meaning: str = "This model's score is not a sum over instances, so there are no shares."


def explain(model: Any, bags: BagsLike) -> Explanation:
    r"""Divide a model's scores among the instances.

    For a score that is linear in weighted means, the share of instance t is exact:

    .. math:: f(A) + b = \sum_t \sum_j \omega_{tj}\, w_j^\top a_t

    Variances, covariances and votes are sums over instances too. Rank instances by their shares rather than
    by a linear weight: AAᵀ is symmetric, so the weighting and the classifier can nearly swap roles.

    Parameters
    ----------
    model : estimator
        A fitted method, or a fitted estimator or pipeline of wgi's parts.
    bags : Bags, or sequence of arrays of shape (n_instances, n_features)
        The bags, as the model's `predict` takes them.

    Returns
    -------
    Explanation
        Its `weights`, `scores`, `shares`, `bias` and `importance`.

    See Also
    --------
    wgi.plots.importance : Draws one bag's importances over its coordinates or times.
    """
    bags = as_bags(bags)
    require_memory(
        bags.n_instances * 3.0 * (n_outputs(model) + 1),
        f"Explaining {bags.n_instances:,} instances",
        "Explain a part of the bags at a time.",
    )
    steps, added, _ = unwrap(model)
    bags = matched_to(steps[0], bags)
    scores = class_scores(model, bags)
    while len(steps) > 1 and not isinstance(steps[0], GaussianIntegrator):
        bags = as_bags(steps.pop(0).transform(bags))
    first = steps[0]
    is_weighted = hasattr(first, "instance_weights")
    weights = first.instance_weights(bags) if is_weighted else uniform_weights(bags)[:, None]
    if hasattr(first, "instance_importance"):
        return Explanation(weights, scores, None, None, first.instance_importance(bags), _PART_OF_SCORE)
    if (shares := _shares(steps, bags, weights)) is None:
        return Explanation(weights, scores)
    bias = np.full(scores.shape[1], added) + getattr(steps[-1], "intercept_", 0.0)
    return Explanation(weights, scores, shares, bias, shares, _WHOLE_SCORE)


def _shares(steps: list[Any], bags: Bags, weights: Floats) -> Floats | None:
    if len(steps) == 1:
        return steps[0].instance_contributions(bags) if hasattr(steps[0], "instance_contributions") else None
    pool = steps[0]
    classifier = steps[-1]
    # An SVC's coefficients are for pairs of classes, not for its scores.
    is_linear = hasattr(classifier, "coef_") and not hasattr(classifier, "support_")
    if len(steps) > 2 or not is_linear or pool.statistic not in ADDITIVE_STATISTICS:
        return None
    return instance_shares(bags, pool.statistic, weights, np.atleast_2d(classifier.coef_), pool.as_printed)
