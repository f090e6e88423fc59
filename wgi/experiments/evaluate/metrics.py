"""Scores of a model on held-out bags."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wgi.core.roc import sweep_columns
from wgi.core.types import Array, Floats
from wgi.methods.metrics import class_metrics, columns_of, matrix_metrics, one_against_rest


def bias_sweep(
    y: ArrayLike, scores: ArrayLike, biases: ArrayLike | None = None, *, positive: Any = None
) -> pd.DataFrame:
    """The confusion table of the rule `score + bias ≥ 0`, for each of many biases.

    TPR against FPR is the ROC curve, and FNR against FPR is the DET curve.

    Parameters
    ----------
    y : array-like of shape (n_bags,)
        Each bag's class.
    scores : array-like of shape (n_bags,)
        Scores that are higher for the positive class.
    biases : array-like of shape (n_biases,), optional
        By default −∞, and then every value that changes the table, in rising order.
    positive : label, optional
        The positive class; by default the later of two in sorted order. More classes need it.

    Returns
    -------
    DataFrame
        A row a bias, with `bias`, `TP`, `FP`, `FN`, `TN`, `TPR`, `FPR`, `FNR`, `TNR` and `accuracy`.

    References
    ----------
    Martin, Doddington, Kamm, Ordowski and Przybocki, The DET curve in assessment of detection task
    performance (1997).
    """
    return pd.DataFrame(sweep_columns(y, scores, biases, positive))


def scored(task: str, table: pd.DataFrame) -> list[Array]:
    """For each bag and each class or label that has a score: whether the bag has it, and what ranks it."""
    if task == "multilabel":
        truth, _, scores = columns_of(table)
        return [truth, scores]
    classes, scores, probabilities = _class_columns(table)
    return [table["label"].to_numpy(str)[:, None] == classes, one_against_rest(scores, probabilities)]


def fold_metrics(task: str, table: pd.DataFrame) -> dict[str, float]:
    """The task's metrics, from one method's predictions on one fold."""
    if task != "classification":
        return matrix_metrics(task, *columns_of(table))
    classes, scores, probabilities = _class_columns(table)
    labels = table["label"].to_numpy(str)
    predicted = table["prediction"].to_numpy(str)
    return class_metrics(labels, predicted, scores, classes, probabilities=probabilities)


def _class_columns(table: pd.DataFrame) -> tuple[Array, Floats, Floats | None]:
    """The classes that have a score, those scores, and the probabilities if there are any."""
    # Methods share a table, so one may have columns that are empty for another.
    filled = table.dropna(axis=1, how="all")
    scores = filled.filter(regex="^score_")
    classes = [name.removeprefix("score_") for name in scores.columns]
    names = [f"probability_{name}" for name in classes]
    probabilities = filled[names].to_numpy(float) if set(names) <= set(filled.columns) else None
    return np.array(classes, str), scores.to_numpy(float), probabilities
