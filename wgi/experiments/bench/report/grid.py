"""Figures of several panels that share their axes and one legend, and fit a page."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgi.experiments.report_parts import (
    LINE_INCHES,
    MARGIN_INCHES,
    Look,
    figure_of,
    save_for_screen_and_print,
)

# The width of a column, and the room on a page beside a caption.
_COLUMN_INCHES = 3.3
_PAGE_INCHES = (5.5, 7.5)
# A panel is at least this wide: in a grid of rows by columns, and with a title of its own.
_LEAST_INCHES = 0.8
_LEAST_TITLED_INCHES = 1.2
_HEIGHT_SHARE = 0.7
_HEIGHT_INCHES = (0.95, 2.2)
_INCHES_A_TICK = 0.25
_PAD_INCHES = 0.02


@dataclass(frozen=True, eq=False)
class Panel:
    """Some rows of a race. `row` and `column` together are their title."""

    rows: pd.DataFrame
    row: str
    column: str = ""

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.row, self.column]))


def draw_grid(stem: Path, panels: list[Panel], draw: Callable[..., Any], look: Look) -> None:
    """Call `draw(rows, ax=ax)` for each panel, and save as many pages as they need."""
    width = look.width or (_COLUMN_INCHES if len(panels) == 1 else _PAGE_INCHES[0])
    room = width - MARGIN_INCHES
    row_names = list(dict.fromkeys(panel.row for panel in panels))
    column_names = list(dict.fromkeys(panel.column for panel in panels))
    is_crossed = len(row_names) * len(column_names) == len(panels)
    is_crossed &= len(row_names) > 1 and 1 < len(column_names) <= room / _LEAST_INCHES
    if is_crossed:
        panels = sorted(
            panels, key=lambda panel: (row_names.index(panel.row), column_names.index(panel.column))
        )
        n_columns = len(column_names)
    else:
        most = max(1, int(room / _LEAST_TITLED_INCHES))
        # As few as need no further row, which leaves the fewest holes.
        n_columns = ceil(len(panels) / ceil(len(panels) / most))
    panel_width = room / n_columns
    height = min(max(_HEIGHT_SHARE * panel_width, _HEIGHT_INCHES[0]), _HEIGHT_INCHES[1])
    if not is_crossed:
        height += LINE_INCHES * max(len(look.lines(panel.title, panel_width)) for panel in panels)
    # The legend and the labels of the axes take about two margins.
    per_page = n_columns * max(1, int((_PAGE_INCHES[1] - 2 * MARGIN_INCHES) / height))

    for page, first in enumerate(range(0, len(panels), per_page), start=1):
        shown = panels[first : first + per_page]
        with look.style():
            size = (width, ceil(len(shown) / n_columns) * height + MARGIN_INCHES)
            figure, axes = figure_of(len(shown), n_columns, size)
            figure.get_layout_engine().set(h_pad=_PAD_INCHES, w_pad=_PAD_INCHES)
            for position, (panel, ax) in enumerate(zip(shown, axes, strict=True)):
                draw(panel.rows, ax=ax)
                if not is_crossed:
                    ax.set_title(look.label(panel.title, panel_width))
                elif position < n_columns:
                    ax.set_title(look.label(panel.column, panel_width), loc="center")
                if is_crossed and position % n_columns == n_columns - 1:
                    beside = {"xycoords": "axes fraction", "textcoords": "offset points", "va": "center"}
                    ax.annotate(look.label(panel.row, height), (1, 0.5), (3, 0), rotation=-90, **beside)
            _share_axes(figure, axes, n_columns, panel_width, height)
            _share_legend(figure, axes, look)
            save_for_screen_and_print(figure, stem if page == 1 else stem.with_name(f"{stem.name}-{page}"))


def _share_axes(figure: Any, axes: list[Any], n_columns: int, width: float, height: float) -> None:
    """All get the widest limits, and only the outer ones have tick labels, where their scales agree."""
    is_inner = {
        "x": [position + n_columns < len(axes) for position in range(len(axes))],
        "y": [position % n_columns > 0 for position in range(len(axes))],
    }
    for side, inches, set_label in (("x", width, figure.supxlabel), ("y", height, figure.supylabel)):
        sides = [getattr(ax, f"{side}axis") for ax in axes]
        kinds = {(axis.get_scale(), axis.get_label_text()) for axis in sides}
        limits = [limit for axis in sides for limit in axis.get_view_interval()]
        for ax, axis, inner in zip(axes, sides, is_inner[side], strict=True):
            if len(kinds) == 1:
                ax.set(**{f"{side}lim": (min(limits), max(limits))})
                axis.set_tick_params(which="both", label1On=not inner)
            if axis.get_scale() == "log" and axis.get_transform().base == 10:
                _space_ticks(axis, inches)
        if len({label for _, label in kinds}) == 1 and len(axes) > 1:
            set_label(sides[0].get_label_text())
            for axis in sides:
                axis.set_label_text("")


def _space_ticks(axis: Any, inches: float) -> None:
    """Powers of ten, as many as fit. An axis that holds fewer than two also gets their doubles and halves."""
    from matplotlib.ticker import LogLocator, NullLocator

    low, high = np.log10(axis.get_view_interval())
    axis.set_minor_locator(NullLocator())
    if np.floor(high) > np.ceil(low):
        axis.set_major_locator(LogLocator(numticks=max(3, round(inches / _INCHES_A_TICK))))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:g}")


def _share_legend(figure: Any, axes: list[Any], look: Look) -> None:
    """One legend above the panels, in as many columns as fit. The figure grows by its height."""
    entries: dict[str, Any] = {}
    for ax in axes:
        handles, labels = ax.get_legend_handles_labels()
        for handle, label in zip(handles, labels, strict=True):
            entries.setdefault(label, handle)
        ax.get_legend().remove()
    width = figure.get_figwidth()
    labels = ["\n".join(look.lines(label, width - MARGIN_INCHES)) for label in entries]
    close = {"columnspacing": 1.2, "handletextpad": 0.5, "labelspacing": 0.3, "borderaxespad": 0.1}
    for n_columns in range(len(entries), 0, -1):
        legend = figure.legend(entries.values(), labels, loc="outside upper center", ncols=n_columns, **close)
        for handle in legend.legend_handles:
            # A curve's own marker says how it ended in the first panel alone.
            if handle.get_markevery() is not None and handle.get_linestyle() != "None":
                handle.set_marker("")
        extent = legend.get_window_extent()
        if extent.width <= width * figure.dpi or n_columns == 1:
            break
        legend.remove()
    figure.set_figheight(figure.get_figheight() + extent.height / figure.dpi)
