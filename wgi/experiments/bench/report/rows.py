"""What to call the data, problems and solvers of a race's rows."""

from typing import Any

import numpy as np
import pandas as pd

from wgi.experiments.bench.entrants import SETTINGS
from wgi.experiments.bench.judging import current, judged, problem_key
from wgi.experiments.bench.problems import RATIO
from wgi.experiments.identity import VERSION_MARK, fingerprint
from wgi.experiments.row_store import Row, plain
from wgi.solvers import Status

DIVERGED = "diverged"

_NUMBERS = ["objective", "lower_bound", "gap", "seconds", "cpu_seconds", "peak_mb", "n_iter", "C"]
_NUMBERS += ["upper_bound", "path", "seconds_to_threshold", "suboptimality", "optimum_gap"]
_NUMBERS += ["tol", "max_iter", "time_limit"]
_SHOWN_DIGITS = 6
# A run has diverged if it ends this many times its starting objective above that.
_DIVERGENCE = 100


def labelled(stored: list[Row] | pd.DataFrame, threshold: float | None = None) -> pd.DataFrame:
    """The `current` rows, `judged`, with names that differ just where the data, problems or solvers do.

    `posed` numbers the problems. `raced_to` is the threshold for which the race chose a run's tolerance, if
    it did. Runs that have diverged get that status.
    """
    counted = current(plain(stored.to_dict("records")) if isinstance(stored, pd.DataFrame) else stored)
    rows = pd.DataFrame(judged(counted, threshold)).astype(dict.fromkeys(_NUMBERS, float) | {"heads": str})
    numbers: dict[Any, int] = {}
    rows["posed"] = [numbers.setdefault(problem_key(row), len(numbers)) for row in counted]
    rows["problem_id"] = _without_version(rows["problem_id"])
    rows["raced_to"] = [
        row["threshold"] if row["reference"] and row["tol"] is None else np.nan for row in counted
    ]
    rows["metrics"] = [row.get("metrics") or {} for row in counted]

    names = _first_names(rows, "data")
    if rows["raw"].nunique() > 1:
        names = names.mask(rows["raw"], names + " (raw)")
    rows["data"] = _told_apart(names, rows["data_id"], [])
    names = _first_names(rows, "problem", "posed")
    rows["problem"] = _told_apart(names, rows["problem_id"], [rows["data"], rows["loss"]])
    names = _with_settings(rows)
    if rows["fresh"].any():
        names = names.where(rows["fresh"], names + " (older timing)")
    solvers = rows["solver_id"] + _without_version(rows["code"])
    rows["solver"] = _told_apart(names, solvers.map(lambda both: both and fingerprint(both)), [])
    # It met a loose tolerance, and the time was up before the race could give it a tighter one.
    is_out_of_time = rows["raced_to"].notna() & (rows["seconds"] >= rows["time_limit"])
    is_cut_short = is_out_of_time & rows["seconds_to_threshold"].isna() & (rows["status"] == Status.CONVERGED)
    rows["status"] = rows["status"].mask(is_cut_short, Status.TIME_LIMIT.value)
    rows["status"] = rows["status"].mask(rows.apply(_has_diverged, axis=1), DIVERGED)
    return rows


def _without_version(ids: pd.Series) -> pd.Series:
    return ids.map(lambda text: text.partition(VERSION_MARK)[0])


def _has_diverged(run: pd.Series) -> bool:
    if run["maximize"] or not run["feasible"] or not run["history"]:
        return False
    if pd.isna(run["objective"]):
        return True
    start = run.get("start_objective")
    # A path ends on another problem than it started on.
    if pd.isna(start) or pd.notna(run["path"]):
        return False
    return bool(start and run["objective"] - start > _DIVERGENCE * abs(start))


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
    endings = [f" ({', '.join(own)})" if own else "" for own in shown]
    return rows["solver"] + pd.Series(endings, rows.index)


def problem_parts(run: Any) -> dict[str, str]:
    """What tells one problem from another, in words, by the column that says it. Some may be empty."""
    parts = {"data": run["data"], "loss": f"{run['loss']} loss", "problem": run["problem"]}
    parts["C"] = f"C = {run['C']:g}"
    if run["loss"] == RATIO and run["maximize"]:
        parts |= {"loss": "LDA ratio", "C": ""}
    elif pd.notna(run["path"]):
        parts["C"] = f"path of {run['path']:g} to C = {run['C']:.3g}"
    return parts | {"heads": "1 head" if run["heads"] == "1" else f"{run['heads']} heads"}


def problem_title(run: Any, columns: list[str] | None = None) -> str:
    """The problem of a row in words: all of it, or what those `columns` say."""
    parts = problem_parts(run)
    return ", ".join(parts[name] for name in (parts if columns is None else columns) if parts[name])


def varying(rows: pd.DataFrame) -> list[str]:
    """The columns of `problem_parts` that differ among the rows' problems, or else the data's."""
    parts = pd.DataFrame([problem_parts(run) for _, run in rows.drop_duplicates("posed").iterrows()])
    return [str(name) for name in parts if parts[name].nunique() > 1] or ["data"]


def fields(rows: pd.DataFrame) -> list[pd.DataFrame]:
    """The rows in groups of problems that the same solvers ran, so that none fails where it never ran."""
    entered = rows.groupby("posed")["solver"].transform(lambda names: repr(sorted(set(names))))
    return [runs for _, runs in rows.groupby([entered, rows["path"].fillna(0), "maximize"], sort=False)]
