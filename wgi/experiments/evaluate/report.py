"""The tables and plots of a comparison of methods."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.types import Array, Floats
from wgi.experiments.evaluate.metrics import METRICS, Metric, columns_of
from wgi.experiments.evaluate.rows import BASELINE, Comparison
from wgi.experiments.report_parts import panels, write_tables
from wgi.experiments.tables import MISSING, csv_table, number
from wgi.io.text import for_markdown, for_plot

_MOST_PLOTTED_TARGETS = 6


def summary_table(summary: pd.DataFrame, task: str) -> pd.DataFrame:
    """The summary as text."""
    main, *others = METRICS[task]
    rows = summary.to_dict("records")
    table = {"method": summary["method"], main.title: [_with_spread(row, main) for row in rows]}
    for metric in (*others, Metric("fit_seconds", "fit s", ".3f")):
        table[metric.title] = [number(value, metric.form, metric.scale) for value in summary[metric.name]]
    if len(summary) > 1 and summary["difference"].notna().any():
        table[f"vs {BASELINE} (95%)"] = [_with_interval(row, main) for row in rows]
    return pd.DataFrame(table)


def verdict(summary: pd.DataFrame, task: str) -> str:
    """One sentence on which methods beat the unweighted baseline by more than their interval."""
    others = summary[(summary["method"] != BASELINE) & summary["difference_low"].notna()]
    higher, lower = others["difference_low"] > 0, others["difference_high"] < 0
    better, worse = (lower, higher) if task == "regression" else (higher, lower)
    groups = {"better": better, "worse": worse, "no clear difference": ~(better | worse)}
    parts = [
        f"{title}: {', '.join(others['method'][chosen])}" for title, chosen in groups.items() if chosen.any()
    ]
    by = "" if task == "classification" else f" by {METRICS[task][0].title}"
    return f"Against unweighted {BASELINE}{by}, {'; '.join(parts)}." if parts else ""


def _with_spread(row: dict[Any, Any], metric: Metric) -> str:
    mean, spread = (number(row[metric.name + end], metric.form, metric.scale) for end in ("", "_std"))
    return mean if spread == MISSING else f"{mean} ± {spread}"


def _with_interval(row: dict[Any, Any], metric: Metric) -> str:
    if row["method"] == BASELINE or pd.isna(row["difference_low"]):
        return MISSING
    middle, low, high = (metric.scale * row[f"difference{end}"] for end in ("", "_low", "_high"))
    return f"{middle:+z{metric.form}} ({low:+{metric.form}}, {high:+{metric.form}})"


def draw_comparison(comparison: Comparison, folder: Path) -> None:
    from wgi import plots

    summary, predictions = comparison.summary, comparison.predictions
    for name, table in {"summary": summary, "folds": comparison.folds, "predictions": predictions}.items():
        (folder / f"{name}.csv").write_text(csv_table(table), encoding="utf-8")
    task = comparison.task
    write_tables(summary_table(summary, task), folder / "summary", for_markdown(verdict(summary, task)))

    by_method = dict(iter(predictions.groupby("method", sort=False)))
    if task == "regression":
        _draw_predicted(by_method, folder)
    else:
        _draw_curves(by_method, task, folder)
    if task == "classification":
        side = min(6.0, 2.4 + 0.1 * predictions["label"].nunique())
        with panels(folder / "confusion", len(by_method), (side, side)) as axes:
            for ax, (method, own) in zip(axes, by_method.items(), strict=True):
                plots.confusion(own["label"], own["prediction"], ax=ax).set_title(for_plot(method))
    if summary["difference"].notna().any():
        with panels(folder / "differences", 1, (4.5, 1.0 + 0.3 * len(summary))) as (ax,):
            plots.differences(summary, ax=ax)


def _draw_predicted(by_method: dict[Any, pd.DataFrame], folder: Path) -> None:
    """A panel for each method and target, with the same axes for every method."""
    from wgi import plots

    columns = next(iter(by_method.values())).filter(regex="^label").columns[:_MOST_PLOTTED_TARGETS]
    ends = [name.removeprefix("label") for name in columns]
    per_row = 3 if len(ends) == 1 else len(ends)
    with panels(folder / "predicted", len(by_method) * len(ends), (2.6, 2.6), per_row) as axes:
        for position, end in enumerate(ends):
            own_axes = axes[position :: len(ends)]
            for ax, (method, own) in zip(own_axes, by_method.items(), strict=True):
                plots.predicted(own[f"label{end}"], own[f"prediction{end}"], ax=ax)
                # The left corner is where large numbers have their power of ten.
                ax.set_title(for_plot(f"{method}: {end[1:]}" if end else method), loc="right")
            limits = min(ax.get_xlim()[0] for ax in own_axes), max(ax.get_xlim()[1] for ax in own_axes)
            for ax in own_axes:
                ax.set(xlim=limits, ylim=limits)


def _draw_curves(by_method: dict[Any, pd.DataFrame], task: str, folder: Path) -> None:
    from wgi import plots

    with panels(folder / "roc", 2, (3.4, 3.2)) as (left, right):
        for method, own in by_method.items():
            is_positive, scores = _pooled_scores(own, task)
            if is_positive.any() and not is_positive.all():
                plots.roc(is_positive, scores, ax=left, label=method)
                plots.det(is_positive, scores, ax=right, label=method)
        if task == "multilabel":
            left.figure.suptitle("All labels pooled, so these areas are not the macro AUC")
        elif own["label"].nunique() > 2:
            left.figure.suptitle("Each class against the rest, pooled")


def _pooled_scores(predictions: pd.DataFrame, task: str) -> tuple[Array, Floats]:
    """Every score, and whether it is for a class or label that its bag has."""
    if task == "multilabel":
        truth, _, values = columns_of(predictions)
        return truth.ravel() == 1, values.ravel()
    scores = predictions.filter(regex="^score_")
    classes = np.array([name.removeprefix("score_") for name in scores.columns])
    values = scores.to_numpy(dtype=float)
    is_own = predictions["label"].to_numpy(dtype=str)[:, None] == classes
    return is_own[~np.isnan(values)], values[~np.isnan(values)]
