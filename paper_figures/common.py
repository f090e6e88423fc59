"""What the figure scripts share: panels, and the names of their data."""

from collections.abc import Iterable
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import wgi
from paper_figures.data import Settings as Settings
from paper_figures.data import digits as digits
from paper_figures.data import train_and_test as train_and_test
from wgi.plots.theme import as_label as as_label

Tables = dict[str, pd.DataFrame]

# Journal widths, in inches. `--width` scales both.
ONE_COLUMN = 3.5
TWO_COLUMNS = 7.0
GUIDE: dict[str, Any] = {"color": "0.3", "linewidth": 0.7, "linestyle": ":"}


def stack(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True)


def panels(
    rows: int, columns: int, height: float, *, width: float = TWO_COLUMNS, **options: Any
) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height))
    return figure, figure.subplots(rows, columns, **options)


def two_bands(height: float, ratio: float) -> tuple[Figure, Any]:
    """A figure with an upper and a lower part, each with a grid of its own; `ratio` is of their heights."""
    figure = Figure(figsize=(TWO_COLUMNS, height))
    return figure, figure.subfigures(2, 1, height_ratios=[ratio, 1])


def title(ax: Axes, position: int, text: str, **options: Any) -> None:
    ax.set_title(f"({ascii_lowercase[position % 26]}) {text}", **options)


def short_label(name: object) -> str:
    """A data set's name, cut to fit over a panel."""
    text = str(name)
    return as_label(text if len(text) <= 18 else f"{text[:9]}…{text[-8:]}")


def scatter_classes(ax: Axes, points: pd.DataFrame, size: float) -> None:
    """Columns x0 and x1 by label. The second class is hollow, so that the two differ in grey."""
    for place, (label, own) in enumerate(points.groupby("label")):
        look = {"mew": 0.6, "mfc": "none"} if place else {"mew": 0}
        ax.plot(own["x0"], own["x1"], "os"[place], ms=size, label=f"Class {as_label(label)}", **look)


def error_bars(ax: Axes, trials: pd.DataFrame, look: str, label: str) -> None:
    """The mean and one standard deviation of each row of `trials`, against its index."""
    spread = trials.std(axis=1).fillna(0)
    ax.errorbar(trials.index, trials.mean(axis=1), spread, fmt=look, label=label, elinewidth=0.7, capsize=1.5)


def source(tables: Tables, own: str = "") -> str:
    """What a figure was drawn on: the user's data as it was taken, or else `own`."""
    phrase = tables["run"].get("source", [np.nan])[0] if "run" in tables else np.nan
    return own if pd.isna(phrase) else str(phrase)


def samples(tables: Tables) -> str:
    """For a figure that names its data sets anyway: a sentence, if any of them was cut down."""
    return f" Data: {source(tables)}." if "(" in source(tables) else ""


def group_numbers(data: Any) -> Any:
    """A number for each bag's group. Without groups, each bag is its own."""
    return np.arange(len(data.bags)) if data.groups is None else pd.factorize(data.groups)[0]


def against(control: Any, models: dict[str, Any], data: Any, folds: int) -> pd.DataFrame:
    """The table of `wgi.evaluate` with each difference taken from `control`, whose row is "control"."""
    methods = {"control": control} | models
    summary = wgi.evaluate(data, methods, folds=folds, baseline="control", metric="accuracy")
    return summary.drop(columns="fit_seconds").assign(data=data.name)


def gain_lines(ax: Axes, rows: pd.DataFrame, looks: dict[str, str]) -> None:
    """For each data set of tables from `against`, each method's gain in points with its interval."""
    names = list(rows["data"].unique())
    for place, (method, look) in enumerate(looks.items()):
        own = rows[rows["method"] == method]
        gain, low, high = 100 * own[["difference", "difference_low", "difference_high"]].to_numpy().T
        heights = own["data"].map(names.index).to_numpy() + 0.7 * ((place + 0.5) / len(looks) - 0.5)
        marker = look.rstrip("-.:")
        ax.errorbar(gain, heights, xerr=[gain - low, high - gain], fmt=marker, elinewidth=0.8, label=method)
    ax.axvline(0, **GUIDE)
    ax.set_yticks(range(len(names)), map(as_label, names))
    ax.set_ylim(len(names) - 0.5, -0.5)
