"""What the benchmarks share: timing side by side, their problems, and their output."""

import argparse
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import wgi
from wgi.datasets import Dataset
from wgi.experiments.tables import markdown_table


def parser_for(description: str | None, *, folder: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    if folder:
        parser.add_argument("folder", type=Path, nargs="?", help="the folder of public .npz files")
    return parser


def public_data(folder: Path | None, names: list[str]) -> list[Dataset]:
    """The training parts of the named files; none without a folder."""
    return [] if folder is None else [wgi.read(folder / f"{name}.npz").training_part() for name in names]


def generated(n_bags: int, n_features: int) -> Dataset:
    data = wgi.datasets.make_bags(n_bags, n_features=n_features)
    return replace(data, name=f"synthetic-{n_bags}x{n_features}")


def problem_of(data: Dataset, **options: Any) -> Any:
    return wgi.solvers.JointProblem(wgi.Standardize().fit_transform(data.bags), data.labels, **options)


def use_cpu_time() -> None:
    """From now on `Result.seconds` is CPU time, which other work on the machine hardly changes."""
    vars(sys.modules["wgi.solvers.run"]).update(working_seconds=time.process_time)


def best_seconds(tasks: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Each task's least time. The tasks take turns, so that all of them meet the same noise."""
    best = dict.fromkeys(tasks, np.inf)
    for _ in range(repeats):
        for name, task in tasks.items():
            started = time.perf_counter()
            task()
            best[name] = min(best[name], time.perf_counter() - started)
    return best


def peak_private_memory(*arguments: str, **options: Any) -> tuple[float, float]:
    """A Python process's peak anonymous memory in GB, which leaves out mapped files, and its seconds."""
    started = time.perf_counter()
    peak = 0
    with subprocess.Popen([sys.executable, *arguments], **options) as process:
        while process.poll() is None:
            found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
            time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"{arguments} failed")
    return peak * 1024 / 1e9, time.perf_counter() - started


def show(rows: list[dict[str, Any]]) -> None:
    print(markdown_table(pd.DataFrame(rows).fillna("–")), flush=True)


def target(claim: str, figure: float, *, at_least: float = -np.inf, at_most: float = np.inf) -> bool:
    """Print a figure beside its target, and say whether it is met."""
    is_met = bool(at_least <= figure <= at_most)
    limit = f"at least {at_least:g}" if at_least > -np.inf else f"at most {at_most:g}"
    print(f"{claim}: {figure:.3g} (target {limit}: {'met' if is_met else 'MISSED'})", flush=True)
    return is_met
