"""Sweeping a bias B over two-class scores: the ROC and DET curves and their confusion tables."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wgi.core.checks import check_number
from wgi.core.errors import InputError
from wgi.core.labels import encode_labels
from wgi.core.types import Array


def sweep_columns(
    y: ArrayLike, scores: ArrayLike, biases: ArrayLike | None = None, positive: Any = None
) -> dict[str, Array]:
    """The counts and rates of the rule `score + bias ≥ 0`, for each bias in rising order by default."""
    values = np.asarray(scores, dtype=np.float64)
    values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
    if values.ndim != 1:
        raise InputError(f"a bias sweep needs one score a bag, for two classes, not shape {values.shape}")
    if not np.isfinite(values).all():
        raise InputError(f"the score of bag {np.argmax(~np.isfinite(values))} is NaN or infinite")
    classes, codes = encode_labels(y, len(values))
    if positive is None and len(classes) > 2:
        raise InputError(f"a bias sweep needs two classes, not {len(classes)}: name the positive one")
    if positive is not None and positive not in classes.tolist():
        raise InputError(f"the positive class {positive!r} is not among the labels")
    is_positive = codes == (1 if positive is None else classes.tolist().index(positive))
    swept = np.append(-np.inf, np.unique(-values)) if biases is None else np.array(biases, float, ndmin=1)
    tp, fp = (np.searchsorted(np.sort(-values[side]), swept, "right") for side in (is_positive, ~is_positive))
    fn = is_positive.sum() - tp
    tn = (~is_positive).sum() - fp
    rates = {"TPR": tp / (tp + fn), "FPR": fp / (fp + tn), "FNR": fn / (tp + fn), "TNR": tn / (fp + tn)}
    counts = {"TP": tp, "FP": fp, "FN": fn, "TN": tn}
    return {"bias": swept, **counts, **rates, "accuracy": (tp + tn) / len(values)}


def bias_for_false_positive_rate(y: ArrayLike, scores: ArrayLike, rate: float) -> float:
    """The largest bias, midway between two scores, whose false-positive rate is at most `rate`."""
    rate = check_number("the false-positive rate", rate, allow_zero=True, at_most=1.0)
    sweep = sweep_columns(y, scores)
    biases = sweep["bias"][1:]
    edges = np.concatenate([[biases[0] - 1.0], biases, [biases[-1] + 1.0]])
    row = np.flatnonzero(sweep["FPR"] <= rate)[-1]
    return float(edges[row : row + 2].mean())
