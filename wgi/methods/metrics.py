"""The metrics of held-out predictions, by which methods are tuned and compared."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn import metrics

from wgi.core.errors import InputError, warn
from wgi.core.targets import Targets
from wgi.core.types import Array, Floats

# Where one class has this many times the bags of another, accuracy hardly sees the smaller one.
_STRONG_IMBALANCE = 5


class Metric(NamedTuple):
    """A column of results, and how it is shown."""

    name: str
    title: str
    form: str
    scale: float = 1.0

    @property
    def sign(self) -> int:
        """1 where more is better, and -1 where less is."""
        return -1 if self.name in ("hamming_loss", "rmse", "mae") else 1


# The first of each task's is its default.
METRICS = {
    "classification": (
        Metric("accuracy", "accuracy %", ".1f", 100),
        Metric("balanced_accuracy", "balanced %", ".1f", 100),
        Metric("auc", "AUC", ".3f"),
    ),
    "multilabel": (
        Metric("auc", "macro AUC", ".3f"),
        Metric("average_precision", "average precision", ".3f"),
        Metric("hamming_loss", "Hamming loss", ".4f"),
    ),
    "regression": (Metric("rmse", "RMSE", ".4g"), Metric("mae", "MAE", ".4g"), Metric("r2", "R²", ".3f")),
}


def metric_of(task: str, name: str | None = None) -> Metric:
    """The task's metric of that name, or its default."""
    known = {metric.name: metric for metric in METRICS[task]}
    spelled = METRICS[task][0].name if name is None else str(name).lower().replace("-", "_")
    if spelled not in known:
        raise InputError(f"{task} has no metric {name!r}: choose from {', '.join(known)}")
    return known[spelled]


def warn_of_imbalance(targets: Targets) -> None:
    """For where accuracy is about to decide something only because it is the default."""
    if targets.task != "classification":
        return
    counts = np.bincount(targets.values)
    if counts.max() >= _STRONG_IMBALANCE * counts.min():
        warn(
            f"The classes are imbalanced: {targets.names.tolist()[counts.argmin()]!r} has "
            f"{counts.min() / len(targets):.1%} of the bags, so accuracy says little about it. "
            "Use --metric (metric=) balanced_accuracy or auc."
        )


def class_metrics(
    labels: Array, predicted: Array, scores: Floats, classes: Array, weights: Floats | None = None
) -> dict[str, float]:
    """Accuracy, balanced accuracy, and AUC (for many classes, the mean of each against the rest).

    The last two are NaN for bags of one class, where there is nothing to balance or to rank.
    """
    weights = np.ones(len(labels)) if weights is None else weights
    is_right = labels == predicted
    codes = np.unique(labels, return_inverse=True)[1]
    totals = np.bincount(codes, weights)
    recalls = np.bincount(codes, weights * is_right)[totals > 0] / totals[totals > 0]
    is_of_class = labels[:, None] == classes[-scores.shape[1] :]
    return {
        "accuracy": float(np.average(is_right, weights=weights)),
        "balanced_accuracy": float(recalls.mean()) if len(recalls) > 1 else np.nan,
        "auc": _macro(auc, is_of_class, scores, weights),
    }


def matrix_metrics(
    task: str, truth: Floats, predicted: Floats, scores: Floats, weights: Floats | None = None
) -> dict[str, float]:
    """The metrics of several labels or of numbers: means over the columns of (n_bags, n_columns) arrays."""
    if task == "regression":
        return {
            "rmse": metrics.root_mean_squared_error(truth, predicted, sample_weight=weights),
            "mae": metrics.mean_absolute_error(truth, predicted, sample_weight=weights),
            "r2": _macro(metrics.r2_score, truth, predicted, weights),
        }
    # scikit-learn refuses infinite scores, though some of its classifiers give them.
    ranks = rankdata(scores, axis=0)
    return {
        "auc": _macro(auc, truth, scores, weights),
        "average_precision": _macro(metrics.average_precision_score, truth, ranks, weights),
        "hamming_loss": float(np.average((truth != predicted).mean(axis=1), weights=weights)),
    }


def auc(truth: Array, scores: Floats, sample_weight: Floats | None = None) -> float:
    """scikit-learn's, without its checks, which take longer than a small fold's fit."""
    levels = np.unique(scores, return_inverse=True)[1]
    weights = 1 if sample_weight is None else sample_weight
    positive, negative = (np.bincount(levels, weights * (truth == side)) for side in (1, 0))
    return positive @ (negative.cumsum() - negative / 2) / (positive.sum() * negative.sum())


def _macro(metric: Callable[..., float], truth: Array, found: Floats, weights: Floats | None) -> float:
    """The mean over the columns whose truth varies, since for the others the metric is not defined."""
    values = [
        np.nan if np.isnan(own).any() else metric(column, own, sample_weight=weights)
        for column, own in zip(truth.T, found.T, strict=True)
        if column.min() < column.max()
    ]
    return float(np.mean(values)) if values else np.nan
