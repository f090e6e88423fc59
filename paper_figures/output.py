"""Finding the scripts, and storing their numbers and pictures."""

import pkgutil
import re
from importlib import import_module
from pathlib import Path
from time import process_time
from types import ModuleType

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

import wgi
from paper_figures.common import ONE_COLUMN, TWO_COLUMNS, Tables
from paper_figures.data import Settings, Takes, UnsuitedDataError
from paper_figures.wording import listed
from wgi.experiments.report_parts import save_figure
from wgi.experiments.tables import csv_table, latex_text
from wgi.io.files import staged_files
from wgi.io.text import from_spreadsheet

# The columns that hold users' text.
_NAMES = ["data", "feature", "label", "source"]


def find_scripts() -> dict[str, ModuleType]:
    """Each figure's name, to its script, in order."""
    modules = sorted(module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    matches = filter(None, (re.fullmatch(r"fig\d+_(\w+)", module) for module in modules))
    return {match[1]: import_module(f"paper_figures.{match[0]}") for match in matches}


def compute(name: str, script: ModuleType, settings: Settings, folder: Path) -> str:
    """Write NAME.TABLE.csv for each table, and NAME.run.csv, which lists them.

    Returns why some of the user's data was left out, if it was.
    """
    started = process_time()
    # One thread makes the sums, and so the numbers, the same on every run, and the times comparable.
    with threadpool_limits(1):
        tables, phrases, notes = _computed(script, settings)
    note = ""
    if notes and settings.data_files:
        note = f"Not drawn on {'all the' if phrases else 'the'} data given: {'; '.join(notes)}."
    run = pd.DataFrame({"table": list(tables), "quick": settings.quick, "wgi": wgi.__version__})
    run = run.assign(data_files=len(settings.data_files), cpu_seconds=process_time() - started)
    run = run.assign(source=listed(phrases) if phrases else "", note=note)
    with staged_files(folder) as scratch:
        for table, frame in (tables | {"run": run}).items():
            (scratch / f"{name}.{table}.csv").write_text(csv_table(frame), encoding="utf-8", newline="")
    return note


def _computed(script: ModuleType, settings: Settings) -> tuple[Tables, list[str], list[str]]:
    """The tables, the user's data sets that they are of, and the reasons for leaving others out."""
    takes = getattr(script, "DATA", None)
    if not isinstance(takes, Takes):
        return script.compute(settings), [], [takes] if takes else []
    _, phrases, notes = takes.choose(settings)
    try:
        return script.compute(settings), phrases, notes
    except UnsuitedDataError as error:
        return script.compute(Settings(settings.quick)), [], [str(error)]


def read_tables(name: str, folder: Path) -> Tables:
    def read(table: str) -> pd.DataFrame:
        path = folder / f"{name}.{table}.csv"
        if not path.is_file():
            raise ValueError(f"there is no {path}: run once without --redraw")
        # A data set, feature or class may be called 007 or NA.
        frame = pd.read_csv(path, dtype=dict.fromkeys(_NAMES, str), keep_default_na=False, na_values=[""])
        for column in frame.columns.intersection(_NAMES):
            frame[column] = frame[column].map(from_spreadsheet, na_action="ignore")
        return frame

    return {table: read(table) for table in ["run", *read("run")["table"]]}


def draw(
    name: str, script: ModuleType, folder: Path, *, width: float = TWO_COLUMNS, font: str | None = None
) -> None:
    """Write the PDF, the PNG, the caption and any LaTeX table, from the stored numbers alone."""
    tables = read_tables(name, folder)
    run = tables["run"].iloc[0].dropna()
    remarks = [script.caption(tables)]
    if "note" in run:
        remarks.append(run["note"])
    if run["quick"]:
        remarks.append("These numbers are from a quick run.")
    paragraphs = [f"Claim: {script.CLAIM}", f"Test: {script.TEST}", script.finding(tables), " ".join(remarks)]
    caption = "\n\n".join(paragraphs) + "\n"
    with wgi.plots.style(font=font), staged_files(folder) as scratch:
        figure = script.draw(tables)
        is_wide = figure.get_figwidth() > ONE_COLUMN
        figure.set_figwidth(figure.get_figwidth() * width / TWO_COLUMNS)
        _save(figure, scratch / name, dpi=100 if run["quick"] else 200)
        (scratch / f"{name}.txt").write_text(caption, encoding="utf-8")
        (scratch / f"{name}.figure.tex").write_text(_float(name, caption, is_wide), encoding="utf-8")
        if hasattr(script, "latex"):
            (scratch / f"{name}.tex").write_text(script.latex(tables), encoding="utf-8")


def _float(name: str, caption: str, is_wide: bool) -> str:
    """A LaTeX figure that leaves the picture unscaled, so that its type keeps its size."""
    text = latex_text(" ".join(caption.split()))
    kind = "figure*" if is_wide else "figure"
    lines = [
        r"\centering",
        rf"\includegraphics{{{name}.pdf}}",
        rf"\caption{{{text}}}",
        rf"\label{{fig:{name}}}",
    ]
    return "\n".join([rf"\begin{{{kind}}}", *lines, rf"\end{{{kind}}}", ""])


def _save(figure: Figure, stem: Path, *, dpi: int) -> None:
    # One layout serves both files, so they match, and saving needs no trial drawing.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    with rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
        save_figure(figure, stem.with_suffix(".png"), dpi=dpi)
        save_figure(figure, stem.with_suffix(".pdf"), metadata={"CreationDate": None})
