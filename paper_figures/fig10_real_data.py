"""All methods on real data."""

from math import ceil

import pandas as pd
from matplotlib.figure import Figure

import wgi
from paper_figures.common import (
    ONE_COLUMN,
    TWO_COLUMNS,
    Settings,
    Tables,
    digits,
    panels,
    samples,
    short_label,
    stack,
    title,
)
from paper_figures.data import CLASSES, LABELS, NUMBERS, PUBLIC_CLASSES, Takes
from paper_figures.wording import Gain, by_case, gains_of, grouped, listed

CLAIM = "On real data, learned weights (lda, joint, weighted) beat the unweighted mean and variance."
TEST = "The paired 95% interval of the difference from mean-var must lie wholly on the better side of zero."
DATA = Takes((CLASSES, LABELS, NUMBERS), several=True, public=(*PUBLIC_CLASSES, "birds", "cardano"))
METHODS = [
    *("vote", "mean", "mean-var", "mean-cov", "lda", "joint"),
    *("weighted", "convex", "softmax", "log-cov", "lifted", "auto"),
]
JUDGED = ["lda", "joint", "weighted"]
# A quick run leaves out the dearest methods.
SLOW = ["lifted", "auto"]
# For each task: the metric's column and name, and how it is written.
METRICS = {
    CLASSES: ("accuracy", "Accuracy (%)", lambda value: f"{100 * value:.1f}"),
    LABELS: ("auc", "Macro AUC", "{:.3f}".format),
    NUMBERS: ("rmse", "RMSE", "{:#.3g}".format),
}


def compute(settings: Settings) -> Tables:
    datasets = {"digits": digits(settings)} | {data.name: data for data in DATA.choose(settings).datasets}
    results = []
    for name, data in datasets.items():
        task = data.task or CLASSES
        # A fold of the digits, or of many labels, costs ten of another set's.
        folds = settings.size(4 if name == "digits" or task == LABELS else 10, quick=2)
        methods = [method for method in METHODS if (method, task) != ("lda", NUMBERS)]
        if settings.quick:
            methods = [method for method in methods if method not in SLOW]
        summary = wgi.evaluate(data, methods, folds=folds, metric=METRICS[task][0])
        protocol = "own split" if data.has_split else f"{summary['folds'].max()}-fold"
        # A method that cannot serve the task, or would not fit in memory, keeps an empty row.
        summary = summary.set_index("method").reindex(METHODS).reset_index()
        results.append(summary.assign(data=name, protocol=protocol, task=task))
    return {"results": stack(results)}


def by_data(tables: Tables) -> dict[str, tuple[str, pd.DataFrame]]:
    """Each data set's task, and its rows without the columns of other tasks."""
    found = {}
    for name, own in tables["results"].groupby("data", sort=False):
        task = own["task"].iloc[0]
        others = [column for column, its in (("rmse", NUMBERS), ("hamming_loss", LABELS)) if its != task]
        found[str(name)] = task, own.drop(columns=others, errors="ignore").set_index("method", drop=False)
    return found


def cells(task: str, own: pd.DataFrame) -> pd.Series:
    column, _, written = METRICS[task]
    return own[column].map(written, na_action="ignore").fillna("–")


def draw(tables: Tables) -> Figure:
    found = by_data(tables)
    columns = min(len(found), 3)
    rows = ceil(len(found) / columns)
    width = ONE_COLUMN if columns == 1 else TWO_COLUMNS
    figure, axes = panels(
        rows, columns, 2.45 * rows, width=width, sharey=True, squeeze=False, gridspec_kw={"wspace": 0.12}
    )
    for position, (name, (task, own)) in enumerate(found.items()):
        ax = wgi.plots.differences(own, ax=axes.flat[position])
        ax.set_xlabel(f"{METRICS[task][1]}\nminus mean-var's")
        ax.locator_params(axis="x", nbins=4)
        values = ax.secondary_yaxis("right")
        values.set_yticks(range(len(own)), cells(task, own))
        values.tick_params(length=0, pad=1)
        values.spines["right"].set_visible(False)
        title(ax, position, short_label(name))
    for ax in axes.flat[len(found) :]:
        ax.remove()
    return figure


def latex(tables: Tables) -> str:
    """A row for each data set."""
    rows = [
        {"Data": name, **cells(task, own), "Metric": METRICS[task][1]}
        for name, (task, own) in by_data(tables).items()
    ]
    return wgi.latex_table(pd.DataFrame(rows))


def standing(tables: Tables, method: str) -> str:
    gains = gains_of(tables["results"], method)
    for name, (task, _) in by_data(tables).items():
        if task == NUMBERS and name in gains:
            # A lower RMSE is the gain.
            gains[name] = Gain(-gains[name].mean, -gains[name].high, -gains[name].low)
    if all(own.low <= 0 <= own.high for own in gains.values()):
        return "shows no clear difference" if gains else "could not be tested"
    clear = {name: own for name, own in gains.items() if own.low > 0 or own.high < 0}
    return by_case(clear, "is better on {}", "", "is worse on {}")


def finding(tables: Tables) -> str:
    best = {}
    for name, (task, own) in by_data(tables).items():
        scores = -own["rmse"] if task == NUMBERS else own[METRICS[task][0]]
        best[name] = listed(scores.index[scores >= scores.max() - 1e-12])
    standings = "; ".join(f"{method} {standing(tables, method)}" for method in JUDGED)
    winners = "; ".join(f"{methods} on {names}" for methods, names in grouped(best).items())
    return (
        f"Against the unweighted mean and variance, {standings}. Any other difference of theirs is within "
        f"its interval. The best score comes from {winners}."
    )


def caption(tables: Tables) -> str:
    found = by_data(tables)
    protocols = listed(f"{name} ({own['protocol'].iloc[0]})" for name, (_, own) in found.items())
    has_numbers = any(task == NUMBERS for task, _ in found.values())
    return (
        f"Every method at its defaults, ignoring the order of instances, on {protocols}. Lines are paired "
        "95% intervals, a point is filled where its interval excludes zero, and the metric itself stands on "
        f"the right.{' For RMSE, lower is better.' if has_numbers else ''}{samples(tables)}"
    )
