"""Time against the number of bags, and of features."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

import wgi
from paper_figures.common import Settings, Tables, digits, panels, samples, short_label, title
from paper_figures.data import Takes, sample
from paper_figures.racing import LOOKS, OURS, THRESHOLD, against_best_peer, race
from paper_figures.wording import listed

CLAIM = "The time of lagrangian grows about in proportion to the number of bags, and of features."
TEST = "The slope of a least-squares line through the logarithms must be near one, or below it."
DATA = Takes(several=True, public=("arabic_digits", "musk2"))
SECONDS = 5.0
SWEEPS = {"n_bags": "bags", "n_features": "features"}


def sizes(largest: int, least: int, settings: Settings) -> list[int]:
    """Halving from the largest."""
    halved = largest // 2 ** np.arange(settings.size(5, quick=2))
    return sorted({largest, *halved[halved >= least].tolist()})


def first_features(data: Any, count: int) -> Any:
    return wgi.Dataset(wgi.Bags([bag[:, :count] for bag in data.bags]), data.labels, name=data.name)


def compute(settings: Settings) -> Tables:
    offered = [data.training_part() for data in DATA.choose(settings).datasets or [digits(settings)]]
    longest = replace(max(offered, key=lambda data: len(data.bags)), split=None)
    widest = max(offered, key=lambda data: data.bags.n_features)
    sweeps = {}
    for size in sizes(len(longest.bags), 20, settings):
        sweeps[f"n_bags {size}"] = longest.subset(sample(longest, size))
    for size in sizes(widest.bags.n_features, 2, settings):
        sweeps[f"n_features {size}"] = first_features(widest, size)
    rows = race(sweeps, settings, time_limit=SECONDS)
    rows["sweep"] = rows["data"].str.split().str[0]
    rows["size"] = rows["n_bags"].where(rows["sweep"] == "n_bags", rows["n_features"])
    rows["data"] = rows["sweep"].map({"n_bags": longest.name, "n_features": widest.name})
    return {"runs": rows[["sweep", "data", "size", "solver", "status", "seconds", "seconds_to_threshold"]]}


def times(tables: Tables, sweep: str) -> tuple[str, pd.DataFrame]:
    """The data's name, and sizes by solvers, with NaN where one did not reach the threshold."""
    runs = tables["runs"][tables["runs"]["sweep"] == sweep].drop_duplicates(["size", "solver"])
    table = runs.pivot(index="size", columns="solver", values="seconds_to_threshold")
    return runs["data"].iloc[0], table[runs["solver"].unique()]


def slope(seconds: pd.Series) -> str:
    seconds = seconds.dropna()
    if len(seconds) < 2:
        return "unknown"
    return f"{np.polyfit(np.log(seconds.index), np.log(seconds), 1)[0]:z.1f}"


def draw(tables: Tables) -> Figure:
    figure, axes = panels(1, 2, 2.8, sharey=True)
    curves = {}
    for position, (sweep, noun) in enumerate(SWEEPS.items()):
        ax = axes[position]
        name, table = times(tables, sweep)
        for solver, seconds in table.items():
            look = LOOKS[str(solver)]
            (curves[solver],) = ax.loglog(seconds, look, markersize=4)
            late = tables["runs"].query("sweep == @sweep and solver == @solver and status == 'time_limit'")
            late = late[late["seconds_to_threshold"].isna()]
            ax.loglog(late["size"], late["seconds"], look.rstrip("-.:"), markersize=4, mfc="white")
        ax.set_xticks(table.index, [f"{size:,}" for size in table.index])
        ax.set_xlabel(noun.capitalize())
        ax.minorticks_off()
        title(ax, position, short_label(name))
    axes[0].set_ylabel("Time to the threshold (s)")
    axes[0].yaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}")
    figure.legend(curves.values(), curves, loc="outside lower center", ncols=4, handlelength=3)
    return figure


def finding(tables: Tables) -> str:
    sentences = []
    for sweep, noun in SWEEPS.items():
        name, table = times(tables, sweep)
        sentences.append(
            f"On {name}, the time of {OURS} grows as the number of {noun} to the power {slope(table[OURS])}. "
            f"With all {table.index[-1]:,} {noun}, {against_best_peer(table.iloc[-1])}."
        )
    return " ".join(sentences)


def caption(tables: Tables) -> str:
    slopes = []
    for sweep, noun in SWEEPS.items():
        _, table = times(tables, sweep)
        found = listed(f"{slope(own)} for {name}" for name, own in table.items())
        slopes.append(f"In the {noun}, the slope is {found}.")
    return (
        f"The logistic loss with free heads and C = 1, to within {THRESHOLD:.0e} of a proved optimum, on "
        "samples of the training bags and on the first features. A hollow mark is a run that the limit of "
        f"{SECONDS:g} s has stopped short, and is left out of the fit. {' '.join(slopes)}" + samples(tables)
    )
