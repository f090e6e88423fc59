"""Tables and plots in a folder, drawn from its stored rows alone."""

import json
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from wgi.experiments.bench.report import draw_bench
from wgi.experiments.evaluate.metrics import METRICS
from wgi.experiments.evaluate.report import draw_comparison
from wgi.experiments.evaluate.rows import Comparison
from wgi.experiments.row_store import (
    BENCH_ROWS,
    COMPARISON_ROWS,
    FORMAT_VERSION,
    checked_version,
    plain,
    read_rows,
)
from wgi.io.files import AnyPath, staged_files

# The files of each report that could be mistaken for data, and so must not replace an input.
COMPARISON_FILES = ("summary.csv", "folds.csv", "predictions.csv")
BENCH_FILES = ("runs.csv",)


def report(folder: AnyPath) -> list[Path]:
    """Draw again the tables and plots of a folder that `wgi bench` or `wgi evaluate` wrote."""
    folder = Path(folder)
    drawers: dict[str, Callable[[Path, Path], None]] = {
        BENCH_ROWS: _redraw_bench,
        COMPARISON_ROWS: _redraw_comparison,
    }
    stored = [folder / name for name in drawers if (folder / name).is_file()]
    if not stored:
        raise ValueError(
            f"{folder} holds no {' or '.join(drawers)}: give the --out folder of bench or evaluate"
        )
    with staged_files(folder) as scratch:
        for path in stored:
            try:
                drawers[path.name](path, scratch)
            except (KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError) as error:
                raise ValueError(f"{path} is damaged: {type(error).__name__} {error}") from None
        return sorted(folder / path.name for path in scratch.iterdir())


def write_comparison(comparison: Comparison, folder: AnyPath) -> None:
    """Store `comparison` in `folder`, with its tables and plots."""
    tables = {name: getattr(comparison, name).to_dict("list") for name in ("folds", "predictions")}
    task = comparison.task
    kind = {"format": 1} if task == "classification" else {"format": FORMAT_VERSION, "task": task}
    stored = kind | {"refused": comparison.refused} | plain(tables)
    with staged_files(Path(folder)) as scratch:
        (scratch / COMPARISON_ROWS).write_text(json.dumps(stored), encoding="utf-8")
        draw_comparison(comparison, scratch)


def _redraw_bench(path: Path, folder: Path) -> None:
    if not (rows := read_rows(path)):
        raise ValueError(f"{path} holds no rows")
    draw_bench(pd.DataFrame(rows), folder)


def _redraw_comparison(path: Path, folder: Path) -> None:
    stored = checked_version(json.loads(path.read_bytes()), str(path))
    task = stored.get("task", "classification")
    folds = pd.DataFrame(stored["folds"]).astype({metric.name: float for metric in METRICS[task]})
    draw_comparison(Comparison(folds, pd.DataFrame(stored["predictions"]), stored["refused"], task), folder)
