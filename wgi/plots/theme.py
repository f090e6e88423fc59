"""The one style, and what every plot shares."""

from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.rcsetup import cycler

# Petroff's ten colours, chosen to stay apart under colour-vision deficiency.
COLOURS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
MARKERS = "os^Dv<>PXh"
GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.7, "linestyle": ":", "zorder": 1}
_DASHES = ("-", "--", "-.")

_SETTINGS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.labelsize": 8,
    "figure.constrained_layout.use": True,
    "figure.figsize": (3.5, 2.8),
    "figure.labelsize": 8,
    "figure.titlesize": 9,
    "font.family": "DejaVu Sans",
    "font.size": 8,
    "image.cmap": "cividis",
    "legend.edgecolor": "0.85",
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "mathtext.fontset": "dejavusans",
    # TrueType: journals refuse Matplotlib's default Type 3 fonts.
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "savefig.dpi": 200,
    "text.usetex": False,
    "xtick.labelsize": 7,
    "xtick.major.width": 0.6,
    "ytick.labelsize": 7,
    "ytick.major.width": 0.6,
}


def style() -> AbstractContextManager[None]:
    """A context for figures fit for print. Save inside it, since that is when fonts are embedded."""
    return mpl.rc_context(_SETTINGS)


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def line(position: int) -> dict[str, Any]:
    """Colour and dashes for a series; the pairs repeat only after thirty."""
    return {"color": colour(position), "linestyle": _DASHES[position % len(_DASHES)]}


def marker(position: int) -> str:
    """Shifted each time the colours start again, so that no two of a hundred classes look alike."""
    return MARKERS[(position + position // len(COLOURS)) % len(MARKERS)]


def legend_beside(ax: Axes) -> None:
    """For curves that may run through any corner."""
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), borderaxespad=0)


def say_empty(ax: Axes, reason: str) -> None:
    ax.text(0.5, 0.5, reason, transform=ax.transAxes, ha="center", va="center")
