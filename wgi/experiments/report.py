"""Tables and plots in a folder, drawn from its stored rows alone."""

import glob
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from wgi.core.checks import check_number
from wgi.core.errors import InputError
from wgi.experiments.bench.report.files import draw_bench
from wgi.experiments.evaluate.report import draw_comparison
from wgi.experiments.evaluate.rows import Comparison
from wgi.experiments.report_parts import Look
from wgi.experiments.row_store import (
    BENCH_ROWS,
    FOLD_ROWS,
    checked_version,
    plain,
    read_rows,
    refusing_damage,
)
from wgi.io.files import AnyPath, staged_files
from wgi.io.outputs import check_report_folder
from wgi.methods.metrics import METRICS
from wgi.migrations import migrated

COMPARISON_ROWS = "comparison.json"
_COMPARISON_FILES = (
    COMPARISON_ROWS,
    FOLD_ROWS,
    *(f"summary.{suffix}" for suffix in ("csv", "md", "tex")),
    "folds.csv",
    "predictions.csv",
    *(
        f"{plot}.{suffix}"
        for plot in ("differences", "roc", "confusion", "predicted")
        for suffix in ("png", "pdf")
    ),
)
# Each version is for what the releases before it would misread. 2: any task but classes. 3: any baseline but
# mean-var. 4: groups, and any metric but the task's first. 5: notes, and an AUC ranked by probabilities.
COMPARISON_VERSION = 5


def report(
    folder: AnyPath,
    *,
    threshold: float | None = None,
    baseline: str | None = None,
    width: float | None = None,
    font: str | None = None,
    font_size: float | None = None,
    math: bool | None = None,
    rename: Mapping[str, str] | None = None,
    x: str | Sequence[str] = (),
    y: str | Sequence[str] = (),
    table: str | Sequence[str] = (),
    force: bool = False,
) -> list[Path]:
    """Draw again the tables and plots of a comparison or a race, from its stored rows.

    The options last for this call, and change no stored row.

    Parameters
    ----------
    folder : path
        The `out` folder of `compare` or `benchmark`, or of `wgi evaluate` or `wgi bench`.
    threshold : float, optional
        A race's runs are timed until they are this near the optimum, relatively. By default the race's own.
    baseline : str, optional
        Pair a comparison's methods with this one of them, or set this solver against the best of the others.
    width : float, optional
        Each figure's width in inches. Type keeps its size, and panels move to further rows.
    font : str, optional
        The figures' font, such as `serif` or `STIXGeneral`; by default that of your `matplotlibrc`.
    font_size : float, optional
        The size of their type in points.
    math : bool, optional
        Set what stands between dollar signs in a name as mathematics, in the plots and in LaTeX.
    rename : dict of str to str, optional
        Other names to show for methods, solvers, problems or data sets. A key is a whole name, or what
        stands before its brackets.
    x : str or list of str, optional
        What a race's curves are drawn by: `seconds`, the default, or `iterations`. With `n_bags`,
        `n_features` or `C`, time and memory are drawn against that, with their fitted slopes.
    y : str or list of str, optional
        What they show: `suboptimality`, the default, `gap`, `holdout`, or a metric that a solver recorded.
        Against a size: `seconds_to_threshold`, `seconds`, `cpu_seconds`, `peak_mb` or `n_iter`. Each pair of
        an `x` and a `y` gets a figure.
    table : str or list of str, optional
        Further tables of a race's problems by its solvers: of `seconds`, `cpu_seconds`, `peak_mb`, `n_iter`
        or `objective`.
    force : bool, default=False
        Replace files that have a report's names, but are not an earlier report's.

    Returns
    -------
    list of Path
        The files that were written.

    Notes
    -----
    A comparison gets `folds.csv`, `predictions.csv`, its `summary` as CSV, Markdown and LaTeX, and these
    plots as PNG and PDF:

    - `differences`: each method's difference from its baseline, with the interval.
    - `roc`, for classes and several labels: ROC and DET curves. They pool the folds and the classes or
      labels, so their AUC is not the table's mean.
    - `confusion`, for classes: a table for each method.
    - `predicted`, for numbers: predicted against true, for each method and the first six targets.

    They are drawn from `comparison.json`. Its formats before 4 hold no groups, so their intervals count bags.
    """
    folder = Path(folder)
    shown = ((given,) if isinstance(given, str) else tuple(given) for given in (x, y, table))
    look = Look(width, font, font_size, math, rename or {}, *shown)
    look.check()
    if threshold is not None:
        threshold = check_number("threshold", threshold)
    stored = [folder / name for name in (BENCH_ROWS, COMPARISON_ROWS) if (folder / name).is_file()]
    if not stored and (folder / FOLD_ROWS).is_file():
        raise InputError(f"the comparison in {folder} was stopped: run its command again, and it resumes")
    if not stored:
        wanted = f"{BENCH_ROWS} or {COMPARISON_ROWS}"
        raise InputError(f"{folder} holds no {wanted}: give the --out folder of bench or evaluate")
    with staged_files(folder) as scratch:
        for path in stored:
            with refusing_damage(path):
                if path.name == COMPARISON_ROWS:
                    draw_comparison(_stored_comparison(path, baseline), scratch, look)
                elif rows := read_rows(path):
                    # Beside a comparison, the baseline is that one's.
                    draw_bench(rows, scratch, look, threshold, baseline if len(stored) == 1 else None)
                else:
                    raise InputError(f"{path} holds no rows")
        names = sorted(path.name for path in scratch.iterdir())
        check_report_folder(folder, map(glob.escape, names), stored[0].name, [], force=force)
        return [folder / name for name in names]


def check_comparison_folder(folder: AnyPath, inputs: Iterable[object], *, force: bool) -> None:
    check_report_folder(folder, _COMPARISON_FILES, COMPARISON_ROWS, inputs, force=force)


def write_comparison(comparison: Comparison, folder: AnyPath, look: Look | None = None) -> None:
    """Store `comparison` in `folder`, with its tables and plots."""
    tables = {name: getattr(comparison, name).to_dict("list") for name in ("folds", "predictions")}
    stored = {"format": COMPARISON_VERSION} | vars(comparison) | plain(tables)
    with staged_files(Path(folder)) as scratch:
        (scratch / COMPARISON_ROWS).write_text(json.dumps(stored), encoding="utf-8")
        draw_comparison(comparison, scratch, look or Look())


def _stored_comparison(path: Path, baseline: str | None) -> Comparison:
    state = checked_version(json.loads(path.read_bytes()), str(path), COMPARISON_VERSION)
    state["folds"] = pd.DataFrame(state["folds"])
    state["predictions"] = pd.DataFrame(state["predictions"])
    if state.pop("format") < COMPARISON_VERSION:
        state = migrated(Comparison, state)
    # JSON has null for a metric that a fold lacks.
    state["folds"] = state["folds"].astype({metric.name: float for metric in METRICS[state["task"]]})
    state["notes"] = tuple(state["notes"])
    if baseline is not None:
        state["baselines"] = dict.fromkeys(state["folds"]["method"], baseline)
        if baseline not in state["baselines"]:
            methods = ", ".join(state["baselines"])
            raise InputError(f"the baseline must be one of the methods in {path}: {methods}")
    return Comparison(**state)
