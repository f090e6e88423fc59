"""The tables and plots of a comparison of methods."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgi.core.types import Array, Floats
from wgi.experiments.evaluate.rows import BASELINE, Comparison
from wgi.experiments.report_parts import panels, write_tables
from wgi.experiments.tables import MISSING, csv_table, number
from wgi.text import for_markdown, for_plot


def summary_table(summary: pd.DataFrame) -> pd.DataFrame:
    """The summary as text, in percent."""
    table = {
        "method": summary["method"],
        "accuracy %": [_with_spread(row) for row in summary.itertuples()],
        "balanced %": [number(value, ".1f", 100) for value in summary["balanced_accuracy"]],
        "AUC": [number(value, ".3f") for value in summary["auc"]],
        "fit s": [number(value, ".3f") for value in summary["fit_seconds"]],
    }
    if len(summary) > 1 and summary["difference"].notna().any():
        table[f"vs {BASELINE} (95%)"] = [_with_interval(row) for row in summary.itertuples()]
    return pd.DataFrame(table)


def verdict(summary: pd.DataFrame) -> str:
    """One sentence on which methods beat the unweighted baseline by more than their interval."""
    others = summary[(summary["method"] != BASELINE) & summary["difference_low"].notna()]
    better, worse = others["difference_low"] > 0, others["difference_high"] < 0
    groups = {"better": better, "worse": worse, "no clear difference": ~(better | worse)}
    parts = [
        f"{title}: {', '.join(others['method'][chosen])}" for title, chosen in groups.items() if chosen.any()
    ]
    return f"Against unweighted {BASELINE}, {'; '.join(parts)}." if parts else ""


def _with_spread(row: Any) -> str:
    spread = "" if pd.isna(row.accuracy_std) else f" ± {100 * row.accuracy_std:.1f}"
    return number(row.accuracy, ".1f", 100) + spread


def _with_interval(row: Any) -> str:
    if row.method == BASELINE or pd.isna(row.difference_low):
        return MISSING
    return f"{100 * row.difference:+z.1f} ({100 * row.difference_low:+.1f}, {100 * row.difference_high:+.1f})"


def draw_comparison(comparison: Comparison, folder: Path) -> None:
    from wgi import plots

    summary, predictions = comparison.summary, comparison.predictions
    for name, table in {"summary": summary, "folds": comparison.folds, "predictions": predictions}.items():
        (folder / f"{name}.csv").write_text(csv_table(table), encoding="utf-8")
    write_tables(summary_table(summary), folder / "summary", for_markdown(verdict(summary)))

    by_method = dict(iter(predictions.groupby("method", sort=False)))
    side = min(6.0, 2.4 + 0.1 * predictions["label"].nunique())
    with panels(folder / "confusion", len(by_method), (side, side)) as axes:
        for ax, (method, own) in zip(axes, by_method.items(), strict=True):
            plots.confusion(own["label"].to_numpy(), own["prediction"].to_numpy(), ax=ax).set_title(
                for_plot(method)
            )
    with panels(folder / "roc", 2, (3.4, 3.2)) as (left, right):
        for method, own in by_method.items():
            is_positive, scores = _one_against_rest(own)
            if is_positive.any() and not is_positive.all():
                plots.roc(is_positive, scores, ax=left, label=method)
                plots.det(is_positive, scores, ax=right, label=method)
        if predictions["label"].nunique() > 2:
            left.figure.suptitle("Each class against the rest, pooled")
    if summary["difference"].notna().any():
        with panels(folder / "differences", 1, (4.5, 1.0 + 0.3 * len(summary))) as (ax,):
            plots.differences(summary, ax=ax)


def _one_against_rest(predictions: pd.DataFrame) -> tuple[Array, Floats]:
    """Every score, and whether it is for its bag's own class."""
    scores = predictions.filter(regex="^score_")
    classes = np.array([name.removeprefix("score_") for name in scores.columns])
    values = scores.to_numpy(dtype=float)
    is_own = predictions["label"].to_numpy(dtype=str)[:, None] == classes
    return is_own[~np.isnan(values)], values[~np.isnan(values)]
