"""Writing one table or one figure of a report."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from io import BytesIO
from math import ceil
from pathlib import Path
from typing import Any

import pandas as pd

from wgi.core.checks import check_number
from wgi.core.errors import InputError, warn
from wgi.experiments.tables import markdown_table, paper_table

# What a race can be drawn by: the progress of a run, or the size of its problem.
PROGRESS = ("seconds", "iterations")
SIZES = ("n_bags", "n_features", "C")
# What a run costs, and what else a table of problems by solvers can hold.
COSTS = ("seconds_to_threshold", "seconds", "cpu_seconds", "peak_mb", "n_iter")
QUANTITIES = (*COSTS, "objective")

_WIDEST_INCHES = 50
# Panels share a row as long as each keeps this much of its usual width.
_LEAST_SHRINKAGE = 0.6
LINE_INCHES = 0.15
# What an axis, or a legend's sample of a line, takes of a panel's width.
MARGIN_INCHES = 0.5
_LETTERS_AN_INCH = 14
_USUAL_POINTS = 8
# After a comma or a file's name, and before options or `vs`, but not inside a formula.
_BREAKS = re.compile(r"(?:(?<=,)|(?<=\.py:)|(?=\[| \(| vs ))(?=(?:[^$]*\$[^$]*\$)*[^$]*$)")
_INNER_BREAKS = re.compile(r"(?<=[=_])|(?= )")


@dataclass(frozen=True)
class Look:
    """How a report is set: the options of `wgi.plots.style`, other names to show, and what a race shows."""

    width: float | None = None
    font: str | None = None
    font_size: float | None = None
    math: bool | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    x: Sequence[str] = ()
    y: Sequence[str] = ()
    table: Sequence[str] = ()

    @property
    def sizes(self) -> list[str]:
        return [x for x in self.x if x in SIZES]

    @property
    def costs(self) -> list[str]:
        """What is drawn against the `sizes`."""
        return [y for y in self.y if y in COSTS] or ["seconds_to_threshold", "peak_mb"]

    @property
    def needs_files(self) -> bool:
        """False if it asks only for tables and slopes, which a terminal can show."""
        curves = set(self.x) - set(SIZES) or set(self.y) - set(COSTS)
        return bool(curves) or self._changes_the_setting

    @property
    def _changes_the_setting(self) -> bool:
        return replace(self, x=(), y=(), table=()) != Look()

    def check(self) -> None:
        """Fail now, instead of after the work that is to be drawn."""
        if self.width is not None:
            check_number("width", self.width, at_most=_WIDEST_INCHES)
        for option, given, known in (("x", self.x, (*PROGRESS, *SIZES)), ("table", self.table, QUANTITIES)):
            if unknown := set(given) - set(known):
                raise InputError(f"{option} must be one of {', '.join(known)}, not {min(unknown)!r}")
        if not self.sizes and (costs := set(self.y) & set(COSTS)):
            raise InputError(f"--y {min(costs)} is drawn against a size: add --x {' or --x '.join(SIZES)}")
        if self._changes_the_setting:
            from wgi.plots.theme import as_label

            with self.style():
                for name in self.rename.values():
                    as_label(name)

    def style(self) -> AbstractContextManager[None]:
        from wgi.plots import style

        return style(font=self.font, font_size=self.font_size, math=self.math)

    def lines(self, name: str, inches: float) -> list[str]:
        """`name` broken to fit that width, since options can make it longer than a panel is wide."""
        letters = inches * _LETTERS_AN_INCH * _USUAL_POINTS / (self.font_size or _USUAL_POINTS)
        lines = [""]
        for part in _BREAKS.split(name):
            # An option leaves its value, or a word the next, only if the two fit no line.
            for piece in _INNER_BREAKS.split(part) if len(part) > letters and "$" not in part else [part]:
                if lines[-1] and len(lines[-1] + piece) > letters:
                    lines.append(piece.lstrip())
                else:
                    lines[-1] += piece
        return lines

    def label(self, name: str, inches: float) -> str:
        from wgi.plots.theme import as_label

        return "\n".join(map(as_label, self.lines(str(name), inches)))

    def set_title(self, ax: Any, name: str, **options: Any) -> None:
        inches = ax.figure.get_figwidth() / ax.get_gridspec().ncols
        ax.set_title(self.label(name, inches - MARGIN_INCHES), **options)

    def name(self, given: str) -> str:
        old = max((old for old in self.rename if _begins(given, old)), key=len, default=None)
        return given if old is None else self.rename[old] + given[len(old) :]

    def warn_of_unused(self, names: Iterable[str]) -> None:
        known = [name for name in dict.fromkeys(names) if name]
        for old in self.rename:
            if not any(_begins(name, old) for name in known):
                warn(f"There is no {old!r} to rename, among {', '.join(map(str, known))}.")

    def renamed(self, names: pd.Series) -> pd.Series:
        shown = {name: self.name(name) for name in names.unique()}
        if len(set(shown.values())) < len(shown):
            twice = max(shown.values(), key=list(shown.values()).count)
            raise InputError(f"renaming would give two different things the name {twice!r}")
        return names.map(shown)


def _begins(name: str, old: str) -> bool:
    """Whether `old` is the whole name, or what stands before its options or its fingerprint."""
    return name == old or str(name).startswith((f"{old}[", f"{old} (", f"{old} #"))


def write_tables(
    table: pd.DataFrame, stem: Path, look: Look, note: str = "", latex: str | None = None
) -> None:
    below = f"\n{note}\n" if note else ""
    stem.with_suffix(".md").write_text(markdown_table(table) + below, encoding="utf-8")
    stem.with_suffix(".tex").write_text(latex or paper_table(table, bool(look.math)), encoding="utf-8")


@contextmanager
def panels(
    stem: Path, count: int, size: tuple[float, float], columns: int = 3, look: Look | None = None
) -> Iterator[list[Any]]:
    """`count` axes of about `size` inches each, or fitted to the look's width, saved as PNG and PDF."""
    look = look or Look()
    columns = min(columns, count)
    if look.width is not None:
        columns = max(1, min(columns, int(look.width / (_LEAST_SHRINKAGE * size[0]))))
    rows = ceil(count / columns)
    width = look.width or columns * size[0]
    # A square panel stays square.
    height = rows * (min(size[1], width / columns) if size[0] == size[1] else size[1])
    with look.style():
        figure, axes = figure_of(count, columns, (width, height))
        yield axes
        save_for_screen_and_print(figure, stem)


def figure_of(count: int, n_columns: int, size: tuple[float, float]) -> tuple[Any, list[Any]]:
    """A figure with `count` axes, row by row."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=size, layout="constrained")
    return figure, [
        figure.add_subplot(ceil(count / n_columns), n_columns, index + 1) for index in range(count)
    ]


def fit_legend(legend: Any, inches: float, look: Look) -> None:
    for text in legend.get_texts():
        text.set_text("\n".join(look.lines(text.get_text(), inches)))


def save_for_screen_and_print(figure: Any, stem: Path) -> None:
    save_figure(figure, stem.with_suffix(".png"), dpi=150)
    save_figure(figure, stem.with_suffix(".pdf"))


def save_figure(figure: Any, path: Path, **options: Any) -> None:
    # On a full disk Matplotlib's PDF writer fails again as it cleans up, which hides the cause.
    drawn = BytesIO()
    figure.savefig(drawn, format=path.suffix[1:], **options)
    path.write_bytes(drawn.getvalue())
