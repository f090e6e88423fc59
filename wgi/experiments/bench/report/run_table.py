"""The table with a line for each problem and solver."""

from collections import Counter

import pandas as pd

from wgi.experiments.bench.judging import suboptimality
from wgi.experiments.bench.report.rows import DIVERGED, problem_title
from wgi.experiments.tables import MISSING, number, paper_table, significant
from wgi.methods.metrics import METRICS, Metric

PROBLEM_COLUMNS = ["data", "loss", "problem", "C", "heads"]

_BRIEF_SECONDS = 0.002
_PERCENT = 100
_SHORTER_IN_LATEX = {
    "to threshold": "to thr.",
    "over best %": "over %",
    "iterations": "iter.",
    "peak MB": "MB",
}


def run_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Medians over the seeds, some ± their standard deviation, for rows that are `labelled`."""
    seconds_form = ".5f" if rows["seconds"].min() < _BRIEF_SECONDS else ".3f"
    lines = []
    for _, on_problem in rows.groupby("posed"):
        first = on_problem.iloc[0]
        posed = {"data": first["data"], "loss": first["loss"], "problem": first["problem"] or MISSING}
        posed |= {
            "C": number(first["C"], ".15g"),
            "heads": first["heads"],
            "path": number(first["path"], "g"),
        }
        for solver, every in on_problem.groupby("solver", sort=False):
            runs = every[every["status"] != DIVERGED]
            objectives = runs["objective"].where(runs["feasible"])
            over_best = suboptimality(objectives, first["optimum"], first["maximize"])
            line = posed | {"solver": solver, "seeds": str(len(every))}
            line["to threshold"] = _time_to_threshold(every, seconds_form)
            line["seconds"] = _with_spread(runs["seconds"], seconds_form)
            line["objective"] = number(_median(objectives), ".6g")
            line["over best %"] = _with_spread(
                runs["suboptimality"] if pd.notna(first["path"]) else over_best, ".2f", _PERCENT
            )
            line["bound"] = number(
                _median(runs["upper_bound" if first["maximize"] else "lower_bound"]), ".6g"
            )
            line["gap"] = number(_median(runs["gap"]), ".1e")
            line["iterations"] = number(_median(runs["n_iter"]), ".0f")
            line["CPU s"] = number(_median(runs["cpu_seconds"]), seconds_form)
            line["peak MB"] = significant(_median(runs["peak_mb"]))
            for metric in held_out_metrics(rows):
                figures = runs[f"held_out_{metric.name}"]
                line[f"held-out {metric.title}"] = _with_spread(figures, metric.form, metric.scale)
            lines.append(line | {"status": _statuses(every["status"])})
    table = pd.DataFrame(lines)
    usual = {"loss": "hinge", "seeds": lines[0]["seeds"]}
    usual |= dict.fromkeys(["problem", "C", "path", "CPU s", "peak MB"], MISSING)
    if not rows["fresh"].any():
        usual["to threshold"] = MISSING
    return table.drop(columns=[name for name, value in usual.items() if (table[name] == value).all()])


def held_out_metrics(rows: pd.DataFrame) -> list[Metric]:
    metrics = {metric.name: metric for of_task in METRICS.values() for metric in of_task}
    return [metric for name, metric in metrics.items() if f"held_out_{name}" in rows]


def run_table_note(rows: pd.DataFrame) -> str:
    sentences = []
    counts = set(rows.groupby(["posed", "solver"]).size())
    if max(counts) > 1:
        seeds = "the" if len(counts) > 1 else max(counts)
        sentences.append(f"Medians over {seeds} seeds, ± their standard deviation.")
    if DIVERGED in set(rows["status"]):
        sentences.append("Runs that diverged count only in the status.")
    if not rows["fresh"].all():
        sentences.append("Runs of an older release were not timed from fresh state, and are not ranked.")
    return " ".join(sentences)


def run_table_latex(rows: pd.DataFrame, math: bool) -> str:
    """To fit a page, each problem heads its solvers' lines, and each further status has a line of its own."""
    table = run_table(rows).drop(columns=[*PROBLEM_COLUMNS, "path", "bound"], errors="ignore")
    table = table.rename(columns=_SHORTER_IN_LATEX)
    table.columns = table.columns.str.replace("accuracy", "acc.")
    headings = [
        problem_title(own.iloc[0]) for _, own in rows.groupby("posed") for _ in own["solver"].unique()
    ]
    table = table.assign(status=table["status"].str.split(", ")).explode("status")
    table.loc[table.index.duplicated(), table.columns[:-1]] = ""
    return paper_table(table, math, [headings[line] for line in table.index])


def _time_to_threshold(runs: pd.DataFrame, form: str) -> str:
    """A seed that never gets there counts as infinitely slow."""
    seconds = runs["seconds_to_threshold"]
    if seconds.notna().all():
        return _with_spread(seconds, form)
    median = seconds.fillna(float("inf")).median()
    return MISSING if median == float("inf") else number(median, form)


def _median(values: pd.Series) -> float:
    return float(values.astype(float).dropna().median())


def _with_spread(values: pd.Series, form: str, scale: float = 1.0) -> str:
    values = values.astype(float).dropna()
    middle = number(values.median(), form, scale)
    return f"{middle} ± {number(values.std(), form, scale)}" if len(values) > 1 else middle


def _statuses(statuses: pd.Series) -> str:
    counts = Counter(statuses)
    if len(counts) == 1:
        return str(statuses.iloc[0])
    return ", ".join(f"{status} ({count})" for status, count in counts.most_common())
