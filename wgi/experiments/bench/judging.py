"""Which runs count, how near each came to its problem's optimum, and when it met the threshold."""

from typing import Any, NamedTuple

import numpy as np

from wgi.core.types import Floats
from wgi.experiments.bench.entrants import SETTINGS
from wgi.experiments.identity import VERSION_MARK
from wgi.experiments.row_store import FORMAT_VERSION, Row
from wgi.migrations import race_row
from wgi.solvers.problem import FEASIBILITY_TOL

# An objective this much better than the optimum, relatively, is at a point that breaks a constraint.
_ROUNDING = 1e-6


def suboptimality(objective: Any, optimum: Any, maximize: bool) -> Any:
    """How much worse than the optimum, relatively. It takes numbers or arrays."""
    excess = optimum - objective if maximize else objective - optimum
    return excess / np.where(optimum == 0, 1.0, np.abs(optimum))


def problem_key(row: Row) -> tuple[Any, ...]:
    """Equal for the runs on one problem, in any version of its code. Data with no id goes by its name."""
    problem_id = row["problem_id"].partition(VERSION_MARK)[0]
    cost = None if row["C"] is None else float(row["C"])
    return row["data_id"] or row["data"], problem_id, row["loss"], cost, str(row["heads"]), row["path"]


def current(stored: list[Row]) -> list[Row]:
    """The rows that count: a repeated run as it last went, of a problem's and a solver's latest code."""
    rows = [race_row(row) if row.get("format", FORMAT_VERSION) < FORMAT_VERSION else row for row in stored]
    latest_problem = {problem_key(row): row["problem_id"] for row in rows}
    lines: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        if row["problem_id"] == latest_problem[problem_key(row)]:
            line = (problem_key(row), row["solver"], row["solver_id"], *(row[key] for key in SETTINGS))
            lines.setdefault(line, []).append(row)
    kept = []
    for runs in lines.values():
        by_seed = {row["seed"]: row for row in runs if row["code"] == runs[-1]["code"]}
        kept += [by_seed[seed] for seed in sorted(by_seed)]
    return [{key: value for key, value in row.items() if key != "format"} for row in kept]


def judged(rows: list[Row], threshold: float | None = None) -> list[Row]:
    """The rows with the figures that depend on the optimum. The threshold is by default the last row's."""
    threshold = rows[-1]["threshold"] if threshold is None else threshold
    problems: dict[Any, list[Row]] = {}
    for row in rows:
        problems.setdefault(problem_key(row), []).append(row)
    optima = {key: _optimum(runs) for key, runs in problems.items()}
    return [row | _figures(row, optima[problem_key(row)], threshold) for row in rows]


class _Optimum(NamedTuple):
    """For each C: the `best` objective at a feasible point, and the `bound`, unless one is not proved."""

    best: Floats
    bound: Floats | None


def _optimum(runs: list[Row]) -> _Optimum:
    """From the references that the runs were given, and from where they ended."""
    n_costs = int(runs[0]["path"] or 1)
    references = [pair for run in runs for pair in enumerate(run["reference"])]
    ends = [(position, record[2:]) for run in runs for position, record in enumerate(_ends(run))]
    better, tighter = (np.fmax, np.fmin) if runs[0]["maximize"] else (np.fmin, np.fmax)
    best = np.full(n_costs, np.nan)
    bound = np.full(n_costs, np.nan)
    for position, found in [*references, *ends]:
        objective, proved = np.array(found, dtype=float)
        best[position] = better(best[position], objective)
        bound[position] = tighter(bound[position], proved)
    # At a fixed rank, or under constraints, a solver's bound is that of a looser problem.
    is_tight = any(found[1] is not None for _, found in references)
    return _Optimum(best, bound if is_tight and np.isfinite(bound).all() else None)


def _is_feasible(run: Row) -> bool:
    return not (run["violation"] or 0.0) > FEASIBILITY_TOL


def _ends(run: Row) -> list[list[Any]]:
    """The last record at each C."""
    if run["path"]:
        return run["history"]
    return run["history"][-1:] if _is_feasible(run) else []


def _figures(run: Row, optimum: _Optimum, threshold: float) -> Row:
    seconds = [record[1] for record in run["history"]]
    objectives = np.array([record[2] for record in run["history"]], dtype=float)
    # Against a bound, no run can seem nearer than it is.
    targets = optimum.best if optimum.bound is None else optimum.bound
    target = targets[: len(objectives)] if run["path"] else targets[0]
    with np.errstate(over="ignore", invalid="ignore"):
        curve = suboptimality(objectives, target, run["maximize"])
    curve = np.where(np.isfinite(curve) & (curve >= -_ROUNDING), np.maximum(curve, 0.0), np.nan)

    final = None
    reached = None
    if run["path"] and len(curve) == run["path"]:
        final = float(curve.max())
        reached = seconds[-1] if final <= threshold else None
    elif not run["path"] and _ends(run):
        final = float(curve[-1])
        # The first of the records that stay within the threshold to the end.
        first = np.flatnonzero(~(curve <= threshold)).max(initial=-1) + 1
        reached = seconds[first] if first < len(curve) else None

    optimum_gap = None
    if optimum.bound is not None:
        optimum_gap = max(0.0, float(suboptimality(optimum.best, optimum.bound, run["maximize"]).max()))
    return {
        "threshold": threshold,
        "seconds_to_threshold": reached if run["fresh"] else None,
        "suboptimality": final,
        "optimum": float(optimum.best[-1]),
        "optimum_gap": optimum_gap,
        "feasible": _is_feasible(run),
        "curve": curve.tolist(),
    }
