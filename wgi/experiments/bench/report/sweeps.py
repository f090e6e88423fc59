"""Sweeps: the problems that differ only in a size or in C, and how a solver's cost grows along them."""

import re

import pandas as pd

from wgi.core.errors import InputError
from wgi.experiments.bench.report.rows import problem_parts
from wgi.experiments.report_parts import Look
from wgi.experiments.tables import number

_SLOPE_TITLES = {
    "seconds_to_threshold": "time",
    "cpu_seconds": "CPU time",
    "peak_mb": "memory",
    "n_iter": "iterations",
}


def require_sweeps(rows: pd.DataFrame, look: Look) -> None:
    for x in look.sizes:
        if rows.loc[rows["fresh"], x].astype(float).nunique() < 2:
            hint = f'race on "synthetic[{x}=[10,100]]", or on several sets'
            if x == "C":
                hint = "give -C several times"
            raise InputError(f"--x {x} needs problems that differ in it: {hint}")


def sweeps(rows: pd.DataFrame, x: str) -> list[tuple[str, pd.DataFrame]]:
    """The `labelled` rows in groups that differ only in `x`, each with what tells it from the others."""
    rows = rows[rows["fresh"] & rows[x].notna()]
    parts = pd.DataFrame([problem_parts(run) for _, run in rows.iterrows()], index=rows.index)
    if x == "C":
        parts["C"] = ""
    else:
        parts["data"] = [_without_option(name, x) for name in parts["data"]]
        # A path starts at the critical C, which is each set's own.
        parts["C"] = parts["C"].str.replace(r" to C = .*", "", regex=True)
    shown = [name for name in parts if parts[name].nunique() > 1] or list(parts)
    titles = parts[shown].apply(lambda own: ", ".join(filter(None, own)), axis=1)
    return [(str(title), runs) for title, runs in rows.groupby(titles, sort=False)]


def _without_option(name: str, x: str) -> str:
    """The name of a generated set without its size. Other sets make one sweep together, which has no name."""
    shorter, count = re.subn(rf"\b{x}=\d+,?", "", name)
    return shorter.replace(",]", "]").replace("[]", "") if count else ""


def slope_table(rows: pd.DataFrame, look: Look) -> pd.DataFrame:
    """For each sweep and solver, each cost's p in a fit of cost = constant · size^p. Empty with no sweep."""
    sizes = [x for x in look.sizes if rows[x].nunique() > 1]
    if not sizes:
        return pd.DataFrame()
    from wgi.plots.races import fitted_slope, medians_by_size

    lines = []
    for x in sizes:
        for title, runs in sweeps(rows, x):
            for solver, own in runs.groupby("solver", sort=False):
                line = {"problem": title, "solver": solver, "by": x}
                for cost in look.costs:
                    slope = fitted_slope(medians_by_size(own, x, cost))
                    line[f"slope of {_SLOPE_TITLES.get(cost, cost)}"] = number(slope, "z.2f")
                n_reached = len(medians_by_size(own, x, "seconds_to_threshold"))
                lines.append(line | {"reached": f"{n_reached}/{own[x].nunique()}"})
    table = pd.DataFrame(lines)
    return table if table["problem"].nunique() > 1 else table.drop(columns="problem")
