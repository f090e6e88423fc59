"""Writing one table or one figure of a report."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from math import ceil
from pathlib import Path
from typing import Any

import pandas as pd

from wgi.experiments.tables import latex_table, markdown_table


def write_tables(table: pd.DataFrame, stem: Path, note: str = "") -> None:
    stem.with_suffix(".md").write_text(
        markdown_table(table) + (f"\n{note}\n" if note else ""), encoding="utf-8"
    )
    stem.with_suffix(".tex").write_text(latex_table(table), encoding="utf-8")


@contextmanager
def panels(stem: Path, count: int, size: tuple[float, float], columns: int = 3) -> Iterator[list[Any]]:
    """`count` axes of about `size` inches each, saved as PNG and PDF when the block ends."""
    from matplotlib.figure import Figure

    from wgi.plots import style

    columns = min(columns, count)
    rows = ceil(count / columns)
    with style():
        figure = Figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
        yield [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
        save_figure(figure, stem.with_suffix(".png"), dpi=150)
        save_figure(figure, stem.with_suffix(".pdf"))


def save_figure(figure: Any, path: Path, **options: Any) -> None:
    # On a full disk Matplotlib's PDF writer fails again as it cleans up, which hides the cause.
    drawn = BytesIO()
    figure.savefig(drawn, format=path.suffix[1:], **options)
    path.write_bytes(drawn.getvalue())
