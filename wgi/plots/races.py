"""Races of solvers, from the rows of `wgi.benchmark`: on one problem, over sizes, and over many problems."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter

from wgi.core.errors import InputError
from wgi.core.types import Floats
from wgi.plots.convergence import (
    LABELS,
    LIMITS,
    SHORTEST_SECONDS,
    Across,
    Median,
    across_by,
    gaps,
    limit_height,
    log_x,
    spans_a_decade,
    usable,
)
from wgi.plots.theme import GUIDE, as_label, axes_or_new, colour, legend_beside, line, marker, say_empty

# Suboptimality is drawn down to the threshold, or to any smaller tolerance, over this.
_DEPTH = 100
_FINEST = 1e-10
_NEAR_TOP = 0.95
_SIZE_LABELS = {"n_bags": "Bags", "n_features": "Features", "C": "C"}
_COST_LABELS = {
    "seconds_to_threshold": "Time to the threshold (s)",
    "seconds": "Time (s)",
    "cpu_seconds": "CPU time (s)",
    "peak_mb": "Peak memory (MB)",
    "n_iter": "Iterations",
}


def race(
    rows: pd.DataFrame,
    *,
    x: str = "seconds",
    y: str = "suboptimality",
    solvers: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw each solver's progress on one problem of a race.

    A curve ends in a dot, in a cross where a limit stopped the run, or in a triangle where it passes below
    the axis. By time, suboptimality falls in steps, at the solver's records. Several seeds are drawn as
    their median, in a band from the least to the greatest. A path that missed the threshold says by how much.

    Parameters
    ----------
    rows : DataFrame
        Those rows of `wgi.benchmark` that are on one problem.
    x : {"seconds", "iterations"}, default="seconds"
        For a path the horizontal axis is C, and the running total of this is drawn in the place of
        `suboptimality`.
    y : str, default="suboptimality"
        `suboptimality`, against the proved optimum or else the best point found; `gap`, which the solver has
        proved; `holdout`; or a metric that a solver recorded.
    solvers : sequence of str, optional
        Names in the order in which they take colours and dashes, so that several panels agree.
    ax : Axes, optional
        By default a new figure's.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    across = across_by(x)
    if len(rows[["data", "problem", "loss", "C", "heads"]].astype(str).drop_duplicates()) != 1:
        raise InputError("race draws one problem: choose the rows of one data set, problem, C and heads")
    ax = axes_or_new(ax)
    is_path = rows["path"].notna().any()
    is_proved = rows["optimum_gap"].notna().any()
    is_convergence = y == "suboptimality" and not is_path
    tols = rows["tol"].astype(float)
    floor = max(min([rows["threshold"].min(), *tols[tols > 0]]) / _DEPTH, _FINEST)

    positions = _positions(rows["solver"].unique(), solvers)
    remarks = {}
    every_run = []
    for name, own in rows.groupby("solver", sort=False):
        kept = own[own["status"] != "diverged"]
        runs = [points for run in kept.itertuples() if len(points := _points(run, across, y))]
        every_run += runs
        if len(kept) < len(own):
            remarks[positions[name]] = f"{len(own) - len(kept)} of {len(own)} diverged"
        is_stopped = kept["status"].isin(LIMITS).mean() >= 0.5
        if not runs:
            ax.plot([], [], label=as_label(name), **line(positions[name]))
            if is_stopped and is_convergence and x == "seconds":
                # It had no point when its time was up.
                place: dict[str, Any] = {
                    "transform": ax.get_xaxis_transform(),
                    "color": colour(positions[name]),
                }
                ax.plot([kept["seconds"].median()], [_NEAR_TOP], "x", **place)
            else:
                remarks.setdefault(positions[name], "no point" if y == "suboptimality" else "not recorded")
            continue
        median = Median.of(runs)
        end = "x" if is_stopped else "o"
        if is_convergence and median.middle[-1] <= floor:
            if is_stopped and not is_proved:
                # It is the best point found, which does not make it solved.
                median = median.above(floor)
            else:
                median = median.down_to(floor)
                end = "v"
        # A sloping line would cross the threshold before the solver has, most of all where records are few.
        in_steps = is_convergence and x == "seconds"
        median.draw(ax, positions[name], as_label(name), end, floor if is_convergence else -np.inf, in_steps)
        if is_path and not is_stopped and (miss := _miss(kept)):
            remarks.setdefault(positions[name], miss)

    values = np.concatenate([[], *(points[:, 1] for points in every_run)])
    if y == "suboptimality" or (y != "holdout" and spans_a_decade(values)):
        ax.set_yscale("log")
    if not every_run:
        ax.set(xlim=(1e-3, 1), ylim=(floor, 1))
        say_empty(ax, "No solver recorded a point")
    if is_convergence:
        ax.axhline(rows["threshold"].iloc[0], label="threshold", **GUIDE)
        ax.set_ylim(floor / 2, None)
        limit_height(ax, [points[0, 1] for points in every_run])
        ax.set_ylabel("Relative suboptimality" if is_proved else "Relative excess over the best found")
    elif y == "suboptimality":
        ax.set_ylabel(f"Cumulative {across.label.lower()}")
    else:
        ax.set_ylabel(LABELS.get(y) or as_label(y))
    log_x(ax, "C" if is_path else across.label)
    _finish(ax, remarks)
    return ax


def _miss(runs: pd.DataFrame) -> str:
    """How far one solver's paths were from the optimum at their worst, if that is beyond the threshold."""
    worst = runs["suboptimality"].astype(float).fillna(np.inf).median()
    if worst <= runs["threshold"].iloc[0]:
        return ""
    if worst == np.inf:
        return "not solved"
    return f"up to {np.format_float_positional(100 * worst, 2, fractional=False, trim='-')}% off"


def _points(run: Any, across: Across, y: str) -> Floats:
    """A run's (x, y) at each record that has both."""
    history = np.array(run.history, dtype=np.float64).reshape(-1, 4)
    spent = across.of(history)
    if y == "suboptimality":
        values = run.curve if pd.isna(run.path) else spent
    elif y == "gap":
        # A ratio's bound lies above it.
        values = gaps(-history if run.maximize else history)
    else:
        values = (run.metrics or {}).get(y, [])
    return usable(spent if pd.isna(run.path) else run.Cs, values)


def scaling(
    rows: pd.DataFrame,
    *,
    x: str = "n_bags",
    y: str = "seconds_to_threshold",
    solvers: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw each solver's time or memory against the size of the problem, with the fitted slope.

    The slope is that of a least-squares line on the log axes, through the medians over the seeds at which
    the threshold was reached. A run that a limit stopped is a cross, and is left out of the fit.

    Parameters
    ----------
    rows : DataFrame
        Rows of `wgi.benchmark` on problems that differ in `x`.
    x : {"n_bags", "n_features", "C"}, default="n_bags"
        The size.
    y : {"seconds_to_threshold", "seconds", "cpu_seconds", "peak_mb", "n_iter"}, optional
        The cost. By default the first.
    solvers : sequence of str, optional
        As for `race`.
    ax : Axes, optional
        By default a new figure's.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    for axis, given, known in (("x", x, _SIZE_LABELS), ("y", y, _COST_LABELS)):
        if given not in known:
            raise InputError(f"{axis} must be one of {', '.join(known)}, not {given!r}")
    ax = axes_or_new(ax)
    positions = _positions(rows["solver"].unique(), solvers)
    remarks = {}
    for name, own in rows.groupby("solver", sort=False):
        position = positions[name]
        medians = medians_by_size(own, x, y)
        ax.plot(medians.index, medians, label=as_label(name), marker=marker(position), **line(position))
        stopped = own[own["status"].isin(LIMITS) & ~own[x].isin(medians.index)]
        spent = stopped["seconds" if y == "seconds_to_threshold" else y].astype(float)
        spent = spent.groupby(stopped[x]).median().dropna()
        if len(spent):
            ax.plot(spent.index, spent, "x", color=colour(position))
        slope = fitted_slope(medians)
        if np.isfinite(slope):
            remarks[position] = f"slope {slope:z.2f}".replace("-", "−")
    if not np.isfinite(ax.dataLim.y1):
        ax.set(xlim=(1, 10), ylim=(1, 10))
        say_empty(ax, "No run reached the threshold")
    ax.set(yscale="log", ylabel=_COST_LABELS[y])
    log_x(ax, _SIZE_LABELS[x])
    _finish(ax, remarks)
    return ax


def medians_by_size(runs: pd.DataFrame, x: str, y: str) -> pd.Series:
    """One solver's median `y` at each `x`, where most of its runs reached the threshold."""
    values = runs[y].astype(float).where(runs["seconds_to_threshold"].notna()).fillna(np.inf)
    medians = values.groupby(runs[x].astype(float)).median()
    return medians[(medians > 0) & np.isfinite(medians) & np.isfinite(medians.index)]


def fitted_slope(medians: pd.Series) -> float:
    if len(medians) < 2:
        return np.nan
    return float(np.polyfit(np.log(medians.index), np.log(medians), 1)[0])


def _positions(names: Iterable[Any], first: Sequence[str]) -> dict[Any, int]:
    return {name: position for position, name in enumerate(dict.fromkeys([*first, *names]))}


def _finish(ax: Axes, remarks: dict[int, str]) -> None:
    """A remark on a solver goes inside the panel, beside its dashes, so that panels can share a legend."""
    if any(curve.get_marker() == "x" for curve in ax.lines):
        ax.plot([], [], "x", color=GUIDE["color"], label="stopped by a limit")
    if remarks:
        samples = [Line2D([], [], **line(position)) for position in remarks]
        close = {"handlelength": 1.2, "handletextpad": 0.4, "labelspacing": 0.2, "borderaxespad": 0.1}
        inside = Legend(ax, samples, list(remarks.values()), loc="best", **close)  # type: ignore[arg-type]
        inside.set_in_layout(False)
        ax.add_artist(inside)
    legend_beside(ax)


def performance_profile(
    seconds: pd.DataFrame,
    *,
    threshold: float | None = None,
    solvers: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """Draw the share of problems that each solver solves within τ times the best time.

    Parameters
    ----------
    seconds : DataFrame of shape (n_problems, n_solvers)
        The times, with inf or NaN where a problem was not solved.
    threshold : float, optional
        The relative suboptimality that counted as solved, for the axis to state.
    solvers : sequence of str, optional
        As for `race`.
    ax : Axes, optional
        By default a new figure's.

    Returns
    -------
    Axes
        The axes that were drawn on.

    References
    ----------
    Dolan and Moré, Benchmarking optimization software with performance profiles (2002).
    """
    times = seconds.to_numpy(dtype=float, na_value=np.nan)
    if (times < 0).any():
        raise InputError(f"solver {seconds.columns[(times < 0).any(axis=0)][0]!r} has a negative time")
    times = np.where(np.isfinite(times), np.maximum(times, SHORTEST_SECONDS), np.inf)
    solved = np.isfinite(times)
    fastest = times.min(axis=1, keepdims=True, initial=np.inf)
    ratios = np.divide(times, fastest, out=np.full(times.shape, np.inf), where=solved)
    end = 2 * ratios[solved].max(initial=1.0)
    ax = axes_or_new(ax)
    positions = _positions(seconds.columns, solvers)
    for column, name in enumerate(seconds.columns):
        own = np.sort(ratios[:, column])
        steps = np.unique([1.0, *own[np.isfinite(own)], end])
        shares = np.searchsorted(own, steps, side="right") / max(len(own), 1)
        ax.step(steps, shares, where="post", label=as_label(name), **line(positions[name]))
    if not solved.any():
        say_empty(ax, "No problem was solved")
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:g}"))
    share = "of problems solved" if threshold is None else f"solved to {threshold:g}"
    ax.set(xlabel="Time over the fastest solver's", ylabel=f"Share {share}")
    ax.set(xlim=(1, end), ylim=(-0.02, 1.02))
    legend_beside(ax)
    return ax
