"""Where in a bag the evidence lies: over a slide's coordinates, or along a recording."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from wgi.core.errors import InputError, warn
from wgi.core.types import Array, Floats
from wgi.datasets.carried import flat_columns
from wgi.datasets.dataset import Dataset, ids_of
from wgi.io.faults import listed
from wgi.io.text import for_plot
from wgi.plots.theme import BLUE, GUIDE, MOST_VECTOR_SHAPES, RED, axes_or_new

MOST_PANELS = 24
_MOST_TILES_ACROSS = 500
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2


def importance(
    values: ArrayLike, over: ArrayLike | None = None, *, limit: float | None = None, ax: Axes | None = None
) -> Axes:
    """Draw one bag's importances: a heat map over coordinates, or a curve over times.

    Red is positive and blue negative. A map's y axis points down, as an image's does.

    Parameters
    ----------
    values : array of shape (n_instances,)
        One bag's rows of one column of `Explanation.importance`.
    over : array of shape (n_instances, 2) or (n_instances,), optional
        Each instance's coordinates or time. By default its position in the bag.
    limit : float, optional
        A map's colours run from −`limit` to `limit`, so that several maps can share a scale. Without it, the
        values set the scale, and the map gets a colour bar.
    ax : Axes, optional
        By default a new figure's.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    heights = np.asarray(values, dtype=np.float64)
    heights = heights[:, 0] if heights.shape[1:] == (1,) else heights
    places = np.arange(heights.size, dtype=np.float64) if over is None else np.asarray(over, np.float64)
    if heights.ndim != 1 or not len(heights) or places.shape not in ((len(heights),), (len(heights), 2)):
        raise InputError(
            f"values must have shape (instances,), and over that or (instances, 2), "
            f"not {heights.shape} and {places.shape}"
        )
    if not (np.isfinite(heights).all() and np.isfinite(places).all()):
        raise InputError("an importance, coordinate or time is missing or infinite")
    ax = axes_or_new(ax)
    if places.ndim == 2:
        tiles = _heat_map(ax, heights, places, limit or _limit(heights))
        if limit is None:
            ax.figure.colorbar(tiles, ax=ax, label="Importance", extend="both")
        return ax
    order = np.argsort(places, kind="stable")
    times = places[order]
    heights = heights[order]
    middles = (times[1:] + times[:-1]) / 2
    reach = np.median(np.diff(times)) / 2 if len(times) > 1 else 0.5
    edges = np.concatenate([[times[0] - reach], middles, [times[-1] + reach]])
    for side, ink in ((np.maximum(heights, 0), RED), (np.minimum(heights, 0), BLUE)):
        ax.fill_between(edges, np.append(side, side[-1]), step="post", color=ink, linewidth=0)
    ax.axhline(0, **GUIDE)
    ax.set(xlabel="Instance" if over is None else "Time", ylabel="Importance")
    return ax


def _limit(values: Floats) -> float:
    """One outlier must not wash out a lesion, nor noise fill the scale where the lesion is small."""
    return float(max(np.quantile(np.abs(values), 0.99), np.abs(values).max() / 4)) or 1.0


def _heat_map(ax: Axes, values: Floats, places: Floats, limit: float) -> PolyCollection:
    distinct = np.unique(places, axis=0)
    # A grid's step is the usual distance to the nearest patch. Scattered cells must show too.
    nearest = KDTree(distinct).query(distinct, k=2, p=np.inf)[0][:, 1] if len(distinct) > 1 else [1.0]
    side = max(float(np.median(nearest)), np.ptp(places, axis=0).max() / _MOST_TILES_ACROSS)
    order = np.argsort(np.abs(values))
    squares: Any = places[order, None] + side * _CORNERS
    look: dict[str, Any] = {"cmap": "coolwarm", "linewidths": 0, "antialiased": False}
    tiles = PolyCollection(squares, array=values[order], norm=Normalize(-limit, limit), **look)
    tiles.set_rasterized(len(values) > MOST_VECTOR_SHAPES)
    ax.add_collection(tiles)
    low = places.min(axis=0) - side
    high = places.max(axis=0) + side
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal", xlabel="x", ylabel="y")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(3))
    return tiles


def axis_columns(columns: Mapping[str, Array], over: Sequence[str]) -> list[str]:
    """The carried columns to draw over: those named, else an x and a y, else the first that is numeric."""
    numeric = [name for name, values in columns.items() if values.dtype.kind in "iuf"]
    chosen = [own for name in over for own in ([name] if name in columns else [f"{name}_x", f"{name}_y"])]
    if len(chosen) > 2 or not set(chosen) <= set(numeric):
        raise InputError(
            f"cannot draw over {listed(list(over))}: that takes one or two carried columns of numbers, "
            f"and the data have {listed(numeric) or 'none'}"
        )
    pairs = (
        [name, name.replace(x, y)]
        for name in numeric
        for x, y in ("xy", "XY", ("col", "row"), ("column", "row"))
        if x in name and name.replace(x, y) in numeric
    )
    return chosen or next(pairs, numeric[:1])


def importance_figure(data: Dataset, evidence: Floats, aims: Array, over: Sequence[str] = ()) -> Figure:
    """A panel for each bag of `data`, or for each file of a joined bag, on one scale."""
    columns = flat_columns(data.carried)
    names = axis_columns(columns, over)
    # Shares shrink as a bag grows, so these can be compared between bags.
    values = evidence * np.repeat(data.bags.sizes, data.bags.sizes)
    panels = list(_panels(data, columns, aims))
    is_map = len(names) == 2
    if len(panels) > MOST_PANELS:
        warn(f"Only the first {MOST_PANELS} of {len(panels)} panels are drawn.")
        del panels[MOST_PANELS:]
    figure, grid = _grid(len(panels), is_map)
    for ax, (title, rows) in zip(grid, panels, strict=False):
        places = np.column_stack([columns[name][rows] for name in names]) if names else None
        if places is not None and not is_map:
            places = places[:, 0]
        importance(values[rows], places, limit=_limit(values), ax=ax)
        labels = [*map(for_plot, names or ["Instance"]), ""]
        ax.set(title=for_plot(title), xlabel=labels[0], ylabel=labels[1])
    for ax in grid[len(panels) :]:
        ax.remove()
    aim = f"toward {aims[0]}" if (aims == aims[0]).all() else "toward each bag's highest score"
    scale = "Importance × bag size," + ("\n" if is_map else " ") + for_plot(aim)
    if is_map:
        figure.colorbar(
            grid[0].collections[0], ax=list(grid[: len(panels)]), label=scale, extend="both", aspect=25
        )
    else:
        figure.suptitle(scale)
    return figure


def _grid(count: int, is_map: bool) -> tuple[Figure, Array]:
    """Maps are square, three to a row. Curves are wide, and share their vertical axis."""
    if is_map:
        n_columns = min(count, 3)
        n_rows = ceil(count / n_columns)
        inches = (2.6 * n_columns + 1, 2.4 * n_rows)
    else:
        n_columns = 2 if count > 3 else 1
        n_rows = ceil(count / n_columns)
        inches = (7, 1.2 * n_rows + 0.4)
    figure = Figure(inches)
    return figure, figure.subplots(n_rows, n_columns, squeeze=False, sharey=not is_map).ravel()


def _panels(data: Dataset, columns: Mapping[str, Array], aims: Array) -> Iterator[tuple[str, slice]]:
    """Each panel's title and rows. A joined bag carries its files' names first."""
    parts = next(iter(columns.values()), None)
    for bag, (start, stop) in enumerate(pairwise(data.bags.offsets.tolist())):
        has_class = data.labels is not None and not data.label_names and data.labelled[bag]
        ending = f" ({data.labels[bag]})" if has_class and data.labels is not None else ""
        if (aims != aims[0]).any():
            ending += f", toward {aims[bag]}"
        own = parts[start:stop] if parts is not None and parts.dtype.kind == "U" else np.array([], str)
        cuts = [0, *(np.flatnonzero(own[1:] != own[:-1]) + 1).tolist(), stop - start]
        if len(set(own.tolist())) == len(cuts) - 1 < min(len(own), MOST_PANELS):
            for first, last in pairwise(cuts):
                yield f"{ids_of(data)[bag]}{ending}: {own[first]}", slice(start + first, start + last)
        else:
            yield f"{ids_of(data)[bag]}{ending}", slice(start, stop)
