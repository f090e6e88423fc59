"""The files of a race: its rows, its tables and its figures."""

import re
from collections.abc import Iterable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from wgi.core.errors import InputError, warn
from wgi.experiments.bench.reference import REFERENCES
from wgi.experiments.bench.report.grid import Panel, draw_grid
from wgi.experiments.bench.report.ranking import HEADLINE, Ranking, rankings, require_baseline
from wgi.experiments.bench.report.rows import fields, labelled, problem_title, varying
from wgi.experiments.bench.report.run_table import (
    held_out_metrics,
    run_table,
    run_table_latex,
    run_table_note,
)
from wgi.experiments.bench.report.sweeps import require_sweeps, slope_table, sweeps
from wgi.experiments.report_parts import COSTS, PROGRESS, Look, write_tables
from wgi.experiments.row_store import BENCH_ROWS, Row, finished_rows
from wgi.experiments.tables import csv_table, latex_text, markdown_table, paper_table
from wgi.io.files import AnyPath
from wgi.io.outputs import check_report_folder
from wgi.io.text import for_markdown

# The files that are checked before a race starts. `report` checks any further figures.
_FILES = (
    BENCH_ROWS,
    REFERENCES,
    "runs.csv",
    *(f"{stem}.{suffix}" for stem in ("runs", "table", "slopes") for suffix in ("md", "tex")),
    *(f"{stem}.{suffix}" for stem in ("suboptimality", "path", "profile") for suffix in ("png", "pdf")),
)
# The columns of a row that hold a list or a dict of any length.
LONG_COLUMNS = ["history", "metrics", "curve", "reference", "Cs"]

_ENVIRONMENT = r"^(machine|cores|threads|blas)$|^versions\."
# For a LaTeX table in 10-point type.
_LETTERS_AN_INCH = 15
_LETTERS_BETWEEN = 2
_TEXT_INCHES = 5.5


def check_folder(folder: AnyPath | None, inputs: Iterable[object], *, force: bool) -> None:
    if folder is not None:
        check_report_folder(folder, _FILES, BENCH_ROWS, inputs, force=force)


def check_plan(planned: pd.DataFrame, folder: Path | None, look: Look, baseline: str | None) -> None:
    """Fail now, instead of after the race. The folder's earlier runs may complete a sweep."""
    require_baseline(planned, baseline)
    stored = [] if folder is None else finished_rows(folder / BENCH_ROWS)
    rows = [*planned.to_dict("records"), *(row for row in stored if row.get("fresh"))]
    require_sweeps(pd.DataFrame(rows), look)


def draw_bench(
    stored: list[Row], folder: Path, look: Look, threshold: float | None, baseline: str | None
) -> None:
    rows = labelled(stored, threshold)
    _check_curves(rows, look)
    require_sweeps(rows, look)
    figures = rows.drop(columns=[*LONG_COLUMNS, "feasible", "posed", "raced_to"])
    flat = pd.json_normalize(figures.to_dict("records"))
    (folder / "runs.csv").write_text(csv_table(flat), encoding="utf-8")
    _warn_of_mixed_environments(flat.filter(regex=_ENVIRONMENT), rows["posed"])

    names = rows[["data", "problem", "solver"]]
    look.warn_of_unused(names.to_numpy().ravel())
    rows = rows.assign(**{str(kind): look.renamed(column) for kind, column in names.items()})
    latex = run_table_latex(rows, bool(look.math))
    write_tables(run_table(rows), folder / "runs", look, run_table_note(rows), latex)
    for quantity in dict.fromkeys([HEADLINE, *look.table]):
        stem = folder / ("table" if quantity == HEADLINE else f"table-{quantity}")
        _write_rankings(rankings(rows, quantity, baseline and look.name(baseline)), stem, look)
    slopes = slope_table(rows, look)
    if not slopes.empty:
        write_tables(slopes, folder / "slopes", look)

    across = [x for x in look.x if x in PROGRESS] or ["seconds"]
    for x, y in product(across, [y for y in look.y if y not in COSTS] or ["suboptimality"]):
        _draw_curves(rows, folder, look, x, y)
    for x, y in product(look.sizes, look.costs):
        _draw_scaling(rows, folder, look, x, y)
    _draw_profiles(rows, folder, look)


def _check_curves(rows: pd.DataFrame, look: Look) -> None:
    known = dict.fromkeys(["suboptimality", "gap", *(name for own in rows["metrics"] for name in own)])
    for name in look.y:
        if name not in known and name not in COSTS:
            hint = ". For holdout, race with --holdout" if name == "holdout" else ""
            choices = ", ".join([*known, *COSTS] if look.sizes else known)
            raise InputError(f"no run recorded {name!r}: --y takes {choices}{hint}")


def _warn_of_mixed_environments(environments: pd.DataFrame, problems: pd.Series) -> None:
    """A folder can be resumed anywhere, but the times on one problem are ranked as if they were alike."""
    counts = environments.groupby(problems).nunique().max()
    if differing := [str(name).removeprefix("versions.") for name in counts.index[counts > 1]]:
        fault = f"Runs on one problem differ in their {', '.join(differing)}, so their times may not compare"
        warn(f"{fault}: race them again with --rerun.")


def _write_rankings(tables: list[Ranking], stem: Path, look: Look) -> None:
    """Each LaTeX table is a file, for `\\input`, with its caption as a comment."""
    if not tables:
        return
    texts = [f"{markdown_table(one.table)}\n{for_markdown(one.caption)}\n" for one in tables]
    stem.with_suffix(".md").write_text("\n".join(texts), encoding="utf-8")
    for number, one in enumerate(tables, start=1):
        path = stem.with_name(f"{stem.name}.tex" if number == 1 else f"{stem.name}-{number}.tex")
        path.write_text(f"{_latex(one, look)}% {latex_text(one.caption)}\n", encoding="utf-8")


def _latex(ranking: Ranking, look: Look) -> str:
    """A name that several rows share is given once: in the first, or to save width, above them."""
    width = look.width or _TEXT_INCHES
    table = ranking.table.copy()
    header = [look.lines(name, width / len(table.columns)) for name in table.columns]
    headings = []
    if ranking.n_keys > 1:
        n_problems = len(table) - ranking.n_totals
        names = table.iloc[:n_problems, 0]
        columns = [[*lines, *table.iloc[:n_problems, place]] for place, lines in enumerate(header)]
        n_letters = sum(max(map(len, column)) + _LETTERS_BETWEEN for column in columns)
        if n_letters > width * _LETTERS_AN_INCH:
            headings = names.tolist()
            table.iloc[n_problems:, 1] = table.iloc[n_problems:, 0].str.replace("Geometric", "Geo.")
            table = table.iloc[:, 1:]
            header = header[1:]
        else:
            table.iloc[:n_problems, 0] = names.mask(names == names.shift(), "")
    return paper_table(table, bool(look.math), headings, n_totals=ranking.n_totals, header=header)


def _draw_curves(rows: pd.DataFrame, folder: Path, look: Look, x: str, y: str) -> None:
    """A grid has a column for each C, and a row for whatever else differs. Paths are drawn apart."""
    from wgi import plots

    def draw(runs: pd.DataFrame, ax: Any) -> None:
        plots.race(runs, x=x, y=y, solvers=list(rows["solver"].unique()), ax=ax)
        if y == "holdout":
            for metric in held_out_metrics(runs.dropna(axis=1, how="all")):
                ax.set_ylabel(f"Held-out {metric.title.removesuffix(' %')}")

    for is_path, own in rows.groupby(rows["path"].notna()):
        differing = varying(own)
        down = [name for name in differing if name != "C"]
        # Each set's path has values of its own, which are named only if nothing else tells two panels apart.
        is_cost_needed = len(own.drop_duplicates(["data", *down])) < own["posed"].nunique()
        across = ["C"] if "C" in differing and (is_cost_needed or not is_path) else []
        panels = [
            Panel(runs, problem_title(runs.iloc[0], down), problem_title(runs.iloc[0], across))
            for _, runs in own.groupby("posed")
        ]
        draw_grid(folder / _stem(x, y, bool(is_path)), panels, draw, look)


def _stem(x: str, y: str, is_path: bool) -> str:
    """Such as `gap-iterations`. The usual figure has a short name, and a path's metrics are drawn by C."""
    if y == "suboptimality":
        name = "path" if is_path else y
        return name if x == "seconds" else f"{name}-{x}"
    name = re.sub(r"\W", "_", y)
    return f"path-{name}" if is_path else f"{name}-{x}"


def _draw_scaling(rows: pd.DataFrame, folder: Path, look: Look, x: str, y: str) -> None:
    from wgi import plots

    draw = partial(plots.scaling, x=x, y=y, solvers=list(rows["solver"].unique()))
    stem = f"{'time' if y == HEADLINE else y}-{x}"
    draw_grid(folder / stem, [Panel(runs, title) for title, runs in sweeps(rows, x)], draw, look)


def _draw_profiles(rows: pd.DataFrame, folder: Path, look: Look) -> None:
    from wgi import plots

    profile = partial(plots.performance_profile, solvers=list(rows["solver"].unique()))

    def draw(runs: pd.DataFrame, ax: Any) -> None:
        times = runs.assign(time=runs[HEADLINE].fillna(float("inf")))
        # A seed that only some of the solvers ran is left out.
        seconds = times.pivot(index=["posed", "seed"], columns="solver", values="time").dropna()
        profile(seconds[runs["solver"].unique()], threshold=runs["threshold"].iloc[0], ax=ax)

    panels = []
    for runs in fields(rows[rows["fresh"]]):
        count = runs["posed"].nunique()
        heads = problem_title(runs.iloc[0], ["heads"] if runs["heads"].nunique() == 1 else [])
        panels.append(
            Panel(runs, f"{count} problems", heads) if count > 1 else Panel(runs, problem_title(runs.iloc[0]))
        )
    if panels:
        draw_grid(folder / "profile", panels, draw, look)
