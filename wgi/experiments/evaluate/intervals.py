"""95% intervals for the difference between two methods, over folds or on one split.

`benchmarks/intervals.py` measures how often they exclude zero, with and without a real difference.
"""

import numpy as np
import pandas as pd
from scipy import stats

from wgi.core.types import Array, Floats
from wgi.experiments.evaluate.metrics import scored
from wgi.methods.metrics import columns_of

Interval = tuple[float, float, float]

# With few groups each is a large part of every model, and the folds agree more than the overlap allows for.
# This many to a degree of freedom brings the simulated error rate back to about its nominal 5%.
_GROUPS_A_DEGREE = 4


def paired_interval(
    differences: Floats,
    overlap: float,
    resolution: float = 0.0,
    largest: float = 1.0,
    *,
    repeats: float = 1,
    n_groups: float = np.inf,
) -> Interval:
    """The mean of paired differences, and its interval, cut at the `largest` that there can be.

    Folds share training bags, so their differences are correlated. `overlap`, the ratio of test to
    training bags, widens the interval as Nadeau and Bengio prescribe; it is 0 for independent pairs.
    `repeats` of the folds test the same `n_groups` groups (or bags) again, so they add only degrees of
    freedom. A few folds can agree by chance, so their spread counts as at least `resolution`, a bag's worth.
    """
    n = len(differences)
    mean = float(np.mean(differences)) if n else np.nan
    if n < 2:
        return mean, np.nan, np.nan
    spread = float(np.std(differences, ddof=1))
    if differences.any():
        spread = max(spread, resolution)
    degrees = min(n - 1, n_groups / _GROUPS_A_DEGREE)
    return _around(mean, np.sqrt(repeats / n + overlap) * spread, degrees, n_groups, largest)


def split_interval(differences: Floats, groups: Array, strata: Array, largest: float) -> Interval:
    """The mean of a difference for each test bag, and its interval by the jackknife over whole groups.

    The metric gives each of the `strata` an equal weight. The degrees of freedom are Satterthwaite's, from
    each stratum's effective number of groups (Kish's), so unequal groups and a rare class count for fewer.
    With a bag a group and one stratum this is the paired t interval.
    """
    mean = float(differences.mean())
    codes = pd.factorize(groups)[0]
    shares = np.zeros((codes.max() + 1, len(np.unique(strata))))
    np.add.at(shares, (codes, pd.factorize(strata)[0]), 1)
    shares /= shares.sum(axis=0)
    if shares.max() == 1:
        return mean, np.nan, np.nan
    moves = np.bincount(codes, differences - mean) / len(codes) / (1 - shares.max(axis=1))
    error = np.sqrt(moves @ moves * (1 - 1 / len(moves)))
    variances = np.square(shares).sum(axis=0)
    degrees = variances.sum() ** 2 / np.sum(variances**3 / (1 - variances))
    return _around(mean, error, min(degrees, len(moves) - 1), len(moves), largest)


def _around(mean: float, error: float, degrees: float, n_groups: float, largest: float) -> Interval:
    # A few groups can all agree by chance, so the error is at least what one that showed nothing would give.
    half = float(stats.t.ppf(0.975, max(degrees, 1)) * np.maximum(error, abs(mean) / n_groups))
    return mean, max(mean - half, -largest), min(mean + half, largest)


def terms_by_bag(task: str, metric: str, table: pd.DataFrame) -> Floats:
    """A term for each bag of a table of predictions, whose mean is the metric.

    They are the metric's linear approximation, so that its variance is that of their mean. For AUC this
    is DeLong's variance.
    """
    if metric in ("accuracy", "balanced_accuracy"):
        is_right = (table["label"] == table["prediction"]).to_numpy(float)
        return is_right if metric == "accuracy" else _balanced(is_right, table["label"].to_numpy(str))
    if metric in ("auc", "average_precision"):
        truth, found = scored(task, table)
    else:
        truth, predicted, _ = columns_of(table)
        found = np.abs(truth - predicted)
    if metric in ("mae", "hamming_loss"):
        return found.mean(axis=1)
    if metric == "rmse":
        rmse = np.sqrt(np.mean(found**2, axis=0))
        return (rmse + found**2 / np.where(rmse > 0, rmse, 1)).mean(axis=1) / 2
    terms_of = {"auc": _auc_terms, "average_precision": _precision_terms, "r2": _r2_terms}[metric]
    terms = [terms_of(y, own) for y, own in zip(truth.T, found.T, strict=True) if y.min() < y.max()]
    return np.mean(terms, axis=0) if terms else np.full(len(table), np.nan)


def _balanced(values: Floats, classes: Array) -> Floats:
    """The terms of the mean over the classes of their mean values."""
    _, codes, counts = np.unique(classes, return_inverse=True, return_counts=True)
    means = np.bincount(codes, values) / counts
    return means.mean() + (values - means[codes]) * counts.mean() / counts[codes]


def balanced_terms_by_fold(table: pd.DataFrame) -> Floats:
    """A term for each fold of one method's predictions, whose mean is the mean of the classes' recalls.

    It is the fold's own balanced accuracy if every fold has every class. Otherwise the mean of those would
    count a rare class only in the few folds that hold it.
    """
    is_right = table["label"] == table["prediction"]
    recalls = is_right.groupby([table["repeat"], table["fold"], table["label"]]).mean().unstack()
    moves = (recalls - recalls.mean()) * len(recalls) / recalls.count()
    return recalls.mean().mean() + moves.fillna(0).mean(axis=1).to_numpy()


def _auc_terms(y: Array, scores: Floats) -> Floats:
    right = np.empty(len(y))
    for side, signed in ((y == 1, scores), (y == 0, -scores)):
        # The share of the other side that each bag is rightly ordered against.
        right[side] = (stats.rankdata(signed)[side] - stats.rankdata(signed[side])) / np.sum(~side)
    return 2 * _balanced(right, y) - right[y == 1].mean()


def _precision_terms(y: Array, scores: Floats) -> Floats:
    """A bag adds its own precision if it is positive, and moves that of each positive at or below it."""
    levels = np.unique(-scores, return_inverse=True)[1]
    hits = np.bincount(levels, y)
    passed = np.bincount(levels).cumsum()
    precision = hits.cumsum() / passed
    average = hits @ precision / y.sum()
    gain = np.cumsum((hits / passed)[::-1])[::-1][levels]
    loss = np.cumsum((hits * precision / passed)[::-1])[::-1][levels]
    return average + (y * (precision[levels] - average + gain) - loss) / y.mean()


def _r2_terms(y: Floats, errors: Floats) -> Floats:
    unexplained = np.mean(errors**2) / y.var()
    return 1 - unexplained - (errors**2 - unexplained * (y - y.mean()) ** 2) / y.var()
