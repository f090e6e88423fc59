"""The one style, and what every plot shares."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.mathtext import MathTextParser
from matplotlib.rcsetup import cycler

from wgi.core._engine.process_state import setting
from wgi.core.checks import check_number
from wgi.core.errors import InputError
from wgi.io.text import for_plot

# Petroff's ten colours, chosen to stay apart under colour-vision deficiency.
COLOURS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#94a4a2", "#832db6"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
BLUE = COLOURS[0]
RED = COLOURS[2]
# A plot of more shapes is rasterised, or its PDF would be slow to show.
MOST_VECTOR_SHAPES = 2000
MARKERS = "os^Dv<>PXh"
GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.7, "linestyle": ":", "zorder": 1}
_DASHES = ("-", "--", "-.")

_SETTINGS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "figure.constrained_layout.use": True,
    "image.cmap": "cividis",
    "legend.edgecolor": "0.85",
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    # TrueType: journals refuse Matplotlib's default Type 3 fonts.
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "savefig.dpi": 200,
    # LaTeX would run users' names as code.
    "text.usetex": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
}
_POINTS = 8.0
_HEIGHT_SHARE = 0.8
_TALLEST_INCHES = 3.5
# Each kind of text, and the points by which it exceeds the body's.
_SIZE_STEPS: dict[Any, int] = {
    **dict.fromkeys(["font.size", "axes.titlesize", "axes.labelsize", "figure.labelsize"], 0),
    **dict.fromkeys(["legend.fontsize", "xtick.labelsize", "ytick.labelsize"], -1),
    "figure.titlesize": 1,
}
_NAMES_HOLD_MATH = ContextVar("names_hold_math", default=False)


@contextmanager
def style(
    *,
    width: float = 3.5,
    height: float | None = None,
    font: str | Sequence[str] | None = None,
    font_size: float | None = None,
    math: bool | None = None,
) -> Iterator[None]:
    """Set a style fit for print. Save inside it, since that is when fonts are embedded.

    The fonts and sizes of your own `rcParams` stay, unless `font` or `font_size` is given.

    Parameters
    ----------
    width : float, default=3.5
        A new figure's width in inches. Type keeps its size whatever this is.
    height : float, optional
        Its height. By default 0.8 times the width, and at most 3.5.
    font : str or sequence of str, optional
        The font family, also for mathematics. `STIXGeneral`, which is like Times, is always installed.
    font_size : float, optional
        The size of type in points, by default 8. Ticks and legends have one point less.
    math : bool, optional
        Typeset what stands between dollar signs in a name. By default names are plain text, or as in an
        enclosing `style`.

    Yields
    ------
    None
        The earlier settings return when the block ends.
    """
    width = check_number("width", width)
    height = min(_HEIGHT_SHARE * width, _TALLEST_INCHES) if height is None else check_number("height", height)
    settings = _SETTINGS | _sizes(font_size) | _faces(font)
    settings["figure.figsize"] = (width, round(height, 6))
    with (
        setting(_NAMES_HOLD_MATH, _NAMES_HOLD_MATH.get() if math is None else math),
        mpl.rc_context(settings),
    ):
        yield


def _sizes(font_size: float | None) -> dict[Any, Any]:
    if font_size is None:
        own = {key: mpl.rcParams[key] for key in _SIZE_STEPS if mpl.rcParams[key] != mpl.rcParamsDefault[key]}
        return _sizes(own.get("font.size", _POINTS)) | own
    return {key: check_number("font_size", font_size) + step for key, step in _SIZE_STEPS.items()}


def _faces(font: str | Sequence[str] | None) -> dict[Any, Any]:
    if font is None:
        return {}
    families = [font] if isinstance(font, str) else list(font)
    try:
        findfont(FontProperties(family=families), fallback_to_default=False)
    except ValueError:
        raise InputError(
            f"the font {font!r} is not installed: serif and STIXGeneral, which is like Times, always are"
        ) from None
    # DejaVu Sans supplies the symbols that a text face lacks.
    faces: dict[Any, Any] = {"font.family": [*families, "DejaVu Sans"]}
    if mpl.rcParams["mathtext.fontset"] == mpl.rcParamsDefault["mathtext.fontset"]:
        shapes = {"rm": "", "it": ":italic", "bf": ":bold", "cal": ":italic"}
        pattern = families[0].replace("-", r"\-")
        faces |= {f"mathtext.{name}": pattern + shape for name, shape in shapes.items()}
        faces |= {"mathtext.fontset": "custom", "mathtext.fallback": "stix"}
    return faces


def as_label(name: object) -> str:
    """A user's name for something, as plain text unless `style(math=True)` is in force."""
    text = for_plot(name)
    if not _NAMES_HOLD_MATH.get():
        return text
    text = text.replace(r"\$", "$")
    try:
        # Matplotlib would find the fault only as the figure is saved.
        if is_math(text):
            MathTextParser("path").parse(text)
    except ValueError as error:
        raise InputError(
            f"the mathematics in {name!r} cannot be set: {str(error).splitlines()[-1]}"
        ) from None
    return text


def is_math(label: str) -> bool:
    """Matplotlib's rule: dollar signs that are not escaped come in pairs."""
    signs = label.count("$") - label.count(r"\$")
    return signs > 0 and signs % 2 == 0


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
