"""Solvers at work on one problem, from their results or histories."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike

from wgi.core.errors import InputError, warn
from wgi.core.types import Floats
from wgi.plots.theme import as_label, axes_or_new, colour, legend_beside, line, say_empty
from wgi.solvers.result import Status, relative_gap

History = Sequence[Sequence[Any]]

# A clock can read zero, which has no place on a log axis and no ratio.
SHORTEST_SECONDS = 1e-6
LABELS = {"gap": "Certified relative duality gap", "holdout": "Held-out score"}
LIMITS = (Status.TIME_LIMIT, Status.MAX_ITER)

_RESOLUTION = 1e-8
# A bound this near the least objective, relatively, stands for the optimum.
_CLOSED_GAP = 0.01
_CLEARLY_BELOW = 1e-4
# The axis ends this many times above the highest start.
_HEADROOM = 100
_MOST_TIMES = 400
_PROVED = "the proved bound"
_FOUND = "the best objective found"


class Across(NamedTuple):
    """A horizontal axis: its column in a history, its label, a value in words, and its least value."""

    column: int
    label: str
    words: str
    least: float

    def of(self, history: Floats) -> Floats:
        return np.maximum(history[:, self.column], self.least)


_ACROSS = {
    "seconds": Across(1, "Time (s)", "{:.2g} s", SHORTEST_SECONDS),
    "iterations": Across(0, "Iterations", "{:.0f} iterations", 1),
}


def across_by(x: str) -> Across:
    if x not in _ACROSS:
        raise InputError(f"x must be seconds or iterations, not {x!r}")
    return _ACROSS[x]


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
    return _draw_suboptimality(histories, best, across_by(x), ax, stopped=())


def _draw_suboptimality(
    histories: Mapping[str, Any],
    best: float | None,
    across: Across,
    ax: Axes | None,
    stopped: Collection[str],
) -> Axes:
    records = {name: _histories(given) for name, given in histories.items()}
    best, reference = _reference(records, best, stopped)
    scale = abs(best) or 1.0
    lines = {
        name: _lines(own, [(rows[:, 2] - best) / scale for rows in own], across)
        for name, own in records.items()
    }
    ax = axes_or_new(ax)
    for position, (name, runs) in enumerate(lines.items()):
        if not runs:
            ax.plot([], [], label=f"{as_label(name)} (no point)", **line(position))
            continue
        median = Median.of(runs)
        remark = ""
        end = "o"
        if median.middle[-1] <= _RESOLUTION:
            when = across.words.format(median.down_to(_RESOLUTION).across[-1])
            remark = f" (lowest, after {when})" if reference == _FOUND else f" (reaches it in {when})"
            if median.middle[-1] < -_CLEARLY_BELOW:
                remark = f" (ends {-100 * median.middle[-1]:.2g}% below it)"
            end = "v"
        if name in stopped:
            remark = " (stopped by a limit)"
            end = "x"
        median.above(_RESOLUTION).draw(ax, position, as_label(name) + remark, end, _RESOLUTION)
    has_runs = any(lines.values())
    _finish(
        ax, across, "Every point is at the reference" if has_runs else "No solver recorded a finite objective"
    )
    ax.set(yscale="log", ylabel="Relative suboptimality" + (f"\nagainst {reference}" if reference else ""))
    limit_height(ax, [min(points[0, 1] for points in runs) for runs in lines.values() if runs])
    return ax


def curves(results: Mapping[str, Any], *, x: str = "seconds", y: str = "gap", ax: Axes | None = None) -> Axes:
    """Draw any recorded quantity for each solver.

    Parameters
    ----------
    results : dict
        For each solver's name its `Result`, or a list of them, which are drawn as in `suboptimality`.
        A run that a limit stopped ends in a cross.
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
    across = across_by(x)
    listed = {name: own if isinstance(own, Sequence) else [own] for name, own in results.items()}
    stopped = [
        name for name, own in listed.items() if any(getattr(run, "status", None) in LIMITS for run in own)
    ]
    if y in ("suboptimality", "gap") and any(y in run.metrics for own in listed.values() for run in own):
        warn(f"The {y} that is drawn is wgi's own. To draw a solver's, record it under another name.")
    histories = {name: [_as_array(run.history) for run in own] for name, own in listed.items()}
    if y == "suboptimality":
        return _draw_suboptimality(histories, None, across, ax, stopped)

    lines = {}
    for name, own in histories.items():
        values = list(map(gaps, own)) if y == "gap" else [run.metrics.get(y, ()) for run in listed[name]]
        lines[name] = _lines(own, values, across)
    every_value = np.concatenate([[], *(points[:, 1] for runs in lines.values() for points in runs)])
    is_log = y != "holdout" and spans_a_decade(every_value)
    floor = 0.0 if is_log else -np.inf
    ax = axes_or_new(ax)
    for position, (name, runs) in enumerate(lines.items()):
        label = as_label(name)
        if not runs:
            ax.plot([], [], label=f"{label} (not recorded)", **line(position))
            continue
        median = Median.of(runs)
        end = "x" if name in stopped else "o"
        if median.middle[-1] <= floor:
            label += f" (reaches 0 in {across.words.format(median.down_to(floor).across[-1])})"
            end = "v"
        median.above(floor).draw(ax, position, label, end, floor)
    _finish(ax, across, "Nothing recorded")
    ax.set(yscale="log" if is_log else "linear", ylabel=LABELS.get(y) or as_label(y))
    return ax


@dataclass(frozen=True)
class Median:
    """Several runs on one clock: `values` has a row for each, with its latest value at each of `across`."""

    across: Floats
    values: Floats

    @staticmethod
    def of(runs: list[Floats]) -> "Median":
        """From each run's (x, y) points. It starts once all have one, and an ended run keeps its last."""
        if len(runs) == 1:
            return Median(runs[0][:, 0], runs[0][None, :, 1])
        across = np.unique(np.concatenate([points[:, 0] for points in runs]))
        across = across[across >= max(points[0, 0] for points in runs)]
        if len(across) > _MOST_TIMES:
            across = np.geomspace(across[0], across[-1], _MOST_TIMES)
        latest = [points[np.searchsorted(points[:, 0], across, "right") - 1, 1] for points in runs]
        return Median(across, np.array(latest))

    @property
    def middle(self) -> Floats:
        return np.median(self.values, axis=0)

    def above(self, floor: float) -> "Median":
        """Without the points at or below the floor."""
        shown = self.middle > floor
        return Median(self.across[shown], self.values[:, shown])

    def down_to(self, floor: float) -> "Median":
        """Up to the point from which it stays at or below the floor."""
        end = np.flatnonzero(self.middle > floor).max(initial=-1) + 2
        return Median(self.across[:end], self.values[:, :end])

    def draw(
        self, ax: Axes, position: int, label: str, end: str, floor: float, in_steps: bool = False
    ) -> None:
        """The median with the marker `end` at its end, in a band. Nothing is drawn below the floor."""
        middle = np.maximum(self.middle, floor)
        at = [-1] if len(middle) else None
        style = "steps-post" if in_steps else "default"
        ax.plot(self.across, middle, label=label, marker=end, markevery=at, drawstyle=style, **line(position))
        if len(self.values) > 1:
            # A seed that is at the floor must not pull the band down to nothing.
            lowest = np.where(self.values > floor, self.values, middle).min(axis=0)
            highest = np.maximum(self.values.max(axis=0), floor)
            band: dict[str, Any] = {"color": colour(position), "alpha": 0.2, "linewidth": 0}
            ax.fill_between(self.across, lowest, highest, step="post" if in_steps else None, **band)


def usable(across: ArrayLike, values: ArrayLike) -> Floats:
    """The (x, y) points that are finite. The longer of the two is cut to the other's length."""
    columns = [np.asarray(column, dtype=np.float64) for column in (across, values)]
    length = min(map(len, columns))
    points = np.column_stack([column[:length] for column in columns])
    return points[np.isfinite(points).all(axis=1)]


def gaps(history: Floats) -> list[float]:
    return [max(relative_gap(objective, bound), _RESOLUTION) for _, _, objective, bound in history]


def spans_a_decade(values: Floats) -> bool:
    return bool(values.size and 0 <= 10 * values.min() < values.max())


def limit_height(ax: Axes, starts: list[float]) -> None:
    """A run that blows up must not flatten the others."""
    top = _HEADROOM * max([1, *starts])
    if ax.dataLim.y1 > top:
        ax.set_ylim(min(ax.dataLim.y0, 1) / 2, top)


def log_x(ax: Axes, label: str) -> None:
    """A log axis that shows at least two powers of ten, since the labels of minor ticks would collide."""
    ax.set(xscale="log", xlabel=label)
    first, last = np.log10(ax.get_xlim())
    if np.floor(last) - np.ceil(first) < 1:
        ax.set_xlim(0.9 * 10 ** np.floor(first + 0.05), 1.1 * 10 ** np.ceil(last - 0.05))
    ax.xaxis.set_minor_locator(NullLocator())


def _finish(ax: Axes, across: Across, if_empty: str) -> None:
    if not any(len(curve.get_xydata()) for curve in ax.lines):  # type: ignore[arg-type]
        ax.set(xlim=(1e-3, 1), ylim=(_RESOLUTION, 1))
        say_empty(ax, if_empty)
    log_x(ax, across.label)
    legend_beside(ax)


def _histories(given: Sequence[Any]) -> list[Floats]:
    """One history or several, as a list of arrays."""
    is_several = len(given) > 0 and (len(given[0]) == 0 or np.iterable(given[0][0]))
    return [_as_array(history) for history in (given if is_several else [given])]


def _as_array(history: History) -> Floats:
    """(records, 4). A record may lack its bound."""
    return np.array([(*record, None)[:4] for record in history], dtype=np.float64).reshape(-1, 4)


def _lines(histories: list[Floats], values: Sequence[ArrayLike], across: Across) -> list[Floats]:
    """The usable points of each run that has any."""
    return [points for points in map(usable, map(across.of, histories), values) if len(points)]


def _reference(
    histories: Mapping[str, list[Floats]], given: float | None, stopped: Collection[str]
) -> tuple[float, str]:
    """What the curves are measured against, and its name for the axis."""
    if given is not None and np.isfinite(given):
        return given, f"{given:.6g}"
    least = np.inf
    bound = np.nan
    is_unfinished = False
    for name, own in histories.items():
        records = np.vstack([np.empty((0, 4)), *own])
        records = records[np.isfinite(records[:, 2])]
        bound = np.fmax.reduce(records[:, 3], initial=bound)
        if records[:, 2].min(initial=np.inf) < least:
            least = records[:, 2].min()
            is_unfinished = name in stopped
    if least == np.inf:
        return np.nan, ""
    # Against its own last point, an unfinished run would seem to have arrived.
    if least - bound <= _CLOSED_GAP * abs(least) or (is_unfinished and bound > 0):
        return bound, _PROVED
    return least, _FOUND
