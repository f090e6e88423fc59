"""Solvers at work: on one problem over time, over many problems, and along a path of settings."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator
from matplotlib.transforms import ScaledTranslation
from numpy.typing import ArrayLike

from wgi.core.errors import InputError, warn
from wgi.core.types import Floats
from wgi.plots.theme import GUIDE, as_label, axes_or_new, colour, legend_beside, line, say_empty
from wgi.solvers.result import Result, relative_gap

History = Sequence[Sequence[Any]]

_RESOLUTION = 1e-8
# A bound this near the least objective, relatively, stands for the optimum.
_CLOSED_GAP = 0.01
# The axis ends this many times above the highest start.
_HEADROOM = 100
_MOST_TIMES = 400
_MOST_NAMED_FEATURES = 10
# A clock can read zero, which has no place on a log axis and no ratio.
_SHORTEST_SECONDS = 1e-6
# Each horizontal axis: its column in a history, its label, and a value in words.
_ACROSS = {"seconds": (1, "Time (s)", "{:.2g} s"), "iterations": (0, "Iterations", "{:.0f} iterations")}
_LABELS = {"gap": "Certified relative duality gap", "holdout": "Held-out score"}


def suboptimality(
    histories: Mapping[str, History | Sequence[History]],
    *,
    best: float | None = None,
    x: str = "seconds",
    ax: Axes | None = None,
) -> Axes:
    """Draw each solver's objective above a reference, relative to that, with a dot at each curve's end.

    Parameters
    ----------
    histories : dict
        For each solver's name its `Result.history`, or a list of them, such as one a seed. Several are
        drawn as their median inside a band from the least to the greatest, once all have a point.
    best : float, optional
        The reference: a known optimum or lower bound. By default it is the highest bound that the histories
        prove, if that is within 1% of their least objective, and otherwise that objective. The axis says
        which. A log axis has no place for the reference itself, so a curve that comes within 1e-8 of it
        ends at its last point before that, in a triangle.
    x : {"seconds", "iterations"}, default="seconds"
    ax : Axes, optional
        By default a new figure's.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    lines = {name: _finite_runs(given, x) for name, given in histories.items()}
    every = [rows for runs in lines.values() for rows in runs]
    best, reference = _reference(every, best)
    for rows in every:
        rows[:, 1] = (rows[:, 1] - best) / (abs(best) or 1.0)
    empty = "Every point is at the reference" if every else "No solver recorded a finite objective"
    ax = _draw_lines(axes_or_new(ax), lines, x, _RESOLUTION, "no point", empty)
    ax.set(yscale="log", ylabel=f"Relative suboptimality{reference}")
    starts = [min(rows[0, 1] for rows in runs) for runs in lines.values() if runs]
    if ax.dataLim.y1 > (top := _HEADROOM * max([1, *starts])):
        ax.set_ylim(min(ax.dataLim.y0, 1) / 2, top)
    return ax


def curves(results: Mapping[str, Any], *, x: str = "seconds", y: str = "gap", ax: Axes | None = None) -> Axes:
    """Draw any recorded quantity for each solver.

    Parameters
    ----------
    results : dict
        For each solver's name its `Result`, or a list of them, which are drawn as in `suboptimality`.
    x : {"seconds", "iterations"}, default="seconds"
    y : str, default="gap"
        `gap`, the relative duality gap that is proved at each record; `suboptimality`; or a name in
        `Result.metrics`. Values that are never negative and span a decade get a log axis, which omits zeros.
    ax : Axes, optional
        By default a new figure's.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    listed = {name: own if isinstance(own, Sequence) else [own] for name, own in results.items()}
    histories = {name: [_history_of(run, y) for run in own] for name, own in listed.items()}
    if y == "suboptimality":
        return suboptimality(histories, x=x, ax=ax)
    lines = {name: _finite_runs(given, x) for name, given in histories.items()}
    values = np.concatenate([[], *(rows[:, 1] for runs in lines.values() for rows in runs)])
    is_log = y != "holdout" and values.size and 0 <= 10 * values.min() < values.max()
    ax = _draw_lines(axes_or_new(ax), lines, x, 0 if is_log else -np.inf, "not recorded", "Nothing recorded")
    ax.set(yscale="log" if is_log else "linear", ylabel=_LABELS.get(y) or as_label(y))
    return ax


def _history_of(run: Any, y: str) -> History:
    """Its history, with `y` in the place of the objective."""
    rows = np.array(run.history, dtype=np.float64).reshape(-1, 4)
    gaps = [max(relative_gap(objective, bound), _RESOLUTION) for _, _, objective, bound in rows]
    proved = {"suboptimality": rows[:, 2], "gap": gaps}
    if y in proved.keys() & run.metrics:
        warn(f"The {y} that is drawn is wgi's own. To draw a solver's, record it under another name.")
    values = (run.metrics | proved).get(y, ())
    return [(*row[:2], value, row[3]) for row, value in zip(rows, values, strict=False)]


def _draw_lines(
    ax: Axes, lines: dict[str, list[Floats]], x: str, floor: float, lack: str, empty: str
) -> Axes:
    """Each solver's median above the `floor`. `lack` marks a solver that has no run, and `empty` the axes."""
    for position, (name, runs) in enumerate(lines.items()):
        if not runs:
            ax.plot([], [], label=f"{as_label(name)} ({lack})", **line(position))
            continue
        times, values = _on_one_clock(runs)
        middle = np.median(values, axis=0)
        shown = middle > floor
        label = as_label(name)
        if not shown[-1]:
            when = _ACROSS[x][2].format(times[np.flatnonzero(shown).max(initial=-1) + 1])
            label += f" (reaches {'it' if floor else 0} in {when})"
        end = "o" if shown[-1] else "v"
        at = [-1] if shown.any() else None
        ax.plot(times[shown], middle[shown], label=label, marker=end, markevery=at, **line(position))
        if len(runs) > 1:
            # A seed that is at the floor must not pull the band down to nothing.
            band = np.where(values > floor, values, middle).min(axis=0), values.max(axis=0)
            ax.fill_between(
                times, *band, shown, color=colour(position), alpha=0.2, lw=0, label=f"_{position}"
            )
    if not any(len(curve.get_xydata()) for curve in ax.lines):  # type: ignore[arg-type]
        ax.set(xlim=(1e-3, 1), ylim=(_RESOLUTION, 1))
        say_empty(ax, empty)
    ax.set(xscale="log", xlabel=_ACROSS[x][1])
    # Over less than a decade, Matplotlib labels the minor ticks, and they collide.
    first, last = np.log10(ax.get_xlim())
    if last - first < 2:
        ax.set_xlim(0.9 if x == "iterations" else 10 ** np.floor(first), 10 ** np.ceil(last))
    ax.xaxis.set_minor_locator(NullLocator())
    legend_beside(ax)
    return ax


def _reference(runs: list[Floats], given: float | None) -> tuple[float, str]:
    """What the curves are measured against, and its name for the axis."""
    if given is not None and np.isfinite(given):
        return given, f"\nagainst {given:.6g}"
    if not runs:
        return np.nan, ""
    _, objectives, bounds = np.vstack(runs).T
    least = objectives.min()
    bound = np.fmax.reduce(bounds)
    if least - bound <= _CLOSED_GAP * abs(least):
        return bound, "\nagainst the proved bound"
    return least, "\nagainst the best objective found"


def _finite_runs(given: Sequence[Any], x: str) -> list[Floats]:
    """(x, objective, bound) for each run that has a finite objective."""
    if x not in _ACROSS:
        raise InputError(f"x must be seconds or iterations, not {x!r}")
    is_several = len(given) > 0 and (len(given[0]) == 0 or np.iterable(given[0][0]))
    runs = []
    for history in given if is_several else [given]:
        rows = np.array([(row[_ACROSS[x][0]], *row[2:], None)[:3] for row in history], float).reshape(-1, 3)
        rows[:, 0] = np.maximum(rows[:, 0], _SHORTEST_SECONDS if x == "seconds" else 1)
        runs.append(rows[np.isfinite(rows[:, :2]).all(axis=1)])
    return [rows for rows in runs if len(rows)]


def _on_one_clock(runs: list[Floats]) -> tuple[Floats, Floats]:
    """Times, and each run's latest objective at them: (runs, times). A run that has ended keeps its last."""
    if len(runs) == 1:
        return runs[0][:, 0], runs[0][None, :, 1]
    seconds = np.unique(np.concatenate([rows[:, 0] for rows in runs]))
    seconds = seconds[seconds >= max(rows[0, 0] for rows in runs)]
    if len(seconds) > _MOST_TIMES:
        seconds = np.geomspace(seconds[0], seconds[-1], _MOST_TIMES)
    return seconds, np.array([rows[np.searchsorted(rows[:, 0], seconds, "right") - 1, 1] for rows in runs])


def restyle(ax: Axes, positions: Sequence[int]) -> None:
    """For a panel among several: each solver gets the look of its position, and the legend goes below."""
    for curve, position in zip(ax.lines, positions, strict=True):
        curve.set(**line(position))
    for band in ax.collections:
        band.set_color(colour(positions[int(str(band.get_label())[1:])]))
    inches = 4.2 * ax.xaxis.label.get_fontproperties().get_size_in_points() / 72
    below = ScaledTranslation(0, -inches, ax.figure.dpi_scale_trans)
    ax.legend(loc="upper left", bbox_to_anchor=(0, 0), bbox_transform=ax.transAxes + below, borderaxespad=0)


def performance_profile(
    seconds: pd.DataFrame, *, threshold: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the share of problems that each solver solves within τ times the best time.

    Parameters
    ----------
    seconds : DataFrame of shape (n_problems, n_solvers)
        The times, with inf or NaN where a problem was not solved.
    threshold : float, optional
        The relative suboptimality that counted as solved, for the axis to state.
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
    times = np.where(np.isfinite(times), np.maximum(times, _SHORTEST_SECONDS), np.inf)
    solved = np.isfinite(times)
    fastest = times.min(axis=1, keepdims=True, initial=np.inf)
    ratios = np.divide(times, fastest, out=np.full(times.shape, np.inf), where=solved)
    end = 2 * ratios[solved].max(initial=1.0)
    ax = axes_or_new(ax)
    for position, name in enumerate(seconds.columns):
        own = np.sort(ratios[:, position])
        steps = np.unique([1.0, *own[np.isfinite(own)], end])
        shares = np.searchsorted(own, steps, side="right") / max(len(own), 1)
        ax.step(steps, shares, where="post", label=as_label(name), **line(position))
    if not solved.any():
        say_empty(ax, "No problem was solved")
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:g}"))
    share = "of problems solved" if threshold is None else f"within {100 * threshold:.6g}% of the best"
    ax.set(xlabel="Time over the fastest solver's", ylabel=f"Share {share}")
    ax.set(xlim=(1, end), ylim=(-0.02, 1.02))
    legend_beside(ax)
    return ax


def path(
    values: ArrayLike,
    results: Sequence[Result],
    *,
    ax: Axes | None = None,
    feature_names: Sequence[Any] | None = None,
    xlabel: str = "Strength or C",
) -> Axes:
    """Draw each feature's q along a regularisation path, or with several heads its norm over them.

    A dot marks a value that is not zero, and a cross the last exact zero beside one. The top axis counts
    the features in use. The ten that last longest, or else grow largest, are named.

    Parameters
    ----------
    values : array of shape (n_results,)
        The strengths or Cs, which must be positive.
    results : sequence of Result
        What `solve_path` gave for them.
    ax : Axes, optional
        By default a new figure's.
    feature_names : sequence of length n_features, optional
        By default x0, x1 and so on.
    xlabel : str, default="Strength or C"
        The label of the horizontal axis.

    Returns
    -------
    Axes
        The axes that were drawn on.
    """
    x = np.asarray(values, dtype=np.float64)
    if x.shape != (len(results),) or not x.size:
        raise InputError(f"expected a value for each of the {len(results)} results, not shape {x.shape}")
    if (bad := ~(np.isfinite(x) & (x > 0))).any():
        raise InputError(f"a log axis needs positive, finite values, not {x[bad][0]:g}")
    q = _coefficients(results)[np.argsort(x)]
    x = np.sort(x)
    is_used = q != 0
    names = [f"x{i}" for i in range(q.shape[1])] if feature_names is None else list(feature_names)
    if len(names) != q.shape[1]:
        raise InputError(f"there are {q.shape[1]} features but {len(names)} feature names")

    ax = axes_or_new(ax)
    for rank, feature in enumerate(np.lexsort((-np.abs(q).max(axis=0), -is_used.sum(axis=0)))):
        used = is_used[:, feature]
        look: dict[str, Any] = {"color": "0.8", "linewidth": 0.7, "zorder": 1.5}
        if rank < _MOST_NAMED_FEATURES and used.any():
            look = line(rank) | {"label": as_label(names[feature])}
        # Only the zeros next to a value are drawn, so that a line ends where its feature leaves.
        is_near = np.convolve(used, np.ones(3))[1:-1] > 0
        (curve,) = ax.plot(x, np.where(is_near, q[:, feature], np.nan), marker=".", markevery=used, **look)
        ends = x[is_near & ~used]
        ax.plot(ends, np.zeros(len(ends)), "x", color=curve.get_color(), zorder=curve.get_zorder())
    ax.axhline(0, **GUIDE)
    if not is_used.any():
        say_empty(ax, "Every q is zero")
    has_one_head = all(result.n_heads <= 1 for result in results)
    ax.set(xscale="log", xlabel=xlabel, ylabel="q" if has_one_head else "Norm of q over the heads")
    ax.update_datalim(np.column_stack([x, np.zeros(len(x))]))
    ax.autoscale_view()
    top = ax.secondary_xaxis("top")
    shown = slice(None, None, -(-len(x) // 10))
    top.set_xticks(x[shown], [str(count) for count in is_used.sum(axis=1)[shown]])
    top.xaxis.set_minor_locator(NullLocator())
    top.set_xlabel("Features with q ≠ 0")
    legend_beside(ax)
    return ax


def _coefficients(results: Sequence[Result]) -> Floats:
    """(results, features). The r of matrices has no c to leave out."""
    q = slice(None if getattr(results[0], "_of_matrices", None) else -1)
    if any(result.n_heads > 1 for result in results):
        return np.array([np.linalg.norm(result.r[q], axis=1) for result in results])
    heads = np.array([result.r.sum(axis=1) for result in results])
    # (w, r) and (−w, −r) are one model, so each head takes the sign that is nearer the one before it.
    for before, head in pairwise(heads):
        head *= -1 if before @ head < 0 else 1
    return heads[:, q]
