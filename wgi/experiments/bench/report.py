"""The tables and plots of a solver benchmark."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgi.experiments.report_parts import panels, write_tables
from wgi.experiments.tables import csv_table, number
from wgi.io.text import for_plot

_PROBLEM = ["data", "loss", "C", "heads"]
# In the performance profile a run has solved its problem once it is this near the best objective found.
_SOLVED_WITHIN = 0.01
_PANELS_A_FIGURE = 12


def bench_table(rows: pd.DataFrame) -> pd.DataFrame:
    """A line for each problem and solver, with medians over the seeds."""
    lines = []
    for (data, loss, C, heads), problem in _numeric(rows).groupby(_PROBLEM, sort=False):
        best = problem["objective"].min()
        for solver, runs in problem.groupby("solver", sort=False):
            objective, bound, seconds = (
                _median(runs[name]) for name in ("objective", "lower_bound", "seconds")
            )
            lines.append(
                {"data": data, "loss": loss, "C": f"{C:g}", "heads": str(heads), "solver": solver}
                | {
                    "objective": number(objective, ".6g"),
                    "over best %": number(objective / best - 1, ".2f", 100),
                }
                | {"bound": number(bound, ".6g"), "seconds": number(seconds, ".3f")}
                | {"status": ", ".join(runs["status"].unique())}
            )
    table = pd.DataFrame(lines)
    return table.drop(columns="loss") if (table["loss"] == "hinge").all() else table


def _median(values: pd.Series) -> float:
    return values.median() if values.notna().any() else np.nan


def _numeric(rows: pd.DataFrame) -> pd.DataFrame:
    # The first release's rows name no loss.
    rows = rows.assign(loss=rows["loss"].fillna("hinge") if "loss" in rows else "hinge")
    return rows.astype(dict.fromkeys(["C", "objective", "lower_bound", "seconds"], float) | {"heads": str})


def draw_bench(rows: pd.DataFrame, folder: Path) -> None:
    from wgi import plots

    # A run that was repeated in the same folder counts once, as it last went.
    rows = _numeric(rows).drop_duplicates([*_PROBLEM, "solver", "seed"], keep="last")
    flat = pd.json_normalize(rows.drop(columns=["history", "format"]).to_dict("records"))
    (folder / "runs.csv").write_text(csv_table(flat), encoding="utf-8")
    write_tables(bench_table(rows), folder / "runs")

    problems = list(rows.groupby(_PROBLEM, sort=False))
    for page, first in enumerate(range(0, len(problems), _PANELS_A_FIGURE), start=1):
        shown = problems[first : first + _PANELS_A_FIGURE]
        with panels(folder / ("suboptimality" + f"-{page}" * (page > 1)), len(shown), (3.6, 3.0), 2) as axes:
            for ax, ((data, loss, C, heads), runs) in zip(axes, shown, strict=True):
                histories = {run.solver: _history(run) for run in runs.drop_duplicates("solver").itertuples()}
                plots.suboptimality(histories, ax=ax).set_title(
                    for_plot(f"{data}, C = {C:g}, heads: {heads}" + f", {loss} loss" * (loss != "hinge"))
                )

    best = rows.groupby(_PROBLEM)["objective"].transform("min")
    rows["solved"] = [
        _time_to(run, (1 + _SOLVED_WITHIN) * b) for run, b in zip(rows.itertuples(), best, strict=True)
    ]
    families = list(rows.groupby("heads", sort=False))
    with panels(folder / "profile", len(families), (3.6, 3.0), 2) as axes:
        for ax, (heads, runs) in zip(axes, families, strict=True):
            seconds = runs.pivot(index=["data", "loss", "C", "seed"], columns="solver", values="solved")
            plots.performance_profile(seconds[runs["solver"].unique()], ax=ax)
            ax.set_title(f"heads: {heads}; to within {_SOLVED_WITHIN:.0%} of the best")


def _history(run: Any) -> list[tuple[Any, ...]]:
    return [
        (i, seconds, np.nan if value is None else value, bound) for i, seconds, value, bound in run.history
    ]


def _time_to(run: Any, target: float) -> float:
    """When the run first reached `target`, scaled from its recorded solve to its median time."""
    if not run.objective <= target:
        return np.inf
    history = _history(run)
    reached = min(seconds for _, seconds, objective, _ in history if objective <= target)
    return max(reached * run.seconds / max(history[-1][1], 1e-9), 1e-6)
