"""What the benchmarks share: timing side by side, stored rows, and tables."""

import argparse
import json
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgi.experiments.tables import markdown_table

Row = dict[str, Any]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)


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
            if found:
                peak = max(peak, int(found[1]))
            time.sleep(0.01)
    if process.returncode:
        raise RuntimeError(f"{arguments} failed")
    return peak * 1024 / 1e9, time.perf_counter() - started


def stored_rows(path: Path) -> list[Row]:
    """The rows that `store_row` has put in a file, which need not exist yet."""
    if not path.exists():
        return []
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def store_row(path: Path, row: Row) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(row) + "\n")


def show(rows: list[Row]) -> None:
    print(markdown_table(pd.DataFrame(rows).fillna("–")), flush=True)


def report(measure: str, figure: float) -> None:
    print(f"{measure}: {figure:.3g}", flush=True)
