"""The tables and plots of a comparison of methods."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgi.experiments.evaluate.metrics import scored
from wgi.experiments.evaluate.rows import BASELINE, Comparison
from wgi.experiments.report_parts import LINE_INCHES, MARGIN_INCHES, Look, fit_legend, panels, write_tables
from wgi.experiments.tables import MISSING, csv_table, number
from wgi.io.faults import counted
from wgi.io.text import for_markdown
from wgi.methods.metrics import METRICS, Metric, metric_of

_MOST_PLOTTED_TARGETS = 6


def summary_table(summary: pd.DataFrame, task: str) -> pd.DataFrame:
    """The summary as text."""
    main = _main(summary, task)
    others = [metric for metric in METRICS[task] if metric != main]
    rows = summary.to_dict("records")
    table = {"method": summary["method"], main.title: [_with_spread(row, main) for row in rows]}
    for metric in (*others, Metric("fit_seconds", "fit s", ".3f")):
        table[metric.title] = [number(value, metric.form, metric.scale) for value in summary[metric.name]]
    if "chosen" in summary:
        table["chosen (folds)"] = [_with_count(row) for row in rows]
    if len(summary) > 1 and summary["difference"].notna().any():
        if (baseline := _only_baseline(summary)) is None:
            table["control"] = summary["baseline"].fillna(MISSING)
        table[f"vs {baseline or 'control'} (95%)"] = [_with_interval(row, main) for row in rows]
    return pd.DataFrame(table)


def _main(summary: pd.DataFrame, task: str) -> Metric:
    return metric_of(task, summary["metric"].iloc[0] if "metric" in summary else None)


def remarks(comparison: Comparison) -> list[str]:
    """Sentences on the groups that the intervals count, if there are any, and the comparison's notes."""
    if "group" not in comparison.predictions:
        return list(comparison.notes)
    tested = counted(comparison.predictions["group"].nunique(), "group")
    return [f"Grouped by {comparison.grouped_by}: {tested} tested.", *comparison.notes]


def _only_baseline(summary: pd.DataFrame) -> str | None:
    """None where the methods have different ones."""
    names = summary["baseline"].dropna().unique() if "baseline" in summary else [BASELINE]
    return names[0] if len(names) == 1 else None


def verdict(summary: pd.DataFrame, task: str) -> str:
    """One sentence on which methods beat their baseline by more than their interval."""
    others = summary[summary["method"] != summary.get("baseline", BASELINE)].dropna(subset="difference_low")
    if others.empty:
        return ""
    main = _main(summary, task)
    is_higher = others["difference_low"] > 0
    is_lower = others["difference_high"] < 0
    better = is_higher if main.sign > 0 else is_lower
    worse = is_lower if main.sign > 0 else is_higher
    groups = {"better": better, "worse": worse, "no clear difference": ~(better | worse)}
    parts = [f"{title}: {', '.join(others['method'][own])}" for title, own in groups.items() if own.any()]
    by = "" if main.name == "accuracy" else f" by {main.title.replace('%', 'accuracy')}"
    baseline = _only_baseline(summary) or "their unweighted controls"
    if baseline == BASELINE:
        baseline = f"unweighted {BASELINE}"
    return f"Against {baseline}{by}, {'; '.join(parts)}."


def _with_count(row: dict[Any, Any]) -> str:
    if pd.isna(row["chosen"]):
        return MISSING
    if row["folds"] == 1:
        return row["chosen"]
    return f"{row['chosen']} ({row['chosen_folds']:.0f}/{row['folds']})"


def _with_spread(row: dict[Any, Any], metric: Metric) -> str:
    mean = number(row[metric.name], metric.form, metric.scale)
    spread = number(row[f"{metric.name}_std"], metric.form, metric.scale)
    return mean if spread == MISSING else f"{mean} ± {spread}"


def _with_interval(row: dict[Any, Any], metric: Metric) -> str:
    if row["method"] == row.get("baseline", BASELINE) or pd.isna(row["difference_low"]):
        return MISSING
    middle = metric.scale * row["difference"]
    low = metric.scale * row["difference_low"]
    high = metric.scale * row["difference_high"]
    return f"{middle:+z{metric.form}} ({low:+{metric.form}}, {high:+{metric.form}})"


def draw_comparison(comparison: Comparison, folder: Path, look: Look) -> None:
    from wgi import plots

    summary = comparison.summary
    predictions = comparison.predictions
    task = comparison.task
    for stem, table in {"summary": summary, "folds": comparison.folds, "predictions": predictions}.items():
        (folder / f"{stem}.csv").write_text(csv_table(table), encoding="utf-8")
    if look.rename:
        look.warn_of_unused(summary["method"])
        baselines = map(comparison.baseline_of, summary["method"])
        summary["baseline"] = [name and look.name(name) for name in baselines]
        summary["method"] = look.renamed(summary["method"])
        predictions = predictions.assign(method=look.renamed(predictions["method"]))
    caption = " ".join([*remarks(comparison), verdict(summary, task)]).strip()
    write_tables(summary_table(summary, task), folder / "summary", look, for_markdown(caption))

    by_method = dict(iter(predictions.groupby("method", sort=False)))
    if task == "regression":
        _draw_predicted(by_method, folder, look)
    else:
        _draw_curves(by_method, task, folder, look)
    if task == "classification":
        side = min(6.0, 1.95 + 0.1 * predictions["label"].nunique())
        with panels(folder / "confusion", len(by_method), (side, side), look=look) as axes:
            for ax, (method, own) in zip(axes, by_method.items(), strict=True):
                plots.confusion(own["label"], own["prediction"], ax=ax)
                look.set_title(ax, method)
    if summary["difference"].notna().any():
        _draw_differences(summary, folder, look)


def _draw_differences(summary: pd.DataFrame, folder: Path, look: Look) -> None:
    from wgi import plots

    baseline = _only_baseline(summary)
    if "baseline" in summary:
        summary = summary[summary["baseline"].notna()]
    if baseline is None:
        summary = summary.assign(method=summary["method"] + " vs " + summary["baseline"])
    width = look.width or 4.5
    n_lines = max(len(look.lines(str(name), width / 2)) for name in summary["method"])
    height = 1.0 + LINE_INCHES * (n_lines + 1) * len(summary)
    with panels(folder / "differences", 1, (width, height), look=look) as (ax,):
        plots.differences(summary, ax=ax)
        ax.set_yticklabels([look.label(name, width / 2) for name in summary["method"]])
        ax.locator_params(axis="x", nbins=5)
        # It names the baseline, and centred under narrow axes it would run off the figure.
        ax.set_xlabel("\n".join(look.lines(ax.get_xlabel(), width - MARGIN_INCHES)), loc="right")


def _draw_predicted(by_method: dict[Any, pd.DataFrame], folder: Path, look: Look) -> None:
    """A panel for each method and target, with the same axes for every method."""
    from wgi import plots

    columns = next(iter(by_method.values())).filter(regex="^label").columns[:_MOST_PLOTTED_TARGETS]
    ends = [name.removeprefix("label") for name in columns]
    per_row = 3 if len(ends) == 1 else len(ends)
    with panels(folder / "predicted", len(by_method) * len(ends), (2.6, 2.6), per_row, look) as axes:
        for position, end in enumerate(ends):
            own_axes = axes[position :: len(ends)]
            for ax, (method, own) in zip(own_axes, by_method.items(), strict=True):
                plots.predicted(own[f"label{end}"], own[f"prediction{end}"], ax=ax)
                # The left corner is where large numbers have their power of ten.
                look.set_title(ax, f"{method}: {end[1:]}" if end else method, loc="right")
            limits = min(ax.get_xlim()[0] for ax in own_axes), max(ax.get_xlim()[1] for ax in own_axes)
            for ax in own_axes:
                ax.set(xlim=limits, ylim=limits)


def _draw_curves(by_method: dict[Any, pd.DataFrame], task: str, folder: Path, look: Look) -> None:
    from wgi import plots

    with panels(folder / "roc", 2, (3.4, 2.7 + LINE_INCHES * len(by_method)), look=look) as (left, right):
        for method, own in by_method.items():
            truth, values = scored(task, own)
            is_positive = truth[~np.isnan(values)] == 1
            scores = values[~np.isnan(values)]
            if is_positive.any() and not is_positive.all():
                plots.roc(is_positive, scores, ax=left, label=method)
                plots.det(is_positive, scores, ax=right, label=method)
        if left.get_legend() is not None:
            # One for both, where it hides no curve.
            for ax in (left, right):
                ax.get_legend().remove()
            legend = left.figure.legend(*left.get_legend_handles_labels(), loc="outside lower center")
            fit_legend(legend, left.figure.get_figwidth() - MARGIN_INCHES, look)
        if task == "multilabel":
            left.figure.suptitle("All labels pooled")
        elif own["label"].nunique() > 2:
            left.figure.suptitle("Each class against the rest, pooled")
