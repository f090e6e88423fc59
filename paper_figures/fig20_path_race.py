"""A race along a path of C."""

from math import ceil

import pandas as pd
from matplotlib.figure import Figure

from paper_figures.common import (
    ONE_COLUMN,
    TWO_COLUMNS,
    Settings,
    Tables,
    digits,
    panels,
    samples,
    short_label,
    title,
)
from paper_figures.data import Takes
from paper_figures.racing import LOOKS, THRESHOLD, against_best_peer, race

CLAIM = "Along a warm-started path of C, lagrangian is faster than every peer."
TEST = "It must take the least time for the whole path, with each solve ending equally near its optimum."
DATA = Takes(several=True, public=("musk1", "corel20"))
SECONDS = 15.0


def compute(settings: Settings) -> Tables:
    datasets = {data.name: data for data in DATA.choose(settings).datasets or [digits(settings)]}
    rows = race(datasets, settings, path=settings.size(20, quick=2), time_limit=SECONDS)
    steps = []
    for run in rows.itertuples():
        # A path has a record for each C that it got to.
        for C, (_, seconds, *_) in zip(run.Cs, run.history, strict=False):
            steps.append({"data": run.data, "solver": run.solver, "C": C, "seconds": seconds})
    totals = rows[["data", "solver", "path", "status", "seconds_to_threshold"]]
    return {"steps": pd.DataFrame(steps), "totals": totals}


def total_seconds(tables: Tables) -> pd.Series:
    return tables["totals"].set_index(["data", "solver"])["seconds_to_threshold"]


def draw(tables: Tables) -> Figure:
    by_data = tables["steps"].groupby("data", sort=False)
    totals = total_seconds(tables)
    columns = min(by_data.ngroups, 3)
    rows = ceil(by_data.ngroups / columns)
    width = ONE_COLUMN if columns == 1 else TWO_COLUMNS
    figure, axes = panels(rows, columns, 2.3 * rows + 0.4, width=width, sharey=True, squeeze=False)
    curves = {}
    for position, (name, steps) in enumerate(by_data):
        ax = axes.flat[position]
        for solver, own in steps.groupby("solver", sort=False):
            marks = {"markevery": [-1], "mfc": "white" if pd.isna(totals[name, solver]) else None}
            (curves[solver],) = ax.loglog(own["C"], own["seconds"], LOOKS[str(solver)], ms=4.5, **marks)
        ax.set(xlabel="C", ylabel="" if position % columns else "Time so far (s)")
        ax.minorticks_off()
        title(ax, position, short_label(name))
    for ax in axes.flat[by_data.ngroups :]:
        ax.remove()
    figure.legend(curves.values(), curves, loc="outside lower center", ncols=2 * columns, handlelength=3)
    return figure


def finding(tables: Tables) -> str:
    by_data = total_seconds(tables).groupby("data", sort=False)
    outcomes = [f"On {name}, {against_best_peer(own.droplevel('data'))}." for name, own in by_data]
    n_values = tables["totals"]["path"][0]
    return f"Each solver follows a warm-started path over {n_values:g} values of C. {' '.join(outcomes)}"


def caption(tables: Tables) -> str:
    return (
        "The logistic loss with free heads, from the critical C to 1,000 times it. Each solve starts from "
        f"the one before, and ends within {THRESHOLD:.0e} of a proved optimum. A hollow mark ends a path "
        f"that was not finished in {SECONDS:g} s.{samples(tables)}"
    )
