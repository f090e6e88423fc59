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
from paper_figures.common import Settings, Tables
from wgi.experiments.report_parts import save_figure
from wgi.io.files import staged_files


def find_scripts() -> dict[str, ModuleType]:
    """Each figure's name, to its script, in order."""
    modules = sorted(module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
    matches = filter(None, (re.fullmatch(r"fig\d+_(\w+)", module) for module in modules))
    return {match[1]: import_module(f"paper_figures.{match[0]}") for match in matches}


def compute(name: str, script: ModuleType, settings: Settings, folder: Path) -> None:
    """Write NAME.TABLE.csv for each table, and NAME.run.csv, which lists them."""
    started = process_time()
    # One thread makes the sums, and so the numbers, the same on every run, and the times comparable.
    with threadpool_limits(1):
        tables = script.compute(settings)
    run = pd.DataFrame({"table": list(tables), "quick": settings.quick, "wgi": wgi.__version__})
    run = run.assign(data_files=len(settings.data_files), cpu_seconds=process_time() - started)
    with staged_files(folder) as scratch:
        for table, frame in (tables | {"run": run}).items():
            frame.to_csv(scratch / f"{name}.{table}.csv", index=False)


def read_tables(name: str, folder: Path) -> Tables:
    def read(table: str) -> pd.DataFrame:
        path = folder / f"{name}.{table}.csv"
        if not path.is_file():
            raise ValueError(f"there is no {path}: run once without --redraw")
        # A data set may be called 007 or NA.
        return pd.read_csv(path, dtype={"data": str}, keep_default_na=False, na_values=[""])

    return {table: read(table) for table in ["run", *read("run")["table"]]}


def draw(name: str, script: ModuleType, folder: Path) -> None:
    """Write the PDF, the PNG, the caption and any LaTeX table, from the stored numbers alone."""
    tables = read_tables(name, folder)
    is_quick = tables["run"]["quick"].any()
    note = " These numbers are from a quick run." if is_quick else ""
    with wgi.plots.style(), staged_files(folder) as scratch:
        _save(script.draw(tables), scratch / name, dpi=100 if is_quick else 200)
        text = f"Claim: {script.CLAIM}\n\n{script.caption(tables)}{note}\n"
        (scratch / f"{name}.txt").write_text(text, encoding="utf-8")
        if hasattr(script, "latex"):
            (scratch / f"{name}.tex").write_text(script.latex(tables), encoding="utf-8")


def _save(figure: Figure, stem: Path, *, dpi: int) -> None:
    # One layout serves both files, so they match, and saving needs no trial drawing.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    with rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
        save_figure(figure, stem.with_suffix(".png"), dpi=dpi)
        save_figure(figure, stem.with_suffix(".pdf"), metadata={"CreationDate": None})
