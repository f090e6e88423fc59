"""What the figure scripts share: panels, and the wording of a verdict."""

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
from wgi.experiments.evaluate.intervals import paired_interval, split_interval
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


def verdict(holds: Any, claim: str = "The claim") -> str:
    return f"{claim} {'holds' if holds else 'is false here'}"


def standing(low: Any, high: Any) -> str:
    """Of a claim that some gains are all above zero, given their intervals. A loss needs as much as a win."""
    if np.all(np.asarray(low) > 0):
        return "holds"
    return "is false" if np.any(np.asarray(high) < 0) else "is unproved"


def standings(low: pd.Series, high: pd.Series, joint: str = "on") -> str:
    """Where a claim holds, is false and is unproved, given an interval for each named case."""
    words = pd.Series(map(standing, low, high), low.index)
    found = [word for word in ("holds", "is false", "is unproved") if word in set(words)]
    return "; it ".join(f"{word} {joint} {listed(words.index[words == word])}" for word in found)


def interval(gains: Any, overlap: float = 0.0, groups: Any = None) -> tuple[float, float, float]:
    """The mean gain and its 95% interval. `overlap` is test over training bags, where trials share bags.

    Where the trials are the test bags of one split, the interval counts their `groups`.
    """
    gains = np.asarray(gains, dtype=float)
    if groups is not None:
        return split_interval(gains, np.asarray(groups), np.zeros(len(gains)), np.inf)
    # Accuracies come in steps, so a few trials can tie. They then count as if one had shown nothing.
    is_tied = len(gains) > 1 and np.allclose(gains, gains[0], rtol=1e-9, atol=0)
    return paired_interval(gains, overlap, abs(gains[0]) / len(gains) ** 0.5 if is_tied else 0.0, np.inf)


def group_numbers(data: Any) -> Any:
    """A number for each bag's group. Without groups, each bag is its own."""
    return np.arange(len(data.bags)) if data.groups is None else pd.factorize(data.groups)[0]


def paired_verdict(gains: pd.DataFrame, claim: str = "The claim", groups: Any = None) -> str:
    """`gains` has a column for each gain that is claimed, and a row for each trial."""
    _, low, high = np.transpose([interval(gains[name], groups=groups) for name in gains])
    return f"{claim} {standing(low, high)}"


def listed(names: Iterable[str]) -> str:
    *first, last = list(names) or ["none"]
    return f"{', '.join(first)} and {last}" if first else last


def against(control: Any, models: dict[str, Any], data: Any, folds: int) -> pd.DataFrame:
    """The table of `wgi.evaluate` with each difference taken from `control`, whose row is "control"."""
    summary = wgi.evaluate(data, {"control": control} | models, folds=folds, baseline="control")
    return summary.drop(columns="fit_seconds").assign(data=data.name)


def gain_lines(ax: Axes, rows: pd.DataFrame, looks: dict[str, str]) -> None:
    """For each data set of tables from `against`, each method's gain in points with its interval."""
    names = list(rows["data"].unique())
    for place, (method, look) in enumerate(looks.items()):
        own = rows[rows["method"] == method]
        gain, low, high = 100 * own[["difference", "difference_low", "difference_high"]].to_numpy().T
        heights = own["data"].map(names.index).to_numpy() + 0.7 * ((place + 0.5) / len(looks) - 0.5)
        ax.errorbar(
            gain,
            heights,
            xerr=[gain - low, high - gain],
            fmt=look.rstrip("-.:"),
            elinewidth=0.8,
            label=method,
        )
    ax.axvline(0, **GUIDE)
    ax.set_yticks(range(len(names)), map(as_label, names))
    ax.set_ylim(len(names) - 0.5, -0.5)


def gain_standings(rows: pd.DataFrame, method: str) -> str:
    """`standings` over the data sets of tables from `against`, each with its gain in points."""
    own = rows[rows["method"] == method].dropna(subset="difference")
    own = own.set_axis([f"{row.data} ({100 * row.difference:+z.1f})" for row in own.itertuples()])
    return standings(own["difference_low"], own["difference_high"]) or "was not tested"
