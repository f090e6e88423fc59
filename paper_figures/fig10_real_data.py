"""All methods on real data."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import train_test_split

import wgi
from paper_figures.common import Settings, Tables, digits, listed, panels, stack, standing, title

CLAIM = "On real data, the learned one-head weights (lda, joint) beat the unweighted mean and variance."
METHODS = [
    "vote",
    "mean",
    "mean-var",
    "mean-cov",
    "lda",
    "joint",
    "convex",
    "softmax",
    "log-cov",
    "lifted",
    "auto",
]
ONE_HEAD = ["lda", "joint"]


def compute(settings: Settings) -> Tables:
    datasets = {"digits": digits(settings)}
    for path in settings.data_files:
        # The name must stay plain text in a spreadsheet and in a plot.
        name = re.sub(r"^\W|[^\w .-]", "_", path.stem)
        if name in datasets:
            raise ValueError(f"two data sets would be called {name}: rename {path}")
        datasets[name] = wgi.read(path)
        datasets[name].require_labels()
    results = []
    for name, data in datasets.items():
        data = sample(data) if settings.quick else data
        folds = settings.size(4 if name == "digits" else 10, quick=2)
        protocol = f"{folds}-fold" if data.split is None else "own split"
        # A method that would not fit in memory is left out, and keeps an empty row.
        summary = wgi.evaluate(data, METHODS, folds=folds).set_index("method").reindex(METHODS).reset_index()
        results.append(summary.assign(data=name, protocol=protocol))
    return {"results": stack(results)}


def sample(data: Any) -> Any:
    size = max(90, 6 * len(np.unique(data.labels)))
    if len(data.bags) < 1.5 * size:
        return data
    chosen = train_test_split(
        np.arange(len(data.bags)), train_size=size, stratify=data.labels, random_state=0
    )[0]
    return replace(data.subset(chosen), split=None)


def by_data(tables: Tables, column: str) -> pd.DataFrame:
    """Methods by data sets."""
    results = tables["results"]
    return results.pivot(index="method", columns="data", values=column).loc[METHODS, results["data"].unique()]


def by_standing(results: pd.DataFrame, column: str) -> tuple[str, list[str]]:
    """How the claim stands over all these rows, and the `column` of those that stand so."""
    low, high = results["difference_low"], results["difference_high"]
    overall = standing(low, high)
    return overall, results[column][
        [standing(*ends) == overall for ends in zip(low, high, strict=True)]
    ].tolist()


def outcome(results: pd.DataFrame) -> str:
    """On one data set."""
    words, methods = by_standing(results[results["method"].isin(ONE_HEAD)], "method")
    return (
        "The claim holds" if words == "holds" else f"Claim {words.removeprefix('is ')}: {', '.join(methods)}"
    )


def draw(tables: Tables) -> Figure:
    accuracy = 100 * by_data(tables, "accuracy")
    n_panels = 1 + accuracy.shape[1]
    columns = min(n_panels, 3)
    rows = -(-n_panels // columns)
    figure, axes = panels(rows, columns, 0.4 + 2.1 * rows, sharey=True, squeeze=False)
    first, *others = axes.ravel()
    bars = first.barh(range(len(METHODS)), accuracy.mean(axis=1, skipna=False), 0.7)
    first.bar_label(bars, fmt="%.1f", padding=2, size=7)
    first.set(xlabel="Accuracy (%)", xlim=(0, 115), xticks=range(0, 101, 25))
    title(first, 0, "Accuracy" if n_panels == 2 else f"Mean over {n_panels - 1} data sets")
    for position, (name, own) in enumerate(tables["results"].groupby("data", sort=False)):
        ax = wgi.plots.differences(own, ax=others[position])
        ax.set_xlabel("Points above mean-var")
        title(ax, position + 1, f"{name}, {own['protocol'].iloc[0]}\n{outcome(own)}")
    for ax in others[n_panels - 1 :]:
        ax.remove()
    for ax in axes[:, 0]:
        ax.set_ylabel("Method")
    return figure


def latex(tables: Tables) -> str:
    """Accuracy in percent, a row for each data set."""
    cells = by_data(tables, "accuracy").T.map(lambda value: "–" if np.isnan(value) else f"{100 * value:.1f}")
    return wgi.latex_table(cells.rename_axis(index="Data", columns=None).reset_index())


def finding(results: pd.DataFrame, method: str) -> str:
    own = results[results["method"] == method]
    words, names = by_standing(own, "data")
    if words != "holds":
        words += f" on {listed(names)}" + ", where the interval includes zero" * (words == "is unproved")
    gain = f"{100 * own['difference'].mean():+.1f} points{' on average' * (len(own) > 1)}"
    return f"For {method} ({gain}) the claim {words}."


def caption(tables: Tables) -> str:
    accuracy = by_data(tables, "accuracy").mean(axis=1, skipna=False)
    findings = " ".join(finding(tables["results"], method) for method in ONE_HEAD)
    unweighted = accuracy[["mean", "mean-var", "mean-cov", "log-cov"]]
    return (
        "Every method at its defaults, on the same folds, ignoring the order of instances. A point is filled "
        f"where its interval excludes zero. {findings} The best unweighted method is {unweighted.idxmax()} "
        f"({unweighted.max():.1%}), and the best of all is {accuracy.idxmax()} ({accuracy.max():.1%}). The "
        "accuracies are also written as a LaTeX table."
    )
