"""The metrics of held-out predictions, by which methods are tuned and compared."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn import metrics

from wgi.core.errors import InputError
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


def default_metric(targets: Targets) -> str:
    """The task's first metric, unless a class is so rare that never predicting it would win by accuracy."""
    if targets.task == "classification":
        counts = np.unique_counts(targets.values).counts
        if counts.max() >= _STRONG_IMBALANCE * counts.min():
            return "balanced_accuracy"
    return METRICS[targets.task][0].name


def default_metric_note(targets: Targets) -> str | None:
    """Why the default is not the task's first metric, or None if it is."""
    if default_metric(targets) == METRICS[targets.task][0].name:
        return None
    codes, counts = np.unique_counts(targets.values)
    rarest = targets.names.tolist()[codes[counts.argmin()]]
    share = counts.min() / len(targets)
    return f"The class {rarest!r} has only {share:.1%} of the bags, so the metric is balanced accuracy."


def class_metrics(
    labels: Array,
    predicted: Array,
    scores: Floats,
    classes: Array,
    weights: Floats | None = None,
    probabilities: Floats | None = None,
) -> dict[str, float]:
    """Accuracy, balanced accuracy, and AUC (for many classes, the mean of each against the rest).

    The last two are NaN for bags of one class, where there is nothing to balance or to rank.
    The AUC ranks the bags by `one_against_rest(scores, probabilities)`.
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
        "auc": _macro(auc, is_of_class, one_against_rest(scores, probabilities), weights),
    }


def one_against_rest(scores: Floats, probabilities: Floats | None = None) -> Floats:
    """For each bag and class, a value that can be compared with the other bags' values for that class.

    With three or more classes a raw score is not one, since only its lead over the same bag's other scores
    decides. So this gives the `probabilities` or, without them, each score's margin over its best rival.
    A class that a fold's model never saw may have NaN for its score.
    """
    if scores.shape[1] == 1:
        return scores
    if probabilities is not None:
        return probabilities
    ordered = np.sort(np.where(np.isnan(scores), -np.inf, scores), axis=1)
    best = ordered[:, -1:]
    second = ordered[:, -2:-1]
    rivals = np.where(scores == best, second, best)
    # Two infinite scores tie, and have no difference.
    return np.subtract(scores, rivals, out=np.zeros(scores.shape), where=scores != rivals)


def class_probabilities(model: Any, X: Any) -> Floats | None:
    """What `class_metrics` ranks three or more classes by, or None if the model has no probabilities."""
    if len(model.classes_) > 2 and hasattr(model, "predict_proba"):
        return np.asarray(model.predict_proba(X), dtype=np.float64)
    return None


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


def columns_of(table: pd.DataFrame) -> list[Floats]:
    """The labels, predictions and scores in a table of several labels or of numbers, each (n, columns)."""
    return [table.filter(regex=f"^{kind}").to_numpy(dtype=float) for kind in ("label", "prediction", "score")]


def auc(truth: Array, scores: Floats, sample_weight: Floats | None = None) -> float:
    """scikit-learn's, without its checks, which take longer than a small fold's fit."""
    levels = np.unique(scores, return_inverse=True)[1]
    weights = 1 if sample_weight is None else sample_weight
    positive = np.bincount(levels, weights * (truth == 1))
    negative = np.bincount(levels, weights * (truth == 0))
    return positive @ (negative.cumsum() - negative / 2) / (positive.sum() * negative.sum())


def _macro(metric: Callable[..., float], truth: Array, found: Floats, weights: Floats | None) -> float:
    """The mean over the columns whose truth varies, since for the others the metric is not defined."""
    values = [
        np.nan if np.isnan(own).any() else metric(column, own, sample_weight=weights)
        for column, own in zip(truth.T, found.T, strict=True)
        if column.min() < column.max()
    ]
    return float(np.mean(values)) if values else np.nan
