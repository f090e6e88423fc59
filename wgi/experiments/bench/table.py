"""Which of a race's rows belong together, what to call them, and their table."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from wgi.experiments.bench.entrants import SETTINGS
from wgi.experiments.identity import VERSION_MARK, fingerprint
from wgi.experiments.tables import MISSING, number, paper_table
from wgi.methods.metrics import METRICS, Metric
from wgi.solvers.problem import FEASIBILITY_TOL

# After `labelled`, these columns tell one problem from another.
PROBLEM = ["data", "loss", "problem", "C", "heads"]
_LINE = ["data_id", "problem_id", "loss", "C", "heads", "solver", "solver_id", *SETTINGS]
# What rows of versions 1 and 2 may lack.
_DEFAULTS = {"loss": "hinge"} | dict.fromkeys(["problem", "data_id", "problem_id", "solver_id", "code"], "")
_NUMBERS = ["C", "objective", "lower_bound", "violation", "seconds", "tol", "max_iter", "time_limit"]
_SHOWN_DIGITS = 6
_BRIEF_SECONDS = 0.002
DIVERGED = "diverged"
# A run has diverged if it ends this many times its starting objective above that.
_DIVERGENCE = 100


def current(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows that count: a repeated run as it last went, of a problem's and a solver's latest code."""
    rows = rows.assign(**{name: None for name in (*_DEFAULTS, *SETTINGS) if name not in rows})
    for name, value in _DEFAULTS.items():
        rows[name] = rows[name].where(rows[name].notna(), value)
    rows = rows.astype(dict.fromkeys(_NUMBERS, float) | {"heads": str})
    versions = rows["problem_id"]
    rows["problem_id"] = _without_version(versions)
    problems = [rows[name] for name in ("data_id", "problem_id", "C", "heads")]
    rows = rows[versions == versions.groupby(problems).transform("last")]
    # Data without a fingerprint is known by its name alone.
    keys = rows[_LINE].assign(data=rows["data"].where(rows["data_id"] == "", ""))
    as_text = keys.map(lambda key: "" if pd.isna(key) else str(key))
    line = as_text.groupby(list(keys), sort=False).ngroup()
    is_latest = rows["code"] == rows["code"].groupby(line).transform("last")
    runs = pd.DataFrame({"line": line, "seed": rows["seed"]})[is_latest].drop_duplicates(keep="last")
    return rows.loc[runs.sort_values(["line", "seed"], kind="stable").index]


def _without_version(ids: pd.Series) -> pd.Series:
    return ids.map(lambda text: text.partition(VERSION_MARK)[0])


def labelled(rows: pd.DataFrame) -> pd.DataFrame:
    """The `current` rows, with names that differ just where the data, the problems or the solvers do.

    `best` is the problem's least objective at a feasible point. Runs that have diverged get that status.
    """
    rows = current(rows.reset_index(drop=True))
    rows["data"] = _told_apart(_first_names(rows, "data"), rows["data_id"], [])
    names = _first_names(rows, "problem", "C", "heads")
    rows["problem"] = _told_apart(names, rows["problem_id"], [rows["data"], rows["loss"]])
    solvers = rows["solver_id"] + _without_version(rows["code"])
    versions = solvers.map(lambda both: both and fingerprint(both))
    rows["solver"] = _told_apart(_with_settings(rows), versions, [])
    rows["feasible"] = ~(rows["violation"] > FEASIBILITY_TOL)
    rows["status"] = rows["status"].mask(rows.apply(_has_diverged, axis=1), DIVERGED)
    objectives = rows["objective"].where(rows["feasible"])
    rows["best"] = objectives.groupby([rows[name] for name in PROBLEM]).transform("min")
    return rows


def _has_diverged(run: pd.Series) -> bool:
    """Where a row does not say what it started from, its first record stands in."""
    if not (run["feasible"] and run["history"]):
        return False
    start = run["history"][0][2] if pd.isna(run.get("start_objective")) else run["start_objective"]
    return pd.isna(run["objective"]) or bool(start and run["objective"] - start > _DIVERGENCE * abs(start))


def _first_names(rows: pd.DataFrame, kind: str, *within: str) -> pd.Series:
    """One thing under several names goes by the first."""
    first = rows.groupby([f"{kind}_id", *within])[kind].transform("first")
    return first.where(rows[f"{kind}_id"] != "", rows[kind])


def _told_apart(names: pd.Series, ids: pd.Series, within: list[pd.Series]) -> pd.Series:
    """Different things of one name get the start of their fingerprints. Rows that have none keep the name."""
    is_shared = ids.groupby([names, *within]).transform("nunique") > 1
    return names.mask(is_shared & (ids != ""), (names + " #" + ids.str[:_SHOWN_DIGITS]).str.lstrip())


def _with_settings(rows: pd.DataFrame) -> pd.Series:
    """Each solver's name, with the settings that differ among the rows and that its brackets do not state."""
    shown: list[list[str]] = [[] for _ in range(len(rows))]
    for key in SETTINGS:
        is_open = ~rows["solver"].str.contains(rf"[\[,]{key}=") & (rows["code"] != "")
        if rows[key][is_open].nunique(dropna=False) > 1:
            for position in np.flatnonzero(is_open & rows[key].notna()):
                value = rows[key].iloc[position]
                shown[position].append(f"{key}={value if key == 'init' else format(value, '.15g')}")
    ends = [f" ({', '.join(own)})" * bool(own) for own in shown]
    return rows["solver"] + pd.Series(ends, rows.index)


def problem_title(data: str, loss: str, problem: str, C: float, heads: str) -> str:
    parts = [data, f"{loss} loss" * (loss != "hinge"), problem, f"C = {C:g}", heads_title(heads)]
    return ", ".join(filter(None, parts))


def heads_title(heads: str) -> str:
    return f"{heads} head" + "s" * (heads != "1")


def bench_table(rows: pd.DataFrame) -> pd.DataFrame:
    """A line for each problem and solver: medians over the seeds, ± their standard deviation."""
    return table_of(labelled(rows))


def table_of(rows: pd.DataFrame) -> pd.DataFrame:
    """`bench_table`, for rows that are already `labelled`."""
    seconds_form = ".5f" if rows["seconds"].min() < _BRIEF_SECONDS else ".3f"
    lines = []
    for (data, loss, problem, C, heads), own in rows.groupby(PROBLEM, sort=False):
        posed = {"data": data, "loss": loss, "problem": problem or MISSING, "C": f"{C:.15g}", "heads": heads}
        for solver, every in own.groupby("solver", sort=False):
            runs = every[every["status"] != DIVERGED]
            objectives = runs["objective"].where(runs["feasible"])
            best = every["best"].iloc[0]
            line = posed | {"solver": solver, "seeds": str(len(every))}
            line["objective"] = number(objectives.dropna().median(), ".6g")
            line["over best %"] = _with_spread((objectives - best) / (abs(best) or 1.0), ".2f", 100)
            line["bound"] = number(runs["lower_bound"].dropna().median(), ".6g")
            line["seconds"] = _with_spread(runs["seconds"], seconds_form)
            for name, title, form, scale in held_out_metrics(rows):
                line[f"held-out {title}"] = _with_spread(runs[f"held_out_{name}"], form, scale)
            lines.append(line | {"status": _statuses(every["status"])})
    table = pd.DataFrame(lines)
    usual = {"loss": "hinge", "problem": MISSING, "seeds": lines[0]["seeds"]}
    return table.drop(columns=[name for name, value in usual.items() if (table[name] == value).all()])


def held_out_metrics(rows: pd.DataFrame) -> list[Metric]:
    return [main for main, *_ in METRICS.values() if f"held_out_{main.name}" in rows]


def table_note(rows: pd.DataFrame) -> str:
    """What the table's figures are, for rows that are `labelled`."""
    counts = set(rows.groupby([*PROBLEM, "solver"]).size())
    seeds = "the" if len(counts) > 1 else max(counts)
    medians = f"Medians over {seeds} seeds, ± their standard deviation." * (max(counts) > 1)
    apart = "Runs that diverged count only in the status." * (DIVERGED in set(rows["status"]))
    return f"{medians} {apart}".strip()


def latex_of(rows: pd.DataFrame, math: bool) -> str:
    """To fit a page, each problem heads its solvers' lines, and each further status has a line of its own."""
    table = table_of(rows).drop(columns=PROBLEM, errors="ignore")
    table.columns = table.columns.str.replace("accuracy", "acc.")
    groups = rows.groupby(PROBLEM, sort=False)
    headings = [problem_title(*key) for key, own in groups for _ in own["solver"].unique()]
    table = table.assign(status=table["status"].str.split(", ")).explode("status")
    table.loc[table.index.duplicated(), table.columns[:-1]] = ""
    return paper_table(table, math, [headings[line] for line in table.index])


def _with_spread(values: Any, form: str, scale: float = 1.0) -> str:
    values = values.astype(float).dropna()
    middle = number(values.median(), form, scale)
    return f"{middle} ± {number(values.std(), form, scale)}" if len(values) > 1 else middle


def _statuses(statuses: pd.Series) -> str:
    counts = Counter(statuses)
    return ", ".join(status + f" ({count})" * (len(counts) > 1) for status, count in counts.most_common())
