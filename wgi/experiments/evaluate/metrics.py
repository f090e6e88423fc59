"""Scores of a classifier on held-out bags, and the uncertainty of a difference between two."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score

from wgi.core.roc import sweep_columns
from wgi.core.types import Array, Floats


def bias_sweep(
    y: ArrayLike, scores: ArrayLike, biases: ArrayLike | None = None, *, positive: Any = None
) -> pd.DataFrame:
    """A row for each bias B in the rule `score + B ≥ 0`: bias, TP, FP, FN, TN, TPR, FPR, FNR, TNR, accuracy.

    By default B takes every value that changes the table. TPR against FPR is the ROC curve, and FNR
    against FPR is the DET curve. `positive` is the later label unless given.
    """
    return pd.DataFrame(sweep_columns(y, scores, biases, positive))


def fold_metrics(labels: Array, predicted: Array, scores: Floats, classes: Array) -> dict[str, float]:
    """Accuracy, balanced accuracy, and AUC (for many classes, the mean of each against the rest)."""
    columns = zip(classes[-scores.shape[1] :], scores.T, strict=True)
    areas = [roc_auc_score(labels == c, column) for c, column in columns if 0 < np.mean(labels == c) < 1]
    return {
        "accuracy": accuracy_score(labels, predicted),
        "balanced_accuracy": recall_score(labels, predicted, labels=np.unique(labels), average="macro"),
        "auc": float(np.mean(areas)) if areas else np.nan,
    }


def paired_interval(
    differences: Floats, overlap: float, resolution: float = 0.0
) -> tuple[float, float, float]:
    """The mean of paired differences of accuracy, and its 95% interval.

    Folds share training bags, so their differences are correlated. `overlap`, the ratio of test to
    training bags, widens the interval as Nadeau and Bengio prescribe; it is 0 for independent pairs.
    A few folds can agree by chance, so their spread counts as at least `resolution`, one bag's worth.
    """
    n, mean = len(differences), float(np.mean(differences))
    if n < 2:
        return mean, np.nan, np.nan
    spread = max(float(np.std(differences, ddof=1)), resolution * bool(differences.any()))
    half = float(stats.t.ppf(0.975, n - 1) * np.sqrt(1 / n + overlap) * spread)
    return mean, max(mean - half, -1.0), min(mean + half, 1.0)
