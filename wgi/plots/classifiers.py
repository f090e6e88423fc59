"""How well a model does: ROC and DET curves, confusion tables, predicted numbers, and methods compared."""

from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from wgi.core.errors import InputError
from wgi.core.roc import sweep_columns
from wgi.core.types import Array
from wgi.methods.metrics import metric_of
from wgi.plots.theme import BLUE, GUIDE, MOST_VECTOR_SHAPES, RED, as_label, axes_or_new, is_math, line

_DET_TICKS = (1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99)
_MOST_COUNTED_CLASSES = 30
_LONGEST_NAME = 24
# Among more classes than this, zeros would bury the few cells that matter.
_MOST_CLASSES_WITH_ZEROS = 5
_DARK_SHARE = 0.6
_POINTS_AN_INCH = 72
# A letter's width over its height, roughly.
_LETTER_WIDTH = 0.65


def roc(
    y: ArrayLike, scores: ArrayLike, *, ax: Axes | None = None, label: Any = None, positive: Any = None
) -> Axes:
    """Draw the ROC curve: true against false positives as a bias is swept.

    Call it again on the same `ax` to add a curve.

    Parameters
    ----------
    y : array of shape (n_bags,)
        Two classes.
    scores : array of shape (n_bags,)
        High scores mean `positive`.
    ax : Axes, optional
        By default a new figure's.
    label : str, optional
        The curve's name in the legend, which also gives its area.
    positive : label, optional
        The class that counts as positive. By default the one that sorts last.

    Returns
    -------
    Axes
        The axes drawn on.

    See Also
    --------
    wgi.bias_sweep : The same rates as a table.
    """
    sweep = sweep_columns(y, scores, positive=positive)
    ax = axes_or_new(ax)
    area = f"AUC {np.trapezoid(sweep['TPR'], sweep['FPR']):.3f}"
    name = area if label is None else f"{as_label(label)} ({area})"
    ax.plot(sweep["FPR"], sweep["TPR"], label=name, linestyle=_next_dashes(ax))
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.set(xlabel="False-positive rate", ylabel="True-positive rate", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.legend(loc="lower right")
    return ax


def det(
    y: ArrayLike, scores: ArrayLike, *, ax: Axes | None = None, label: Any = None, positive: Any = None
) -> Axes:
    """Draw the DET curve: false negatives against false positives, on normal-deviate axes.

    Gaussian scores give a straight line. The axes hold the rates themselves. A rate of zero has no place on
    them, and is drawn at the edge.

    Parameters
    ----------
    y : array of shape (n_bags,)
        Two classes.
    scores : array of shape (n_bags,)
        High scores mean `positive`.
    ax : Axes, optional
        By default a new figure's.
    label : str, optional
        The curve's name in the legend.
    positive : label, optional
        The class that counts as positive. By default the one that sorts last.

    Returns
    -------
    Axes
        The axes drawn on.

    See Also
    --------
    wgi.bias_sweep : The same rates as a table.
    """
    sweep = sweep_columns(y, scores, positive=positive)
    ax = axes_or_new(ax)
    larger_class = max(sweep["TP"][-1], sweep["FP"][-1])
    least = min(0.5 / larger_class, 0.02)
    rates = [np.clip(sweep[name], least, 1 - least) for name in ("FPR", "FNR")]
    ax.plot(*rates, label=None if label is None else as_label(label), linestyle=_next_dashes(ax))
    ax.set_xscale("function", functions=(_deviate, ndtr))
    ax.set_yscale("function", functions=(_deviate, ndtr))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set(ticks=_DET_TICKS, major_formatter=lambda rate, _: f"{100 * rate:g}")
    ax.minorticks_off()
    limits = (float(ndtr(ndtri(least) - 0.08)), min(1 - least, 0.99))
    ax.set(xlabel="False-positive rate (%)", ylabel="False-negative rate (%)", xlim=limits, ylim=limits)
    if label is not None:
        ax.legend(loc="upper right")
    return ax


def _next_dashes(ax: Axes) -> str:
    """So that the curves on one plot differ in grey too."""
    return line(len(ax.get_legend_handles_labels()[0]))["linestyle"]


def _deviate(rate: ArrayLike) -> Array:
    return ndtri(np.clip(rate, 1e-12, 1 - 1e-12))


def confusion(y_true: ArrayLike, y_predicted: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw the confusion table, with a row for each true class.

    A cell is shaded by its share of the row. With up to 30 classes it also shows its count.

    Parameters
    ----------
    y_true : array of shape (n_bags,)
        The true classes.
    y_predicted : array of shape (n_bags,)
        The predicted classes.
    ax : Axes, optional
        By default a new figure's.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    truth, predicted = _paired(y_true, y_predicted, object, "label")
    codes, classes = pd.factorize(np.concatenate([truth, predicted]), sort=True, use_na_sentinel=False)
    size = len(classes)
    counts = np.zeros((size, size), dtype=np.int64)
    np.add.at(counts, (codes[: len(truth)], codes[len(truth) :]), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    ax = axes_or_new(ax)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
    label_points = FontProperties(size=ax.xaxis.label.get_fontsize()).get_size_in_points()
    cell_points = 0.9 * min(ax.bbox.width, ax.bbox.height) * _POINTS_AN_INCH / ax.figure.dpi / size
    if size <= _MOST_COUNTED_CLASSES:
        points = min(label_points, 1.3 * cell_points / max(2, len(str(counts.max()))))
        for row, column in np.argwhere((counts > 0) | (size <= _MOST_CLASSES_WITH_ZEROS)):
            ink = "white" if shares[row, column] > _DARK_SHARE else "black"
            ax.text(column, row, str(counts[row, column]), ha="center", va="center", color=ink, size=points)
    step = ceil(size / _MOST_COUNTED_CLASSES)
    names = [_short(name) for name in classes[::step]]
    points = min(label_points - 1, 0.9 * cell_points * step)
    fits_across = _LETTER_WIDTH * points * max(map(len, names)) <= cell_points * step
    ax.set_xticks(range(0, size, step), names, size=points, rotation=0 if fits_across else 90)
    ax.set_yticks(range(0, size, step), names, size=points)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(True)
    ax.set(xlabel="Predicted class", ylabel="True class")
    return ax


def _paired(y_true: ArrayLike, y_predicted: ArrayLike, dtype: Any, noun: str) -> tuple[Array, Array]:
    truth = np.asarray(y_true).astype(dtype)
    found = np.asarray(y_predicted).astype(dtype)
    if truth.ndim != 1 or truth.shape != found.shape or not truth.size:
        raise InputError(f"expected a prediction for each {noun}, not shapes {truth.shape} and {found.shape}")
    return truth, found


def _short(name: Any) -> str:
    """Cut in the middle, since long names often differ only at one end."""
    text = str(name)
    half = _LONGEST_NAME // 2
    # Mathematics cannot be cut.
    if len(text) <= _LONGEST_NAME or is_math(as_label(text)):
        return as_label(text)
    return as_label(f"{text[:half]}…{text[1 - half :]}")


def predicted(y_true: ArrayLike, y_predicted: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Draw one target's predictions against its true values, with the line on which they agree.

    Parameters
    ----------
    y_true : array of shape (n_bags,)
        The true numbers.
    y_predicted : array of shape (n_bags,)
        The predicted numbers.
    ax : Axes, optional
        By default a new figure's.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    truth, found = _paired(y_true, y_predicted, float, "number")
    if (bad := ~(np.isfinite(truth) & np.isfinite(found))).any():
        raise InputError(f"the target or prediction of bag {np.argmax(bad)} is NaN or infinite")
    ax = axes_or_new(ax)
    opacity = float(np.clip(8 / np.sqrt(len(truth)), 0.1, 0.8))
    ax.plot(truth, found, "o", alpha=opacity, markeredgewidth=0, rasterized=len(truth) > MOST_VECTOR_SHAPES)
    ends = [min(truth.min(), found.min()), max(truth.max(), found.max())]
    ax.plot(ends, ends, **GUIDE)
    ax.set(xlabel="True", ylabel="Predicted", box_aspect=1)
    return ax


def differences(summary: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw each method's metric minus its baseline's, with the 95% interval.

    A point is filled where its interval excludes zero: blue for a gain, and red for a loss.

    Parameters
    ----------
    summary : DataFrame
        The table of `wgi.evaluate`, with its columns `method`, `difference`, `difference_low` and
        `difference_high`.
    ax : Axes, optional
        By default a new figure's.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    columns = ["difference", "difference_low", "difference_high"]
    if missing := [name for name in ["method", *columns] if name not in summary]:
        raise InputError(f"the summary has no column {missing[0]!r}: pass the table that wgi.evaluate gives")
    baselines = summary["baseline"].dropna().unique() if "baseline" in summary else ["mean-var"]
    baseline = as_label(baselines[0]) if len(baselines) == 1 else "the control"
    task = "classification"
    if "rmse" in summary:
        task = "regression"
    elif "hamming_loss" in summary:
        task = "multilabel"
    metric = metric_of(task, summary["metric"].iloc[0] if "metric" in summary else None)
    name = metric.title.replace("balanced", "balanced accuracy").removesuffix(" %")
    title = f"{name[0].upper()}{name[1:]} minus {baseline}'s"
    if metric.title.endswith("%"):
        title += " (points)"
    if metric.sign < 0:
        title += " (lower is better)"
    ax = axes_or_new(ax)
    ax.axvline(0, color="0.3", linewidth=0.7, zorder=1)
    intervals = metric.scale * summary[columns].to_numpy(float, na_value=np.nan)
    for row, (middle, low, high) in enumerate(intervals):
        is_clear = low > 0 or high < 0
        ink = "0.35"
        if is_clear:
            ink = BLUE if metric.sign * low > 0 else RED
        ax.plot([low, high], [row, row], color=ink, solid_capstyle="butt")
        ax.plot(middle, row, "o", color=ink, markerfacecolor=ink if is_clear else "white")
        if np.isnan(middle):
            ax.annotate("no result", (0, row), (3, 0), textcoords="offset points", va="center")
    ax.set_yticks(range(len(summary)), [as_label(name) for name in summary["method"]])
    ax.set(xlabel=title, ylim=(max(len(summary), 1) - 0.5, -0.5))
    return ax
